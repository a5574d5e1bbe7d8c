"""The tables of the `leaderboard` command."""

from __future__ import annotations

from typing import Any

import polars as pl

import polars_aggmetrics as am

from .._definitions.errors import AggMetricsError
from .job import Job


def board(job: Job, metric: str) -> pl.DataFrame:
    options = {"costs": job.costs, **job.settings.given("undefined", "ci", "seed")}
    if job.holds_counts:
        return _pooled(job).leaderboard(metric, **options)
    options |= job.settings.given("proxy", "propensity")
    return am.leaderboard(
        job.rows, metric=metric, client=job.settings.client, **options, **_of_rows(job)
    )


def stretches(job: Job) -> pl.DataFrame:
    s = job.settings
    ratios: Any = str(s.ratios).replace(":", ",").split(",")
    if job.holds_counts:
        return _pooled(job).break_even(ratios, **s.given("ci", "seed"))
    if s.proxy or s.propensity:
        raise AggMetricsError("With `proxy` or `propensity`, give `ratios` stored counts.")
    labels: dict[str, Any] = {"labels": job.classes}
    return am.break_even(job.rows, ratios=ratios, **s.given("ci", "seed"), **_of_rows(job) | labels)


def _pooled(job: Job) -> am.Counts:
    counts = job.count()
    return counts.rollup([key for key in counts.keys if key != job.settings.time])


def _of_rows(job: Job) -> dict[str, Any]:
    """The time is no key here: its days are clusters."""
    s = job.settings
    if not job.models.several:
        raise AggMetricsError("Name the models with `model`, or their `model_column`.")
    return {
        "models": job.several,
        "by": [] if s.total else s.by or [],
        "labels": job.labels,
        "cluster": False if s.independent else s.cluster,
        **s.given("truth", "weight", "stake", "time", "decide"),
    }
