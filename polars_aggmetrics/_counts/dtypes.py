"""One dtype for a column that drifted between files or between tables of counts."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def common_dtype(dtypes: Iterable[pl.DataType]) -> pl.DataType | None:
    """The dtype that holds them all without changing a value's meaning; None if there is none."""
    distinct = [dtype for dtype in dict.fromkeys(dtypes) if dtype != pl.Null]
    if len(distinct) < 2:
        return distinct[0] if distinct else pl.Null()
    if all(map(is_text, distinct)):
        return pl.String()
    if all(isinstance(dtype, pl.List | pl.Array) for dtype in distinct):
        inner = common_dtype(dtype.inner for dtype in distinct)  # type: ignore[attr-defined]
        widths = {getattr(dtype, "size", None) for dtype in distinct}
        if inner is None:
            return None
        return pl.List(inner) if len(widths) > 1 or None in widths else pl.Array(inner, *widths)
    numbers = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in distinct)
    zones = {getattr(dtype, "time_zone", None) for dtype in distinct}
    times = len(zones) == 1 and all(isinstance(d, pl.Date | pl.Datetime) for d in distinct)
    if not (numbers or times):
        return None
    empty = [pl.DataFrame(schema={"value": dtype}) for dtype in distinct]
    return pl.concat(empty, how="vertical_relaxed").schema["value"]
