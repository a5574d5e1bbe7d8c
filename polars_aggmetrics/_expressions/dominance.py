"""Dominance between two prediction columns, on the rows where both are scored."""

from __future__ import annotations

import polars as pl

from .._definitions.dominance import verdict
from .._definitions.errors import one_of
from .._definitions.labels import Labels, optional_scale
from .._definitions.parts import ListAxis, field, threshold_parts
from .._definitions.sums import TASKS, Tally, Task, lower_tally
from .aggregates import scale_for
from .planning import Columns, IntoExpr, planned
from .row_sums import RowSums
from .tallies import MOST_STREAMED_CELLS, held, streamed


def dominance(
    pred: pl.Expr,
    truth: IntoExpr,
    other: IntoExpr,
    task: Task,
    labels: Labels | None,
    weight: IntoExpr | None,
) -> pl.Expr:
    declared = optional_scale(labels)
    one_of("task", task, TASKS)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        ordered = "Ordinal dominance" if task == "ordinal" else None
        sums = RowSums(columns, scale_for(columns, declared), ordered=ordered)
        return "dominance", sums.guarded(_by_thresholds(sums) if ordered else _by_cells(sums))

    return planned(build, {"pred": pred, "truth": truth, "other": other}, weight=weight)


def _by_cells(sums: RowSums) -> pl.Expr:
    truth, *sides = sums.sides
    models = dict(zip(("mine", "other"), sides, strict=True))
    if sums.scale is None or len(sums.scale) ** 2 > MOST_STREAMED_CELLS:
        tallies = {
            model: sums.scored_tally(
                Tally(pl.struct(t=truth.code, p=side.code), truth.code != side.code)
            )
            for model, side in models.items()
        }
        cells = held(tallies, sums.weighting.weight, None)
    else:
        cells = streamed(
            [
                {
                    model: sums.count(truth.equals(t) & side.equals(p)) * (t != p)
                    for model, side in models.items()
                }
                for t in sums.scale.labels
                for p in sums.scale.labels
            ]
        )
    return _judged(sums, cells, (field("mine"), field("other")))


def _by_thresholds(sums: RowSums) -> pl.Expr:
    """A grade that nobody used repeats its neighbour's threshold, so no scale is needed."""
    axis = ListAxis()
    mine, other = (
        threshold_parts(axis, *(field(f"{name}{model}") for name in ("tp", "fp", "fn", "lower")))
        for model in (1, 2)
    )
    classes = axis.prepare(sums.classes(1, 2, lower=lower_tally))
    return _judged(sums, classes, (mine.fp, other.fp), (mine.fn, other.fn))


def _judged(sums: RowSums, table: pl.Expr, *errors: tuple[pl.Expr, pl.Expr]) -> pl.Expr:
    return pl.when(sums.weighting.count(sums.scored) > 0).then(table.list.agg(verdict(*errors)))
