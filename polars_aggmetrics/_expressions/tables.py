"""Counts per group: scored rows, error sizes, the confusion, and the table of parts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import polars as pl

from .._definitions.labels import Labels, Scale, limit_classes, optional_scale
from .._definitions.measures import Measure, apply_in_list, as_measure_fields
from .._definitions.metrics import ERROR_SIZES
from .._definitions.parts import CELLS
from .._definitions.structs import field, record
from .._definitions.sums import Tally, Task
from .aggregates import scale_for, sums_for
from .inputs.checks import limit_list
from .inputs.encoding import decode, pair_code
from .inputs.indicators import Membership
from .planning import Columns, IntoExpr, planned
from .sums.labels import LabelRowSums
from .sums.tallies import MOST_STREAMED_CELLS, streamed_sums, sum_by_position, summed_in_memory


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
        place = field("position")
        if sums.scale is None:
            cells = _cells_of_seen_classes(sums)
            pair = [place.struct.field("truth"), place.struct.field("pred")]
        else:
            cells, size = _cells(sums, sums.scale), len(sums.scale)
            pair = [decode(sums.scale, place // size), decode(sums.scale, place % size)]
        count = field("count").cast(sums.weighting.count_dtype)
        shown = pl.struct(truth=pair[0], pred=pair[1], count=count)
        return "confusion", sums.guarded(cells.list.eval(shown))

    return planned(build, {"pred": pred, "truth": truth}, weight=weight)


def _cells(sums: LabelRowSums, scale: Scale) -> pl.Expr:
    size = len(scale)
    limit_classes(size, sums.where, dense=True)
    if size * size > MOST_STREAMED_CELLS:
        place = pair_code(sums.rows.truth, sums.rows.pred, size, size * size)
        return summed_in_memory(
            {"count": Tally(place, sums.scored)}, sums.weighting.weight, size * size
        )
    truth, pred = ([side.equals(label) for label in scale.labels] for side in sums.sides)
    return streamed_sums([{"count": sums.count(t & p)} for t in truth for p in pred])


def _cells_of_seen_classes(sums: LabelRowSums) -> pl.Expr:
    pair = pl.struct(truth=sums.rows.truth, pred=sums.rows.pred)
    counted = summed_in_memory({"count": Tally(pair, sums.scored)}, sums.weighting.weight, None)
    truth, pred = (field("position").struct.field(side) for side in ("truth", "pred"))
    seen = limit_list(counted.list.eval(truth.append(pred).unique()), sums.where, dense=True)
    label, size = pl.element(), pl.element().len().cast(pl.Int64)
    place = pl.int_range(size * size)
    every = pl.struct(truth=label.gather(place // size), pred=label.gather(place % size))
    zeros = seen.list.eval(pl.struct(position=every, count=pl.lit(0.0)))
    return sum_by_position(counted.list.concat(zeros), ["count"])
