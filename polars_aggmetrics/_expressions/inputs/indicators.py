"""Reading label sets, indicators and distributions as one value per label."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from ..._definitions.arguments import finite_number, one_of
from ..._definitions.errors import AggMetricsError
from ..._definitions.labels import BOOLEAN, Kind, Scale, implied_scale, kind_of
from ..._definitions.soft import TNORMS, Degree, TNorm
from ..._definitions.structs import let, record
from ..._definitions.sums import Task
from ..planning import Column
from .checks import Check, as_float
from .distributions import as_entry_list, distribution, entries, inner_dtype, scale_of_entries
from .encoding import Encoded, encode, look_up

MOST_STREAMED_LABELS = 62
_ELEMENT = pl.element()


@dataclass(frozen=True)
class Membership:
    """How values between 0 and 1 are read: cut at a threshold, or kept as soft labels."""

    threshold: float | None = None
    tnorm: TNorm | None = None

    def check(self, task: Task) -> None:
        one_of("tnorm", self.tnorm, (None, *TNORMS))
        if self.threshold is None:
            return
        finite_number("threshold", self.threshold)
        if task != "multilabel" or self.tnorm is not None:
            raise AggMetricsError(
                "`threshold` turns multilabel scores into labels: it needs `task='multilabel'` "
                "and no `tnorm`. For one score, use `.agg.sweep`."
            )


CRISP = Membership()


def is_label_set(column: Column) -> bool:
    """A List holds labels, unless it holds Booleans or floats, which are indicators."""
    if not isinstance(column.dtype, pl.List):
        return column.dtype == pl.Null
    inner = inner_dtype(column.dtype)
    return not (inner == pl.Boolean or inner.is_float())


def as_list(column: Column) -> pl.Expr:
    return column.expr.cast(pl.List(pl.Null)) if column.dtype == pl.Null else column.expr


def element_of(column: Column) -> Column:
    """A label set's entries, inside `list.eval`."""
    return Column(pl.element(), inner_dtype(column.dtype), column.name)


def scale_of_sides(sides: Sequence[Column]) -> Scale | None:
    """The labels that the dtypes give: an Enum's, a Struct's fields, or 0..m-1."""
    named = [
        element_of(side) if is_label_set(side) else side
        for side in sides
        if is_label_set(side) or not (side.dtype.is_nested() or side.dtype.is_float())
    ]
    if scale := implied_scale(*(side.dtype for side in named)):
        return scale
    kinds: list[Kind | None] = [kind_of(side.dtype, side.name) for side in named]
    kind = next(filter(None, kinds), None)
    for side in sorted(sides, key=lambda side: not isinstance(side.dtype, pl.Struct)):
        if scale := scale_of_entries(side, kind):
            return scale
    return BOOLEAN if kind != "text" and any(side.dtype.is_float() for side in sides) else None


def set_checks(column: Column, element: Encoded, scale: Scale | None) -> list[Check]:
    """The checks of a label set's entries, lifted to its rows."""
    sets, inner = as_list(column), inner_dtype(column.dtype)
    checks = []
    for check in element.checks:
        # Polars skips a branch that no row takes, so only bad input pays for finding the value.
        offenders = sets.list.eval(check.offender)
        bad = sets.list.eval(check.offender.is_not_null()).list.any()
        first = pl.when(bad).then(offenders.list.drop_nulls().list.first())
        checks.append(Check(first, check.explain))
    gap = sets.list.eval(~element.present).list.any()
    checks.append(
        Check(
            pl.when(gap).then(True),
            lambda _: (
                f"A list of labels in column {column.name!r} has a null entry, which could stand "
                "for any label. Drop it, or use indicators, where null means unobserved."
            ),
        )
    )
    if inner.is_integer() and (scale is None or len(scale) > 1):
        length, bits = sets.list.len(), sets.list.eval(pl.element().is_between(0, 1)).list.all()
        repeats = (length > 2) if scale is None else (length == len(scale))
        if scale is not None and len(scale) == 2:
            repeats &= sets.list.first() == sets.list.last()
        checks.append(Check(pl.when(repeats & bits).then(True), lambda _: _as_indicators(column)))
    return checks


def _as_indicators(column: Column) -> str:
    return (
        f"Column {column.name!r} is a List of integers, which are read as labels. If they are 0/1 "
        "indicators, convert it with `.list.to_array(<number of labels>)`."
    )


def encode_elements(column: Column, scale: Scale) -> Encoded:
    element = element_of(column)
    if scale.kind == "text" and element.dtype.is_integer():
        raise AggMetricsError(f"{_as_indicators(column)} The labels are {scale}.")
    return encode(element, scale)


@dataclass(frozen=True)
class Members:
    """One side of a multilabel row. Few queries share work, so the cheap spellings matter.

    Attributes:
        values: Per label, a Boolean or a soft degree; null where it is not observed.
        known: Per label, whether it is observed.
        whole: The values as one Struct, which `spread` takes apart.
        checks: The checks of the column.
    """

    values: list[pl.Expr]
    known: list[pl.Expr]
    whole: pl.Expr
    checks: list[Check]

    @classmethod
    def of(cls, values: list[pl.Expr], checks: list[Check]) -> Members:
        return cls(values, [value.is_not_null() for value in values], _joined(values), checks)


def _joined(values: Sequence[pl.Expr]) -> pl.Expr:
    return record({str(place): value for place, value in enumerate(values)})


def spread(whole: pl.Expr, size: int) -> list[pl.Expr]:
    return [whole.struct.field(str(place)) for place in range(size)]


