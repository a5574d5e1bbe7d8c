"""A table's scored cells as NumPy arrays, on the labels and prices that a call asks for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._definitions.costs import (
    CostMatrix,
    Costs,
    check_costs,
    has_actions,
    labelled_costs,
    scales_of,
)
from .._definitions.errors import AggMetricsError, preview
from .._definitions.labels import Scale, limit_classes, missing_scale, same_kind
from .._definitions.sums import Task
from .._expressions.encoding import encode
from .._expressions.planning import Column
from .table import CROSS, PRED, ROWS, SEGMENT, STAKE, STAKE_SQ, TRUTH, WEIGHT, WEIGHT_SQ, CountTable

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Grid:
    """The classes that cells are coded on.

    Attributes:
        scale: The labels.
        spaced: Whether they are integers that were merely seen, and so are their own scale.
        prices: The cost of each pair of codes; NaN where the cost matrix has none.
        priced: The cost matrix's own labels.
    """

    scale: Scale
    spaced: bool = False
    prices: Floats | None = None
    priced: Scale | None = None

    @cached_property
    def steps(self) -> Ints:
        """How far up the scale each class stands."""
        if self.spaced:
            first = int(self.scale.labels[0])
            return np.array([int(label) - first for label in self.scale.labels], np.int64)
        return np.arange(len(self.scale), dtype=np.int64)

    def scale_of(self, task: Task) -> Scale:
        """The ordinal task also has a threshold for each integer that nobody used."""
        if task != "ordinal":
            return self.scale
        self.check_ordered("The ordinal task")
        if not self.spaced:
            return self.scale
        first, last = int(self.scale.labels[0]), int(self.scale.labels[-1])
        limit_classes(last - first + 1, f"the integers from {first} to {last}")
        return Scale(tuple(range(first, last + 1)))

    def check_ordered(self, metric: str) -> None:
        if self.scale.ordered:
            return
        if self.priced and (actions := [x for x in self.scale.labels if x not in self.priced]):
            raise AggMetricsError(
                f"{metric} measures steps between classes, and {preview(actions)} are not classes "
                "of the cost matrix."
            )
        raise missing_scale(f"{metric}, from `am.count`,", self.scale.kind)


def grid_for(table: CountTable, costs: Costs | None = None) -> Grid:
    """Labels that were not declared come from the cost matrix, if there is one."""
    scale, declared = table.scale, table.declared
    prices = priced = None
    if costs is not None:
        matrix = labelled_costs(check_costs(costs, None), scale if declared else None)
        own = priced = scales_of(matrix)[0]
        if scale.labels:
            same_kind((f"the list of labels {scale}", scale.kind), ("`costs`", own.kind))
        if not declared and not has_actions(matrix):
            if strays := [label for label in scale.labels if label not in own]:
                raise AggMetricsError(
                    f"`costs` has no prices for the labels {preview(strays)}; its own are {own}."
                )
            scale, declared = own, True
        if any(label not in own and label in matrix.actions for label in scale.labels):
            scale = replace(scale, ordered=False)  # "send to review" is no grade
        prices = _prices(matrix, scale)
    spaced = not declared and scale.kind == "numbers" and bool(scale.labels)
    if spaced and int(scale.labels[-1]) - int(scale.labels[0]) >= 2**63:
        return Grid(replace(scale, ordered=False), False, prices, priced)
    return Grid(scale, spaced, prices, priced)


def _prices(matrix: CostMatrix, scale: Scale) -> Floats:
    limit_classes(len(scale), "the labels to be priced", dense=True)
    padded = np.pad(matrix.to_numpy(), (0, 1), constant_values=np.nan)
    rows, columns = (
        np.array([side.positions.get(label, -1) for label in scale.labels], np.int64)
        for side in scales_of(matrix)
    )
    return padded[np.ix_(rows, columns)]


@dataclass(frozen=True)
class Cells:
    """Cells that count, sorted by segment and then by class.

    Attributes:
        segments: How many segments there are; some may have no cells.
        segment: Each cell's segment.
        codes: Each cell's classes: a row for the truth, then one per model.
        weight, weight_sq, stake, stake_sq, cross: The table's sums. Without weights a row weighs
            1, and without stakes its stake is 1.
    """

    segments: int
    segment: Ints
    codes: Ints
    weight: Floats
    weight_sq: Floats
    stake: Floats
    stake_sq: Floats
    cross: Floats

    def __len__(self) -> int:
        return len(self.segment)

    def take(self, which: Any) -> Cells:
        arrays = {name: getattr(self, name)[..., which] for name in ARRAYS}
        return replace(self, **arrays)

    def span(self, segments: slice) -> Cells:
        """A run of segments, numbered from 0."""
        part = self.take(slice(*np.searchsorted(self.segment, [segments.start, segments.stop])))
        size = segments.stop - segments.start
        return replace(part, segments=size, segment=part.segment - segments.start)

    def scaled(self, factor: Floats | float) -> Cells:
        """With each row's weight multiplied."""
        powers = {"weight": 1, "weight_sq": 2, "stake": 1, "stake_sq": 2, "cross": 2}
        sums: dict[str, Any] = {k: getattr(self, k) * factor**power for k, power in powers.items()}
        return replace(self, **sums)

    def ranks(self) -> Ints:
        """Each cell's place in `pooled`."""
        place, size = self.segment, int(self.codes.max(initial=0)) + 1
        for code in self.codes:
            place = place * size + code
        return np.unique(place, return_inverse=True)[1].astype(np.int64)

    def pooled(self) -> Cells:
        """With equal cells added up."""
        ranks = self.ranks()
        sums: dict[str, Any] = {k: np.bincount(ranks, getattr(self, k)) * 1.0 for k in ARRAYS[2:]}
        return replace(self.take(np.unique(ranks, return_index=True)[1]), **sums)

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.segment, np.arange(self.segments + 1)).astype(np.int64)

    def totals(self, values: Floats) -> Floats:
        """Per row of `values`, which has a column per cell, the sum for each segment."""
        sums = np.zeros((len(values), self.segments))
        occupied = np.flatnonzero(np.diff(self._starts))
        if len(occupied):
            sums[:, occupied] = np.add.reduceat(values, self._starts[occupied], axis=1)
        return sums

    def total(self, values: Floats) -> Floats:
        """The sum of one value per cell, per segment."""
        sums: Floats = self.totals(values[None])[0]
        return sums

    def effective_rows(self) -> Floats:
        """Kish's effective sample size of each segment."""
        squares = self.total(self.weight_sq)
        return self.total(self.weight) ** 2 / np.where(squares > 0, squares, 1)

    def batches(self, per_segment: int, budget: int) -> Iterator[tuple[slice, Cells]]:
        """Runs of segments whose cells, plus `per_segment` each, come to about the budget."""
        load = self._starts + np.arange(self.segments + 1) * per_segment
        first = 0
        while first < self.segments:
            last = max(first + 1, int(np.searchsorted(load, load[first] + budget, "right")) - 1)
            yield slice(first, last), self.span(slice(first, last))
            first = last


