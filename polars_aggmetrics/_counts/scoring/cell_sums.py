"""The sums of a table's cells, for any number of replicates of their weights at once."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np
import polars as pl

from ..._definitions.arrays import Floats, Ints
from ..._definitions.labels import Scale, limit_classes
from ..._definitions.parts import Parts, class_parts, threshold_parts
from ..._definitions.sums import (
    Loss,
    MatrixFormula,
    Rows,
    SingleLabelSums,
    Tally,
    Task,
    class_tallies,
    distance_tally,
    lower_tally,
)
from .cells import Cells
from .count_sums import CountSums, Draws
from .grid import Grid

_CODES = Rows(pl.col("truth"), pl.col("pred"))


class ArrayAxis:
    """`Axis` for arrays with a row per class and a column per group."""

    def __init__(self, *, whole: bool) -> None:
        self.whole = whole

    def total(self, values: Floats) -> Floats:
        total: Floats = values.sum(0)
        return total

    def up_to(self, values: Floats) -> Floats:
        return values.cumsum(0)

    def beyond(self, values: Floats) -> Floats:
        beyond = np.zeros_like(values)
        beyond[:-1] = values[:0:-1].cumsum(0)[::-1]
        return beyond

    def least(self, *values: Floats) -> Floats:
        return reduce(np.minimum, values)


class LabelCountSums(CountSums, SingleLabelSums):
    """The sums of single-label cells, for the prediction in row `model` of their codes.

    A code one past the grid's last is a class that only pseudo-rows have.
    """

    def __init__(
        self, cells: Cells, grid: Grid, model: int = 1, draws: Draws | None = None
    ) -> None:
        super().__init__(cells, grid, draws)
        self._truth, self._pred = cells.codes[0], cells.codes[model]
        self._size = max(len(grid.scale), int(cells.codes.max(initial=0)) + 1)
        self._steps = grid.rows(pl.col("truth_step"), pl.col("pred_step"), pl.col("cost"))
        self._tallied: dict[tuple[str, bool], Floats] = {}
        self._whole = draws is None and bool((cells.weight == np.rint(cells.weight)).all())
        self._whole &= cells.weight.sum() < 2.0**53

    def scale_of(self, task: Task) -> Scale:
        return self._grid.scale_of(task)

    def total(self, loss: Loss, *, staked: bool = False) -> pl.Expr:
        return self.workspace.add(self._sum(self.per_cell(loss), staked))

    def mean(self, loss: Loss, *, staked: bool = False) -> pl.Expr:
        values, known = self._evaluated(loss(self._steps))
        weight = self._total_weight if known is None else self._sum(known, False)
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.workspace.add(self._sum(values, staked) / weight)

    def distances(self) -> pl.Expr:
        steps = self._grid.steps
        distance = self._tally("distance", distance_tally, False)[: len(steps)]
        if self._pseudo_counts is not None and len(
            steps
        ):  # a pseudo-row is missed as far as can be
            distance = (
                distance
                + self._pseudo_counts.fn * np.maximum(steps, steps[-1] - steps).clip(1)[:, None]
            )
        return self._list("multiclass", distance=distance)

    def _count(self, task: Task) -> Parts[Floats]:
        parts = len(self.scale_of(task))
        by_step = task == "ordinal" and parts != len(self._grid.scale)
        tp, fp, fn = (
            self._tally(name, lambda rows, name=name: class_tallies(rows)[name], by_step)  # type: ignore[misc]
            for name in ("tp", "fp", "fn")
        )
        axis = ArrayAxis(whole=self._whole)
        if task == "ordinal":
            lower = self._tally("lower", lower_tally, by_step)
            found, parts = threshold_parts(axis, tp, fp, fn, lower), max(parts - 1, 0)
        else:
            found = class_parts(axis, tp, fp, fn)
        return Parts(*(counts[:parts] for counts in found))

    def per_cell(self, loss: Loss) -> Floats:
        """Each cell's loss."""
        return self._evaluated(loss(self._steps))[0]

    def fees(self) -> Floats:
        """Each cell's fixed cost."""
        fixed = self._grid.fixed
        return np.zeros(len(self._cells)) if fixed is None else fixed[self._truth, self._pred]

    def cheapest_constant(self) -> pl.Expr:
        assert self._grid.constants is not None
        offset, size = self._truth * self.workspace.groups, len(self._grid.scale)
        stake, weight = (self._by_key(offset, size, each) for each in (self._stake, self._weight))
        prices, fees = self._grid.constants
        return self.workspace.add((prices.T @ stake + fees.T @ weight).min(0))

    def of_matrix(self, formula: MatrixFormula) -> pl.Expr:
        size, groups = max(len(self.scale_of("ordinal")), self._size), self.workspace.groups
        limit_classes(size, "these counts", dense=True)
        steps = self._grid.steps if self._size == len(self._grid.scale) else np.arange(size)
        cells = self._by_key(
            (steps[self._truth] * size + steps[self._pred]) * groups, size * size, self._weight
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.workspace.add(formula(cells.T.reshape(groups, size, size)))

    @cached_property
    def _pairs(self) -> tuple[pl.DataFrame, Ints | slice]:
        """The pairs of classes to evaluate a loss on, and each cell's row among them."""
        size, grid = self._size, self._grid
        rows: Ints | slice = slice(None)
        truth, pred = self._truth, self._pred
        if size * size * 4 < len(truth):
            rows = truth * size + pred
            truth, pred = np.divmod(np.arange(size * size), size)
        steps = grid.steps if size == len(grid.scale) else np.arange(size)
        columns: dict[str, Any] = {"truth": truth, "pred": pred}
        gaps = size > 0 and steps[-1] != size - 1
        columns |= {
            f"{side}_step": steps[codes] if gaps else codes for side, codes in columns.items()
        }
        if grid.prices is not None:
            prices = (
                np.pad(grid.prices, (0, size - len(grid.prices)))
                if size > len(grid.prices)
                else grid.prices
            )
            columns["cost"] = prices[truth, pred]
        return pl.DataFrame(columns), rows

    def _evaluated(self, expr: pl.Expr) -> tuple[Floats, Floats | None]:
        """Each cell's value with 0 for null, and, if any is null, which are not."""
        pairs, rows = self._pairs
        values = pairs.select(expr.cast(pl.Float64)).to_series()
        known = (
            values.is_not_null().cast(pl.Float64).to_numpy()[rows] if values.has_nulls() else None
        )
        return values.fill_null(0).to_numpy()[rows], known

    @cached_property
    def _total_weight(self) -> Floats:
        return self._sum(np.ones(len(self._cells)), False)

    def _sum(self, values: Floats, staked: bool) -> Floats:
        amounts = (self._stake if staked else self._weight) * values
        if staked and self._grid.fixed is not None:
            amounts = amounts + self._weight * self.fees()
        return self._cells.totals(amounts).ravel()

    def _tally(self, name: str, make: Callable[[Rows], Tally], by_step: bool) -> Floats:
        if (name, by_step) not in self._tallied:
            tally, (pairs, rows) = make(self._steps), self._pairs
            keys = (tally if by_step else make(_CODES)).key
            amount = tally.condition if tally.amount is None else tally.condition * tally.amount
            columns = pairs.select(offset=keys * self.workspace.groups, added=amount)
            offset, added = (column.to_numpy()[rows] for column in columns)
            size = int(self._grid.steps[-1]) + 1 if by_step else self._size
            self._tallied[name, by_step] = self._by_key(offset, size, self._weight * added)
        return self._tallied[name, by_step]
