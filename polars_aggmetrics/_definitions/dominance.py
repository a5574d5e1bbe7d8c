"""Whether one model's errors are no larger than another's, everywhere."""

from __future__ import annotations

import polars as pl

from .sums import Rows, Tally

DOMINANCE = pl.Enum(["dominates", "dominated", "equivalent", "incomparable"])
_TIE = 1e-12
"""Weighted sums that differ by less than this share were only added in another order."""


def error_tally(rows: Rows) -> Tally:
    """What multiclass dominance compares: the weight in each cell off the diagonal."""
    return Tally(pl.struct(truth=rows.truth, pred=rows.pred), ~rows.right)


def verdict(*errors: tuple[pl.Expr, pl.Expr]) -> pl.Expr:
    """Aggregate pairs of (this model's, the other's) error counts into one of `DOMINANCE`."""
    fewer = pl.any_horizontal((mine < other * (1 - _TIE)).any() for mine, other in errors)
    more = pl.any_horizontal((other < mine * (1 - _TIE)).any() for mine, other in errors)
    return (
        pl.when(fewer & more)
        .then(pl.lit("incomparable"))
        .when(fewer)
        .then(pl.lit("dominates"))
        .when(more)
        .then(pl.lit("dominated"))
        .otherwise(pl.lit("equivalent"))
        .cast(DOMINANCE)
    )
