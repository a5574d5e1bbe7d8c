"""The sums of rows whose truth or prediction is a distribution: each loss is its expectation."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from ..._definitions.costs import CostMatrix, has_fixed, scales_of
from ..._definitions.labels import Scale, limit_classes
from ..._definitions.metrics import MatrixMetric
from ..._definitions.sums import Loss, Rows, grades_of, weighted_mean
from ..inputs.checks import Weighting, guard_groups
from ..inputs.distributions import Distribution, distribution, inner_dtype
from ..inputs.encoding import encode
from ..inputs.outputs import as_listed
from ..kernels import by_kernel
from ..planning import Column, Columns, nan_to_null, sides_of

if TYPE_CHECKING:
    from ..._definitions.arrays import Floats


def is_distribution(column: Column) -> bool:
    if as_listed(column):
        return True
    if isinstance(column.dtype, pl.Struct):
        return all(each.dtype.is_numeric() for each in column.dtype.fields)
    return column.dtype.is_nested() and inner_dtype(column.dtype).is_float()


class ExpectedRowSums:
    """The part of `SingleLabelSums` that means and totals need."""

    def __init__(self, columns: Columns, scale: Scale, costs: CostMatrix | None = None) -> None:
        self._scales = scales_of(costs) if costs else (scale, scale)
        self._costs = costs
        limit_classes(len(scale), "the distributions", dense=True)
        pairs = zip(sides_of(columns), self._scales, strict=True)
        self._sides = [
            distribution(side, own) if is_distribution(side) else encode(side, own)
            for side, own in pairs
        ]
        self._scored = pl.all_horizontal(side.present for side in self._sides)
        self.weighting = Weighting(self._scored, columns.get("weight"), columns.get("stake"))
        self.checks = [
            *(check for side in self._sides for check in side.checks),
            *self.weighting.checks,
        ]

    def per_row(self, loss: Loss, *, staked: bool = False) -> pl.Expr:
        import numpy as np

        shape = tuple(map(len, self._scales))
        truth, pred = np.indices(shape).reshape(2, -1)
        pairs = pl.DataFrame({"truth": truth, "pred": pred})
        if self._costs:
            pairs = pairs.with_columns(cost=self._costs.to_numpy().ravel())
        losses = pairs.select(
            loss(
                Rows(pl.col("truth"), pl.col("pred"), pl.col("cost"), grades_of(self._scales[0]))
            ).cast(pl.Float64)
        )
        values = self._expectation(losses.to_numpy().reshape(shape))
        if not staked:
            return values
        values = self.weighting.staked(values)
        return (
            values + self._expectation(self._costs.fixed)
            if self._costs and has_fixed(self._costs)
            else values
        )

    def _expectation(self, table: Floats) -> pl.Expr:
        first, second = self._sides
        if not isinstance(first, Distribution):
            table, first, second = table.T, second, first
        assert isinstance(first, Distribution)
        other = second.array if isinstance(second, Distribution) else second.code.fill_null(0)
        return pl.when(self._scored).then(
            by_kernel(first, partial(_expected, table), pl.Float64(), other)
        )

    def value(self, metric: MatrixMetric) -> pl.Expr:
        assert metric.loss
        values = self.per_row(metric.loss, staked=metric.priced)
        found = (
            self.weighting.total(values)
            if metric.is_total
            else weighted_mean(values, self.weighting.weight)
        )
        return guard_groups(nan_to_null(found), self.checks)


def _expected(table: Floats, probabilities: Floats, other: Any) -> Any:
    given_other = table @ other.T if other.ndim == 2 else table.take(other, 1, mode="clip")
    return (probabilities * given_other).sum(0)
