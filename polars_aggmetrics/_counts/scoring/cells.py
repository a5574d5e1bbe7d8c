"""A table's scored cells as NumPy arrays, coded on a grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..._definitions.arrays import Floats, Ints
from ..._definitions.errors import AggMetricsError
from ..._expressions.inputs.encoding import encode
from ..._expressions.planning import Column
from ..count_table import CountTable
from ..state import CROSS, PRED, SEGMENT, STAKE, STAKE_SQ, TRUTH, WEIGHT, WEIGHT_SQ
from .grid import Grid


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
    weight = table.state.weight
    counted = (pl.col(weight) > 0) & pl.all_horizontal(pl.col(columns).is_not_null())
    if table.state.weighted:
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
    _check_pairs_priced(cells, grid)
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


def _check_pairs_priced(cells: Cells, grid: Grid) -> None:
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
    if not table.state.weighted:
        return np.zeros(0, np.int64)
    return table.numbered.filter(pl.col(WEIGHT).is_nan())[SEGMENT].to_numpy().astype(np.int64)
