"""Reading a List, Array or Struct with one entry per label, and checking probabilities."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import Kind, Label, Scale, as_scale, read_label
from .checks import Check, as_float
from .planning import Column, let

SUM_TOLERANCE = 0.05


def width_of(dtype: pl.DataType) -> int | None:
    """How many entries each row has, when the dtype says."""
    if isinstance(dtype, pl.Array):
        return dtype.size
    return len(dtype.fields) if isinstance(dtype, pl.Struct) else None


def scale_of_entries(column: Column, kind: Kind | None) -> Scale | None:
    """The labels that a Struct's fields spell after their prefix, else 0..m-1 for a known width.

    `kind` is that of the labels in the other column, if it has any.
    """
    if isinstance(column.dtype, pl.Struct) and column.dtype.fields:
        names = [field.name for field in column.dtype.fields]
        shared = _common_prefix(names)
        digits = [name.removeprefix(re.sub(r"-?\d*$", "", shared)) for name in names]
        if kind != "text" and all(re.fullmatch(r"-?\d+", text) for text in digits):
            return as_scale([int(text) for text in digits], f"the fields of {column.name}")
        if kind != "numbers":
            prefix = re.sub(r"[^_.: ]*$", "", shared) if len(names) > 1 else ""
            return as_scale([name.removeprefix(prefix) for name in names])
    width = width_of(column.dtype)
    return as_scale(range(width)) if width and kind != "text" else None


def _common_prefix(names: Sequence[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)


def entries(column: Column, scale: Scale) -> tuple[list[Column], list[Check]]:
    """One column per label, in label order."""
    expr, dtype, size = column.expr, column.dtype, len(scale)

    def wrong_length(found: int) -> str:
        return (
            f"Column {column.name!r} has {found} entries in a row, but there are {size} labels "
            f"{scale}. Give one entry per label, in that order."
        )

    if (width := width_of(dtype)) not in (None, size):
        raise AggMetricsError(wrong_length(width or 0))
    places, checks = range(size), []
    if isinstance(dtype, pl.Struct):
        by_name = pl.Schema(dtype.to_schema())
        found = [(expr.struct.field(n), by_name[n]) for n in field_order(list(by_name), scale)]
    elif isinstance(dtype, pl.Array):
        found = [(_entry(expr, place), inner_dtype(dtype)) for place in places]
    elif isinstance(dtype, pl.List):
        found = [(expr.list.get(place, null_on_oob=True), inner_dtype(dtype)) for place in places]
        checks = [Check(pl.when(expr.list.len() != size).then(expr.list.len()), wrong_length)]
    elif dtype == pl.Null:
        found = [(expr, dtype)] * size
    else:
        raise AggMetricsError(
            f"Column {column.name!r} has dtype {dtype}; it must be a List, an Array or a Struct "
            "with one entry per label, such as pl.struct('p_low', 'p_high')."
        )
    return [Column(entry, inner, column.name) for entry, inner in found], checks


def _entry(arrays: pl.Expr, place: int) -> pl.Expr:
    if pl.__version__.startswith(("2.0.", "2.1.")):  # `get` can show what lies under a null row
        return pl.when(arrays.is_not_null()).then(arrays.arr.get(place))
    return arrays.arr.get(place)


def inner_dtype(dtype: pl.DataType) -> pl.DataType:
    """The dtype of a List's or an Array's entries; Null for a column of dtype Null."""
    inner: pl.DataType = getattr(dtype, "inner", pl.Null())
    return inner


def field_order(names: Sequence[str], scale: Scale) -> Sequence[str]:
    """The fields in label order: by name if they are the labels after one prefix, else as given."""
    for length in range(len(_common_prefix(names)) + 1):
        spelt: dict[Label, str] = {read_label(name[length:], scale.kind): name for name in names}
        if all(label in spelt for label in scale.labels):
            return [spelt[label] for label in scale.labels]
    return names


@dataclass(frozen=True)
class Distribution:
    """Probabilities per label, as columns and as one Array. `present` rows have no null or NaN.

    The data is stored as one of the two, and the other is dear to make; `in_columns` says which.
    """

    columns: list[pl.Expr]
    array: pl.Expr
    in_columns: bool
    present: pl.Expr
    checks: list[Check]

    def mass(self, places: range) -> pl.Expr:
        """The probability of the labels at those positions."""
        if self.in_columns:
            return pl.sum_horizontal(self.columns[place] for place in places)
        return self.array.arr.dot([float(place in places) for place in range(len(self.columns))])


def distribution(column: Column, scale: Scale) -> Distribution:
    """A single Float column is the probability of the second of two labels."""
    if column.dtype.is_float():
        return _of_positive(column, scale)
    found, checks = entries(column, scale)
    columns = [as_float(entry, "probability") for entry in found]
    floats = pl.Array(pl.Float64, len(scale))
    if isinstance(column.dtype, pl.Array):
        array = column.expr if column.dtype == floats else column.expr.cast(floats)
    elif isinstance(column.dtype, pl.List):
        array = pl.when(column.expr.list.len() == len(scale)).then(column.expr).cast(floats)
    else:
        array = pl.concat_arr(columns)
    in_columns = not isinstance(column.dtype, pl.Array | pl.List)
    if in_columns:
        total = pl.sum_horizontal(columns, ignore_nulls=False)
        least = pl.min_horizontal(columns)
        negative = least < 0
    else:
        total = array.arr.eval(pl.element().fill_null(math.nan)).arr.sum()
        least = array.arr.min()
        negative = array.arr.eval(pl.element() < 0).arr.sum() > 0  # twice as fast as `any`
    advice = "If these are logits or scores, apply a softmax first."
    checks += [
        Check(
            pl.when(negative).then(least),
            lambda value: (
                f"Column {column.name!r} holds the negative probability {value}. {advice}"
            ),
        ),
        Check(
            let(_unless_near_one, total=total),
            lambda value: (
                f"A row of column {column.name!r} sums to {value:.6g}; probabilities must sum to "
                f"within {SUM_TOLERANCE} of 1. {advice}"
            ),
        ),
    ]
    return Distribution(columns, array, in_columns, total.is_not_nan().fill_null(False), checks)


def _unless_near_one(total: pl.Expr) -> pl.Expr:
    return pl.when((total - 1).abs() > SUM_TOLERANCE + 1e-7, total.is_not_nan()).then(total)


def _of_positive(column: Column, scale: Scale) -> Distribution:
    if len(scale) != 2:
        raise AggMetricsError(
            f"Column {column.name!r} is one Float, the probability of the second of two classes, "
            f"but the labels are {scale}. Use a List, an Array or a Struct with one per label."
        )
    value = column.expr.cast(pl.Float64).fill_nan(None)
    check = Check(
        pl.when(~value.is_between(0, 1)).then(value),
        lambda found: f"Column {column.name!r} holds {found}; a probability lies from 0 to 1.",
    )
    columns = [1 - value, value]
    return Distribution(columns, pl.concat_arr(columns), True, value.is_not_null(), [check])
