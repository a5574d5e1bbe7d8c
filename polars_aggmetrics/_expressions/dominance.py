"""Dominance between two prediction columns, on the rows where both are scored."""

from __future__ import annotations

import itertools

import polars as pl

from .._definitions.arguments import one_of
from .._definitions.dominance import error_tally, verdict
from .._definitions.labels import Labels, optional_scale
from .._definitions.parts import ListAxis, threshold_parts
from .._definitions.structs import field
from .._definitions.sums import TASKS, Rows, Task, lower_tally
from .aggregates import sums_for
from .inputs.indicators import Membership
from .planning import Columns, IntoExpr, planned
from .sums.labels import LabelRowSums
from .sums.tallies import MOST_STREAMED_CELLS, streamed_sums, summed_in_memory


def dominance(
    pred: pl.Expr,
    truth: IntoExpr,
    other: IntoExpr,
    task: Task,
    labels: Labels | None,
    weight: IntoExpr | None,
    membership: Membership,
) -> pl.Expr:
    declared = optional_scale(labels)
    membership.check(one_of("task", task, TASKS))

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        sums = sums_for(columns, declared, task, membership, f"{task.capitalize()} dominance")
        if isinstance(sums, LabelRowSums):
            judged = _by_thresholds(sums) if task == "ordinal" else _by_cells(sums)
        else:
            pairs = ((field(f"{cell}1"), field(f"{cell}2")) for cell in ("fp", "fn"))
            judged = sums.errors_of_both().list.agg(verdict(*pairs))
        return "dominance", sums.guarded(
            pl.when(sums.weighting.count(sums.scored) > 0).then(judged)
        )

    return planned(build, {"pred": pred, "truth": truth, "other": other}, weight=weight)


def _by_cells(sums: LabelRowSums) -> pl.Expr:
    truth, *sides = sums.sides
    models = dict(zip(("mine", "other"), sides, strict=True))
    tallies = {model: error_tally(Rows(truth.code, side.code)) for model, side in models.items()}
    if sums.scale is None or len(sums.scale) ** 2 > MOST_STREAMED_CELLS:
        scored = {model: sums.scored_tally(tally) for model, tally in tallies.items()}
        cells = summed_in_memory(scored, sums.weighting.weight, None)
    else:
        cells = streamed_sums(
            [
                {
                    model: sums.count(truth.equals(t) & side.equals(p) & tallies[model].condition)
                    for model, side in models.items()
                }
                for t, p in itertools.product(sums.scale.labels, repeat=2)
            ]
        )
    return cells.list.agg(verdict((field("mine"), field("other"))))


def _by_thresholds(sums: LabelRowSums) -> pl.Expr:
    """A grade that nobody used repeats its neighbour's threshold, so no scale is needed."""
    axis = ListAxis()
    mine, other = (
        threshold_parts(axis, *(field(f"{name}{model}") for name in ("tp", "fp", "fn", "lower")))
        for model in (1, 2)
    )
    classes = axis.prepare(sums.classes(1, 2, lower=lower_tally))
    return classes.list.agg(verdict((mine.fp, other.fp), (mine.fn, other.fn)))
