"""Testing whether some segments are worse than a random sample of the same size would be.

Each row gets a loss: the metric's own if it is a mean, else the row's influence on the metric of
the whole table. The test is then about a mean, whatever the metric.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._counts.scoring.cell_sums import LabelCountSums
from .._counts.scoring.scorecard import BATCH, Scorecard
from .._definitions.arrays import Floats
from .._definitions.errors import AggMetricsError
from .statistics import mean_tail, normal_tail, ratio

_MOST_PAIRS = 20_000


class SliceEvidence:
    """The test for a scorecard's only metric.

    Attributes:
        pooled: The cells of all segments together.
        pair: Each cell's place among those.
        sums: Per segment: weight, squared weight, loss beyond the pooled mean, and its square.
    """

    def __init__(self, card: Scorecard) -> None:
        self.card, cells = card, card.cells
        if not card.metrics[0].priced:
            cells = replace(
                cells, stake=cells.weight, stake_sq=cells.weight_sq, cross=cells.weight_sq
            )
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
        rest = self._whole - sums
        # The smaller side is the one whose mean can stray, and whose skew matters.
        high = mean_tail(self._values, self._shares, *self._standing(sums, sums[2]))
        low = mean_tail(-self._values, self._shares, *self._standing(rest, sums[2]))
        p = np.where(sums[0] <= rest[0], high, low)
        if not self._uneven:
            return p
        # The tails of weights and stakes are unknown, so one large row must not carry a finding.
        share = ratio(sums[0], self._whole[0])
        spread = np.sqrt(np.maximum((1 - share) ** 2 * sums[3] + share**2 * rest[3], 0))
        return np.maximum(p, normal_tail(ratio(sums[2], spread)))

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
