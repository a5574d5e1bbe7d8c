"""Soft labels: how two degrees of membership make one row's share of each confusion cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from .parts import Parts

TNorm: TypeAlias = Literal["product", "godel", "lukasiewicz"]

TNORMS: dict[TNorm, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "product": lambda a, b: a * b,
    "godel": lambda a, b: pl.when(a <= b).then(a).when(b < a).then(b),  # null if either is
    "lukasiewicz": lambda a, b: (a + b - 1).clip(lower_bound=0),
}


class Degree(NamedTuple):
    """How much a row is in a part, and how much it is not."""

    yes: pl.Expr
    no: pl.Expr


def soft_parts(truth: Degree, pred: Degree, tnorm: TNorm) -> Parts[pl.Expr]:
    both = TNORMS[tnorm]
    return Parts(
        both(truth.yes, pred.yes),
        both(truth.no, pred.yes),
        both(truth.yes, pred.no),
        both(truth.no, pred.no),
    )
