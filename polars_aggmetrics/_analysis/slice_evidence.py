"""Testing whether some segments are worse than a random sample of the same size would be.

Each row gets a loss: the metric's own if it is a mean, else the row's influence on the metric of
the whole table. The test is then about a mean, whatever the metric.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._counts.scoring.cell_sums import LabelCountSums
from .._counts.scoring.scorecard import BATCH, Scorecard
from .._counts.state import BLOCKS
from .._definitions.arrays import Floats, ratio
from .._definitions.errors import AggMetricsError
from .mean_tail import MeanTail
from .statistics import normal_tail
from .uncertainty.clusters import Jackknife, by_block
from .uncertainty.spread import with_student_tail

_MOST_PAIRS = 20_000
_LEVEL = 0.95


class SliceEvidence:
    """The test for a scorecard's only metric.

    Attributes:
        cells: The cells, in their blocks.
        pooled: The cells of all segments together.
        pair: Each cell's place among those.
        sums: Per segment: weight, squared weight, loss beyond the pooled mean, and its square.
            With clusters, the weight and that loss of each block follow.
    """

    def __init__(self, card: Scorecard) -> None:
        self.card, cells = card, card.cells_in_blocks
        if not card.metrics[0].priced:
            cells = cells.unstaked()
        self.cells = cells
        together = replace(cells, segments=1, segment=np.zeros_like(cells.segment))
        self.pooled, self.pair = together.pooled(), together.ranks()
        losses = self._losses() * (-1 if card.metrics[0].greater_is_better else 1)
        self._shares = ratio(self.pooled.weight, self.pooled.weight.sum())
        self._values = losses * ratio(self.pooled.stake, self.pooled.weight)
        loss, mean = losses[self.pair], self._values @ self._shares
        excess = loss * cells.stake - mean * cells.weight
        squares = (
            loss**2 * cells.stake_sq - 2 * mean * loss * cells.cross + mean**2 * cells.weight_sq
        )
        each = (cells.weight, cells.weight_sq, excess, squares)
        self.sums = np.array([cells.total(values) for values in each])
        if card.table.state.clustered:
            blocks = (
                by_block(cells.segments, cells.segment, cells.block, v)[:, :-1]
                for v in (cells.weight, excess)
            )
            self.sums = np.vstack([self.sums, *(each.T for each in blocks)])
        self._high, self._low = (MeanTail(sign * self._values, self._shares) for sign in (1, -1))
        self._whole = self.sums.sum(1, keepdims=True)
        units = ratio(cells.stake_sq, cells.stake), ratio(cells.weight_sq, cells.weight)
        self._uneven = any(len(unit) and np.ptp(unit) > 1e-9 * unit.max() for unit in units)
        # Stakes that vary within a cell make a row say less than the cell means suggest.
        between = (self._values - mean) ** 2 @ self._shares
        self._worth = min(1.0, float(ratio(between * self._whole[1], self._whole[3])[0]))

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
        for tail, side, chosen in (
            (self._high, sums, share <= 0.5),
            (self._low, rest, share > 0.5),
        ):
            mean, rows = self._standing(side[:, chosen], excess[chosen])
            p[chosen] = tail.bound(mean, rows / effect[chosen])
            if not self._uneven and self._worth > 1 - 1e-9:
                count = np.rint(ratio(side[0] ** 2, side[1]) * (effect == 1))[chosen]
                p[chosen] = np.minimum(p[chosen], tail.exact(mean, count.astype(np.int64)))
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
        effect, freedom = jackknife.effect(
            variances[0] + variances[1], of_loose, rows, rows * loose[0], _LEVEL
        )
        # A few entities can agree by chance, so no slice is taken to be less clustered than is
        # usual.
        whole = self._whole[4:].reshape(2, BLOCKS)
        usual = ratio((whole[1] ** 2).sum(keepdims=True), self._whole[3])
        per_block = ratio(rows, fewer) / ratio(
            self._whole[0] ** 2, self._whole[1] * (whole[0] > 0).sum()
        )
        return np.maximum(effect, 1 + (usual - 1) * np.minimum(per_block, 1)), freedom

    def _standing(self, sums: Floats, excess: Floats) -> tuple[Floats, Floats]:
        """The mean excess, and the number of independent rows that it is worth."""
        outside = 1 - ratio(sums[0], self._whole[0])
        return ratio(excess, sums[0]), ratio(sums[0] ** 2, sums[1] * outside) * self._worth

    def _losses(self) -> Floats:
        card, pooled = self.card, self.pooled
        metric = card.metrics[0]
        if metric.loss is not None:
            return LabelCountSums(pooled, card.grid).per_cell(metric.loss)
        if len(pooled) > _MOST_PAIRS:
            raise AggMetricsError(
                f"`slices` on {metric.name} takes up to {_MOST_PAIRS:,} distinct pairs of truth "
                f"and prediction, and these counts have {len(pooled):,}. Use a mean such as "
                "accuracy or mean_cost."
            )
        before, nudge = card.of_cells(pooled)[0, 0], pooled.weight * 1e-4
        influence = np.zeros(len(pooled))
        step = max(1, BATCH // (len(pooled) + card.parts_per_segment + 1))
        for first in range(0, len(pooled), step):
            some = np.arange(first, min(first + step, len(pooled)))
            weights = np.tile(pooled.weight, (len(some), 1))
            weights[np.arange(len(some)), some] += nudge[some]
            after = card.of_sums(LabelCountSums(pooled, card.grid, draws=(weights, weights)))[0]
            influence[some] = (after - before) / nudge[some]
        return np.where(np.isfinite(influence), influence * pooled.weight.sum(), 0)
