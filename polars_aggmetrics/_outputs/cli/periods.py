"""`--time` and `--every` as a segment key."""

from __future__ import annotations

import re

import polars as pl

from ..._definitions.errors import AggMetricsError
from ..reading import values


def period(name: str, dtype: pl.DataType, every: str | None) -> pl.Expr:
    """The start of each row's period: a Date for whole days, else a time or an integer."""
    time = pl.col(name)
    if dtype.is_integer():
        if not (steps := re.fullmatch(r"([1-9]\d*)i?", every or "1")):
            raise AggMetricsError(
                f"Column {name!r} holds integers, so --every must be a whole number."
            )
        return time // int(steps[1]) * int(steps[1])
    if dtype == pl.String:
        time = values.times(values.trimmed(time), name).alias(name)
    elif not isinstance(dtype, pl.Date | pl.Datetime):
        raise AggMetricsError(f"--time needs dates or times; column {name!r} has dtype {dtype}.")
    every = every or "1d"
    if not re.fullmatch(r"([1-9]\d*(ms|mo|[smhdwqy]))+", every):
        raise AggMetricsError(f"--every must be a period such as 1h, 1d, 1w or 1mo, got {every!r}.")
    start = time.dt.truncate(every)
    return start.dt.date() if re.fullmatch(r"\d+(d|w|mo|q|y)", every) else start
