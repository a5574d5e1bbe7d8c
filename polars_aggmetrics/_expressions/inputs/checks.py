"""Checks on the data that run inside a query, keep it streaming, and raise our own error.

Polars finds the offending values. Python sees only the outcome, a batch at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from ..._definitions.errors import AggMetricsError
from ..._definitions.labels import limit_classes
from ..planning import Column

_ANYTHING = pl.lit(True)  # made once, as `pl.lit` is a large part of the time to plan a query


@dataclass(frozen=True)
class Check:
    """`offender` is null in good rows; in a bad one it is the value that `explain` complains of."""

    offender: pl.Expr
    explain: Callable[[Any], str]

    @property
    def worst(self) -> pl.Expr:
        """An offender of the group, or null."""
        return self.offender.max()

    def enforce(self, offenders: pl.Series) -> None:
        if offenders.null_count() < len(offenders):
            raise AggMetricsError(self.explain(offenders.drop_nulls()[0]))


def guard_groups(value: pl.Expr, checks: Sequence[Check]) -> pl.Expr:
    """An aggregate that raises when any row of its group fails a check."""
    if not checks:
        return value
    return pl.when(_passed(checks, [check.worst for check in checks], pl.Boolean())).then(value)


def guard_rows(value: pl.Expr, checks: Sequence[Check]) -> pl.Expr:
    """A row-by-row result that raises when a row fails a check."""
    if not checks:
        return value
    # Polars moves a filter ahead of earlier filters and joins unless it knows that it can fail, as
    # a strict cast can. The check would then see rows that the query has dropped.
    passed = _passed(checks, [check.offender for check in checks], pl.Int8())
    return pl.when(passed.cast(pl.UInt8, strict=True) == 1).then(value)


def _passed(checks: Sequence[Check], offenders: list[pl.Expr], dtype: pl.DataType) -> pl.Expr:
    def passed(found: Sequence[pl.Series]) -> pl.Series:
        for check, series in zip(checks, found, strict=True):
            check.enforce(series)
        return max(found, key=len).is_null().cast(dtype)

    return pl.map_batches(offenders, passed, dtype, is_elementwise=True)


def limit_list(classes: pl.Expr, where: str, *, dense: bool = False) -> pl.Expr:
    """A list with an element per class, refused when it is too long."""
    return classes.map_batches(
        partial(_limited, where, dense), pl.self_dtype(), is_elementwise=True
    )


def _limited(where: str, dense: bool, lists: pl.Series) -> pl.Series:
    longest = lists.list.len().max()
    limit_classes(longest if isinstance(longest, int) else 0, where, dense=dense)
    return lists


def as_float(column: Column, role: str) -> pl.Expr:
    """A column of numbers as Float64."""
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null, pl.Unknown)):
        raise AggMetricsError(
            f"The {role} column {column.name!r} has dtype {column.dtype}; it must hold numbers."
        )
    return column.expr.cast(pl.Float64)


def describe_number(offender: float) -> str:
    """An offending number for a message. A null can only be reported by turning it into NaN."""
    return "a null or NaN" if math.isnan(offender) else str(offender)


def amount(column: Column, role: str, scored: pl.Expr) -> tuple[pl.Expr, Check]:
    """A weight or a stake, with the check that it is usable on every scored row."""
    value = as_float(column, role)
    filled = value.fill_null(math.nan)
    bad = scored & ~filled.is_between(0.0, math.inf, closed="left")

    def explain(found: float) -> str:
        return (
            f"The {role} column {column.name!r} holds {describe_number(found)} on a scored row; a "
            f"{role} must be finite and not negative. Fill or filter those rows."
        )

    return value, Check(pl.when(bad).then(filled), explain)


class Weighting:
    """Weights and stakes, checked on the rows where `scored` holds and arbitrary elsewhere.

    A weight of zero becomes null: such a row must count for nothing, not even as an occurrence
    of its class.
    """

    def __init__(self, scored: pl.Expr, weight: Column | None, stake: Column | None = None) -> None:
        self.checks: list[Check] = []
        self.weight: pl.Expr | None = None
        self.stake: pl.Expr | None = None
        if weight is not None:
            value, check = amount(weight, "weight", scored)
            self.weight = pl.when(value > 0).then(value)
            self.checks.append(check)
        if stake is not None:
            self.stake, check = amount(stake, "stake", scored)
            self.checks.append(check)

    @property
    def count_dtype(self) -> pl.DataType:
        return pl.Int64() if self.weight is None else pl.Float64()

    def staked(self, costs: pl.Expr) -> pl.Expr:
        return costs if self.stake is None else costs * self.stake

    def count(self, condition: pl.Expr) -> pl.Expr:
        """The weight of the rows where a condition is true, as Float64.

        `count` is the fastest sum in either engine. Past 2^32 rows it raises, where the sum of a
        Boolean would wrap.
        """
        if self.weight is None:
            return pl.when(condition).then(_ANYTHING).count().cast(pl.Float64)
        return pl.when(condition).then(self.weight).sum()

    def total(self, values: pl.Expr) -> pl.Expr:
        """The weighted sum of numbers."""
        values = values.cast(pl.Float64)
        return (values if self.weight is None else values * self.weight).sum()
