"""Counting for work that knows its questions: the gate, a comparison and the commands."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import polars as pl

from .._analysis.coverage import row_kinds
from .._counts.counting import Counter, count_source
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
    "count_request",
    "coverage_of",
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
