"""Summing batches of rows in arrays that have a cell for each combination of keys.

Where the keys are whole numbers in a small range, as labels and most segments are, this is faster
than a group-by, which has to hash them. A table that outgrows its array goes on by group-bys.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._definitions.arrays import Ints

MOST_VALUES = 2**24
"""In the arrays of one table."""
_WHOLE_NUMBERS = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32),
    *(pl.Boolean, pl.Enum, pl.Date),
)
_FEWEST_CELLS_TO_MERGE = 500_000
_SEEN = "_seen"


def is_whole_number(dtype: pl.DataType) -> bool:
    return dtype in _WHOLE_NUMBERS


class Axis(NamedTuple):
    """A key's places: one for null if there is any, then `span` values from the `least`."""

    nulls: int = 0
    least: int = 0
    span: int = 0

    @property
    def size(self) -> int:
        return self.nulls + self.span

    def holding(self, key: pl.Series) -> Axis:
        nulls = max(self.nulls, int(key.has_nulls()))
        if not key.count():
            return self._replace(nulls=nulls)
        low, high = int(cast(int, key.min())), int(cast(int, key.max()))
        least = self.least if self.span else low
        # Spare room keeps a key that climbs through the log, such as a date, from a copy per batch.
        below, above = (
            max(lacking, self.span // 4) if lacking > 0 else 0
            for lacking in (least - low, high - least - self.span + 1)
        )
        return Axis(nulls, least - below, self.span + below + above)

    @property
    def origin(self) -> int:
        """The value that has place 0, as which null counts."""
        return self.least - self.nulls


class DenseTables:
    """Tables that are filled from the same batches. The sums named in `ones` count rows."""

    def __init__(
        self,
        schema: Mapping[str, pl.DataType],
        groupings: Sequence[tuple[Sequence[str], Sequence[str]]],
        ones: Collection[str],
    ) -> None:
        self._schema, self._ones = schema, [*ones, _SEEN]
        keys = dict.fromkeys(key for own, _ in groupings for key in own)
        self._working = {key: _working_dtype(schema[key]) for key in keys}
        self._axes = {
            key: Axis()
            for key, dtype in self._working.items()
            if is_whole_number(dtype) or schema[key] == pl.String
        }
        working = {**schema, **self._working, _SEEN: pl.Int64()}
        self._tables = [_Table(keys, _count_first(sums, ones), working) for keys, sums in groupings]

    def narrowed(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """The rows as `add` takes them, converted on Polars' threads."""
        return rows.drop(self._ones, strict=False).with_columns(
            pl.col(key).cast(dtype).alias(_working_name(key))
            for key, dtype in self._working.items()
        )

    def add(self, batch: pl.DataFrame) -> None:
        if batch.is_empty():
            return
        numbers, sums = {}, {}
        for key, axis in list(self._axes.items()):
            series = batch[_working_name(key)].to_physical()
            self._axes[key] = axis = axis.holding(series)
            if abs(axis.least) > 2**61 or axis.size > MOST_VALUES:
                del self._axes[key]
            elif series.has_nulls():
                numbers[key] = series.cast(pl.Int64).fill_null(axis.origin).to_numpy()
            else:
                numbers[key] = series.to_numpy()
        for table in self._tables:
            if not table.make_room(self._axes):
                table.add_by_group(batch, self._ones)
                continue
            for name in table.sums:
                if name not in sums:
                    sums[name] = 1 if name in self._ones else batch[name].fill_null(0).to_numpy()
            table.add(batch.height, numbers, sums)

    def frames(self) -> list[pl.DataFrame]:
        return [
            table.frame()
            .cast({key: self._schema[key] for key in table.keys})
            .drop(_SEEN, strict=False)
            for table in self._tables
        ]


def _count_first(sums: Sequence[str], ones: Collection[str]) -> list[str]:
    """A table tells its occupied cells by its first sum, which must so be a count of rows."""
    count = next((name for name in sums if name in ones), _SEEN)
    return list(dict.fromkeys([count, *sums]))


def _working_dtype(dtype: pl.DataType) -> pl.DataType:
    """NumPy reads bytes in place, where it would have to unpack bits. Text is numbered."""
    if dtype == pl.String:
        return pl.Categorical(pl.Categories.random())
    return pl.UInt8() if dtype == pl.Boolean else dtype


def _working_name(key: str) -> str:
    return f"_working:{key}"


class _Table:
    def __init__(
        self, keys: Sequence[str], sums: Sequence[str], schema: Mapping[str, pl.DataType]
    ) -> None:
        self.keys, self.sums = keys, sums
        self._schema = {name: schema[name] for name in (*keys, *sums)}
        self._axes: list[Axis] | None = [Axis()] * len(keys)
        self._arrays: dict[str, NDArray[Any]] = {
            name: np.zeros([0] * len(keys), np.int64 if schema[name].is_integer() else np.float64)
            for name in sums
        }
        self._pieces = [pl.DataFrame(schema=self._schema)]

    def make_room(self, axes: Mapping[str, Axis]) -> bool:
        """Whether the arrays still serve, once they have grown to these axes."""
        if self._axes is None:
            return False
        wanted = [axes[key] for key in self.keys if key in axes]
        shape = [axis.size for axis in wanted]
        if len(wanted) < len(self.keys) or math.prod(shape) * len(self.sums) > MOST_VALUES:
            self._pieces, self._axes, self._arrays = [self.frame()], None, {}
            return False
        if wanted != self._axes:
            places = np.ix_(*map(_moved, self._axes, wanted))
            for name, old in self._arrays.items():
                self._arrays[name] = np.zeros(shape, old.dtype)
                self._arrays[name][places] = old
            self._axes = wanted
        return True

    def add(self, rows: int, numbers: Mapping[str, Ints], sums: Mapping[str, Any]) -> None:
        assert self._axes is not None
        cell, origin = np.zeros(rows, np.int64), 0
        for key, axis in zip(self.keys, self._axes, strict=True):
            if axis.size > 1:  # the sum may wrap, and taking the origin off wraps it back
                cell *= axis.size
                cell += numbers[key]
                origin = origin * axis.size + axis.origin
        if origin:
            cell -= np.int64((origin + 2**63) % 2**64 - 2**63)
        for name, array in self._arrays.items():
            np.add.at(array.reshape(-1), cell, sums[name])

    def add_by_group(self, batch: pl.DataFrame, ones: Collection[str]) -> None:
        rows = batch.with_columns(pl.lit(1, pl.Int64).alias(name) for name in ones).select(
            *(batch[_working_name(key)].alias(key) for key in self.keys), *map(pl.col, self.sums)
        )
        self._pieces.append(self._pooled(rows))
        if sum(map(len, self._pieces)) > 3 * max(len(self._pieces[0]), _FEWEST_CELLS_TO_MERGE):
            self._pieces = [self.frame()]

    def frame(self) -> pl.DataFrame:
        """The cells that have rows."""
        if self._axes is None:
            return self._pooled(pl.concat(self._pieces))
        flat = {name: array.reshape(-1) for name, array in self._arrays.items()}
        cells = np.flatnonzero(flat[self.sums[0]])
        columns, rest = [pl.Series(name, each[cells]) for name, each in flat.items()], cells
        for key, axis in zip(self.keys[::-1], self._axes[::-1], strict=True):
            rest, place = np.divmod(rest, max(axis.size, 1))
            columns.append(self._values(key, axis, place))
        return pl.DataFrame(columns).select(list(self._schema)).cast(pl.Schema(self._schema))

    def _values(self, key: str, axis: Axis, place: Ints) -> pl.Series:
        values, dtype = pl.Series(key, place + axis.origin), self._schema[key]
        if axis.nulls:
            values = values.set(pl.Series(place == 0), None)
        if isinstance(dtype, pl.Enum | pl.Categorical):
            return values.cast(pl.UInt32).cat.to(dtype)
        return values

    def _pooled(self, rows: pl.DataFrame) -> pl.DataFrame:
        sums = [pl.col(name).sum().cast(self._schema[name]) for name in self.sums]
        return rows.group_by(self.keys).agg(sums) if self.keys else rows.select(sums)


def _moved(old: Axis, new: Axis) -> Ints:
    """Where the places of an axis lie once it has grown."""
    return np.append(np.arange(old.nulls), np.arange(old.span) + (old.least - new.origin))
