"""The spread of metrics that are no mean: the delta method, or else the Bayesian bootstrap.

    variance = sum over cells of (influence * standard error of the cell's weight) ** 2

That serves a well-filled segment, in which a metric is nearly linear. Others are drawn many times.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from .._counts.scoring.cells import Cells
from .._counts.scoring.count_sums import Draws
from .._counts.scoring.scorecard import BATCH, Scorecard
from .._definitions.arrays import Floats, ratio
from .design_effects import design_effects, has_clusters
from .influence import (
    MOST_PERTURBATIONS,
    batches,
    difference,
    influence_per_standard_error,
    replicated,
    values_of,
)
from .jackknife import DesignEffect
from .pseudo_counts import Amount, Style, sums_with_pseudo_counts
from .resamplers import RowDraws
from .spread import Curve, Spread, standard_top

_FEWEST_DRAWS, _MOST_DRAWS = 500, 8_000
_MOST_LINEAR_PARTS = 16
_NEGLIGIBLE = 0.2
"""In standard errors, how far pseudo-rows may move a metric that is taken as linear."""


@dataclass(frozen=True)
class Formulas:
    """The spreads of a card's metrics or, if it has two models, of their differences."""

    card: Scorecard
    level: float
    rng: np.random.Generator

    def spreads(self) -> list[Spread]:
        card, cells = self.card, self.card.cells
        estimates, rows = difference([card.values(m) for m in card.models]), cells.effective_rows()
        effects = [DesignEffect.none(cells.segments)] * len(card.metrics)
        if has_clusters(card.table):
            effects = design_effects(card, self._independent_variances(), self.level)
            curves = np.concatenate(
                [
                    replace(self, card=card.only([metric]))._curves(
                        cells.with_design_effect(effect.factor[cells.segment])
                    )
                    for metric, effect in zip(card.metrics, effects, strict=True)
                ],
                2,
            )
        else:
            curves = self._curves(cells)
        return [
            Spread(
                estimates[at],
                Curve(*curves[0, :, at]),
                Curve(*curves[1, :, at]),
                rows / effect.factor,
                effect.freedom,
                effect.clusters,
                self.level,
            )
            for at, effect in enumerate(effects)
        ]

    def _independent_variances(self) -> Floats:
        found = np.empty((len(self.card.metrics), self.card.cells.segments))
        for some, cells in self._batches(self.card.cells, MOST_PERTURBATIONS // 2):
            found[:, some] = (influence_per_standard_error(self.card, cells) ** 2).sum(-1)
        return found

    def _curves(self, cells: Cells) -> Floats:
        """Indexed by end, cumulant, metric and segment."""
        curves = np.full((2, 3, len(self.card.metrics), cells.segments), np.nan)
        sizes = np.bincount(cells.segment, minlength=cells.segments)
        small = (sizes <= MOST_PERTURBATIONS) & (len(self.card.grid.scale) <= _MOST_LINEAR_PARTS)
        if (tried := np.flatnonzero(small & (sizes > 0))).size:
            for some, batch in self._batches(
                cells.only(small & (sizes > 0)), int(sizes[tried].max())
            ):
                curves[..., tried[some]] = self._linear(batch)
        thin = np.isnan(curves).any((0, 1, 2)) & (sizes > 0)
        drawn, load = (
            np.flatnonzero(thin),
            int(sizes[thin].sum() + thin.sum() * self.card.values_per_segment),
        )
        rounds = min(max(2 * BATCH // max(load, 1), _FEWEST_DRAWS), _MOST_DRAWS)
        rounds = min(max(rounds, math.ceil(25 / (1 - self.level) - 1e-6)), 100_000)
        for some, batch in self._batches(cells.only(thin), rounds):
            found, linear = self._drawn(RowDraws(batch, rounds, self.rng)), curves[..., drawn[some]]
            curves[..., drawn[some]] = np.where(np.isnan(linear), found, linear)
        return curves

    def _linear(self, cells: Cells) -> Floats:
        """NaN where that would not be accurate."""
        estimate = replicated(self.card, cells, None)[..., 0]
        changes = influence_per_standard_error(self.card, cells)
        rows = ratio(cells.weight**2, cells.weight_sq)
        root_rows = np.ones(changes.shape[1:])
        root_rows[cells.segment, cells.places()] = np.sqrt(rows)
        variance, third = (changes**2).sum(-1), 2 * (changes**3 / root_rows).sum(-1)
        own = cells.weight[None], cells.stake[None]
        ends = np.sort(self._with_pseudo_counts(cells, own, lambda shape: shape[None])[..., 0], 0)
        accurate = abs(ends - estimate).max(0) < _NEGLIGIBLE * np.sqrt(variance)
        accurate &= abs(third) < variance**1.5 / 2
        accurate &= np.array(
            [[Style.of(metric).average != "worst"] for metric in self.card.metrics]
        )
        return np.where(accurate, np.array([(end, variance, third) for end in ends]), np.nan)

    def _drawn(self, resampler: RowDraws) -> Floats:
        card, cells = self.card, resampler.cells
        plain, smoothed = [], []
        for rounds in batches(card, resampler):
            draws = resampler.replicates(rounds)
            plain.append(replicated(card, cells, draws))
            smoothed.append(
                self._with_pseudo_counts(cells, draws, partial(resampler.gamma, rounds=len(rounds)))
            )
        estimate = replicated(card, cells, None)[..., 0]
        sides = np.concatenate(smoothed, -1)
        first, second = (_curve_towards_top(sides * sign, (1 - self.level) / 2) for sign in (-1, 1))
        first[[0, 2]] *= -1
        # Errors lower most metrics but raise others, so the lower of the two sides gives the low
        # end.
        lower = second[0].argmin(0)[None, None]
        low, high = np.take_along_axis(first, lower, 1), np.take_along_axis(second, 1 - lower, 1)
        curves = np.array([low[:, 0], high[:, 0]])
        # Over many parts the bias of each adds up, and draws repeat it once more.
        bias = np.nan_to_num(_quantiles(np.concatenate(plain, -1), 0.5) - estimate)
        for at, metric in enumerate(card.metrics):
            style = Style.of(metric)
            if style.average in ("macro", "weighted"):
                curves[:, 0, at] -= 2 * bias[at] * (1 - 1 / max(len(card.grid.scale), 1))
            elif style.average == "worst":
                curves[0, 0, at] -= 3 * np.maximum(bias[at], 0)
                curves[1, 0, at] -= 3 * np.minimum(bias[at], 0)
        return curves

    def _with_pseudo_counts(self, cells: Cells, draws: Draws, amount: Amount) -> Floats:
        """Like `replicated`, once with errors and once with hits."""
        metrics = self.card.metrics
        values = np.empty((2, len(metrics), cells.segments, len(draws[0])))
        styles = list(map(Style.of, metrics))
        for style in dict.fromkeys(styles):
            chosen = [at for at, each in enumerate(styles) if each == style]
            card = self.card.only([metrics[at] for at in chosen])
            for side, sums in enumerate(sums_with_pseudo_counts(card, style, cells, draws, amount)):
                values[side, chosen] = values_of(card, sums, cells.segments)
        return values

    def _batches(self, cells: Cells, rounds: int) -> Iterator[tuple[slice, Cells]]:
        return cells.batches(self.card.values_per_segment, 2 * BATCH // rounds)


def _quantiles(replicates: Floats, *shares: float) -> Floats:
    """Along the last axis, which then has the shares, leaving out NaN."""
    ordered = np.sort(replicates)
    last = np.maximum((~np.isnan(ordered)).sum(-1, keepdims=True) - 1, 0)
    found = np.take_along_axis(ordered, np.ceil(last * np.array(shares)).astype(np.intp), -1)
    return found[..., 0] if len(shares) == 1 else found


def _curve_towards_top(replicates: Floats, tail: float) -> Floats:
    """Cumulants whose `Curve.top` is that of the replicates, and no thinner beyond than normal."""
    ends = np.moveaxis(_quantiles(replicates.clip(-1e100, 1e100), tail, 0.5, 1 - tail), -1, 0)
    bottom, middle, top = ends
    z = -scipy.special.ndtri(tail)
    skew = (6 / z * ratio(top + bottom - 2 * middle, top - bottom)).clip(0, 1 if z > 1 else 0)
    error = (top - middle) / standard_top(skew, tail)
    return np.array([middle, error**2, skew * error**3])
