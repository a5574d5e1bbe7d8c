"""Structs as the way to share work, which Polars does not do in eager queries or in lists."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import polars as pl


def field(name: str) -> pl.Expr:
    """A field of the current element, inside `list.eval` or `list.agg`."""
    return pl.element().struct.field(name)


def record(fields: Mapping[str, pl.Expr]) -> pl.Expr:
    """A struct of those fields."""
    return pl.struct(value.alias(name) for name, value in fields.items())


def let(body: Callable[..., pl.Expr], **values: pl.Expr) -> pl.Expr:
    """`body(**values)` row by row, working each value out once even in an eager query."""
    result = body(**{name: pl.field(name) for name in values}).alias("_result")
    return record(values).struct.with_fields(result).struct.field("_result")
