"""Labels as codes, at the edges of their dtypes."""

import numpy as np
import polars as pl
import pytest
from support import GRADES, P, count

import polars_aggmetrics as am


def test_a_label_is_not_above_itself():
    splits = pl.DataFrame({"p": GRADES}).select(P.agg.splits(GRADES)).unnest("p_splits")
    assert splits.rows() == [(False, False), (True, False), (True, True)]


@pytest.mark.parametrize("start", [-70_000, -129, 100, 200, 40_000, 2**63 - 1])
@pytest.mark.parametrize("size", [11, 12, 127, 128, 200])
def test_codes_are_exact_at_the_edges_of_their_dtypes(start, size):
    labels = range(start, start + size)
    frame = pl.DataFrame(
        {"y": [labels[0], labels[-1]], "p": [labels[-1], labels[-2]]},
        dict.fromkeys("yp", pl.Int128),
    )
    prices = np.arange(size * size).reshape(size, size)
    found = frame.select(P.agg.mae("y", labels=labels), P.agg.cost("y", prices, labels=labels))
    assert found.row(0) == (size / 2, prices[0, -1] + prices[-1, -2])
    assert frame.select(P.agg.per_class("y", labels=labels)).item()[-1]["label"] == labels[-1]


@pytest.mark.parametrize("stray", [float("inf"), 1e300])
def test_a_float_too_large_for_any_integer_is_named(stray):
    with pytest.raises(am.AggMetricsError, match="not a whole number"):
        pl.DataFrame({"y": [1], "p": [stray]}).select(P.agg.accuracy("y"))


def test_booleans_are_checked_against_labels_and_imply_true_for_a_custom_measure():
    frame = pl.DataFrame({"y": [True, True, False], "p": [True, False, False]})
    for labels in (range(-1, 1), range(1, 3)):
        with pytest.raises(am.AggMetricsError, match="not among the labels"):
            frame.select(P.agg.accuracy("y", labels=labels))
    hits = am.Measure("hits", lambda tp, fp, fn, tn: tp / (tp + fn))
    assert count(frame).score(hits)["hits"].item() == 0.5


def test_labels_may_be_a_generator_or_too_long_an_enum():
    frame = pl.DataFrame({"y": ["0"], "p": ["2"]})
    assert frame.select(P.agg.mae("y", labels=map(str, range(3)))).item() == 2
    with pytest.raises(am.AggMetricsError, match="limit is 2,000"):
        frame.cast(pl.Enum(map(str, range(2001)))).select(P.agg.confusion("y"))


def test_labels_come_back_in_the_plainest_dtype_that_holds_them():
    frame = pl.DataFrame({"p": [[0.1, 0.9]]})
    for labels, dtype in (([0, 500], pl.Int64), ([0, 2**63], pl.Int128), ([1, 2.5], pl.Float64)):
        found = frame.select(P.agg.argmax(labels)).to_series()
        assert (found.dtype, found.item()) == (dtype, labels[1])


def test_an_enum_that_shares_no_category_with_the_labels_is_refused():
    frame = pl.DataFrame({"y": ["low"], "p": pl.Series(["L"], dtype=pl.Enum(["L", "H"]))})
    with pytest.raises(am.AggMetricsError, match="holds 'L'"):
        frame.select(P.agg.accuracy("y", labels=["low", "high"]))


@pytest.mark.parametrize("size", [3, 70])
def test_a_stray_label_is_named_before_its_cost_is_missed(size, run):
    with pytest.raises(am.AggMetricsError, match="holds 120"):
        run({"y": [120], "p": [0]}, P.agg.cost("y", am.CostMatrix.absolute(range(size))))
