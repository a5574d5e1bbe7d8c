"""Building an expression once its inputs' dtypes are known.

This is the only user of `pl.pipe_with_dtype`, which Polars marks as unstable.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.structs import field, record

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


Builder: TypeAlias = Callable[[Columns], tuple[str, pl.Expr]]


def planned(
    build: Builder,
    required: Mapping[str, IntoExpr],
    row_by_row: bool = False,
    /,
    **optional: IntoExpr | None,
) -> pl.Expr:
    """Call `build` at plan time, and name its result `<first input>_<the name it returns>`.

    The result has one value per group, unless it is `row_by_row`.
    """
    given = {**required, **{name: value for name, value in optional.items() if value is not None}}

    def resolve(inputs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        columns = {
            argument: typed(expr, dtype, expr.meta.output_name(raise_if_undetermined=False) or "")
            for argument, (expr, dtype) in zip(given, inputs, strict=True)
        }
        if any(_extent(column.expr) == "other" for column in columns.values()):
            suffix, result = _of_filtered(build, columns, row_by_row)
        else:
            suffix, result = build(columns)
        return result.alias(f"{next(iter(columns.values())).name}_{suffix}")

    return pl.pipe_with_dtype([as_expr(value, name) for name, value in given.items()], resolve)


def nan_to_null(value: pl.Expr) -> pl.Expr:
    """`fill_nan(None)` for an aggregate, which an eager query would otherwise work out thrice."""
    return pl.concat_list(value).list.agg(pl.element().drop_nans().first())


def is_constant(expr: pl.Expr) -> bool:
    return _extent(expr) == "one"


def _extent(expr: pl.Expr) -> Literal["one", "rows", "other"]:
    """Whether it has one value, a value per row or, as a filter has, some other number."""
    if expr.meta.is_column():
        return "rows"
    try:
        return (
            "one"
            if expr.meta.is_scalar()
            else "rows"
            if expr.meta.is_length_preserving()
            else "other"
        )
    except pl.exceptions.PolarsError:  # Polars cannot tell for our own row-by-row results
        return "other" if ".filter(" in str(expr) else "rows"


def _of_filtered(build: Builder, columns: Columns, row_by_row: bool) -> tuple[str, pl.Expr]:
    """Build on inputs that have their own number of rows.

    The streaming engine fails on `pl.field` over such inputs, so the work is done inside a list.
    """
    inside = {name: replace(column, expr=field(name)) for name, column in columns.items()}
    suffix, result = build(inside)
    rows = record({name: column.expr for name, column in columns.items()}).implode()
    rows = pl.when(_same_length(columns)).then(rows)
    if row_by_row:
        return suffix, rows.list.eval(result).explode(empty_as_null=False)
    return suffix, rows.list.agg(result)


def _same_length(columns: Columns) -> pl.Expr:
    """True, or an error. Polars would stretch an input that a filter left with one row."""
    sized = [column for column in columns.values() if _extent(column.expr) != "one"]

    def same(lengths: Sequence[pl.Series]) -> pl.Series:
        for column, length in zip(sized, lengths, strict=True):
            if (length != lengths[0]).any():
                raise AggMetricsError(
                    f"{sized[0].name!r} and {column.name!r} have different numbers of rows. Filter "
                    "every input alike, or filter the frame."
                )
        return lengths[0].is_not_null()

    return pl.map_batches(
        [column.expr.len() for column in sized], same, pl.Boolean, is_elementwise=True
    )


def by_dtype(column: pl.Expr, build: Callable[[pl.DataType], pl.Expr]) -> pl.Expr:
    """An expression that depends on a column's dtype."""
    return pl.pipe_with_dtype([column], lambda inputs: build(inputs[0][1]))


def planned_rows(
    build: Builder, required: Mapping[str, IntoExpr], **optional: IntoExpr | None
) -> pl.Expr:
    return planned(build, required, True, **optional)
