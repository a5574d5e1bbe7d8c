"""Logs drawn from known models. Each log is one segment, so one call scores them all."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

import polars_aggmetrics as am

NAMES = {"truth": "truth", "pred": "pred"}


def random_confusion(rng: np.random.Generator, classes: int, *, rare: bool) -> np.ndarray:
    """Joint shares. Each class has its own recall, and its errors fall near it or anywhere."""
    shares = rng.dirichlet(np.full(classes, rng.choice([0.4, 1]) if rare else 30)) + 1e-4
    recall = (rng.uniform(0.4, 0.9) + rng.normal(0, 0.12, classes)).clip(0.05, 0.97)
    distance = abs(np.subtract.outer(*[np.arange(classes)] * 2))
    errors = rng.gamma(2, size=distance.shape) * (distance > 0)
    errors *= np.exp(-distance / classes * rng.choice([0, 4]))
    joint = np.diag(recall) + (1 - recall)[:, None] * errors / errors.sum(1, keepdims=True)
    return joint * shares[:, None] / shares.sum()


def true_values(joint: np.ndarray, metrics: Sequence[str], costs: Any) -> dict[str, float]:
    truth, pred = np.indices(joint.shape).reshape(2, -1)
    cells = pl.DataFrame({"truth": truth, "pred": pred, "share": joint.ravel()})
    counts = am.count(cells, **NAMES, weight="share", labels=range(len(joint)))
    return counts.score(metrics, costs=costs).select(metrics).row(0, named=True)


def drawn(rng: np.random.Generator, joint: np.ndarray, rows: int, logs: int) -> pl.DataFrame:
    """With a weight and a stake of mean 1 that say nothing about the errors."""
    size = rows * logs
    truth, pred = np.divmod(rng.choice(joint.size, size, p=joint.ravel()), len(joint))
    weight, stake = rng.lognormal(-(0.75**2) / 2, 0.75, (2, size))
    log = np.repeat(np.arange(logs), rows)
    return pl.DataFrame(
        {"log": log, "truth": truth, "pred": pred, "weight": weight, "stake": stake}
    )


def clustered(
    rng: np.random.Generator, entities: int, correlation: float, logs: int, errors: float = 0.2
) -> pl.DataFrame:
    """Twenty rows per entity, and two equally good models that err on different entities."""
    entity = np.repeat(np.arange(entities * logs), 20)
    truth, spread = rng.integers(0, 3, len(entity)), 1 / correlation - 1

    def model() -> np.ndarray:
        rate = rng.beta(errors * spread, (1 - errors) * spread, entities * logs)[entity]
        return (truth + (rng.random(len(entity)) < rate) * rng.integers(1, 3, len(entity))) % 3

    region, plan = (rng.integers(0, size, entities * logs)[entity] for size in (5, 3))
    keys = {"log": entity // entities, "entity": entity, "region": region, "plan": plan}
    return pl.DataFrame({**keys, "truth": truth, "pred": model(), "other": model()})


def binary(rng: np.random.Generator, rates: np.ndarray, rows: int) -> pl.DataFrame:
    """A segment `log` for each error rate."""
    log = np.repeat(np.arange(len(rates)), rows)
    truth = rng.integers(0, 2, len(log))
    pred, other = truth ^ (rng.random((2, len(log))) < rates[log])
    return pl.DataFrame({"log": log, "truth": truth, "pred": pred, "other": other})


def covered(scores: pl.DataFrame, name: str, value: float) -> float:
    """Of the logs in which the metric is defined."""
    return scores.select(pl.lit(value).is_between(f"{name}_low", f"{name}_high").mean()).item()
