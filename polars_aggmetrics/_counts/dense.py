"""Counting rows in an array with a cell for each combination of keys.

Where the keys are whole numbers in a small range, as labels and most segments are, this is
faster than a group-by, which has to hash them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

MOST_CELLS = 2**22
_WHOLE_NUMBERS = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32),
    *(pl.Boolean, pl.Enum, pl.Date),
)


def dense_counts(
    rows: pl.LazyFrame, keys: Sequence[str], name: str, offenders: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """The number of rows by keys, as `name`, and what the `offenders` columns hold at most.

    None if the keys are of another type, or turn out to span more than `MOST_CELLS`.
    """
    schema = rows.collect_schema()
    if not keys or not all(schema[key] in _WHOLE_NUMBERS for key in keys):
        return None
    cells, found = (
        _Cells(len(keys)),
        pl.DataFrame(schema={each: schema[each] for each in offenders}),
    )
    # NumPy reads bytes in place, where it would have to unpack Polars' bits.
    as_bytes = [pl.col(key).cast(pl.UInt8) for key in keys if schema[key] == pl.Boolean]
    rows = rows.select(*keys, *offenders).with_columns(as_bytes)
    for batch in rows.collect_batches(maintain_order=False):
        if not cells.add([batch[key].to_physical() for key in keys]):
            return None
        if any(batch[each].count() for each in offenders):
            found = pl.concat([found, batch.select(offenders)]).max()
    places = np.nonzero(cells.counts)
    columns = []
    for key, place, least in zip(keys, places, cells.least, strict=True):
        values = pl.Series(key, place - 1 + least).set(pl.Series(place == 0), None)
        if isinstance(dtype := schema[key], pl.Enum):
            values = dtype.categories.gather(values).alias(key)
        columns.append(values.cast(dtype))
    return pl.DataFrame([*columns, pl.Series(name, cells.counts[places])]), found


class _Cells:
    """Counts with an axis per key. Place 0 of an axis is null, and place 1 is its `least` value."""

    def __init__(self, axes: int) -> None:
        self.counts = np.zeros([1] * axes, np.int64)
        self.least = [0] * axes

    def add(self, keys: Sequence[pl.Series]) -> bool:
        """Count a batch of rows, if it fits."""
        if not all(self._make_room(axis, key) for axis, key in enumerate(keys)):
            return False
        cell = np.zeros(len(keys[0]), np.int64)
        for key, least, size in zip(keys, self.least, self.counts.shape, strict=True):
            cell *= size
            cell += (key.cast(pl.Int64).fill_null(least - 1) if key.has_nulls() else key).to_numpy()
            cell -= least - 1
        np.add.at(self.counts.reshape(-1), cell, 1)
        return True

    def _make_room(self, axis: int, key: pl.Series) -> bool:
        if not key.count():
            return True
        low, high = int(cast(int, key.min())), int(cast(int, key.max()))
        span = self.counts.shape[axis] - 1
        least = self.least[axis] if span else low
        # Spare room keeps a key that climbs through the log, such as a date, from a copy per batch.
        below, above = (
            max(lacking, span // 4) if lacking > 0 else 0
            for lacking in (least - low, high - least - span + 1)
        )
        if not below and not above:
            return True
        shape = list(self.counts.shape)
        shape[axis] += below + above
        if math.prod(shape) > MOST_CELLS or abs(low) > 2**62:
            return False
        wider = np.zeros(shape, np.int64)
        old, new = np.moveaxis(self.counts, axis, 0), np.moveaxis(wider, axis, 0)
        new[0], new[1 + below : 1 + below + span] = old[0], old[1:]
        self.counts, self.least[axis] = wider, least - below
        return True
