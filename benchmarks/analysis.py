"""The cost of resampling."""

from functools import partial

import numpy as np
import polars as pl
from fairlearn.metrics import MetricFrame
from sklearn import metrics as sk

import polars_aggmetrics as am

from . import peers
from .data import Data
from .harness import agree, alone, race, report, timed
from .workload import EIGHT, costs_for, count, floor

COSTS = costs_for(range(6))
FAIRLEARN_RESAMPLES = 2


def intervals(counts: am.Counts) -> pl.DataFrame:
    return counts.score(EIGHT, costs=COSTS, ci=0.95)


def intervals_of_file(path: str) -> None:
    intervals(count(path, range(6)))


def compare_many_classes(path: str) -> None:
    log = pl.read_parquet(path).with_columns(
        other=pl.when(pl.int_range(pl.len()) % 20 == 0).then("truth").otherwise("pred")
    )
    am.compare(log, truth="truth", baseline="pred", candidate="other", metrics=["macro_f1"])


def run(data: Data) -> None:
    path = data.log()
    counts = count(path, range(6))
    took = race(
        5,
        floor=lambda: floor(path),
        eight=lambda: intervals(counts),
        cost=lambda: counts.score("mean_cost", costs=COSTS, ci=0.95),
    )
    report("intervals, eight metrics", took["eight"] / took["floor"], "x floor")
    report("intervals, mean cost", took["cost"] / took["floor"], "x floor")

    small, large = (data.log(rows, segments=100) for rows in (100_000, 1_000_000))
    few, many = count(small, range(6)), count(large, range(6))
    took = race(5, few=lambda: intervals(few), many=lambda: intervals(many))
    report("resampling, ten times the rows", took["many"] / took["few"], "x the time")

    log = pl.read_parquet(small)
    once, _ = timed(lambda: _fairlearn(log, None))
    seconds, frame = timed(lambda: _fairlearn(log, FAIRLEARN_RESAMPLES))
    theirs, ours = (seconds - once) / FAIRLEARN_RESAMPLES, took["few"] / 1_000
    report("a resample against fairlearn's", theirs / ours, "x faster")
    agree("fairlearn", intervals(few).select(EIGHT), frame.by_group)

    seconds, peak = alone(intervals_of_file, data.log(1_000_000, segments=10_000))
    report(f"intervals, 10,000 segments ({seconds:.0f} s)", peak, "MB peak")
    seconds, peak = alone(compare_many_classes, data.log(100_000, classes=1_000))
    report(f"compare, 1,000 classes, 100,000 rows ({seconds:.0f} s)", peak, "MB peak")


def _fairlearn(log: pl.DataFrame, resamples: int | None) -> MetricFrame:
    macro = (sk.f1_score, sk.recall_score, sk.precision_score)
    functions = [
        sk.accuracy_score,
        sk.mean_absolute_error,
        lambda y, p: peers.PRICES[y, p].mean(),
        *(partial(function, average="macro") for function in macro),
        lambda y, p: peers.sklearn_macro_mcc(np.asarray(y), np.asarray(p)),
        lambda y, p: peers.sklearn_ordinal_recall(np.asarray(y), np.asarray(p)),
    ]
    return MetricFrame(
        metrics=dict(zip(EIGHT, functions, strict=True)),
        y_true=log["truth"].to_numpy(),
        y_pred=log["pred"].to_numpy(),
        sensitive_features=log["seg"].to_numpy(),
        n_boot=resamples,
        ci_quantiles=[0.025, 0.975] if resamples else None,
        random_state=0,
    )
