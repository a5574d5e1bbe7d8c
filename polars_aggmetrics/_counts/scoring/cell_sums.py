"""The sums of a table's cells, for any number of replicates of their weights at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..._definitions.arrays import Floats, Ints
from ..._definitions.errors import AggMetricsError
from ..._definitions.labels import Label, Scale
from ..._definitions.parts import Parts, class_parts, threshold_parts
from ..._definitions.sums import (
    Loss,
    Rows,
    SingleLabelSums,
    Tally,
    Task,
    class_tallies,
    distance_tally,
    lower_tally,
)
from .cells import Cells
from .grid import Grid

_STEPS = Rows(pl.col("truth_step"), pl.col("pred_step"), pl.col("cost"))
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


class Workspace:
    """Columns with a value per group, which the metrics' expressions then read."""

    def __init__(self, groups: int) -> None:
        self.groups = groups
        self._columns: dict[str, pl.Series] = {}

    def add(self, values: pl.Series | Floats) -> pl.Expr:
        name = str(len(self._columns))
        self._columns[name] = pl.Series(name, values)
        return pl.col(name)

    def add_parts(
        self, fields: Mapping[str, NDArray[Any]], observed: Parts[Floats] | None
    ) -> pl.Expr:
        """A list column from arrays with a row per part and a column per group."""
        shape = fields["tp"].shape

        def flat(arrays: Mapping[str, NDArray[Any]]) -> pl.DataFrame:
            return pl.DataFrame({k: np.broadcast_to(v, shape).T.ravel() for k, v in arrays.items()})

        frame = flat(fields)
        if observed is not None:
            frame = frame.with_columns(flat(observed._asdict()).to_struct("observed"))
        parts = frame.to_struct()
        if parts.is_empty():
            return self.add(parts.implode().new_from_index(0, self.groups))
        return self.add(parts.reshape(shape[::-1]).arr.to_list())

    def select(self, exprs: Sequence[pl.Expr]) -> pl.DataFrame:
        named = [expr.alias(f"result_{place}") for place, expr in enumerate(exprs)]
        return pl.DataFrame(self._columns).select(named)


def part_position(scale: Scale, task: Task, label: Label) -> int:
    position = scale.position(label, "The metric")
    if task == "ordinal" and position == len(scale) - 1:
        raise AggMetricsError(f"Nothing is above {label!r}, the last of the labels {scale}.")
    return position


class LabelCountSums(SingleLabelSums):
    """`SingleLabelSums` with a group per replicate and segment, replicates outermost.

    Args:
        cells: The cells. A code one past the grid's last is a class that only replicates have.
        grid: The classes and prices.
        model: The row of `cells.codes` that holds the prediction.
        draws: Resampled weights and stakes, a row per replicate; else the cells' own are used.
    """

    def __init__(
        self, cells: Cells, grid: Grid, model: int = 1, draws: tuple[Floats, Floats] | None = None
    ) -> None:
        self._cells, self._grid = cells, grid
        self._truth, self._pred = cells.codes[0], cells.codes[model]
        self._weight, self._stake = draws or (cells.weight[None], cells.stake[None])
        self._observed = None if draws is None else LabelCountSums(cells, grid, model)
        self._size = max(len(grid.scale), int(cells.codes.max(initial=0)) + 1)
        self._tallied: dict[tuple[str, bool], Floats] = {}
        self._lists: dict[Task, pl.Expr] = {}
        self._whole = draws is None and bool((cells.weight == np.rint(cells.weight)).all())
        self._whole &= cells.weight.sum() < 2.0**53
        self.resampled = draws is not None
        self.workspace = Workspace(len(self._weight) * cells.segments)

    def scale_of(self, task: Task) -> Scale:
        return self._grid.scale_of(task)

    def total(self, loss: Loss, *, staked: bool = False) -> pl.Expr:
        return self.workspace.add(self._sum(self.per_cell(loss), staked))

    def mean(self, loss: Loss, *, staked: bool = False) -> pl.Expr:
        values, known = self._evaluated(loss(_STEPS))
        weight = self._total_weight if known is None else self._sum(known, False)
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.workspace.add(self._sum(values, staked) / weight)

    def parts(self, task: Task, only: Label | None = None) -> pl.Expr:
        if only is not None:
            place = part_position(self.scale_of(task), task, only)
            one = {k: v[place : place + 1] for k, v in self.arrays(task)._asdict().items()}
            return self.workspace.add_parts(one, None)
        if task not in self._lists:
            self._lists[task] = self._list(task)
        return self._lists[task]

    def distances(self) -> pl.Expr:
        distance = self._tally("distance", distance_tally, False)
        return self._list("multiclass", distance=distance[: len(self._grid.scale)])

    def arrays(self, task: Task) -> Parts[Floats]:
        """The four counts, with a row per part and a column per group."""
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
        return self._evaluated(loss(_STEPS))[0]

    def _list(self, task: Task, **extra: Floats) -> pl.Expr:
        counts = self.arrays(task)
        position = np.arange(len(counts.tp)) if task == "ordinal" else self._grid.steps
        observed = None
        if self._observed:
            replicates = len(self._weight)
            observed = Parts(*(np.tile(each, replicates) for each in self._observed.arrays(task)))
        fields = {"position": position[:, None], **counts._asdict(), **extra}
        return self.workspace.add_parts(fields, observed)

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
        return self._cells.totals((self._stake if staked else self._weight) * values).ravel()

    def _tally(self, name: str, make: Callable[[Rows], Tally], by_step: bool) -> Floats:
        if (name, by_step) not in self._tallied:
            tally, (pairs, rows) = make(_STEPS), self._pairs
            keys = (tally if by_step else make(_CODES)).key
            groups, segments = self.workspace.groups, self._cells.segments
            amount = tally.condition if tally.amount is None else tally.condition * tally.amount
            offset, added = (s.to_numpy()[rows] for s in pairs.select(a=keys * groups, b=amount))
            place = (offset + self._cells.segment)[None]
            if len(self._weight) > 1:
                place = place + np.arange(len(self._weight))[:, None] * segments
            size = int(self._grid.steps[-1]) + 1 if by_step else self._size
            sums = np.bincount(place.ravel(), (self._weight * added).ravel(), size * groups)
            self._tallied[name, by_step] = sums.astype(np.float64, copy=False).reshape(size, groups)
        return self._tallied[name, by_step]
