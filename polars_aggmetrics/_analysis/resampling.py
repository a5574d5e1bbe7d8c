"""The Bayesian bootstrap of cells, whose cost does not depend on the number of rows.

A cell's weight is drawn from the gamma distribution that has the mean and variance of the sum of
its rows' weights. Without weights that is a Dirichlet draw on the counts; with weights its spread
is that of the effective sample size. Each segment also gets one pseudo-row, spread over the cells,
so that an error that was not seen is not taken for impossible.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from .._counts.scoring.cell_sums import LabelCountSums, part_position
from .._counts.scoring.cells import Cells, joined
from .._counts.scoring.grid import Grid
from .._counts.scoring.scorecard import BATCH, Scorecard
from .._definitions.arguments import probability, whole_number
from .._definitions.arrays import Floats, Ints
from .._definitions.errors import AggMetricsError
from .._definitions.metrics import MeasureMetric, Metric
from .statistics import ratio

_MOST_SPREAD_CLASSES = 12
_SAMPLED_PAIRS = 32

Focus = tuple[int, int] | None
"""The two classes between which a one-part metric is decided; None for the whole matrix."""


class Resampler:
    """Seeded replicates of a scorecard, enough for intervals at one level."""

    def __init__(self, card: Scorecard, level: float, seed: int) -> None:
        if card.table.multilabel:
            raise AggMetricsError(
                "Multilabel counts do not record which labels share a row, so they cannot be "
                "resampled. Score them without intervals."
            )
        self.card, self.level = card, probability("ci", level)
        self.resamples = min(max(1_000, math.ceil(50 / (1 - self.level) - 1e-6)), 100_000)
        self._rng = np.random.default_rng(whole_number("seed", seed, least=0))

    def batches(self, cells: Cells) -> Iterator[tuple[slice, Cells]]:
        size = len(self.card.grid.scale)
        pseudo = size * size if size <= _MOST_SPREAD_CLASSES else _SAMPLED_PAIRS
        load = pseudo + self.card.parts_per_segment + len(self.card.metrics)
        return cells.batches(load, 4 * BATCH // self.resamples)

    def draw(self, cells: Cells) -> Floats:
        """The metrics' replicates, indexed by model, metric, segment and resample."""
        card, models = self.card, range(1, len(cells.codes))
        values = np.empty((len(models), len(card.metrics), cells.segments, self.resamples))
        foci = [_focus(metric, card.grid) for metric in card.metrics]
        for focus in dict.fromkeys(foci):
            chosen = [place for place, each in enumerate(foci) if each == focus]
            part = replace(card, metrics=[card.metrics[place] for place in chosen])
            pseudo = self._pseudo_cells(cells, focus)
            padded = joined(cells, pseudo).pooled()
            observed = joined(cells, pseudo.scaled(0)).pooled()
            load = len(padded) + cells.segments * card.parts_per_segment
            step = max(1, 4 * BATCH // max(load, 1))
            for first in range(0, self.resamples, step):
                rounds = min(step, self.resamples - first)
                draws = self._weights(padded, cells.total(cells.weight), rounds)
                for model in models:
                    found = part.of_sums(LabelCountSums(observed, card.grid, model, draws))
                    found = found.reshape(len(chosen), rounds, cells.segments).swapaxes(1, 2)
                    values[model - 1, chosen, :, first : first + rounds] = found
        return values

    def interval(self, replicates: Floats, estimate: Floats) -> tuple[Floats, Floats]:
        """Equal tails of the defined replicates, widened to reach the estimate."""
        ordered = np.sort(replicates)
        last = np.maximum((~np.isnan(ordered)).sum(-1, keepdims=True) - 1, 0)
        outside = np.floor(last * (1 - self.level) / 2).astype(np.intp)
        low, high = (
            np.take_along_axis(ordered, at, -1)[..., 0] for at in (outside, last - outside)
        )
        return np.minimum(low, estimate), np.maximum(high, estimate)

    def _weights(self, cells: Cells, totals: Floats, rounds: int) -> tuple[Floats, Floats]:
        """Weights and stakes, scaled so that each segment keeps its total weight."""

        def gamma(shape: Floats) -> Floats:
            # The generator takes another path at shapes 0 and 1. Rounding keeps the order in which
            # weights were summed from choosing the path, and so from changing every later draw.
            return self._rng.standard_gamma(shape.round(7), (rounds, len(cells)))

        unit = ratio(cells.weight_sq, cells.weight)
        shape = ratio(cells.weight, unit)
        if self.card.table.state.staked:
            # Two gammas that share a component have the covariance of weight and stake too.
            stake_unit = ratio(cells.stake_sq, cells.stake)
            stake_shape = ratio(cells.stake, stake_unit)
            common = np.minimum(
                ratio(cells.cross, unit * stake_unit), np.minimum(shape, stake_shape)
            )
            shared = gamma(common)
            weight = (shared + gamma(shape - common)) * unit
            stake = (shared + gamma(stake_shape - common)) * stake_unit
        else:
            weight = stake = gamma(shape) * unit
        factor = ratio(totals, cells.totals(weight))[:, cells.segment]
        scaled = weight * factor
        return scaled, scaled if stake is weight else stake * factor

    def _pseudo_cells(self, cells: Cells, focus: Focus) -> Cells:
        occupied = np.unique(cells.segment)
        if focus is None:
            rows, (truth, pred) = 1.0, self._spread(cells, occupied)
        else:  # half a row in each of the part's four cells: Jeffreys' prior
            rows, (truth, pred) = 2.0, (np.repeat(focus, 2), np.tile(focus, 2))
        segment, truth, pred = (
            a.ravel() for a in np.broadcast_arrays(occupied[:, None], truth, pred)
        )
        codes = np.array([truth, pred])
        if len(cells.codes) == 3:  # the error is one model's or the other's
            segment = np.tile(segment, 2)
            codes = np.array([np.tile(truth, 2), np.r_[truth, pred], np.r_[pred, truth]])
        share = rows * len(occupied) / max(len(segment), 1)
        weight = ratio(cells.total(cells.weight_sq), cells.total(cells.weight))[segment]
        stake = ratio(cells.total(cells.stake_sq), cells.total(cells.stake))[segment]
        sums = (share * each for each in (weight, weight**2, stake, stake**2, weight * stake))
        pseudo = Cells(cells.segments, segment, codes, *sums)
        prices = self.card.grid.prices
        if prices is None or len(prices) < 2:
            return pseudo
        return pseudo.take(~np.isnan(prices[codes[0], codes[1:]]).any(0))

    def _spread(self, cells: Cells, occupied: Ints) -> tuple[Ints, Ints]:
        """Every pair of classes or, of many, a sample for each segment."""
        size = max(len(self.card.grid.scale), 2)  # a lone class needs another to be wrong with
        if size <= _MOST_SPREAD_CLASSES:
            return np.divmod(np.arange(size * size), size)
        first, last = (np.searchsorted(cells.segment, occupied, side) for side in ("left", "right"))
        shape = (len(occupied), _SAMPLED_PAIRS)
        truth = cells.codes[0][self._rng.integers(first[:, None], last[:, None], shape)]
        pred = self._rng.integers(0, size, shape)
        pred[:, :4], pred[:, 4], pred[:, 5] = truth[:, :4], 0, size - 1
        return truth, pred


def _focus(metric: Metric, grid: Grid) -> Focus:
    if not isinstance(metric, MeasureMetric) or metric.part is None:
        return None
    place = part_position(grid.scale_of(metric.task), metric.task, metric.part)
    if metric.task == "ordinal":
        place = int(np.searchsorted(grid.steps, place, "right")) - 1
    return (place - 1, place) if 0 < place == len(grid.scale) - 1 else (place, place + 1)


def scores(card: Scorecard, level: float | None, seed: int) -> pl.DataFrame:
    """The scorecard's frame, with intervals if there is a level."""
    return card.frame() if level is None else card.frame(*intervals(card, level, seed))


def intervals(card: Scorecard, level: float, seed: int) -> tuple[Floats, Floats]:
    """The low and high ends for each of the card's estimates."""
    resampler = Resampler(card, level, seed)
    low, high = np.empty((2, *card.estimates.shape))
    for segments, cells in resampler.batches(card.cells):
        low[:, segments], high[:, segments] = resampler.interval(
            resampler.draw(cells)[0], card.estimates[:, segments]
        )
    return low, high
