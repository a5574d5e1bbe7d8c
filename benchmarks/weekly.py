"""Simulated days, and the memory that joining late labels takes."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

import polars_aggmetrics as am

from .data import Data
from .harness import alone, report
from .simulation import NAMES


def daily_counts(
    rng: np.random.Generator,
    rates: np.ndarray,
    segments: int = 1,
    rows: int = 2_000,
    carried: float = 0,
) -> am.Counts:
    """A day per error rate. Days swing by 0.15 in the logit, and `carried` of that stays."""
    swings = rng.normal(0, 0.15, (len(rates), segments))
    for day in range(1, len(rates)):
        swings[day] = carried * swings[day - 1] + np.sqrt(1 - carried**2) * swings[day]
    size = rng.poisson(rows, swings.shape)
    errors = rng.binomial(size, special.expit(special.logit(rates)[:, None] + swings))
    day, segment = np.indices(swings.shape).reshape(2, -1)
    cells = pl.concat(
        pl.DataFrame({"day": day, "segment": segment, "truth": 0, "pred": pred, "rows": n.ravel()})
        for pred, n in enumerate([size - errors, errors])
    )
    return am.Counts.from_frame(cells, **NAMES, count="rows", by=["segment", "day"])


def alarm_days(counts: am.Counts, reference: int = 28) -> pl.Series:
    return counts.monitor("day", "accuracy", reference=reference).filter(status="alarm")["day"]


def false_alarms(
    rng: np.random.Generator, runs: int, reference: int = 28, **regime: float
) -> float:
    each = (daily_counts(rng, np.full(365, 0.1), **regime) for _ in range(runs))
    return sum(len(alarm_days(counts, reference)) > 0 for counts in each) / runs


def caught(rng: np.random.Generator, runs: int, start: int, days: int) -> float:
    """A rise from 10% to 14% errors on the day `start`, within so many `days`."""
    each = (daily_counts(rng, np.repeat([0.1, 0.14], [start, days])) for _ in range(runs))
    return sum((alarm_days(counts) >= start).any() for counts in each) / runs


def join_and_count(folder: Path) -> None:
    log = am.join_truth(
        folder / "predictions.parquet", folder / "truths.parquet", on="id", arrived="arrived"
    )
    am.count(log, **NAMES, by="seg")


def run(data: Data) -> None:
    log = pl.read_parquet(data.log()).with_row_index("id").cast({"id": pl.Int64})
    for kind, ids in {"integer": pl.col("id"), "text": pl.format("request-{}", "id")}.items():
        log.select(ids, "seg", "pred").write_parquet(data.folder / "predictions.parquet")
        truths = log.select(ids, "truth", arrived=0).sample(fraction=0.95, shuffle=True, seed=0)
        corrected = truths.head(len(truths) // 50).with_columns(arrived=1)
        pl.concat([truths, corrected]).write_parquet(data.folder / "truths.parquet")
        seconds, peak = alone(join_and_count, data.folder)
        report(f"join 10M predictions, {kind} IDs ({seconds:.1f} s)", peak, "MB peak")