def memberships(column: Column, scale: Scale, membership: Membership) -> Members:
    if is_label_set(column):
        return _of_set(column, scale)
    if not column.dtype.is_nested():
        single = encode(column, scale)
        return Members.of([single.equals(label) for label in scale.labels], single.checks)
    found, checks = entries(column, scale)
    values, offender = _indicated(found, membership)
    if offender:
        row = _joined([_number(entry) for entry in found])
        first = let(lambda row: pl.coalesce(map(offender, spread(row, len(scale)))), row=row)
        checks.append(_indicator_check(first, column, membership))
    return Members.of(values, checks)


def _indicated(
    found: Sequence[Column], membership: Membership
) -> tuple[list[pl.Expr], Callable[[pl.Expr], pl.Expr] | None]:
    """What some entries say of their labels and, if one could be wrong, what picks it out."""
    if all(entry.dtype == pl.Boolean for entry in found):
        return [entry.expr for entry in found], None
    for entry in found:
        as_float(entry, "indicator")
    numbers = [_number(entry) for entry in found]
    if membership.threshold is not None and any(entry.dtype.is_float() for entry in found):
        return [number >= membership.threshold for number in numbers], None
    if membership.tnorm is not None:
        return numbers, lambda number: pl.when(~number.is_between(0, 1)).then(number)
    return [number == 1 for number in numbers], lambda number: pl.when(
        number != 0, number != 1
    ).then(number)


def _indicator_check(offender: pl.Expr, column: Column, membership: Membership) -> Check:
    rule = (
        "an indicator is 0 or 1. Predicted scores need `threshold=`, soft labels `tnorm=`."
        if membership.tnorm is None
        else "a soft label lies from 0 to 1."
    )
    return Check(offender, lambda value: f"Column {column.name!r} holds {value}; {rule}")


def _number(entry: Column) -> pl.Expr:
    if entry.dtype.is_float():
        return (
            entry.expr.fill_nan(None)
            if entry.expr is _ELEMENT
            else let(lambda value: value.fill_nan(None), value=entry.expr)
        )
    return entry.expr if entry.dtype.is_integer() else entry.expr.cast(pl.Float64)


def _of_set(column: Column, scale: Scale) -> Members:
    sets, element, places = as_list(column), encode_elements(column, scale), range(len(scale))
    few = len(scale) <= MOST_STREAMED_LABELS
    if few:
        bits = pl.Series([1 << k for k in places], dtype=pl.Int32 if len(scale) < 32 else pl.Int64)
        members = let(_union, bits=sets.list.eval(look_up(bits, element.code)))
    else:
        members = sets.list.eval(element.code)

    def has(members: pl.Expr) -> list[pl.Expr]:
        return [(members & (1 << k)) != 0 if few else members.list.contains(k) for k in places]

    return Members(
        has(members),
        [sets.is_not_null()] * len(scale),
        let(lambda members: _joined(has(members)), members=members),
        set_checks(column, element, scale),
    )


def _union(bits: pl.Expr) -> pl.Expr:
    """A list of single bits as one integer. Adding is the fast way, unless one repeats."""

    def joined(bits: pl.Expr, added: pl.Expr) -> pl.Expr:
        repeats = added.bitwise_count_ones() != bits.list.len()
        return pl.coalesce(pl.when(repeats).then(bits).list.unique().list.sum(), added)

    return let(joined, bits=bits, added=bits.list.sum())


def degrees(
    column: Column, scale: Scale, task: Task, membership: Membership
) -> tuple[list[Degree], list[Check]]:
    """Soft labels: the degree to which each row is in each of a task's parts."""
    size = len(scale)
    thresholds = scale.thresholds("The ordinal task") if task == "ordinal" else ()
    if task == "multilabel":
        members = memberships(column, scale, membership)
        values, checks = members.values, members.checks
    elif column.dtype.is_nested() or (column.dtype.is_float() and scale == BOOLEAN):
        given = distribution(column, scale)
        if task == "ordinal":
            sides = ((range(k + 1, size), range(k + 1)) for k in thresholds)
            return [
                Degree(*(pl.when(given.present).then(given.mass(s).clip(0, 1)) for s in pair))
                for pair in sides
            ], given.checks
        values = [pl.when(given.present).then(each.clip(0, 1)) for each in given.columns]
        checks = given.checks
    else:
        hard = encode(column, scale)
        values, checks = [hard.code == k for k in range(size)], hard.checks
        if task == "ordinal":
            values = [hard.code > k for k in thresholds]
    floats = [value.cast(pl.Float64) for value in values]
    return [Degree(value, 1 - value) for value in floats], checks


class Positions(NamedTuple):
    """One side of a multilabel row as two Lists of positions, which are null in a missing row."""

    present: pl.Expr
    unobserved: pl.Expr
    checks: list[Check]


def positions(column: Column, scale: Scale, membership: Membership) -> Positions:
    """Like `memberships`, with work that does not grow faster than the labels."""
    codes = pl.List(pl.Int64)
    if is_label_set(column):
        element = encode_elements(column, scale)
        present = as_list(column).list.eval(element.code).cast(codes)
        return Positions(present, present.list.head(0), set_checks(column, element, scale))
    if not column.dtype.is_nested():
        single = encode(column, scale)
        present = pl.when(single.present).then(pl.concat_list(single.code).cast(codes))
        return Positions(present, present.list.head(0), single.checks)
    indicators, checks = as_entry_list(column, scale)
    entry = Column(_ELEMENT, inner_dtype(indicators.dtype), column.name)
    (value,), offender = _indicated([entry], membership)
    if offender:
        first = indicators.expr.list.eval(offender(_number(entry)).drop_nulls()).list.first()
        checks.append(_indicator_check(first, column, membership))
    present, unobserved = (
        indicators.expr.list.eval(each.arg_true()).cast(codes) for each in (value, value.is_null())
    )
    return Positions(present, unobserved, checks)
