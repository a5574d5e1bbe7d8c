"""Counting once and scoring the counts."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

import polars_aggmetrics as am

from . import peers
from .data import GRADES, Data
from .harness import agree, alone, race, report, timed
from .workload import EIGHT, bare_count, count, floor, scorecard, scorecard_on_copies


def run(data: Data) -> None:
    for kind, labels in (("integer", range(6)), ("text", GRADES)):
        _scorecard(data.log(text=kind == "text"), kind, labels)

    _clusters(data)

    wide, fine = data.log(segments=100_000), data.log(classes=1_000, segments=10)
    took = race(3, bare=lambda: bare_count(wide), ours=lambda: scorecard(wide, range(6)))
    report("scorecard, 100,000 segments", took["ours"] / took["bare"], "x bare count")
    took = race(3, bare=lambda: bare_count(fine), ours=lambda: count(fine).score("macro_f1"))
    report("macro F1, 1,000 classes", took["ours"] / took["bare"], "x bare count")

    (tenth, _), (whole, peak) = (alone(scorecard_on_copies, data.log(), n) for n in (10, 100))
    report("scorecard, 1 billion rows", peak, "MB peak")
    report("scorecard, 1 billion rows", whole / tenth, "x the time of 100M")

    rows = data.size(10_000_000)
    ones = pl.LazyFrame({"label": np.ones(rows, np.int8)})
    counted = am.count(pl.concat([ones] * 430), truth="label", pred="label").confusion()
    assert counted["count"].to_list() == [430 * rows]
    print(f"    one cell of {430 * rows:,} rows is exact")


def _scorecard(path: str, kind: str, labels: Sequence[object]) -> None:
    everything = [
        f"{task}{average}_{measure}"
        for task in ("", "ordinal_")
        for average in ("macro", "weighted", "micro", "exemplar")
        for measure in am.measures()["name"]
    ]
    took = race(
        floor=lambda: floor(path),
        bare=lambda: bare_count(path),
        scorecard=lambda: scorecard(path, labels),
        duckdb=lambda: peers.duckdb_count(path),
        everything=lambda: count(path, labels).score(everything),
    )
    ours = took["scorecard"]
    report(f"{kind}: Polars' bare count", took["bare"] / took["floor"], "x floor")
    report(f"{kind}: count and scorecard", ours / took["floor"], "x floor")
    report(f"{kind}: count and scorecard", ours / took["duckdb"], "x DuckDB's count")
    report(f"{kind}: count and 168 metrics", took["everything"] / took["floor"], "x floor")
    seconds, theirs = timed(lambda: peers.looped(path, labels, peers.with_aggmetrics))
    report(f"{kind}: scorecard against aggmetrics", seconds / ours, "x faster")
    agree("aggmetrics", scorecard(path, labels).select(EIGHT), theirs)


def _clusters(data: Data) -> None:
    log, path = pl.read_parquet(data.log(segments=100)), data.folder / "entities.parquet"
    ids = np.random.default_rng(0).integers(0, data.size(1_000_000), log.height)
    log.with_columns(integer=ids).with_columns(
        text=pl.format("customer-{}", "integer")
    ).write_parquet(path)
    counting = partial(am.count, path, truth="truth", pred="pred", by="seg")
    took = race(
        5,
        plain=counting,
        integer=partial(counting, cluster="integer"),
        text=partial(counting, cluster="text"),
    )
    for kind in ("integer", "text"):
        report(f"count, 1M {kind} clusters", took[kind] / took["plain"], "x without")
