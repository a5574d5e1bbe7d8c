"""The tables of the `leaderboard` command."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

import polars_aggmetrics as am

from .._api.views import counts_for_ranking, warn_of_few_periods
from .._definitions.errors import AggMetricsError
from .job import Job


def board(job: Job, metric: str) -> pl.DataFrame:
    s = job.settings
    counts = counts_of_models(job, metric, [] if s.total else s.by)
    return warn_of_few_periods(counts).leaderboard(
        metric, costs=job.costs, **s.given("undefined", "ci", "seed")
    )


def counts_of_models(job: Job, metric: str, by: Sequence[str] | None = ()) -> am.Counts:
    """By those keys or, for None, by all that stored counts have. Days are clusters."""
    s = job.settings
    if job.holds_counts:
        return _pooled(job) if by is None else job.count().rollup(by)
    _check_several(job)
    cluster: Any = False if s.independent else s.cluster
    request = replace(job.request(by or (), cluster), needs=[am.metric_info(metric).needs])
    return counts_for_ranking(job.rows, request, s.time, cluster, s.client)


def stretches(job: Job) -> pl.DataFrame:
    s = job.settings
    ratios: Any = str(s.ratios).replace(":", ",").split(",")
    options = s.given("ci", "seed")
    if job.holds_counts or not s.decide:
        return counts_of_models(job, "mean_cost", [] if s.total else s.by).break_even(
            ratios, **options
        )
    _check_several(job)
    if s.proxy or s.propensity:
        raise AggMetricsError("With `decide`, `ratios` cannot honour `proxy` or `propensity`.")
    options |= {
        "by": [] if s.total else s.by or [],
        "cluster": False if s.independent else s.cluster,
    }
    options |= s.given("truth", "weight", "stake", "time", "decide")
    return am.break_even(job.rows, models=job.several, ratios=ratios, labels=job.classes, **options)


def _pooled(job: Job) -> am.Counts:
    counts = job.count()
    return counts.rollup([key for key in counts.keys if key != job.settings.time])


def _check_several(job: Job) -> None:
    if not job.models.several:
        raise AggMetricsError("Name the models with `model`, or their `model_column`.")
