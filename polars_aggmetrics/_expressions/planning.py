"""Building an expression once its inputs' dtypes are known.

This is the only user of `pl.pipe_with_dtype`, which Polars marks as unstable.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.parts import record

IntoExpr: TypeAlias = str | pl.Expr


@dataclass(frozen=True)
class Column:
    """An input with its dtype, and the name by which messages call it."""

    expr: pl.Expr
    dtype: pl.DataType
    name: str

    @classmethod
    def of(cls, schema: Mapping[str, pl.DataType], name: str, called: str | None = None) -> Column:
        return cls(pl.col(name), schema[name], called or name)


Columns: TypeAlias = Mapping[str, Column]


def typed(expr: pl.Expr, dtype: pl.DataType, name: str) -> Column:
    """Arithmetic on bare literals can leave Polars undecided which kind of number it has."""
    if dtype == pl.Unknown:
        return Column(expr.cast(pl.Float64), pl.Float64(), name)
    return Column(expr, dtype, name)


def sides_of(columns: Columns) -> list[Column]:
    """The truth, the prediction and any other prediction."""
    return [columns[name] for name in ("truth", "pred", "other") if name in columns]


def as_expr(value: object, argument: str) -> pl.Expr:
    """The one place where a name becomes a column."""
    if isinstance(value, str):
        return pl.col(value)
    if isinstance(value, pl.Expr):
        return value
    raise AggMetricsError(
        f"`{argument}` must be a column name or a Polars expression, got {type(value).__name__}."
    )


def optional_expr(value: object, argument: str) -> pl.Expr | None:
    return None if value is None else as_expr(value, argument)


def planned(
    build: Callable[[Columns], tuple[str, pl.Expr]],
    required: Mapping[str, IntoExpr],
    **optional: IntoExpr | None,
) -> pl.Expr:
    """Call `build` at plan time, and name its result `<first input>_<the name it returns>`."""
    given = {**required, **{name: value for name, value in optional.items() if value is not None}}

    def resolve(inputs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        columns = {
            argument: typed(expr, dtype, expr.meta.output_name(raise_if_undetermined=False) or "")
            for argument, (expr, dtype) in zip(given, inputs, strict=True)
        }
        suffix, result = build(columns)
        return result.alias(f"{next(iter(columns.values())).name}_{suffix}")

    return pl.pipe_with_dtype([as_expr(value, name) for name, value in given.items()], resolve)


def let(body: Callable[..., pl.Expr], **values: pl.Expr) -> pl.Expr:
    """`body(**values)` row by row, working each value out once even in an eager query."""
    result = body(**{name: pl.field(name) for name in values}).alias("_result")
    return record(values).struct.with_fields(result).struct.field("_result")


def nan_to_null(value: pl.Expr) -> pl.Expr:
    """`fill_nan(None)` for an aggregate, which an eager query would otherwise work out thrice."""
    return pl.concat_list(value).list.agg(pl.element().drop_nans().first())
