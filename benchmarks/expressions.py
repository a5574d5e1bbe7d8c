"""The `agg` namespace against the floor and against other tools."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from . import peers
from .data import GRADES, Data
from .harness import agree, alone, race, report, timed
from .workload import (
    PRED,
    TRUTH,
    bare_count,
    costs_for,
    eight,
    eight_on_copies,
    floor,
    per_segment,
)


def run(data: Data) -> None:
    for kind, labels in (("integer", range(6)), ("text", GRADES)):
        path = data.log(text=kind == "text")
        _lazy(path, kind, labels)
        _eager(path, kind, labels)
    _many_rows(data.log())
    _many_classes(data.log(classes=1_000, segments=10))
    _decide(data.size(5_000_000))
    _small_frame(data.log())


def _lazy(path: str, kind: str, labels: Sequence[object]) -> None:
    took = race(
        floor=lambda: floor(path),
        cost=lambda: per_segment(path, PRED.agg.cost("truth", costs_for(labels))),
        eight=lambda: per_segment(path, *eight(labels)),
        unlabelled=lambda: per_segment(path, PRED.agg.f1("truth")),
        gathered=lambda: per_segment(path, PRED.implode().list.len()),
        duckdb=lambda: peers.with_duckdb(path, labels),
        bincount=lambda: peers.with_bincount(path, labels),
    )
    report(f"{kind}: cost", took["cost"] / took["floor"], "x floor")
    report(f"{kind}: eight metrics", took["eight"] / took["floor"], "x floor")
    report(f"{kind}: macro F1, no labels", took["unlabelled"] / took["floor"], "x floor")
    report(f"{kind}: only gathering one column", took["gathered"] / took["floor"], "x floor")
    ours = per_segment(path, *eight(labels)).sort("seg").drop("seg")
    for name, peer in (("duckdb", peers.with_duckdb), ("bincount", peers.with_bincount)):
        report(f"{kind}: eight metrics from {name}", took[name] / took["floor"], "x floor")
        agree(name, ours, peer(path, labels))
    for name, score in {
        "aggmetrics": peers.with_aggmetrics,
        "scikit-learn": peers.with_sklearn,
    }.items():
        seconds, theirs = timed(lambda score=score: peers.looped(path, labels, score))
        report(f"{kind}: eight against {name}", seconds / took["eight"], "x faster")
        agree(name, ours, theirs)


def _eager(path: str, kind: str, labels: Sequence[object]) -> None:
    groups = pl.read_parquet(path).group_by("seg")
    took = race(
        3,
        floor=lambda: groups.agg((PRED == TRUTH).mean()),
        macro=lambda: groups.agg(PRED.agg.measure("truth", "mcc", labels=labels)),
    )
    report(f"{kind}: eager macro MCC", took["macro"] / took["floor"], "x eager floor")


def _many_rows(path: str) -> None:
    (once, _), (tenfold, peak) = (alone(eight_on_copies, path, copies) for copies in (1, 10))
    report("eight metrics, 100M rows", peak, "MB peak")
    report("eight metrics, 100M rows", tenfold / once, "x the time of 10M")


def _many_classes(path: str) -> None:
    took = race(
        3,
        bare=lambda: bare_count(path),
        f1=lambda: per_segment(path, PRED.agg.f1("truth", labels=range(1_000))),
    )
    report("macro F1, 1,000 classes", took["f1"] / took["bare"], "x bare count")


def _decide(rows: int) -> None:
    proba = np.random.default_rng(0).dirichlet(np.ones(6), rows)
    frame, decide = pl.DataFrame({"p": proba}), pl.col("p").agg.decide(costs_for(range(6)))
    took = race(
        numpy=lambda: (proba @ peers.PRICES).argmin(1),
        lazy=lambda: frame.lazy().select(decide).collect(),
        eager=lambda: frame.select(decide),
    )
    report("decide, 5M rows, lazy", took["lazy"] / took["numpy"], "x NumPy")
    report("decide, 5M rows, eager", took["eager"] / took["numpy"], "x NumPy")
    agree("NumPy", frame.select(decide).to_series(), (proba @ peers.PRICES).argmin(1))


def _small_frame(path: str) -> None:
    frame = pl.read_parquet(path, n_rows=1_000)
    y, p = frame["truth"].to_numpy(), frame["pred"].to_numpy()
    took = race(
        51, ours=lambda: frame.select(eight(range(6))), sklearn=lambda: peers.with_sklearn(y, p)
    )
    report("eight metrics, 1,000 rows", took["ours"] / took["sklearn"], "x scikit-learn")
