"""Testing whether some segments are worse than a random sample of the same size would be.

Each row gets a loss: the metric's own if it is a mean, else the row's influence on the metric of
the whole table. The test is then about a mean, whatever the metric.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import polars as pl

from .._counts.pooling import regrouped
from .._counts.scoring.cell_sums import LabelCountSums
from .._counts.scoring.cells import Cells
from .._counts.scoring.scorecard import BATCH, Scorecard
from .._counts.state import BLOCK, BLOCKS
from .._definitions.arrays import Floats, Ints, ratio
from .._definitions.errors import AggMetricsError
from .._definitions.probabilities import ProbabilityMetric
from .._definitions.rank_metrics import RankMetric
from .._inference.design_effects import FEWEST_PERIODS, clusterings_of
from .._inference.influence import influence
from .._inference.jackknife import Jackknife, by_block
from .._inference.mean_tail import MeanTail
from .._inference.means import loss_terms
from .._inference.scores import probability_terms, rank_terms
from .._inference.spread import Curve, with_student_tail
from .._inference.statistics import normal_tail

_MOST_PAIRS = 20_000
_LEVEL = 0.95


class SliceEvidence(ABC):
    """The test for a scorecard's only metric.

    Attributes:
        sums: Per segment: weight, squared weight, loss beyond the pooled mean, and its square.
            With clusters, the weight and that loss of each block follow.
    """

    def __init__(self, card: Scorecard, cells: Cells, excess: Floats, squares: Floats) -> None:
        self.card = card
        self.sums = np.array(
            [cells.total(each) for each in (cells.weight, cells.weight_sq, excess, squares)]
        )
        if card.table.state.clustered:
            blocks = (
                by_block(cells.segments, cells.segment, cells.block, v)[:, :-1]
                for v in (cells.weight, excess)
            )
            self.sums = np.vstack([self.sums, *(each.T for each in blocks)])
        self._whole = self.sums.sum(1, keepdims=True)
        self._uneven, self._worth = True, 1.0

    @abstractmethod
    def inside_and_outside(self, member: Ints, slices: int) -> tuple[Floats, Floats]:
        """The metric of some slices and of the rest of each. `member` gives each segment's slice,
        or `slices` for none.
        """

    @abstractmethod
    def _tail(self, sign: int, mean: Floats, rows: Floats, exact_rows: Ints) -> Floats:
        """The chance of that mean excess, or its opposite, in a random sample of that size."""

    @property
    def design_effect(self) -> float:
        """Of the whole table, roughly."""
        losses = self._whole[4 + BLOCKS :]
        return float(ratio((losses**2).sum(keepdims=True), self._whole[3]).sum())

    def strength(self, sums: Floats) -> Floats:
        """A z-like score that orders slices whose p-values have all underflowed."""
        excess, rows = self._standing(sums, sums[2])
        return excess * np.sqrt(rows)

    def p_value(self, sums: Floats) -> Floats:
        """One-sided, for slices with those sums."""
        rest, excess = self._whole - sums, sums[2]
        share = ratio(sums[0], self._whole[0])
        variance = np.maximum((1 - share) ** 2 * sums[3] + share**2 * rest[3], 0)
        effect, freedom = self._design_effect(sums, rest)
        # The smaller side is the one whose mean can stray, and whose skew matters.
        p = np.ones(len(excess))
        for sign, side, chosen in ((1, sums, share <= 0.5), (-1, rest, share > 0.5)):
            mean, rows = self._standing(side[:, chosen], excess[chosen])
            count = np.rint(ratio(side[0] ** 2, side[1]) * (effect == 1))[chosen].astype(np.int64)
            p[chosen] = self._tail(sign, mean, rows / effect[chosen], count)
        if self._uneven:
            # The tails of weights and stakes are unknown, so one large row must not carry a
            # finding.
            p = np.maximum(p, normal_tail(ratio(excess, np.sqrt(variance * effect))))
        return with_student_tail(p, freedom, _LEVEL)

    def _design_effect(self, sums: Floats, rest: Floats) -> tuple[Floats, Floats]:
        """Of each slice's gap to the rest, with its degrees of freedom."""
        if len(sums) == 4:
            return np.ones(sums.shape[1]), np.full(sums.shape[1], np.inf)
        changes, variances, loose, blocks = [], [], [], []
        for side in (sums, rest):
            weight, excess = side[4:].reshape(2, BLOCKS, -1)
            others = side[0] - weight
            changes.append(
                ratio(
                    excess - weight * ratio(side[2], side[0]), others * (others > 1e-9 * side[0])
                ).T
            )
            variances.append(ratio(side[1], side[0] ** 2) * ratio(self._whole[3], self._whole[1]))
            loose.append(1 - ratio(weight.sum(0), side[0]))
            blocks.append((weight > 1e-9 * side[0]).T)
        jackknife = Jackknife.of(changes[0] - changes[1], blocks[0] | blocks[1])
        # The side with fewer entities is the one that limits what can be known.
        fewer = np.minimum(*(each.sum(1) for each in blocks)).astype(np.float64)
        jackknife = Jackknife(jackknife.variance, np.clip(fewer - 1, 1, jackknife.freedom), fewer)
        rows, of_loose = (
            ratio(sums[0] ** 2, sums[1]),
            variances[0] * loose[0] + variances[1] * loose[1],
        )
        effect, freedom, _ = jackknife.effect(
            variances[0] + variances[1], of_loose, rows, rows * loose[0], _LEVEL
        )
        # A few entities can agree by chance, so no slice is taken to be less clustered than is
        # usual.
        whole = self._whole[4:].reshape(2, BLOCKS)
        per_block = ratio(rows, fewer) / ratio(
            self._whole[0] ** 2, self._whole[1] * (whole[0] > 0).sum()
        )
        return np.maximum(effect, 1 + (self.design_effect - 1) * np.minimum(per_block, 1)), freedom

    def _standing(self, sums: Floats, excess: Floats) -> tuple[Floats, Floats]:
        """The mean excess, and the number of independent rows that it is worth."""
        outside = 1 - ratio(sums[0], self._whole[0])
        return ratio(excess, sums[0]), ratio(sums[0] ** 2, sums[1] * outside) * self._worth


