"""Models' outputs that name their labels row by row, as probabilities in label order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import polars as pl

from ..._definitions.errors import AggMetricsError
from ..._definitions.labels import Scale, read_label
from ..._definitions.wording import nearest
from ..planning import Column
from .checks import Check, as_float, guard_rows
from .encoding import encode

_SPARK_VECTOR = ["type", "size", "indices", "values"]


class Listed(NamedTuple):
    """Two Lists per row. Without `are_labels` the first has positions, and null for all of them."""

    names: pl.Expr
    values: pl.Expr
    are_labels: bool = True


def as_listed(column: Column) -> Listed | None:
    """For Spark's vectors, for a list of label and score, and for a list of each."""
    expr, dtype = column.expr, column.dtype
    if isinstance(dtype, pl.Struct) and [each.name for each in dtype.fields] == _SPARK_VECTOR:
        return Listed(expr.struct.field("indices"), expr.struct.field("values"), are_labels=False)
    of_records = isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct)
    record = dtype.inner if isinstance(dtype, pl.List) else dtype
    if not isinstance(record, pl.Struct):
        return None
    inner = {
        each.name: each.dtype if of_records else cast(pl.List, each.dtype).inner
        for each in record.fields
        if of_records or isinstance(each.dtype, pl.List)
    }
    scores = [name for name, own in inner.items() if own.is_float()]
    if len(inner) != 2 or len(scores) != 1:
        return None
    names = [*(name for name in inner if name not in scores), *scores]
    if of_records:
        labels, values = (expr.list.eval(pl.element().struct.field(name)) for name in names)
        return Listed(labels, values)
    return Listed(expr.struct.field(names[0]), expr.struct.field(names[1]))


def in_order(column: Column, scale: Scale) -> Column:
    """As an Array if it is such an output, in which a label that a row leaves out has 0."""
    if (listed := as_listed(column)) is None:
        return column
    dtype = pl.Array(pl.Float64, len(scale))
    arrange = partial(_arranged, column.name, scale, listed.are_labels)
    return Column(
        pl.map_batches(listed[:2], arrange, dtype, is_elementwise=True), dtype, column.name
    )


def _arranged(name: str, scale: Scale, are_labels: bool, lists: Sequence[pl.Series]) -> pl.Series:
    import numpy as np

    names, values = lists
    sizes = values.list.len()
    if not are_labels:
        is_dense = names.is_null() | ((names.list.len() == 0) & (sizes > 0))
        if (sizes.filter(is_dense) != len(scale)).any():
            raise AggMetricsError(
                f"The vectors in {name!r} do not have one entry per label {scale}."
            )
        names = pl.select(pl.when(is_dense).then(pl.int_ranges(sizes)).otherwise(names)).to_series()
    if names.list.len().fill_null(0).ne(sizes := sizes.fill_null(0)).any():
        raise AggMetricsError(f"A row of {name!r} has other numbers of labels and of scores.")
    named = names.filter(sizes > 0).explode()
    known = scale if are_labels else Scale(tuple(range(len(scale))))
    places = {each: _place(each, known, name) for each in named.unique()}
    table, row = np.zeros((len(values), len(scale))), np.repeat(np.arange(len(values)), sizes)
    if places:
        place = named.replace_strict(places, return_dtype=pl.Int64).to_numpy()
        np.add.at(table, (row, place), values.filter(sizes > 0).explode().to_numpy())
    table[sizes.to_numpy() == 0] = np.nan
    return pl.Series(table, dtype=pl.Array(pl.Float64, len(scale)))


def _place(label: object, scale: Scale, name: str) -> int:
    for spelling in (label, read_label(str(label), scale.kind)):
        if spelling in scale:
            return scale.positions[spelling]
    raise AggMetricsError(
        f"Column {name!r} gives a score for {label!r}, which is not among the labels {scale}."
        f"{nearest(label, scale.labels)}"
    )


def checked_confidence(confidence: Column) -> tuple[pl.Expr, Check]:
    value = as_float(confidence, "confidence").fill_nan(None)
    return value, Check(
        pl.when(~value.is_between(0, 1)).then(value),
        lambda found: f"Column {confidence.name!r} holds {found}; a confidence lies from 0 to 1.",
    )


def of_the_second(pred: Column, confidence: Column, scale: Scale) -> pl.Expr:
    """With two labels, the confidence in the predicted one gives the probability of the second."""
    (value, check), predicted = checked_confidence(confidence), encode(pred, scale)
    chance = pl.when(predicted.code == 1).then(value).when(predicted.code == 0).then(1 - value)
    return guard_rows(chance, [check, *predicted.checks]).alias(confidence.name)


def is_right(pred: Column, truth: Column) -> pl.Expr:
    """Null where either is missing."""
    is_number = truth.dtype.is_numeric() or truth.dtype == pl.Boolean
    said, true = (
        side.expr.cast(pl.Float64).fill_nan(None) if is_number else side.expr.cast(pl.String)
        for side in (pred, truth)
    )
    return said == true


def needs_probabilities(asker: str) -> AggMetricsError:
    return AggMetricsError(
        f"{asker} needs a probability for every label. With more than two, a `confidence` gives "
        "only `ece` and the calibration of the predicted label."
    )
