from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import count, random_log

import polars_aggmetrics as am

LOG = random_log(1, rows=200).with_columns(
    day=pl.date(2026, 1, 1) + pl.duration(days=(pl.col("s") // 4).cast(pl.Int64))
)
AMOUNTS = {"weight": "w", "stake": "s"}


def test_rollups_and_sums_equal_counting_the_whole():
    fine = count(LOG, by=["g", "day"], **AMOUNTS)
    assert fine.rollup("day") == fine.rollup(["day"]) == count(LOG, by="day", **AMOUNTS)
    assert fine.rollup() == count(LOG, **AMOUNTS)
    folds = [count(fold, by=["g", "day"], **AMOUNTS) for fold in LOG.iter_slices(7)]
    assert sum(folds) == fine != sum(folds[1:])


def test_pooling_is_not_averaging():
    counts = count({"g": list("aaaabb"), "y": [1, 1, 0, 0, 1, 0], "p": [1, 0, 0, 1, 1, 0]}, by="g")
    assert counts.score("f1[1]")["f1[1]"].to_list() == [0.5, 1]
    assert counts.rollup().score("f1[1]")["f1[1]"].item() == 2 / 3


def test_merging_unites_seen_labels_and_drifted_keys():
    early = count({"g": pl.Series([1], dtype=pl.Int8), "y": ["b"], "p": ["b"]}, by="g")
    late = count({"g": [1, 300], "y": ["a", "c"], "p": ["b", None]}, by="g")
    unlabelled = count({"g": [None], "y": [None], "p": [None]}, by="g")
    merged = unlabelled + early + late
    assert merged.labels == ("a", "b")
    assert merged.score("accuracy").rows() == [
        (1, 2, 0, 0.5),
        (300, 0, 1, None),
        (None, 0, 1, None),
    ]
    declared = count({"g": [1], "y": ["c"], "p": ["a"]}, by="g", labels=list("cba"))
    assert (merged + declared).labels == (unlabelled + declared).labels == ("c", "b", "a")


def test_keys_may_come_in_another_order():
    one, other = count(LOG, by=["g", "day"]), count(LOG, by=["day", "g"])
    assert one + other == one + one


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "day"}, r"different keys: \['g'\] and \['day'\]"),
        ({"by": pl.col("g").cast(pl.String)}, "'g' has the dtypes"),
        ({"labels": [3, 2, 1, 0]}, "different labels"),
        ({"labels": range(5)}, "different labels"),
        ({"weight": "w"}, "different weighting: unweighted and weighted"),
        ({"stake": "s"}, "different weighting.*stakes"),
    ],
)
def test_merging_unlike_counts_says_what_differs(options, message):
    usual = {"by": "g", "labels": range(4)}
    with pytest.raises(am.AggMetricsError, match=message):
        count(LOG, **usual) + count(LOG, **usual | options)


def test_seen_labels_must_fit_the_other_side():
    with pytest.raises(am.AggMetricsError, match=r"different labels: \[9\]"):
        count(LOG, labels=range(4)) + count({"y": [9], "p": [1]})
    with pytest.raises(am.AggMetricsError, match="Numbers cannot be matched"):
        count(LOG) + count({"y": ["a"], "p": ["a"]})


def test_filter_reads_keys_and_sizes():
    counts = count(LOG, by="day", labels=range(4))
    early = pl.col("day") < date(2026, 1, 4)
    assert counts.filter(early) == count(LOG.filter(early), by="day", labels=range(4))
    assert_frame_equal(
        counts.filter(pl.col("n") > 20).score(), counts.score().filter(pl.col("n") > 20)
    )
    assert counts.filter(pl.lit(False)).score().is_empty()


@pytest.mark.parametrize("period", ["3d", timedelta(days=3)])
def test_rolling_pools_the_trailing_window_of_each_segment(period):
    log = LOG.with_columns(day=pl.when(pl.col("w") > 0.3).then("day"))
    rolled = count(log, by=["day", "g"], labels=range(4)).rolling("day", period).score("macro_f1")
    assert rolled.height == log.select("day", "g").n_unique()
    for day, g, n, _, f1 in rolled.rows():
        inside = (
            pl.col("day").is_between(day - timedelta(2), day) if day else pl.col("day").is_null()
        )
        window = count(log.filter(inside, g=g), labels=range(4))
        assert window.score("macro_f1").row(0) == (n, 0, pytest.approx(f1))


def test_rolling_over_an_integer_key():
    counts = count({"week": pl.Series([1, 2, 4], dtype=pl.Int8), "y": 1, "p": 1}, by="week")
    assert counts.rolling("week", 2).score()["n"].to_list() == [1, 2, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.rollup("dey"), "Did you mean 'day'"),
        (lambda c: c.rollup("g", "g"), "twice"),
        (lambda c: c.filter(pl.col("y") > 1), "no column 'y'"),
        (lambda c: c.filter(pl.col("g")), "Cannot filter"),
        (lambda c: c.rolling("day", "soon"), "`period`"),
        (lambda c: c.rolling("day", "-1d"), "`period`"),
        (lambda c: c.rolling("day", "0d"), "`period`"),
        (lambda c: c.rolling("g", "1d"), "`period`"),
        (lambda c: count(LOG, by="w").rolling("w", 2), "Float64"),
        (lambda c: c.rolling("day", "2d").rollup("g"), "more than once"),
        (lambda c: c.rolling("day", "2d").rolling("day", "2d"), "more than once"),
        (lambda c: c.rolling("day", "2d") + c, "more than once"),
    ],
)
def test_bad_pooling(call, message):
    with pytest.raises(am.AggMetricsError, match=message):
        call(count(LOG, by=["g", "day"]))
