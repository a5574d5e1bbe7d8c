"""The four confusion counts of each class and each threshold, derived from sums per class.

The derivations are written once for any array type: lists in a Polars expression, and NumPy
arrays for tables of counts. With fractional weights a subtraction can leave dust where the true
count is zero, and 0/0 would turn into a number. So each count is capped by the margins that it
belongs to, which are exactly zero when no row is in them.
"""

from __future__ import annotations

from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import polars as pl

from .structs import field

T = TypeVar("T", bound=Any)

CELLS = ("tp", "fp", "fn", "tn")
DUST = 1e-14
"""A difference this small, relative to the sums that made it, is rounding error."""


class Parts(NamedTuple, Generic[T]):
    """Confusion counts, one element per part."""

    tp: T
    fp: T
    fn: T
    tn: T


class Axis(Protocol[T]):
    """Operations along the classes of one group, which stand in scale order."""

    whole: bool
    """Whether the sums are whole numbers, which leave no dust."""

    def total(self, values: T) -> T:
        """The sum over all classes."""

    def up_to(self, values: T) -> T:
        """For each class, the sum over it and the classes before it."""

    def beyond(self, values: T) -> T:
        """For each class, the sum over the classes after it."""

    def least(self, *values: T) -> T:
        """The elementwise minimum."""


ELEMENT = Parts(*map(field, CELLS))


def class_parts(axis: Axis[T], tp: T, fp: T, fn: T) -> Parts[T]:
    """Each class against the rest."""
    if axis.whole:
        return Parts(tp, fp, fn, axis.total(tp + fn) - tp - fp - fn)
    wrong = axis.total(fn)
    wrong_elsewhere = axis.least(wrong - fn - fp, axis.total(fp) - fp - fn)
    return Parts(tp, fp, fn, axis.total(tp) - tp + without_dust(wrong_elsewhere, wrong))


def threshold_parts(axis: Axis[T], tp: T, fp: T, fn: T, lower: T) -> Parts[T]:
    """Each class's question "is it above this one?". The caller drops the last.

    `lower` sums, per class, the wrong rows in which it is the lower of truth and prediction.
    """
    truth_below, pred_below = axis.up_to(fn), axis.up_to(fp)
    both_below, both_above = axis.up_to(fn + fp - lower), axis.beyond(tp + lower)
    too_high, too_low = truth_below - both_below, pred_below - both_below
    if not axis.whole:
        wrong, wrong_above = axis.total(fn), axis.beyond(lower)
        too_high = without_dust(axis.least(too_high, axis.beyond(fp) - wrong_above), wrong)
        too_low = without_dust(axis.least(too_low, axis.beyond(fn) - wrong_above), wrong)
        both_below = without_dust(axis.least(both_below, truth_below, pred_below), wrong)
    return Parts(both_above, too_high, too_low, axis.up_to(tp) + both_below)


def without_dust(difference: T, size: T) -> T:
    """A difference of sums of that size, without its dust."""
    kept: T = difference * (difference > size * DUST) + 0.0  # adding 0 turns -0 into 0
    return kept


class ListAxis:
    """`Axis` for a list of structs, whose arguments are expressions of the struct's own fields.

    `list.eval` shares no subexpressions, so each running sum stands for a new field, and
    `prepare` adds those fields in one pass.
    """

    def __init__(self, *, whole: bool = False) -> None:
        self.whole = whole
        self._fields: list[pl.Expr] = []

    def prepare(self, lists: pl.Expr) -> pl.Expr:
        if not self._fields:
            return lists
        return lists.list.eval(pl.struct(pl.element().struct.unnest(), *self._fields))

    def total(self, values: pl.Expr) -> pl.Expr:
        return values.sum()

    def up_to(self, values: pl.Expr) -> pl.Expr:
        return self._shared(values.cum_sum())

    def beyond(self, values: pl.Expr) -> pl.Expr:
        return self._shared(values.cum_sum(reverse=True)) - values

    def least(self, *values: pl.Expr) -> pl.Expr:
        return pl.min_horizontal(values)

    def _shared(self, value: pl.Expr) -> pl.Expr:
        name = f"_{len(self._fields)}"
        self._fields.append(value.alias(name))
        return field(name)


def binary_parts(truth: pl.Expr, pred: pl.Expr) -> Parts[pl.Expr]:
    """Which cell each row of two Booleans is in. A row with a null is true in none.

    Of the ways to spell this, it is the one in which Polars shares the most between the four.
    """
    return Parts(truth & pred, pred & ~truth, truth & ~pred, ~(truth ^ pred) & ~truth)