ARRAYS = [field.name for field in fields(Cells)][1:]


def joined(one: Cells, other: Cells) -> Cells:
    """The cells of both, which have the same segments."""
    arrays = (np.concatenate([getattr(one, k), getattr(other, k)], -1) for k in ARRAYS)
    both = Cells(one.segments, *arrays)
    return both.take(np.argsort(both.segment, kind="stable"))


def cells_of(table: CountTable, grid: Grid, preds: Sequence[str] = (PRED,)) -> Cells:
    """The scored cells. Those of a segment that has no score are left out."""
    frame, columns = table.numbered, [TRUTH, *preds]
    weight = WEIGHT if table.weighted else ROWS
    counted = (pl.col(weight) > 0) & pl.all_horizontal(pl.col(columns).is_not_null())
    if table.weighted:
        counted &= pl.col(WEIGHT).is_not_nan().all().over(SEGMENT)
    frame = frame.filter(counted)

    # One integer per cell says its segment and classes, and fixes an order. That makes sums of
    # floats and seeded draws repeatable.
    classes, segments = max(len(grid.scale), 1), table.segments.height
    places = segments * classes ** len(columns)
    if places >= 2**63:
        raise AggMetricsError(f"{segments:,} segments of {classes:,} classes are too many.")
    place = pl.col(SEGMENT).cast(pl.Int32 if places < 2**31 else pl.Int64)
    for name in columns if frame.height else ():
        place = place * classes + encode(Column.of(frame.schema, name), grid.scale).code
    rest, order = _sorted(frame.select(place).to_series().to_numpy(), places)
    codes = np.empty((len(columns), len(rest)), np.int64)
    for code in codes[::-1]:
        higher = rest // classes
        np.subtract(rest, higher * classes, out=code)
        rest = higher

    def sums(name: str, default: Floats) -> Floats:
        return frame[name].cast(pl.Float64).to_numpy().take(order) if name in frame else default

    first = sums(weight, np.empty(0))
    second = sums(WEIGHT_SQ, first)
    staked = sums(STAKE, first), sums(STAKE_SQ, second), sums(CROSS, second)
    cells = Cells(segments, rest.astype(np.int64, copy=False), codes, first, second, *staked)
    _check_priced(cells, grid)
    return cells


def _sorted(values: Ints, bound: int) -> tuple[Ints, Ints]:
    """Integers below a bound in order, and where each came from."""
    bits = len(values).bit_length()
    if bound << bits >= 2**63:
        order = np.argsort(values)
        return values[order], order
    packed = values.astype(np.int64) << bits  # sorting values is much faster than `argsort`
    packed |= np.arange(len(values))
    packed.sort()
    return (packed >> bits).astype(values.dtype, copy=False), packed & ((1 << bits) - 1)


def _check_priced(cells: Cells, grid: Grid) -> None:
    if grid.prices is None or not np.isnan(grid.prices).any():
        return
    for pred in cells.codes[1:]:
        if (unpriced := np.isnan(grid.prices[cells.codes[0], pred])).any():
            pair = [grid.scale.labels[code[unpriced][0]] for code in (cells.codes[0], pred)]
            raise AggMetricsError(
                f"`costs` has no price for the truth {pair[0]!r} predicted as {pair[1]!r}, "
                f"which occurs in these counts. Its labels are {grid.priced}."
            )


def void_segments(table: CountTable) -> Ints:
    """The segments that have no score, such as for want of a class that a prior needs."""
    if not table.weighted:
        return np.zeros(0, np.int64)
    return table.numbered.filter(pl.col(WEIGHT).is_nan())[SEGMENT].to_numpy().astype(np.int64)
