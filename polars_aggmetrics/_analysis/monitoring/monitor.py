"""The table of `Counts.monitor`."""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from ..._counts.count_table import CountTable
from ..._counts.scoring.scorecard import Scorecard, nullable
from ..._counts.state import SEGMENT
from ..._definitions.arguments import probability, whole_number
from ..._definitions.arrays import Floats, ratio
from ..._definitions.averaging import Undefined
from ..._definitions.costs import Costs
from ..._definitions.metrics import direction, per_row
from ..._definitions.names import MetricSpec
from ..uncertainty.intervals import spreads
from ..uncertainty.spread import Spread
from .evidence import Periods, evidence
from .periods import check_time, timeline, without_lone_clusters

STATUS = pl.Enum(["reference", "ok", "alarm", "incomplete"])
USUAL_REFERENCE = 28
SHORTEST_REFERENCE = 3


def monitor(
    table: CountTable,
    key: str,
    metric: MetricSpec,
    costs: Costs | None,
    undefined: Undefined,
    reference: int,
    alpha: float,
    ci: float,
    seed: int,
) -> pl.DataFrame:
    check_time(table, key)
    table.check_disjoint("monitoring them")
    whole_number("reference", reference, least=SHORTEST_REFERENCE)
    probability("alpha", alpha)
    card = Scorecard.of(without_lone_clusters(table), [metric], costs, undefined)
    card = card.only([per_row(card.metrics[0])])
    worse = -direction(card.metrics[0], "An alarm")
    (spread,) = spreads(card, ci, seed)
    level, noise = _steadied(spread, worse, ratio(spread.rows, card.cells.effective_rows()))

    periods = timeline(table, key)
    order = periods[SEGMENT].to_numpy()
    value, level, noise = card.estimates[0][order], level[order], noise[order]
    series, time = periods["series"].to_numpy().astype(np.int64), periods["time"].to_numpy()
    defined = np.isfinite(value) & np.isfinite(level) & np.isfinite(noise)
    complete = defined & np.isfinite(time) & ~periods["arriving"].to_numpy()
    judged = Periods(series, time, level, noise, worse * value).take(complete)
    found, alarms = np.full(len(order), np.nan), np.zeros(len(order), bool)
    found[complete], alarms[complete] = evidence(judged, reference, alpha)
    status = np.select([~complete, np.isnan(found), alarms], [3, 0, 2], 1)

    low, high = (end[order] for end in spread.ends())
    numbers = {"value": value, "low": np.minimum(low, value), "high": np.maximum(high, value)}
    notes = periods.with_columns(defined=pl.Series(defined), complete=complete).select(
        _note(reference)
    )
    result = [
        table.sizes["n"][order],
        *(nullable(name, values) for name, values in (numbers | {"evidence": found}).items()),
        pl.Series("status", STATUS.categories, STATUS)[status],
        notes.to_series(),
    ]
    return table.keyed(pl.DataFrame(result)[np.argsort(order)])


def _steadied(spread: Spread, worse: int, independent: Floats) -> tuple[Floats, Floats]:
    """Each value as a logit or a logarithm, by its bounds, with its variance from sampling.

    Clusters are left to the history, so only the `independent` part of the variance is kept.
    """
    curve, (least, most) = spread.high if worse > 0 else spread.low, spread.bounds
    value = spread.estimate + (curve.mean - spread.estimate) * independent  # off the bounds
    ends = [(sign, bound) for sign, bound in ((1, least), (-1, most)) if math.isfinite(bound)]
    distances = [(sign, np.maximum(sign * (value - bound), 1e-12)) for sign, bound in ends]
    if not distances:
        return worse * value, curve.variance * independent
    level = np.sum([sign * np.log(distance) for sign, distance in distances], 0)
    slope = np.sum([1 / distance for _, distance in distances], 0)
    return worse * level, curve.variance * independent * slope**2


def _note(reference: int) -> pl.Expr:
    labelled, usual = (
        (pl.col(name) * 100).round().cast(pl.Int64, strict=False) for name in ("labelled", "usual")
    )
    missing = (pl.col("time").diff().over("series").round() - 1).cast(pl.Int64, strict=False)
    history = pl.col("complete").sum().over("series")
    return (
        pl.when(pl.col("time").is_null())
        .then(pl.lit("no time"))
        .when(pl.col("known") == 0)
        .then(pl.lit("no labels yet"))
        .when("arriving")
        .then(pl.format("{}% labelled, where {}% is usual", labelled, usual))
        .when(~pl.col("defined"))
        .then(pl.lit("the metric is undefined"))
        .when(pl.col("complete").cum_sum().over("series") == history, history <= reference)
        .then(pl.format(f"too short a history: {{}} of {reference + 1} complete periods", history))
        .when(missing > 0)
        .then(pl.format("after a gap of {} period(s)", missing))
        .alias("note")
    )
