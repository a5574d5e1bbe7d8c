"""One streaming pass that adds up what each row brings, and checks the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import cast

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import BOOLEAN
from .._definitions.names import as_metric
from .._definitions.probabilities import ProbabilityMetric
from .._expressions.inputs.checks import Check, amount, as_float, describe_number
from .._expressions.inputs.encoding import without_nan
from .._expressions.planning import Column, typed
from .._expressions.probabilities import RowForecast
from .._io.sources import Source
from .dense import dense_counts
from .request import Request
from .state import BASELINE, ROWS, TRUTH, WEIGHT, WEIGHT_SQ, Sum

_ONE_ROW = pl.lit(1, pl.Int64)
"""A sum of Int64 ones counts past 2^32 rows, where `pl.len()` gives up."""


def resolve(frame: pl.LazyFrame, expr: pl.Expr) -> Column:
    schema = frame.select(expr).collect_schema()
    if len(schema) != 1:
        raise AggMetricsError(f"Expected one column, but {expr} stands for {schema.names()}.")
    return typed(expr, schema.dtypes()[0], schema.names()[0])


def summed(
    source: Source,
    keys: Sequence[pl.Expr],
    columns: Mapping[str, pl.Expr],
    terms: Mapping[str, pl.Expr],
    checks: Sequence[Check],
    exploded: str | None = None,
) -> pl.DataFrame:
    """The sums by keys of terms made from those columns, provided that no row fails a check.

    A row counts once for each entry of the key that is `exploded`. A dense count may have to give
    up midway, so it is tried only on a source that is rereadable.
    """
    frame = source.frame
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
    only_counts = list(terms) == [ROWS] and columns[ROWS].meta.eq(_ONE_ROW)
    if (
        source.rereadable
        and only_counts
        and (dense := dense_counts(rows, names, ROWS, list(offenders)))
    ):
        cells, found = dense
    else:
        sums = [pl.col(*terms).sum(), *(pl.col(name).max() for name in offenders)]
        query = rows.group_by(names).agg(sums) if names else rows.select(sums)
        found = query.collect(engine="streaming")
        cells = found.drop(offenders)
    for name, check in offenders.items():
        check.enforce(found[name])
    return cells


def row_amounts(
    frame: pl.LazyFrame, request: Request, scored: pl.Expr
) -> tuple[dict[str, pl.Expr], list[Check]]:
    """What each row adds to the table's sums, and the checks on it."""
    rows, checks = _ONE_ROW, []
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

    return {each.name: term(each) for each in request.state.sums if not each.loss}, checks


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


def row_losses(
    frame: pl.LazyFrame, request: Request
) -> tuple[pl.Expr, dict[str, pl.Expr], list[Check]]:
    """Whether each row has its scores, its losses, and the checks on them."""
    scores, truth = request.state.scores, resolve(frame, request.sides[TRUTH])
    assert scores
    losses: dict[str, pl.Expr]
    checks: list[Check]
    given = {name: resolve(frame, expr) for name, expr in request.scores.items()}
    if scores.form == "score":
        present = [as_float(each, "score").is_not_nan().fill_null(False) for each in given.values()]
        losses, checks = {}, []
    else:
        forecasts = [
            RowForecast({"pred": each, "truth": truth}, request.labels, "`proba`")
            for each in given.values()
        ]
        present = [each.given.present for each in forecasts]
        metrics = [cast(ProbabilityMetric, as_metric(name, BOOLEAN)) for name in scores.losses]
        values = (
            pl.when(each.scored).then(metric.row_loss(each)).cast(pl.Float64)
            for each in forecasts
            for metric in metrics
        )
        losses = {
            f"_row_{name}": value for name, value in zip(scores.all_losses, values, strict=True)
        }
        checks = [check for each in forecasts for check in each.given.checks]
    if scores.paired:  # a cell does not say which of two models lacks its scores
        has_label = without_nan(resolve(frame, request.sides[BASELINE])).is_not_null()
        message = (
            "A row has the baseline's prediction but not its scores. Fill or filter those rows."
        )
        checks.append(
            Check(
                pl.when(has_label & truth.expr.is_not_null() & ~present[1]).then(True),
                lambda _: message,
            )
        )
    return present[0], losses, checks


def loss_terms_of(request: Request) -> dict[str, pl.Expr]:
    """What each row adds to the sums of losses, given the columns of its amounts and losses."""
    weights = {1: WEIGHT, 2: WEIGHT_SQ} if request.state.weighted else {1: ROWS, 2: ROWS}
    return {
        each.name: reduce(pl.Expr.mul, [pl.col(f"_row_{each.loss}")] * each.stake_power)
        * pl.col(weights[each.weight_power])
        for each in request.state.sums
        if each.loss
    }
