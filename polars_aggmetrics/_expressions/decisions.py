"""Row by row: ordinal splits, the likeliest label, expected costs and the cheapest decision."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from .._definitions.costs import CostMatrix, Costs, check_costs, labelled_costs, scales_of
from .._definitions.labels import (
    Labels,
    as_scale,
    implied_scale,
    kind_of,
    missing_scale,
    optional_scale,
)
from .._definitions.parts import record
from .checks import guard_rows
from .distributions import Distribution, distribution
from .encoding import decode, encode
from .planning import Columns, let, planned

TIE = 1e-9
"""Expected costs within this share of the least are equal."""


def splits(values: pl.Expr, labels: Labels | None) -> pl.Expr:
    declared = optional_scale(labels)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        column = columns["pred"]
        scale = declared or implied_scale(column.dtype)
        if scale is None:
            raise missing_scale("splits", kind_of(column.dtype, column.name))
        thresholds, encoded = scale.thresholds("splits"), encode(column, scale)
        above = {f"above_{scale.labels[k]}": encoded.code > k for k in thresholds}
        return "splits", guard_rows(pl.when(encoded.present).then(record(above)), encoded.checks)

    return planned(build, {"pred": values})


def argmax(probabilities: pl.Expr, labels: Labels) -> pl.Expr:
    scale = as_scale(labels)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        given = distribution(columns["pred"], scale)
        code = _earliest([-column for column in given.columns], lambda least: least)
        return "argmax", guard_rows(pl.when(given.present).then(decode(scale, code)), given.checks)

    return planned(build, {"pred": probabilities})


def expected_costs(probabilities: pl.Expr, costs: Costs, labels: Labels | None) -> pl.Expr:
    def result(matrix: CostMatrix, given: Distribution) -> pl.Expr:
        names = [str(action) for action in matrix.actions]
        return with_expected(given, matrix, lambda each: pl.struct(map(pl.Expr.alias, each, names)))

    return _priced("expected_costs", probabilities, costs, labels, result)


def decide(probabilities: pl.Expr, costs: Costs, labels: Labels | None) -> pl.Expr:
    def result(matrix: CostMatrix, given: Distribution) -> pl.Expr:
        # Gains and losses can cancel to nearly 0, where a relative tolerance alone sees no ties.
        dust = 1e-14 * max(0.0, -float(matrix.to_numpy().min()))
        code = with_expected(
            given, matrix, lambda each: _earliest(each, lambda x: x + x.abs() * TIE + dust)
        )
        return decode(scales_of(matrix)[1], code)

    return _priced("decide", probabilities, costs, labels, result)


def _priced(
    name: str,
    probabilities: pl.Expr,
    costs: Costs,
    labels: Labels | None,
    result: Callable[[CostMatrix, Distribution], pl.Expr],
) -> pl.Expr:
    matrix = labelled_costs(check_costs(costs, optional_scale(labels)), None)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        given = distribution(columns["pred"], scales_of(matrix)[0])
        return name, guard_rows(pl.when(given.present).then(result(matrix, given)), given.checks)

    return planned(build, {"pred": probabilities})


def with_expected(
    given: Distribution, costs: CostMatrix, body: Callable[[list[pl.Expr]], pl.Expr]
) -> pl.Expr:
    """`body` of the expected cost of each prediction."""
    prices: list[list[float]] = costs.to_numpy().T.tolist()
    return let(lambda p: body([p.arr.dot(row) for row in prices]), p=given.array)


def _earliest(values: Sequence[pl.Expr], limit: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    """The first position whose value is within `limit(the least)`. `arg_min` breaks ties freely."""
    names = [f"v{place}" for place in range(len(values))]
    each = [pl.field(name) for name in names]
    first = pl.coalesce(
        pl.when(value <= pl.field("limit")).then(pl.lit(place, pl.Int16))
        for place, value in enumerate(each)
    )
    return (
        pl.struct(map(pl.Expr.alias, values, names))
        .struct.with_fields(limit=limit(pl.min_horizontal(each)))
        .struct.with_fields(first=first)
        .struct.field("first")
    )
