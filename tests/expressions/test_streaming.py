"""Calls that the manual says stream must have no in-memory node in their physical plan."""

import re

import numpy as np
import polars as pl
import pytest
from support import P, every_metric, random_log

import polars_aggmetrics as am

LABELS = list("abcd")
COSTS = am.CostMatrix.absolute(LABELS)
STREAMING_NODES = {
    *["multi-scan[parquet]", "select", "with-columns", "simple-projection", "group-by", "reduce"],
    *["multiplexer", "zip", "zip-broadcast", "zip-strict", "filter", "in-memory-sink"],
    *["ordered-union", "unordered-union"],
}


def nodes_outside_the_stream(query):
    graph = query.show_graph(raw_output=True, engine="streaming", plan_stage="physical")
    nodes = dict(re.findall(r'^\d+ \[label="([^\\"]+)(.*)', graph, re.MULTILINE))
    assert "multi-scan[parquet]" in nodes
    held = re.findall(r"\.(implode|value_counts)\(", graph)
    return (set(nodes) - STREAMING_NODES) | set(held)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.parquet"
    frame, names = random_log(0), pl.Series(LABELS)
    proba = np.random.default_rng(0).dirichlet(np.ones(4), len(frame))
    frame.with_columns(
        y=names[frame["y"]], p=names[frame["p"]], yi="y", pi="p", proba=proba, flags=proba > 0.25
    ).write_parquet(path)
    return pl.scan_parquet(path)


def streaming_aggregates(weight):
    options = {"labels": LABELS, "weight": weight}
    found = every_metric(LABELS, COSTS, weight=weight)
    for name in ("errors", "confusion", "per_class", "per_threshold"):
        found[name] = getattr(P.agg, name)("y", **options)
    for task in ("multiclass", "ordinal"):
        found[f"{task} dominance"] = P.agg.dominance("y", "y", task=task, **options)
    found["accuracy without labels"] = P.agg.accuracy("y", weight=weight)
    found["mae without labels"] = am.mae("pi", "yi", weight=weight)
    found["one class without labels"] = P.agg.f1("y", positive="a", weight=weight)
    found["integers"] = am.f1("pi", "yi", labels=range(32), weight=weight)
    found["decided"] = am.decide("proba", COSTS).agg.cost("y", COSTS, weight=weight, stake="s")
    proba, flags, score = pl.col("proba").agg, pl.col("flags").agg, pl.col("w").agg
    for name in ("log_loss", "brier", "ranked_probability_score", "calibration"):
        found[name] = getattr(proba, name)("y", **options)
    found["top k"] = proba.top_k_accuracy("y", 2, **options)
    found["expected cost"] = proba.expected_cost(COSTS, weight=weight)
    found["sweep"] = score.sweep("y", range(32), positive="a", **options)
    found["best cut-off"] = score.best_cutoff(pl.col("y") == "a", np.eye(2), [1, 2], weight=weight)
    tags = pl.concat_list("y", "p")
    found["subset accuracy"] = flags.subset_accuracy(tags, **options)
    for average in ("macro", "exemplar"):
        found[f"{average} multilabel"] = flags.f1(
            tags, task="multilabel", average=average, **options
        )
        found[f"{average} soft"] = proba.f1("y", tnorm="godel", average=average, **options)
    return found


@pytest.mark.parametrize("weight", [None, "w"])
def test_aggregates_stream(log, weight):
    for name, expr in streaming_aggregates(weight).items():
        assert nodes_outside_the_stream(log.group_by("g").agg(expr)) == set(), name
        assert nodes_outside_the_stream(log.select(expr)) == set(), name


def test_row_by_row_calls_stream(log):
    proba = pl.col("proba").agg
    rows = [P.agg.row_cost("y", COSTS), P.agg.splits(LABELS), proba.argmax(LABELS)]
    rows += [proba.decide(COSTS), proba.expected_costs(COSTS)]
    assert nodes_outside_the_stream(log.select(rows)) == set()


def test_no_query_on_a_text_log_holds_its_rows(cli, monkeypatch):
    random_log(0).with_columns(day=pl.date(2026, 1, 5)).write_csv("log.csv")
    plans = []

    def watched(run):
        def method(query, **options):
            plans.append(query.show_graph(raw_output=True, engine="streaming"))
            return run(query, **options)

        return method

    for name in ("collect", "collect_batches"):
        monkeypatch.setattr(pl.LazyFrame, name, watched(getattr(pl.LazyFrame, name)))
    cli("score log.csv --truth y --pred p --by g --weight w --time day")
    scans = [plan for plan in plans if "scan[parquet]" in plan and "_weight_sq" in plan]
    assert len(scans) == 1
    assert not any("in-memory-map" in plan for plan in scans)


def test_this_check_sees_a_call_that_holds_rows(log):
    assert nodes_outside_the_stream(log.group_by("g").agg(P.agg.f1("y")))


@pytest.mark.parametrize(
    ("most", "call"),
    [
        (32, lambda n: am.f1("pi", "yi", labels=range(n))),
        (10, lambda n: am.confusion("pi", "yi", labels=range(n))),
        (10, lambda n: am.dominance("pi", "yi", "yi", labels=range(n))),
        (30, lambda n: am.calibration("proba", "y", n, labels=LABELS)),
        (120, lambda n: am.calibration("w", pl.col("y") == "a", n)),
        (32, lambda n: am.sweep("w", "y", range(n), positive="a")),
        (62, lambda n: am.f1(*[pl.concat_list("yi")] * 2, task="multilabel", labels=range(n))),
    ],
)
def test_streaming_ends_at_the_documented_size(log, most, call):
    assert not nodes_outside_the_stream(log.group_by("g").agg(call(most)))
    assert nodes_outside_the_stream(log.group_by("g").agg(call(most + 1)))
