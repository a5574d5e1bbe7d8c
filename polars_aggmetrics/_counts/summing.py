"""One streaming pass that adds up what each row brings, and checks the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

import polars as pl

from .._definitions.errors import AggMetricsError
from .._expressions.inputs.checks import Check, amount, as_float, describe_number
from .._expressions.planning import Column, typed
from .request import Request
from .state import Sum


def resolve(frame: pl.LazyFrame, expr: pl.Expr) -> Column:
    schema = frame.select(expr).collect_schema()
    if len(schema) != 1:
        raise AggMetricsError(f"Expected one column, but {expr} stands for {schema.names()}.")
    return typed(expr, schema.dtypes()[0], schema.names()[0])


def summed(
    frame: pl.LazyFrame,
    keys: Sequence[pl.Expr],
    columns: Mapping[str, pl.Expr],
    terms: Mapping[str, pl.Expr],
    checks: Sequence[Check],
    exploded: str | None = None,
) -> pl.DataFrame:
    """The sums by keys of terms made from those columns, provided that no row fails a check.

    A row counts once for each entry of the key that is `exploded`.
    """
    offenders = {f"_offender_{place}": check for place, check in enumerate(checks)}
    names = frame.select(keys).collect_schema().names()
    # All are worked out on the frame as given: `w / w.sum()` must mean the whole table and not a
    # cell, and a selector must not pick up a column of ours.
    rows = frame.with_columns(
        *keys,
        *(values.alias(name) for name, values in columns.items()),
        *(check.offender.alias(name) for name, check in offenders.items()),
    )
    rows = rows.with_columns(**terms)
    if exploded:
        rows = rows.select(*names, *terms, *offenders).explode(exploded)
    sums = [pl.col(*terms).sum(), *(pl.col(name).max() for name in offenders)]
    cells = (rows.group_by(names).agg(sums) if names else rows.select(sums)).collect(
        engine="streaming"
    )
    for name, check in offenders.items():
        check.enforce(cells[name])
    return cells.drop(offenders)


def row_amounts(
    frame: pl.LazyFrame, request: Request, scored: pl.Expr
) -> tuple[dict[str, pl.Expr], list[Check]]:
    """What each row adds to the table's sums, and the checks on it."""
    # A sum of Int64 ones counts past 2^32 rows, where `pl.len()` gives up.
    rows, checks = pl.lit(1, pl.Int64), []
    factors: dict[str, pl.Expr] = {}
    if request.repeats is not None:
        rows, check = _repeats(resolve(frame, request.repeats))
        checks.append(check)
    for role, expr in (("weight", request.weight), ("stake", request.stake)):
        if expr is not None:
            value, check = amount(resolve(frame, expr), role, scored)
            factors[role] = pl.when(scored).then(value)
            checks.append(check)

    def term(each: Sum) -> pl.Expr:
        powers = {"weight": each.weight_power, "stake": each.stake_power}
        product = [value for role, value in factors.items() for _ in range(powers[role])]
        if request.repeats is not None or not product:
            product.append(rows)
        return reduce(pl.Expr.mul, product)

    return {each.name: term(each) for each in request.state.sums}, checks


def _repeats(column: Column) -> tuple[pl.Expr, Check]:
    value = as_float(column, "count")
    good = (value.is_between(0, 2.0**53) & (value == value.floor())).fill_null(False)
    check = Check(
        pl.when(~good).then(value.fill_null(float("nan"))),
        lambda found: (
            f"The count column {column.name!r} holds {describe_number(found)}; a count is a whole "
            "number of rows from 0 to 2^53."
        ),
    )
    return value.cast(pl.Int64, strict=False), check
