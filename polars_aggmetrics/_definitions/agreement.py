"""Coefficients of the whole confusion matrix, from its classes' counts."""

from __future__ import annotations

import polars as pl

from .measures import correlation
from .parts import ELEMENT, ListAxis
from .structs import field
from .sums import SingleLabelSums

_TP, _FP, _FN, _TN = ELEMENT
_TRUE, _PREDICTED = _TP + _FN, _TP + _FP


def matthews(sums: SingleLabelSums) -> pl.Expr:
    return sums.parts("multiclass").list.agg(
        correlation(
            (_TP * _TN - _FP * _FN).sum(),
            (_PREDICTED * (_TN + _FN)).sum(),
            (_TRUE * (_TN + _FP)).sum(),
        )
    )


def cohen_kappa(sums: SingleLabelSums) -> pl.Expr:
    """One minus the disagreement observed over that of independent guesses; so are the next two."""
    by_chance = (_TRUE * (_TN + _FN)).sum() / _TRUE.sum()
    return sums.parts("multiclass").list.agg(1 - _FN.sum() / by_chance)


def linear_kappa(sums: SingleLabelSums) -> pl.Expr:
    # Two classes are as far apart as the gaps between neighbours that separate them.
    axis = ListAxis()
    gap = (field("position").shift(-1) - field("position")).cast(pl.Float64)
    separated = axis.up_to(_TRUE) * axis.beyond(_PREDICTED)
    separated += axis.up_to(_PREDICTED) * axis.beyond(_TRUE)
    classes = axis.prepare(sums.parts("multiclass"))
    by_chance = classes.list.agg((gap * separated).sum() / _TRUE.sum() ** 2)
    return 1 - sums.mean(lambda rows: rows.gap.abs()) / by_chance


def quadratic_kappa(sums: SingleLabelSums) -> pl.Expr:
    # Measured from a class that occurs, the spread of a one-class group is exactly zero.
    origin = field("position").filter(_TRUE > 0).min()
    shares = pl.struct(
        at=(field("position") - origin).cast(pl.Float64),
        true=_TRUE / _TRUE.sum(),
        predicted=_PREDICTED / _TRUE.sum(),
    )
    at, true, predicted = field("at"), field("true"), field("predicted")
    true_mean = (at * true).sum()
    spread = ((at - true_mean) ** 2 * (true + predicted)).sum()
    by_chance = sums.parts("multiclass").list.eval(shares).list.agg(spread)
    return 1 - sums.mean(lambda rows: rows.gap.cast(pl.Float64) ** 2) / by_chance
