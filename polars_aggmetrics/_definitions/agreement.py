"""Coefficients of the whole confusion matrix, from its classes' counts."""

from __future__ import annotations

import math
from typing import Any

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


def kendall_tau(cells: Any) -> Any:
    """Tau-b. This and the next three take an array indexed by group, truth and prediction."""
    shares = _shares(cells)
    lower_truth = shares.cumsum(1) - shares
    up_to = lower_truth.cumsum(2)
    agreeing = (shares * ((up_to - lower_truth) - (up_to[:, :, -1:] - up_to))).sum((1, 2))
    true, predicted = (
        (margin * (margin.cumsum(1) - margin)).sum(1) for margin in (shares.sum(2), shares.sum(1))
    )
    return _or_nan(agreeing, (true * predicted) ** 0.5)


def spearman(cells: Any) -> Any:
    shares = _shares(cells)
    margins = shares.sum(2), shares.sum(1)
    true, predicted = map(_centred_ranks, margins)
    spread = (margins[0] * true**2).sum(1) * (margins[1] * predicted**2).sum(1)
    return _or_nan((shares * true[:, :, None] * predicted[:, None]).sum((1, 2)), spread**0.5)


def krippendorff_alpha(cells: Any) -> Any:
    """Ordinal, with truth and prediction as two raters.

    Weights count as numbers of rows in the correction for small samples. Where a cell weighs less
    than one row they are plainly no counts, and it is left out.
    """
    shares = _shares(cells)
    pooled = (shares.sum(2) + shares.sum(1)) / 2
    rank = _centred_ranks(pooled)
    observed = (shares * (rank[:, :, None] - rank[:, None]) ** 2).sum((1, 2))
    are_counts = ((cells == 0) | (cells >= 1)).all((1, 2))
    unbiased = 1 - are_counts / (2 * cells.sum((1, 2)))
    return 1 - unbiased * _or_nan(observed, 2 * (pooled * rank**2).sum(1))


def gwet_ac2(cells: Any) -> Any:
    """With quadratic weights."""
    import numpy as np

    shares, size = _shares(cells), cells.shape[1]
    credit = 1 - (np.subtract.outer(np.arange(size), np.arange(size)) / (size - 1)) ** 2
    pooled = (shares.sum(2) + shares.sum(1)) / 2
    by_chance = credit.sum() / (size * (size - 1)) * (pooled * (1 - pooled)).sum(1)
    return ((shares * credit).sum((1, 2)) - by_chance) / (1 - by_chance)


def _shares(cells: Any) -> Any:
    return cells / cells.sum((1, 2), keepdims=True)


def _centred_ranks(shares: Any) -> Any:
    return shares.cumsum(1) - (shares + shares.sum(1, keepdims=True)) / 2


def _or_nan(top: Any, bottom: Any) -> Any:
    """With one class on a side, the spread is dust."""
    bottom[bottom < 1e-15] = math.nan
    return top / bottom
