"""Dominance between two prediction columns, on the rows where both are scored."""

from __future__ import annotations

import polars as pl

from .._definitions.dominance import verdict
from .._definitions.errors import one_of
from .._definitions.labels import Labels, optional_scale
from .._definitions.parts import ListAxis, field, threshold_parts
from .._definitions.sums import TASKS, Rows, Tally, Task, class_tallies, lower_tally
from .aggregates import scale_for
from .checks import limit_list
from .planning import Columns, IntoExpr, planned
from .row_sums import RowSums
from .tallies import MOST_STREAMED_CELLS, held, streamed

_HELD = {"mine": Rows(field("0"), field("1")), "other": Rows(field("0"), field("2"))}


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
    if sums.scale is None or len(sums.scale) ** 2 > MOST_STREAMED_CELLS:
        tallies = {
            model: Tally(pl.struct(t=rows.truth, p=rows.pred), ~rows.right)
            for model, rows in _HELD.items()
        }
        cells = held(sums.distinct_rows(), tallies, None)
    else:
        truth, *models = sums.sides
        cells = streamed(
            [
                {
                    model: sums.count(truth.equals(t) & side.equals(p)) * (t != p)
                    for model, side in zip(_HELD, models, strict=True)
                }
                for t in sums.scale.labels
                for p in sums.scale.labels
            ]
        )
    return _judged(sums, cells, (field("mine"), field("other")))


def _by_thresholds(sums: RowSums) -> pl.Expr:
    """A grade that nobody used repeats its neighbour's threshold, so no scale is needed."""
    if sums.streams:
        models = zip(_HELD, sums.sides[1:], strict=True)
        by_model = {model: sums.streamed_classes(side, lower=lower_tally) for model, side in models}
        classes = streamed(
            [
                {
                    f"{model}_{name}": sum_
                    for model in _HELD
                    for name, sum_ in by_model[model][k].items()
                }
                for k in range(len(by_model["mine"]))
            ]
        )
    else:
        tallies = {
            f"{model}_{name}": tally
            for model, rows in _HELD.items()
            for name, tally in (class_tallies(rows) | {"lower": lower_tally(rows)}).items()
        }
        classes = limit_list(held(sums.distinct_rows(), tallies, None), sums.where)
    mine, other = (
        threshold_parts(ListAxis(), *(field(f"{model}_{n}") for n in ("tp", "fp", "fn", "lower")))
        for model in _HELD
    )
    errors = classes.list.eval(pl.struct(a=mine.fp, b=other.fp, c=mine.fn, d=other.fn))
    return _judged(sums, errors, (field("a"), field("b")), (field("c"), field("d")))


def _judged(sums: RowSums, table: pl.Expr, *errors: tuple[pl.Expr, pl.Expr]) -> pl.Expr:
    return pl.when(sums.weighting.count(sums.scored) > 0).then(table.list.agg(verdict(*errors)))
