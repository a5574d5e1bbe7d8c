"""What each row adds to the sums, and the checks on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import cast

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import BOOLEAN
from .._definitions.names import as_metric
from .._definitions.probabilities import ProbabilityMetric
from .._expressions.inputs.checks import Check, amount, as_float, describe_number
from .._expressions.inputs.outputs import checked_confidence
from .._expressions.planning import Column, typed
from .._expressions.probabilities import RowForecast
from .request import Model, Request
from .state import ALL_WEIGHT, PROPENSITY, ROWS, WEIGHT, WEIGHT_SQ, Sum
from .summing import ONE_ROW


def resolve(frame: pl.LazyFrame, expr: pl.Expr) -> Column:
    schema = frame.select(expr).collect_schema()
    if len(schema) != 1:
        raise AggMetricsError(f"Expected one column, but {expr} stands for {schema.names()}.")
    return typed(expr, schema.dtypes()[0], schema.names()[0])


def row_amounts(
    frame: pl.LazyFrame, request: Request, labelled: pl.Expr, answered: pl.Expr
) -> tuple[dict[str, pl.Expr], list[Check]]:
    """What each row adds to the table's sums, and the checks on it."""
    rows, checks, scored = ONE_ROW, [], labelled & answered
    factors: dict[str, pl.Expr] = {}
    if request.repeats is not None:
        rows, check = _repeats(resolve(frame, request.repeats))
        checks.append(check)
    for role, expr, counted in (
        ("weight", request.weight, answered if request.state.sampled else scored),
        ("stake", request.stake, scored),
    ):
        if expr is not None:
            value, check = amount(resolve(frame, expr), role, counted)
            if request.weighs_unanswered and not request.state.sampled:
                counted = labelled & value.is_between(0.0, math.inf, closed="left")
            factors[role] = pl.when(counted).then(value)
            checks.append(check)
    of_propensity = {}
    if request.propensity is not None:
        chance, check = checked_propensity(resolve(frame, request.propensity), labelled)
        weight = factors.get("weight", pl.when(answered).then(1.0))
        factors["weight"] = pl.when(scored).then(weight / chance)
        of_propensity = {ALL_WEIGHT: weight * rows, PROPENSITY: chance * rows}
        checks.append(check)

    def term(each: Sum) -> pl.Expr:
        powers = {"weight": each.weight_power, "stake": each.stake_power}
        product = [value for role, value in factors.items() for _ in range(powers[role])]
        if request.repeats is not None or not product:
            product.append(rows)
        return reduce(pl.Expr.mul, product)

    terms = {each.name: term(each) for each in request.state.sums if not each.loss}
    return terms | of_propensity, checks


def checked_propensity(column: Column, labelled: pl.Expr) -> tuple[pl.Expr, Check]:
    value = as_float(column, "propensity")
    filled = value.fill_null(float("nan"))
    good = filled.is_between(0, 1) & ((filled > 1e-100) | ~labelled)
    return value, Check(
        pl.when(~good).then(filled),
        lambda found: (
            f"The propensity column {column.name!r} holds {describe_number(found)}. Every row, "
            "labelled or not, needs its chance of a label: from 0 to 1, and above 0 if it has one."
        ),
    )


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
    frame: pl.LazyFrame, request: Request, model: Model, losses: Sequence[str]
) -> tuple[pl.Expr, dict[str, pl.Expr], list[Check]]:
    """Whether each row has the model's scores, its losses, and the checks on them."""
    assert request.state.scores
    if model.scores is None:
        return pl.lit(False), dict.fromkeys(losses, pl.lit(None, pl.Float64)), []
    given = resolve(frame, model.scores)
    if request.state.scores.form == "score":
        return as_float(given, "score").is_not_nan().fill_null(False), {}, []
    if request.state.scores.form == "confidence":
        value, check = checked_confidence(given)
        return value.is_not_null(), {}, [check]
    columns = {"pred": given, "truth": resolve(frame, request.truth)}
    forecast = RowForecast(columns, request.labels, "`proba`")
    values = {
        name: pl.when(forecast.scored)
        .then(cast(ProbabilityMetric, as_metric(name, BOOLEAN)).row_loss(forecast))
        .cast(pl.Float64)
        for name in losses
    }
    return forecast.given.present, values, forecast.given.checks


def loss_term(each: Sum, loss: pl.Expr, *, weighted: bool) -> pl.Expr:
    """What a row adds to a sum of a loss, given the columns of its amounts."""
    weight = {1: WEIGHT, 2: WEIGHT_SQ}[each.weight_power] if weighted else ROWS
    return reduce(pl.Expr.mul, [loss] * each.stake_power) * pl.col(weight)