class CellEvidence(SliceEvidence):
    """For a metric of the confusion, whose losses have a known distribution."""

    def __init__(self, card: Scorecard) -> None:
        metric = card.metrics[0]
        self._cells = cells = (
            card.cells_in_blocks if metric.priced else card.cells_in_blocks.unstaked()
        )
        together = replace(cells, segments=1, segment=np.zeros_like(cells.segment))
        self._pooled, self._pair = pooled, pair = together.pooled(), together.ranks()
        price, fee = self._losses(card) * (-1 if metric.greater_is_better else 1)
        shares = ratio(pooled.weight, pooled.weight.sum())
        values = price * ratio(pooled.stake, pooled.weight) + fee
        terms = loss_terms(together, price[pair], fee[pair], np.zeros(1), np.zeros(1))
        weight = cells.weight.sum()
        super().__init__(card, cells, terms.first * weight, terms.second * weight**2)
        self._tails = {sign: MeanTail(sign * values, shares) for sign in (1, -1)}
        units = ratio(cells.stake_sq, cells.stake), ratio(cells.weight_sq, cells.weight)
        self._uneven = any(len(unit) and np.ptp(unit) > 1e-9 * unit.max() for unit in units)
        # Stakes that vary within a cell make a row say less than the cell means suggest.
        between = (values - values @ shares) ** 2 @ shares
        self._worth = min(1.0, float(ratio(between * self._whole[1], self._whole[3])[0]))

    def inside_and_outside(self, member: Ints, slices: int) -> tuple[Floats, Floats]:
        card, cells, pairs = self.card, self._cells, len(self._pooled)
        values = np.empty((2, slices))
        step = max(1, BATCH // (pairs + card.parts_per_segment + 1))
        for first in range(0, slices, step):
            count = min(step, slices - first)
            row = np.where((first <= member) & (member < first + count), member - first, count)
            place = row[cells.segment] * pairs + self._pair
            sums = (
                np.bincount(place, each, (count + 1) * pairs).reshape(-1, pairs)
                for each in (cells.weight, cells.stake)
            )
            # Where a slice has all of a cell, the rest is exactly zero: the other terms are.
            weight, stake = (np.vstack([each[:-1], each.sum(0) - each[:-1]]) for each in sums)
            found = card.of_sums(card.sums(self._pooled, draws=(weight, stake)))
            values[:, first : first + count] = found.reshape(2, count)
        return values[0], values[1]

    def _tail(self, sign: int, mean: Floats, rows: Floats, exact_rows: Ints) -> Floats:
        bound = self._tails[sign].bound(mean, rows)
        if self._uneven or self._worth < 1 - 1e-9 or self.card.metrics[0].loss is None:
            return bound
        return np.minimum(bound, self._tails[sign].exact(mean, exact_rows))

    def _losses(self, card: Scorecard) -> Floats:
        """Each pooled cell's loss per unit of stake, and its fixed loss."""
        pooled = self._pooled
        metric = card.metrics[0]
        if metric.loss is not None:
            sums = LabelCountSums(pooled, card.grid)
            return np.array([sums.per_cell(metric.loss), sums.fees() * metric.priced])
        if len(pooled) > _MOST_PAIRS:
            raise AggMetricsError(
                f"`slices` on {metric.name} takes up to {_MOST_PAIRS:,} distinct pairs of truth "
                f"and prediction, and these counts have {len(pooled):,}. Use a mean such as "
                "accuracy or mean_cost."
            )
        whole = influence(card, pooled, (pooled.weight, pooled.stake))[0, 0, : len(pooled)]
        per_row = np.where(np.isfinite(whole), whole / pooled.weight * pooled.weight.sum(), 0)
        return np.array([np.zeros(len(pooled)), per_row])


class ScoreEvidence(SliceEvidence):
    """For a metric of scores, of whose losses only the first three moments are known."""

    def __init__(self, card: Scorecard, metric: RankMetric | ProbabilityMetric) -> None:
        if isinstance(metric, RankMetric):
            terms, segment = rank_terms(replace(card.histograms(1), together=True), metric)
        else:
            own = card.loss_cells(metric, 1)
            together = replace(own, segments=1, segment=0 * own.segment)
            terms, segment = probability_terms(together, metric), own.segment
        cells = replace(terms.cells, segments=card.table.segments.height, segment=segment)
        weight = cells.weight.sum() * (-1 if metric.greater_is_better else 1)
        super().__init__(card, cells, terms.first * weight, terms.second * weight**2)
        rows = terms.cells.effective_rows()[0]
        self._variance = terms.second.sum() * rows
        self._third = terms.third.sum() * rows**2 * np.sign(weight)

    def inside_and_outside(self, member: Ints, slices: int) -> tuple[Floats, Floats]:
        tables = (
            regrouped(self.card.table, pl.DataFrame({"outside": member != at}))
            for at in range(slices)
        )
        inside, outside = np.reshape(
            [replace(self.card, table=each).estimates[0] for each in tables], (-1, 2)
        ).T
        return inside, outside

    def _tail(self, sign: int, mean: Floats, rows: Floats, exact_rows: Ints) -> Floats:
        third = ratio(np.array(max(sign * self._third, 0)), rows**2)
        return np.where(
            rows > 0, Curve(0 * mean, ratio(np.array(self._variance), rows), third).above(mean), 1
        )


def evidence_for(card: Scorecard) -> SliceEvidence:
    """Where rows cluster in two ways, the test allows for the one that matters more."""
    metric, table = card.metrics[0], card.table
    tables = [
        replace(each.tables[-1], scale=table.scale, clusterings=())
        for each in clusterings_of(table)
        if not each.of_periods or each.tables[-1].frame[BLOCK].n_unique() >= FEWEST_PERIODS
    ]
    cards = [replace(card, table=each) for each in tables] or [card]
    if isinstance(metric, RankMetric | ProbabilityMetric):
        every: list[SliceEvidence] = [ScoreEvidence(each, metric) for each in cards]
    else:
        every = list(map(CellEvidence, cards))
    return max(every, key=lambda each: each.design_effect)
