"""How often comparisons, gates and slices claim what is not so, and find what is."""

import itertools
from typing import Any

import numpy as np
import polars as pl

import polars_aggmetrics as am

from .data import Data
from .harness import report
from .simulation import NAMES, binary, clustered, drawn, random_confusion
from .workload import costs_for


def verdicts(compared: pl.DataFrame) -> float:
    """The share of logs that, each compared by itself, would get a verdict."""
    apart = (pl.col("low") > 0) | (pl.col("high") < 0)
    return compared.select((apart & (pl.col("p_value") <= 0.05)).mean()).item()


def clustered_verdicts(
    rng: np.random.Generator, entities: int, correlation: float, logs: int
) -> float:
    log = clustered(rng, entities, correlation, logs)
    counts = am.count(log, **NAMES, baseline="other", by="log", cluster="entity")
    found = counts.compare(metrics=["accuracy", "macro_f1"])
    return max(map(verdicts, found.partition_by("metric")))


def clustered_slices(
    rng: np.random.Generator, entities: int, correlation: float, logs: int
) -> float:
    each = (clustered(rng, entities, correlation, 1) for _ in range(logs))
    counts = (am.count(log, **NAMES, by=["region", "plan"], cluster="entity") for log in each)
    return sum(own.slices("accuracy").height > 0 for own in counts) / logs


def unequal_samples(rng: np.random.Generator, classes: int, logs: int) -> float:
    joint = random_confusion(rng, classes, rare=True)
    large, small = (
        am.count(drawn(rng, joint, rows, logs), **NAMES, by="log", labels=range(classes))
        for rows in (5_000, 200)
    )
    return verdicts(large.compare(small, "macro_f1"))


def gate_failures(
    rng: np.random.Generator, rates: np.ndarray, rule: dict[str, Any], runs: int
) -> float:
    rules = [{"metric": "accuracy", "by": "log", **rule}]
    each = (am.gate(binary(rng, rates, 300), rules, **NAMES, baseline="other") for _ in range(runs))
    return sum(result.status == "fail" for result in each) / runs


def slice_findings(rng: np.random.Generator, logs: int, *, worse: bool, **amounts: str) -> float:
    """Skewed costs in 140 slices, many of them tiny. If `worse`, one of 40 rows is."""
    found, costs = 0, costs_for(range(6)).to_numpy() ** 2
    for _ in range(logs):
        keys = {
            name: rng.choice(size, 5_000, p=rng.dirichlet(np.full(size, 0.5))) + 1
            for name, size in (("region", 20), ("device", 6))
        }
        log = drawn(rng, random_confusion(rng, 6, rare=False), 5_000, 1).with_columns(**keys)
        if worse:
            row = pl.int_range(pl.len())
            log = log.with_columns(
                region=pl.when(row < 40).then(0).otherwise("region"),
                pred=pl.when(row < 16).then(5).otherwise("pred"),
            )
        counts = am.count(log, **NAMES, by=list(keys), labels=range(6), **amounts)
        slices = counts.slices("mean_cost", costs=costs)
        found += 0 in slices["region"] if worse else slices.height > 0
    return found / logs


def run(data: Data) -> None:
    rng, logs = np.random.default_rng(data.seed), data.size(300)
    for entities, correlation in itertools.product((50, 1_000), (0.1, 0.5)):
        what = f"{entities:,} clusters, correlation {correlation}"
        report(
            what,
            100 * clustered_verdicts(rng, entities, correlation, logs),
            "% false verdicts",
            most=7,
        )
        report(
            what,
            100 * clustered_slices(rng, entities, correlation, logs),
            "% with a false slice",
            most=7,
        )
    for classes in (3, 20, 100):
        what = f"macro F1 of {classes} classes, 5,000 rows against 200"
        report(what, 100 * unequal_samples(rng, classes, logs // 3 + 1), "% false verdicts", most=6)
    for rule in ({"min": 0.9}, {"not_worse_by": 0}):
        failures = gate_failures(rng, np.full(500, 0.1), rule, logs)
        report(f"500 healthy segments at the limit of {rule}", 100 * failures, "% fail", most=5)
    failures = gate_failures(rng, np.array([0.25] + [0.1] * 99), {"min": 0.88}, logs)
    report("one of 100 segments broken", 100 * failures, "% fail", least=90)
    for amounts in ({}, {"weight": "weight"}, {"stake": "stake"}):
        share = slice_findings(rng, logs, worse=False, **amounts)
        report(f"independent rows {list(amounts)}", 100 * share, "% with a false slice", most=7)
    report("a small, dear slice", 100 * slice_findings(rng, logs, worse=True), "% found")
