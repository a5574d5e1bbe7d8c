"""Dominance between two prediction columns, on the rows where both are scored."""

from __future__ import annotations

import polars as pl

from .._definitions.dominance import verdict
from .._definitions.errors import one_of
from .._definitions.labels import Labels, optional_scale
from .._definitions.parts import ListAxis, field, threshold_parts
from .._definitions.sums import TASKS, Tally, Task, lower_tally
from .aggregates import sums_for
from .indicators import Reading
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
    reading: Reading,
) -> pl.Expr:
    declared = optional_scale(labels)
    reading.check(one_of("task", task, TASKS))

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        sums = sums_for(columns, declared, task, reading, f"{task.capitalize()} dominance")
        if isinstance(sums, RowSums):
            judged = _by_thresholds(sums) if task == "ordinal" else _by_cells(sums)
        else:
            pairs = ((field(f"{cell}1"), field(f"{cell}2")) for cell in ("fp", "fn"))
            judged = sums.errors_of_both().list.agg(verdict(*pairs))
        return "dominance", sums.guarded(
            pl.when(sums.weighting.count(sums.scored) > 0).then(judged)
        )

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
    return cells.list.agg(verdict((field("mine"), field("other"))))


def _by_thresholds(sums: RowSums) -> pl.Expr:
    """A grade that nobody used repeats its neighbour's threshold, so no scale is needed."""
    axis = ListAxis()
    mine, other = (
        threshold_parts(axis, *(field(f"{name}{model}") for name in ("tp", "fp", "fn", "lower")))
        for model in (1, 2)
    )
    classes = axis.prepare(sums.classes(1, 2, lower=lower_tally))
    return classes.list.agg(verdict((mine.fp, other.fp), (mine.fn, other.fn)))
