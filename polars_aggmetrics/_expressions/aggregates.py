"""One metric per group: from a call's arguments to a checked, named expression."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from .._definitions.averaging import Undefined, as_undefined
from .._definitions.costs import Costs, check_costs, labelled_costs, scales_of
from .._definitions.labels import BOOLEAN, Labels, Scale, implied_scale, optional_scale
from .._definitions.metrics import MATRIX_METRICS, MeasureMetric, Metric
from .checks import guard_rows
from .planning import Columns, IntoExpr, nan_to_null, planned
from .row_sums import RowSums


def scale_for(columns: Columns, declared: Scale | None) -> Scale | None:
    """The labels as declared, else as the dtypes imply, truth's first."""
    sides = (columns[name].dtype for name in ("truth", "pred", "other") if name in columns)
    return declared or implied_scale(*sides)


def score(
    pred: pl.Expr,
    truth: IntoExpr,
    metric: Metric,
    labels: Labels | None,
    weight: IntoExpr | None,
    *,
    undefined: Undefined = "exclude",
    average_given: bool = True,
) -> pl.Expr:
    """A metric that needs no costs."""
    declared = optional_scale(labels)
    as_undefined(undefined)
    if isinstance(metric, MeasureMetric) and metric.part is not None and declared:
        declared.position(metric.part, "`positive`")

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        chosen = metric if average_given else _positive_if_boolean(metric, columns, declared)
        sums = RowSums(
            columns, scale_for(columns, declared), ordered=chosen.name if chosen.ordered else None
        )
        return chosen.name, sums.guarded(nan_to_null(chosen.value(sums, undefined)))

    return planned(build, {"pred": pred, "truth": truth}, weight=weight)


def _positive_if_boolean(metric: Metric, columns: Columns, declared: Scale | None) -> Metric:
    boolean = implied_scale(columns["truth"].dtype, columns["pred"].dtype) is BOOLEAN or (
        declared is not None and declared.dtype == pl.Boolean
    )
    if boolean and isinstance(metric, MeasureMetric) and metric.task == "multiclass":
        return replace(metric, name=metric.measure.name, average=None, part=True)
    return metric


def priced(
    name: str,
    pred: pl.Expr,
    truth: IntoExpr,
    costs: Costs,
    labels: Labels | None,
    weight: IntoExpr | None,
    stake: IntoExpr | None,
) -> pl.Expr:
    """`cost`, `mean_cost` or `row_cost`."""
    checked = check_costs(costs, optional_scale(labels))

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        matrix = labelled_costs(checked, scale_for(columns, None))
        sums = RowSums(columns, scales_of(matrix)[0], costs=matrix)
        if name == "row_cost":
            assert sums.rows.cost is not None
            return name, guard_rows(sums.staked(sums.rows.cost), sums.checks)
        return name, sums.guarded(nan_to_null(MATRIX_METRICS[name].value(sums, "exclude")))

    return planned(build, {"pred": pred, "truth": truth}, weight=weight, stake=stake)
