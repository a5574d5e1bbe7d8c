"""Counts per group: scored rows, error sizes, the confusion, and the table of parts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import polars as pl

from .._definitions.labels import Labels, limit_classes, optional_scale
from .._definitions.measures import Measure, apply_in_list, as_measure_fields
from .._definitions.metrics import ERROR_SIZES
from .._definitions.parts import CELLS
from .._definitions.structs import field, record
from .._definitions.sums import Task
from .aggregates import scale_for, sums_for
from .inputs.encoding import decode
from .inputs.indicators import Membership
from .planning import Columns, IntoExpr, planned
from .sums.labels import LabelRowSums


def n_scored(
    pred: pl.Expr, truth: IntoExpr, labels: Labels | None, weight: IntoExpr | None
) -> pl.Expr:
    declared = optional_scale(labels)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        sums = LabelRowSums(columns, scale_for(columns, declared))
        return "n_scored", sums.guarded(_count(sums, sums.scored))

    return planned(build, {"pred": pred, "truth": truth}, weight=weight)


def errors(
    pred: pl.Expr, truth: IntoExpr, labels: Labels | None, weight: IntoExpr | None
) -> pl.Expr:
    declared = optional_scale(labels)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        sums = LabelRowSums(columns, scale_for(columns, declared), ordered="errors")
        sizes = {name: _count(sums, size(sums.rows)) for name, size in ERROR_SIZES.items()}
        return "errors", sums.guarded(record(sizes))

    return planned(build, {"pred": pred, "truth": truth}, weight=weight)


def _count(sums: LabelRowSums, condition: pl.Expr) -> pl.Expr:
    if sums.weighting.weight is None:
        return condition.cast(pl.Int64).sum()
    return sums.weighting.count(condition)


def per_part(
    task: Task,
    pred: pl.Expr,
    truth: IntoExpr,
    measures: str | Measure | Iterable[str | Measure],
    labels: Labels | None,
    weight: IntoExpr | None,
    membership: Membership,
) -> pl.Expr:
    """`per_class`, or `per_threshold` for the ordinal task."""
    declared, fields = optional_scale(labels), as_measure_fields(measures)
    membership.check(task)
    name = "per_threshold" if task == "ordinal" else "per_class"

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        sums = sums_for(columns, declared, task, membership, name)
        counts = pl.Float64() if membership.tnorm else sums.weighting.count_dtype
        position = field("position")
        label = position if sums.scale is None else decode(sums.scale, position)
        shown = pl.struct(
            label.alias("above" if task == "ordinal" else "label"), *part_fields(counts, fields)
        )
        return name, sums.guarded(sums.parts(task).list.eval(shown))

    return planned(build, {"pred": pred, "truth": truth}, weight=weight)


def part_fields(counts: pl.DataType, measures: Mapping[str, Measure]) -> list[pl.Expr]:
    """Inside a list of parts: the counts and measures as users see them."""
    return [
        *(field(cell).cast(counts) for cell in CELLS),
        *(apply_in_list(m).fill_nan(None).alias(name) for name, m in measures.items()),
    ]


def confusion(
    pred: pl.Expr, truth: IntoExpr, labels: Labels | None, weight: IntoExpr | None
) -> pl.Expr:
    declared = optional_scale(labels)
    limit_classes(len(declared or ()), "`labels`", dense=True)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        sums = LabelRowSums(columns, scale_for(columns, declared))
        place, cells = field("position"), sums.confusion()
        if sums.scale is None:
            pair = [place.struct.field("truth"), place.struct.field("pred")]
        else:
            size = len(sums.scale)
            pair = [decode(sums.scale, place // size), decode(sums.scale, place % size)]
        count = field("count").cast(sums.weighting.count_dtype)
        shown = pl.struct(truth=pair[0], pred=pair[1], count=count)
        return "confusion", sums.guarded(cells.list.eval(shown))

    return planned(build, {"pred": pred, "truth": truth}, weight=weight)
