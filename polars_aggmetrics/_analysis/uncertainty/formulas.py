"""The spread of metrics that are no mean, from replicates of the cells.

In a well-filled segment a metric is nearly linear, and nudging each cell once tells its spread.
Other segments are drawn many times.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from ..._counts.scoring.cells import Cells
from ..._counts.scoring.count_sums import CountSums, Draws
from ..._counts.scoring.scorecard import BATCH, Scorecard
from ..._counts.state import BLOCKS
from ..._definitions.arrays import Floats, ratio
from .clusters import Jackknife, by_block, loose_rows
from .padding import Amount, Style, padded_sums
from .resamplers import MOST_NUDGES, NUDGE, BlocksLeftOut, Nudges, Resampler, RowDraws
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
        estimates, rows = _difference([card.values(m) for m in card.models]), cells.effective_rows()
        effect, freedom = np.ones_like(estimates), np.full_like(estimates, np.inf)
        if card.table.state.in_blocks:
            effect, freedom = self._design_effects()
            alone = (replace(self, card=card.only([metric])) for metric in card.metrics)
            each = zip(alone, effect, strict=True)
            curves = np.concatenate(
                [own._curves(cells.blurred(d[cells.segment])) for own, d in each], 2
            )
        else:
            curves = self._curves(cells)
        return [
            Spread(
                estimates[at],
                Curve(*curves[0, :, at]),
                Curve(*curves[1, :, at]),
                rows / effect[at],
                freedom[at],
                self.level,
            )
            for at in range(len(card.metrics))
        ]

    def _curves(self, cells: Cells) -> Floats:
        """Indexed by end, cumulant, metric and segment."""
        curves = np.full((2, 3, len(self.card.metrics), cells.segments), np.nan)
        sizes = np.bincount(cells.segment, minlength=cells.segments)
        small = (sizes <= MOST_NUDGES) & (len(self.card.grid.scale) <= _MOST_LINEAR_PARTS)
        if (tried := np.flatnonzero(small & (sizes > 0))).size:
            for some, batch in self._batches(
                cells.only(small & (sizes > 0)), int(sizes[tried].max())
            ):
                curves[..., tried[some]] = self._linear(batch)
        thin = np.isnan(curves).any((0, 1, 2)) & (sizes > 0)
        drawn, load = np.flatnonzero(thin), int(sizes[thin].sum() + thin.sum() * self._load)
        rounds = min(max(2 * BATCH // max(load, 1), _FEWEST_DRAWS), _MOST_DRAWS)
        rounds = min(max(rounds, math.ceil(25 / (1 - self.level) - 1e-6)), 100_000)
        for some, batch in self._batches(cells.only(thin), rounds):
            found, linear = self._drawn(RowDraws(batch, rounds, self.rng)), curves[..., drawn[some]]
            curves[..., drawn[some]] = np.where(np.isnan(linear), found, linear)
        return curves

    def _linear(self, cells: Cells) -> Floats:
        """NaN where that would not be accurate."""
        nudges = Nudges(cells)
        estimate, changes = self._changes(nudges)
        changes /= NUDGE
        rows = ratio(cells.weight**2, cells.weight_sq)
        root_rows = np.ones((cells.segments, nudges.rounds))
        root_rows[cells.segment, cells.places()] = np.sqrt(rows)
        variance, third = (changes**2).sum(-1), 2 * (changes**3 / root_rows).sum(-1)
        own = cells.weight[None], cells.stake[None]
        ends = np.sort(self._padded(cells, own, lambda shape: shape[None])[..., 0], 0)
        accurate = abs(ends - estimate).max(0) < _NEGLIGIBLE * np.sqrt(variance)
        accurate &= abs(third) < variance**1.5 / 2
        accurate &= np.array(
            [[Style.of(metric).average != "worst"] for metric in self.card.metrics]
        )
        return np.where(accurate, np.array([(end, variance, third) for end in ends]), np.nan)

    def _drawn(self, resampler: RowDraws) -> Floats:
        card, cells = self.card, resampler.cells
        plain, padded = [], []
        for rounds in self._steps(resampler):
            draws = resampler.replicates(rounds)
            plain.append(self._plain(cells, draws))
            padded.append(self._padded(cells, draws, partial(resampler.gamma, rounds=len(rounds))))
        estimate = self._plain(cells, None)[..., 0]
        sides = np.concatenate(padded, -1)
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

    def _design_effects(self) -> tuple[Floats, Floats]:
        card = self.card
        effect, freedom = np.empty((2, len(card.metrics), card.cells.segments))
        for some, in_blocks in card.cells_in_blocks.batches(self._load * BLOCKS, BATCH):
            left_out = BlocksLeftOut(in_blocks)
            cells, changes = left_out.cells, self._changes(left_out)[1]
            independent = ((self._changes(Nudges(cells))[1] / NUDGE) ** 2).sum(-1)
            loose = np.zeros_like(independent)
            if (in_blocks.block < 0).any():
                only_loose = in_blocks.blurred(np.where(in_blocks.block < 0, 1.0, 0)).pooled()
                loose = ((self._changes(Nudges(only_loose))[1] / NUDGE) ** 2).sum(-1)
            whole = (
                in_blocks.take(in_blocks.codes[0] == len(card.grid.scale))
                if card.table.multilabel
                else in_blocks
            )
            occupied = (
                by_block(whole.segments, whole.segment, whole.block, whole.weight)[:, :-1] > 0
            )
            rows = whole.effective_rows(), loose_rows(whole)
            for at in range(len(card.metrics)):
                effect[at, some], freedom[at, some] = Jackknife.of(changes[at], occupied).effect(
                    np.nan_to_num(independent[at]), np.nan_to_num(loose[at]), *rows, self.level
                )
        return effect, freedom

    def _changes(self, resampler: Resampler) -> tuple[Floats, Floats]:
        """The estimates, and each replicate less them."""
        cells = resampler.cells
        estimate = self._plain(cells, None)
        values = [self._plain(cells, resampler.replicates(some)) for some in self._steps(resampler)]
        with np.errstate(invalid="ignore"):
            return estimate[..., 0], np.concatenate(values, -1) - estimate

    def _plain(self, cells: Cells, draws: Draws | None) -> Floats:
        """Indexed by metric, segment and replicate."""
        card = self.card
        return _values(
            card, [card.sums(cells, model, draws) for model in card.models], cells.segments
        )

    def _padded(self, cells: Cells, draws: Draws, amount: Amount) -> Floats:
        """Like `_plain`, once with errors and once with hits."""
        metrics = self.card.metrics
        values = np.empty((2, len(metrics), cells.segments, len(draws[0])))
        styles = list(map(Style.of, metrics))
        for style in dict.fromkeys(styles):
            chosen = [at for at, each in enumerate(styles) if each == style]
            card = self.card.only([metrics[at] for at in chosen])
            for side, sums in enumerate(padded_sums(card, style, cells, draws, amount)):
                values[side, chosen] = _values(card, sums, cells.segments)
        return values

    @property
    def _load(self) -> int:
        return self.card.parts_per_segment + len(self.card.metrics)

    def _batches(self, cells: Cells, rounds: int) -> Iterator[tuple[slice, Cells]]:
        return cells.batches(self._load, 2 * BATCH // rounds)

    def _steps(self, resampler: Resampler) -> Iterator[range]:
        cells, every = resampler.cells, range(resampler.rounds)
        step = max(1, 2 * BATCH // (len(cells) + cells.segments * self._load + 1))
        return (every[first : first + step] for first in every[::step])


def _difference(values: Sequence[Floats]) -> Floats:
    with np.errstate(invalid="ignore"):
        return values[0] if len(values) == 1 else values[1] - values[0]


def _values(card: Scorecard, of_models: Sequence[CountSums], segments: int) -> Floats:
    values = _difference([card.of_sums(sums) for sums in of_models])
    return values.reshape(len(values), -1, segments).swapaxes(1, 2)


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
    z = -special.ndtri(tail)
    skew = (6 / z * ratio(top + bottom - 2 * middle, top - bottom)).clip(0, 1 if z > 1 else 0)
    error = (top - middle) / standard_top(skew, tail)
    return np.array([middle, error**2, skew * error**3])
