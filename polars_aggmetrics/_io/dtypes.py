"""One dtype for a column that drifted between files or between tables of counts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import polars as pl

from .._definitions.errors import AggMetricsError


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


Schema: TypeAlias = Mapping[str, pl.DataType]


def conformed(own: Schema, schema: Schema) -> list[pl.Expr]:
    """The columns of `schema` from a table that has `own`; those that it lacks are null."""
    columns = []
    for name, dtype in schema.items():
        # Only a column that is missing throughout can have a dtype that does not fit.
        usable = name in own and common_dtype([own[name], dtype]) is not None
        columns.append((pl.col(name) if usable else pl.lit(None)).cast(dtype).alias(name))
    return columns


def one_dtype(column: str, dtypes: Mapping[str, pl.DataType]) -> pl.DataType:
    """The common dtype of a column, given its dtype in each place."""
    if (dtype := common_dtype(dtypes.values())) is not None:
        return dtype
    example = {dtype: place for place, dtype in reversed(list(dtypes.items()))}
    where = " and ".join(f"{dtype} in {place!r}" for dtype, place in example.items())
    raise AggMetricsError(f"Column {column!r} is {where}; no one dtype holds both.")
