"""Row by row: ordinal splits, the likeliest label, expected costs and the cheapest decision."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from .._definitions.costs import Costs, matrix_on, scales_of
from .._definitions.labels import (
    Labels,
    Scale,
    as_scale,
    implied_scale,
    kind_of,
    missing_scale,
    optional_scale,
)
from .._definitions.structs import record
from .inputs.checks import guard_rows
from .inputs.distributions import Distribution, distribution
from .inputs.encoding import decode, encode
from .kernels import Kernel, by_kernel, earliest_within
from .planning import Columns, planned_rows

if TYPE_CHECKING:
    from .._definitions.arrays import Floats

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

    return planned_rows(build, {"pred": values})


def argmax(probabilities: pl.Expr, labels: Labels) -> pl.Expr:
    scale = as_scale(labels)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        return "argmax", chosen(scale, distribution(columns["pred"], scale), _likeliest)

    return planned_rows(build, {"pred": probabilities})


def expected_costs(probabilities: pl.Expr, costs: Costs, labels: Labels | None) -> pl.Expr:
    matrix = matrix_on(costs, optional_scale(labels))

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        given, names = (
            distribution(columns["pred"], scales_of(matrix)[0]),
            list(map(str, matrix.actions)),
        )
        each = by_kernel(
            given, partial(expected, matrix.to_numpy()), pl.Array(pl.Float64, len(names))
        )
        return "expected_costs", guard_rows(each, given.checks).arr.to_struct(names)

    return planned_rows(build, {"pred": probabilities})


def decide(probabilities: pl.Expr, costs: Costs, labels: Labels | None) -> pl.Expr:
    matrix = matrix_on(costs, optional_scale(labels))
    classes, actions = scales_of(matrix)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        given = distribution(columns["pred"], classes)
        return "decide", chosen(actions, given, partial(cheapest, matrix.to_numpy()))

    return planned_rows(build, {"pred": probabilities})


def chosen(scale: Scale, given: Distribution, kernel: Kernel, *others: pl.Expr) -> pl.Expr:
    """The label at the position that a kernel picks. On the strict cast, see `guard_rows`."""
    return decode(scale, by_kernel(given, kernel, pl.Int16(), *others).cast(pl.UInt16, strict=True))


def expected(prices: Floats, probabilities: Floats) -> Floats:
    """Each prediction's expected cost."""
    return prices.T @ probabilities


def cheapest(prices: Floats, probabilities: Floats) -> Any:
    each = expected(prices, probabilities)
    least = each.min(0)
    # Gains and losses can cancel to nearly 0, where a relative tolerance alone sees no ties.
    dust = 1e-14 * max(0.0, -float(prices.min()))
    return earliest_within(each, least + abs(least) * TIE + dust)


def _likeliest(probabilities: Floats) -> Any:
    return probabilities.argmax(0)
