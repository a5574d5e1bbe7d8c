"""Reading a List, Array or Struct with one entry per label, and checking probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import Label, Scale, read_label
from .checks import Check, as_float
from .planning import Column

SUM_TOLERANCE = 0.05


def width_of(dtype: pl.DataType) -> int | None:
    """How many entries each row has, when the dtype says."""
    if isinstance(dtype, pl.Array):
        return dtype.size
    return len(dtype.fields) if isinstance(dtype, pl.Struct) else None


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
        by_name = {field.name: field.dtype for field in dtype.fields}
        found = [(expr.struct.field(n), by_name[n]) for n in field_order(list(by_name), scale)]
    elif isinstance(dtype, pl.Array):
        found = [(expr.arr.get(place), dtype.inner) for place in places]
    elif isinstance(dtype, pl.List):
        found = [(expr.list.get(place, null_on_oob=True), dtype.inner) for place in places]
        checks = [Check(pl.when(expr.list.len() != size).then(expr.list.len()), wrong_length)]
    elif dtype == pl.Null:
        found = [(expr, dtype)] * size
    else:
        raise AggMetricsError(
            f"Column {column.name!r} has dtype {dtype}; it must be a List, an Array or a Struct "
            "with one entry per label, such as pl.struct('p_low', 'p_high')."
        )
    return [Column(entry, _instance(inner), column.name) for entry, inner in found], checks


def _instance(dtype: pl.DataType | type[pl.DataType] | object) -> pl.DataType:
    made = dtype() if isinstance(dtype, type) else dtype
    assert isinstance(made, pl.DataType)
    return made


def field_order(names: Sequence[str], scale: Scale) -> Sequence[str]:
    """The fields in label order: by name if they are the labels after one prefix, else as given."""
    for length in range(min(map(len, names)) + 1):
        if len({name[:length] for name in names}) > 1:
            break
        spelt: dict[Label, str] = {read_label(name[length:], scale.kind): name for name in names}
        if all(label in spelt for label in scale.labels):
            return [spelt[label] for label in scale.labels]
    return names


@dataclass(frozen=True)
class Distribution:
    """Probabilities per label, as columns and as one Array. `present` rows have no null or NaN."""

    columns: list[pl.Expr]
    array: pl.Expr
    present: pl.Expr
    checks: list[Check]


def distribution(column: Column, scale: Scale) -> Distribution:
    found, checks = entries(column, scale)
    columns = [as_float(entry, "probability") for entry in found]
    floats = pl.Array(pl.Float64, len(scale))
    if isinstance(column.dtype, pl.Array):
        array = column.expr.cast(floats)
    elif isinstance(column.dtype, pl.List):
        array = pl.when(column.expr.list.len() == len(scale)).then(column.expr).cast(floats)
    else:
        array = pl.concat_arr(columns)
    total = array.arr.sum()
    gap = array.arr.eval(pl.element().is_null()).arr.any()
    present = (total.is_not_nan() & ~gap).fill_null(False)
    negative = array.arr.eval(pl.element() < 0).arr.any()
    advice = "If these are logits or scores, apply a softmax first."
    checks += [
        Check(
            pl.when(negative).then(array.arr.min()),
            lambda value: (
                f"Column {column.name!r} holds the negative probability {value}. {advice}"
            ),
        ),
        Check(
            pl.when(((total - 1).abs() > SUM_TOLERANCE + 1e-7) & present).then(total),
            lambda value: (
                f"A row of column {column.name!r} sums to {value:.6g}; probabilities must sum to "
                f"within {SUM_TOLERANCE} of 1. {advice}"
            ),
        ),
    ]
    return Distribution(columns, array, present, checks)
