"""Attaching the namespace to Polars expressions, at run time and for type checkers."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import polars as pl

from .._definitions.errors import warn
from .namespace import AggNamespace

if TYPE_CHECKING:

    class AggExpr(pl.Expr):
        @property
        def agg(self) -> AggNamespace: ...


def col(name: str, *more_names: str) -> AggExpr:
    """`pl.col`, typed so that `.agg` completes in an editor.

    Examples:
        >>> wines.select(am.col("pred").agg.accuracy("grade")).item()
        0.5
    """
    return cast("AggExpr", pl.col(name, *more_names))


def _register() -> None:
    if "agg" in vars(pl.Expr) and "agg" not in pl.Expr._accessors:
        warn(
            "Polars expressions have an `agg` of their own here, so the namespace is not "
            'registered. Use the functions, as in am.cost("pred", "truth", costs).'
        )
    else:
        pl.api.register_expr_namespace("agg")(AggNamespace)


_register()
