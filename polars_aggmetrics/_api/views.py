"""Counting for work that knows its questions: the gate, a comparison and the commands."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import polars as pl

from .._analysis.coverage import row_kinds
from .._counts.counting import Counter, count_source
from .._counts.pooling import baseline_of, without_model_key
from .._counts.request import Cluster, Request, as_keys
from .._counts.views import Question, Views
from .._definitions.errors import warn
from .._gate.findings import SIGNALS, Cause, Finding
from .._gate.judging import Gate
from .._inference.design_effects import FEWEST_PERIODS, too_few_periods
from .._io.paths import StorageOptions
from .._io.periods import period
from .counts import Counts, table_of
from .explaining import slices_of

__all__ = [
    "SIGNALS",
    "Cause",
    "Finding",
    "Gate",
    "Question",
    "Request",
    "Views",
    "as_one_model",
    "baseline_counts",
    "count_request",
    "counts_for_ranking",
    "coverage_of",
    "decision_of",
    "few_periods_in",
    "open_views",
    "slices_of",
    "stored_views",
    "warn_of_few_periods",
]


def open_views(
    source: Any,
    request: Request,
    time: str | None,
    every: str | None,
    cluster: Cluster,
    storage_options: StorageOptions = None,
    client: Any = None,
) -> Views:
    """`time` is a column, and the key of that name, if there is one, has periods of `every`."""
    by_period = has_period_clusters(time, cluster)
    is_longer = every not in (None, "1d") and re.search(r"(d|w|mo|q|y)$", str(every))
    if time is not None and by_period:
        request = replace(request, period=period(time, None if is_longer else every))
    counter = Counter.open(source, request, storage_options, client)
    for key in counter.request.keys if by_period and not is_longer else ():
        ((name, dtype), *_) = counter.source.frame.select(key).collect_schema().items()
        is_finer = key.meta.is_column() and not (dtype == pl.Date or dtype.is_integer())
        if name == time and not is_finer:
            counter = replace(counter, request=replace(counter.request, period=key))
    return Views(counter, time if time in counter.keys else None, by_period=by_period)


def count_request(source: Any, request: Request, client: Any) -> Counts:
    return Counts(count_source(source, request, None, client))


def stored_views(counts: Counts, time: str | None, cluster: Cluster) -> Views:
    table = table_of(counts, "source")
    return Views(
        table, time if time in table.keys else None, by_period=has_period_clusters(time, cluster)
    )


def counts_for_ranking(
    source: Any, request: Request, time: str | None, cluster: Cluster, client: Any
) -> Counts:
    """Of several models, with what the request `needs`, and with any days as clusters."""
    if time is not None and has_period_clusters(time, cluster):
        request = replace(request, period=period(time))
    counter = Counter.open(source, request, None, client)
    return Counts(
        counter.count_models(
            "nothing" if set(request.needs or ()) <= {"confusion"} else "everything"
        )
    )


def as_one_model(counts: Counts) -> Counts:
    """Counts of several models, of which only one is left, as plain counts."""
    return Counts(without_model_key(table_of(counts, "counts")))


def baseline_counts(counts: Counts) -> Counts:
    """The baseline's own, of counts that have one."""
    baseline = baseline_of(table_of(counts, "counts"))
    assert baseline
    return Counts(baseline)


def decision_of(rows: pl.LazyFrame, request: Request) -> pl.Expr:
    """The candidate's decision as it is counted, whether given or made from probabilities."""
    return Counter.open(rows, request, None, None).request.decisions[-1]


def coverage_of(counts: Counts) -> pl.DataFrame:
    """Per segment, the rows with `no_prediction` and with `no_truth`, as a gate's checks say."""
    return row_kinds(table_of(counts, "counts")).select("no_prediction", "no_truth")


def few_periods_in(counts: Counts) -> int:
    """The most that a segment spans, if any spans too few to take them as clusters; else 0."""
    return int(too_few_periods(table_of(counts, "counts")).max(initial=0))


def warn_of_few_periods(counts: Counts) -> Counts:
    if few_periods_in(counts):
        warn(
            f"Rows were taken as independent where they span fewer than {FEWEST_PERIODS} periods, "
            "which are too few to show how days differ."
        )
    return counts


def has_period_clusters(time: str | None, cluster: Cluster) -> bool:
    """Not if they are turned off, nor twice over if the time is the cluster."""
    if time is None or cluster is False:
        return False
    return cluster is None or not as_keys(cluster)[0].meta.eq(pl.col(time))
