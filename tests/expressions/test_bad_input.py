"""Faults are named, and raised as early as they can be known."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from support import P, every_metric

import polars_aggmetrics as am

COSTS = am.CostMatrix.absolute(range(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: P.agg.measure("y", "recal"), "Did you mean 'recall'"),
        (lambda: P.agg.measure("y", 3), "Unknown measure 3"),
        (lambda: P.agg.f1("y", average="marco"), "`average`.*'macro'"),
        (lambda: P.agg.f1("y", task="binary"), "`task`"),
        (lambda: P.agg.f1("y", undefined="nan"), "`undefined`"),
        (lambda: P.agg.f1("y", positive=1, average="micro"), "`positive`"),
        (lambda: P.agg.f1("y", positive=1, task="ordinal"), "`positive`"),
        (lambda: P.agg.f1("y", positive=9, labels=range(3)), "`positive` names 9"),
        (lambda: P.agg.fbeta("y", -1), "`beta`"),
        (lambda: P.agg.fbeta("y", 0), "`beta`"),
        (lambda: P.agg.within("y", -1), "`steps`"),
        (lambda: P.agg.mae("y", average="weighted"), "`average`"),
        (lambda: P.agg.cohen_kappa("y", weighting="cubic"), "`weighting`"),
        (lambda: P.agg.dominance("y", "b", task="other"), "`task`"),
        (lambda: P.agg.per_class("y", ["f1", "f1"]), "two fields"),
        (lambda: P.agg.accuracy([1, 2]), "`truth` must be a column name"),
        (lambda: P.agg.accuracy("y", labels="abc"), "ordered sequence"),
        (lambda: P.agg.accuracy("y", labels={1, 2}), "ordered sequence"),
        (lambda: P.agg.accuracy("y", labels=[]), "empty"),
        (lambda: P.agg.accuracy("y", labels=[1, 1.0]), "repeats"),
        (lambda: P.agg.accuracy("y", labels=[1, "a"]), "mixes"),
        (lambda: P.agg.accuracy("y", labels=[1, None]), "None"),
        (lambda: P.agg.accuracy("y", labels=[1, float("nan")]), "nan"),
        (lambda: P.agg.accuracy("y", labels=range(10**12)), "limit is 10,000"),
        (lambda: P.agg.confusion("y", labels=range(2001)), "limit is 2,000"),
        (lambda: P.agg.cost("y", [[0, 1, 2], [1, 0, 1]]), "square"),
        (lambda: P.agg.cost("y", np.eye(2), labels=range(3)), r"shape \(3, 3\)"),
        (lambda: P.agg.cost("y", COSTS, labels=range(4)), r"no prices for the labels \[3\]"),
        (lambda: am.Measure("", lambda *counts: counts[0]), "`name`"),
        (lambda: am.Measure("x", "tp"), "`formula`"),
    ],
)
def test_at_the_call(call, message):
    with pytest.raises(am.AggMetricsError, match=message):
        call()


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        (P.agg.accuracy("text"), "column 'p' holds numbers and column 'text' holds text"),
        (P.agg.accuracy("y", labels=["a"]), "Numbers cannot be matched with text"),
        (P.agg.recall("y", positive="a"), "Numbers cannot be matched with text"),
        (P.agg.recall("y", task="ordinal"), r"labels=range"),
        (P.agg.recall("y", task="ordinal", average="exemplar"), r"labels=range"),
        (P.agg.per_threshold("y"), r"labels=range"),
        (P.agg.splits(), r"labels=range"),
        (P.agg.splits([1]), "two labels"),
        (pl.col("text").agg.mae("text"), "never ordered by its spelling"),
        (pl.col("text").agg.errors("text"), "never ordered by its spelling"),
        (pl.col("proba").agg.accuracy("y"), "argmax"),
        (P.agg.accuracy(pl.col("y").cast(pl.Date)), "dtype Date"),
        (P.agg.accuracy("y", weight="text"), "weight column 'text'"),
        (P.agg.decide(COSTS), "List, an Array or a Struct"),
        (pl.col("proba").agg.decide(COSTS), "2 entries in a row, but there are 3 labels"),
        (pl.struct("text", "y").agg.argmax([0, 1]), "must hold numbers"),
        (P.agg.measure("y", am.Measure("x", lambda tp: tp)), "formula of measure 'x'"),
        (P.agg.measure("y", am.Measure("x", lambda *counts: 1)), "it returned 1"),
    ],
)
def test_when_the_schema_resolves(expr, message):
    frame = pl.LazyFrame({"y": [1], "p": [1], "text": ["a"], "proba": np.array([[0.5, 0.5]])})
    with pytest.raises(am.AggMetricsError, match=message):
        frame.select(expr).collect_schema()


@pytest.mark.parametrize("stray", [-1, 3, 256, 2**40, float("inf")])
@pytest.mark.parametrize("column", ["y", "p"])
def test_every_method_refuses_an_unknown_label(column, stray):
    other = "p" if column == "y" else "y"
    frame = pl.DataFrame({column: [type(stray)(1), stray], other: [1, 2]})
    tables = [P.agg.confusion, P.agg.per_class, P.agg.per_threshold, P.agg.errors]
    for expr in [
        *every_metric(range(3), COSTS).values(),
        *(table("y", labels=range(3)) for table in tables),
        P.agg.row_cost("y", COSTS),
        P.agg.dominance("y", "p", labels=range(3)),
    ]:
        with pytest.raises(am.AggMetricsError, match=f"'{column}' holds {stray}"):
            frame.lazy().select(expr).collect()


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "b", "B"])])
def test_unknown_text_is_named_even_on_an_unscored_row(run, dtype):
    frame = pl.DataFrame({"y": ["a", None], "p": pl.Series(["a", "B"], dtype=dtype)})
    with pytest.raises(am.AggMetricsError, match="'p' holds 'B'.*Did you mean 'b'"):
        run(frame, P.agg.f1("y", labels=["a", "b"]))


def test_a_check_survives_taking_one_field_of_the_result():
    frame = pl.LazyFrame({"y": [1, 7], "p": [1, 1]})
    with pytest.raises(am.AggMetricsError, match="holds 7"):
        frame.select(P.agg.errors("y", labels=range(3)).struct.field("right")).collect()


@pytest.mark.parametrize("bad", [None, float("nan"), float("inf"), -0.5])
@pytest.mark.parametrize("role", ["weight", "stake"])
def test_bad_weights_and_stakes_matter_only_on_scored_rows(run, role, bad):
    cost = P.agg.cost("y", COSTS, **{role: "w"})
    assert run({"y": [0, None], "p": [2, 1], "w": [1.5, bad]}, cost) == 3
    with pytest.raises(am.AggMetricsError, match=f"{role} column 'w'"):
        run({"y": [0, 1], "p": [2, 1], "w": [1.5, bad]}, cost)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.5, 0.5], "2 entries"),
        ([], "0 entries"),
        ([0.25] * 4, "4 entries"),
        ([1.2, -0.1, -0.1], "negative probability -0.1"),
        ([2.0, 0.5, 0.1], "sums to 2.6.*logits"),
        ([0.3, 0.3, 0.3], "sums to 0.9"),
        ([float("inf"), 0.0, 0.0], "sums to inf"),
    ],
)
def test_bad_probabilities(row, message):
    frame = pl.DataFrame({"p": [[0.35, 0.35, 0.35], row]})
    for expr in (P.agg.decide(COSTS), P.agg.argmax(range(3)), P.agg.expected_costs(COSTS)):
        assert frame.head(1).select(expr).null_count().item() == 0
        with pytest.raises(am.AggMetricsError, match=message):
            frame.lazy().select(expr).collect()


def test_an_id_column_is_refused():
    frame = pl.DataFrame({"y": range(10_001), "p": range(10_001)})
    with pytest.raises(am.AggMetricsError, match="10,001 in column 'y'.*ID"):
        frame.select(P.agg.f1("y"))
    with pytest.raises(am.AggMetricsError, match="limit is 2,000"):
        frame.head(2001).select(P.agg.confusion("y"))
    assert frame.head(10_000).select(P.agg.f1("y")).item() == 1


def test_decimals_are_compared_exactly():
    log = pl.DataFrame({"y": [Decimal(2**53 + 1)] * 2, "p": [2**53 + 1, 2**53]})
    assert log.select(am.accuracy("p", "y")).item() == 0.5


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_probability_on_a_bin_edge_is_binned_in_its_own_precision(dtype):
    log = pl.DataFrame({"y": [0, 1], "q": pl.Series([0.4, 0.5], dtype=dtype)})
    assert log.select(am.calibration("q", "y")).item()[0]["ece"] == pytest.approx(0.45)


def test_an_error_within_a_query_is_only_its_message():
    log = pl.LazyFrame({"y": [0], "p": [1], "s": [-1]})
    with pytest.raises(am.AggMetricsError, match="^The stake") as caught:
        log.select(am.cost("p", "y", [[0, 1], [1, 0]], stake="s")).collect()
    assert len(str(caught.value)) < 300


def test_the_functions_outlive_an_agg_of_polars_own():
    program = (
        "import polars as pl; pl.Expr.agg = lambda self: self; import polars_aggmetrics as am;"
        "print(pl.DataFrame({'y': [1]}).select(am.accuracy('y', 'y')).item())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("Warning:")) == ("1.0\n", 1)


def test_what_is_too_large_is_refused_before_it_is_held():
    with pytest.raises(am.AggMetricsError, match="10,000"):
        am.sweep("p", "y", range(10**9))
    log = pl.DataFrame({"y": range(2000)}).with_columns(g=pl.col("y") % 200)
    with pytest.raises(am.AggMetricsError, match="limit"):
        am.count(log, truth="y", pred="y", by="g").confusion()
    keys = [pl.col("g").alias(f"key_{k}") for k in range(30)]
    with pytest.raises(am.AggMetricsError, match="depth"):
        am.count(log, truth="y", pred="y", by=keys).slices("accuracy", depth=30)
