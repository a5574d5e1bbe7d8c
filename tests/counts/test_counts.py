"""Scoring counts gives what the expressions give on the rows."""

import itertools
import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from support import AVERAGES, CONVENTIONS, MEASURES, ORDERED, P, close, count, random_log

import polars_aggmetrics as am

COSTS = am.CostMatrix.asymmetric(range(4), over=3, under=1)
EXACT = {"rel_tol": 1e-12, "abs_tol": 1e-12}


def untidy_log(seed=0):
    frame = random_log(seed, rows=90, segments=9)
    return frame.with_columns(
        pl.col("g").replace(1, None),
        y=pl.when(pl.col("g") != 2, pl.col("s") < 45).then("y"),
        p=pl.when(pl.col("s") > 4).then("p"),
    )


def per_segment(frame, *exprs):
    return frame.lazy().group_by("g").agg(exprs).sort("g", nulls_last=True).collect()


@pytest.mark.parametrize("weight", [None, "w", "times"])
def test_whole_matrix_names_agree_with_the_expressions(weight):
    options, agg = {"labels": range(4), "weight": weight}, P.agg
    plain = [agg.accuracy, agg.mae, agg.mse, agg.over_rate, agg.under_rate, agg.matthews_corrcoef]
    expected = per_segment(
        untidy_log(),
        *(method("y", **options) for method in plain),
        *(method("y", COSTS, stake="s", **options) for method in (agg.cost, agg.mean_cost)),
        *(agg.within("y", steps, **options) for steps in (0, 1, 2, 1.5)),
        *(agg.cohen_kappa("y", weighting=w, **options) for w in (None, "linear", "quadratic")),
        agg.mae("y", average="macro", **options),
    ).rename(lambda name: name.removeprefix("p_"))
    counts = count(untidy_log(), by="g", stake="s", **options)
    found = counts.score(expected.columns[1:], costs=COSTS)
    assert_frame_equal(found.drop("n", "n_unscored"), expected, **EXACT)
    assert found["n"].to_list() == per_segment(untidy_log(), agg.n_scored("y"))[:, 1].to_list()
    assert (found["n"] + found["n_unscored"]).sum() == 90


@pytest.mark.parametrize("undefined", CONVENTIONS)
@pytest.mark.parametrize(("task", "weight"), [("multiclass", "w"), ("ordinal", None)])
def test_every_averaged_name_agrees_with_the_expressions(task, weight, undefined):
    options = {"labels": range(4), "weight": weight}
    expected = per_segment(
        untidy_log(1),
        *(
            P.agg.measure("y", measure, average=average, task=task, undefined=undefined, **options)
            for measure, average in itertools.product(MEASURES, AVERAGES)
        ),
    ).rename(lambda name: name.removeprefix("p_"))
    found = count(untidy_log(1), by="g", **options).score(expected.columns[1:], undefined=undefined)
    assert_frame_equal(found.drop("n", "n_unscored"), expected, **EXACT)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("labels", [range(4), list("dcba")])
def test_long_tables_and_single_parts_agree_with_the_expressions(weight, labels):
    frame = untidy_log(2).with_columns(pl.col("y", "p").replace_strict(range(4), list(labels)))
    options = {"labels": labels, "weight": weight}
    counts = count(frame, by="g", **options)
    for name, arguments in [
        ("confusion", []),
        ("per_class", [MEASURES]),
        ("per_threshold", [MEASURES]),
    ]:
        expr = getattr(P.agg, name)("y", *arguments, **options).alias("x")
        expected = per_segment(frame, expr).explode("x").unnest("x")
        assert_frame_equal(getattr(counts, name)(*arguments), expected, **EXACT)
    expected = per_segment(frame, P.agg.errors("y", **options)).unnest("p_errors")
    assert_frame_equal(counts.errors(), expected, **EXACT)
    for measure in MEASURES:
        found = counts.score([f"{measure}[{labels[1]}]", f"{measure}[>{labels[1]}]"])
        assert found[:, 3].to_list() == close(counts.per_class(measure)[measure][1::4].to_list())
        assert found[:, 4].to_list() == close(
            counts.per_threshold(measure)[measure][1::3].to_list()
        )


def test_labels_are_found_once_for_the_whole_table():
    counts = count({"g": list("aabb"), "y": ["x", "x", "y", "z"], "p": list("xxyz")}, by="g")
    assert counts.labels == ("x", "y", "z")
    assert counts.score("macro_f1", undefined="zero")["macro_f1"].to_list() == close([1 / 3, 2 / 3])
    assert counts.filter(pl.col("g") == "a").labels == counts.labels
    with pytest.raises(am.AggMetricsError, match=r"never ordered.*labels=\["):
        counts.score("mae")


def test_integers_are_their_own_scale():
    frame = pl.DataFrame({"y": [1, 1, 2, 2, 5, 5], "p": [1, 2, 2, 5, 5, 2]})
    seen, declared = count(frame), count(frame, labels=range(1, 6))
    ordered = ["mae", "macro_mae", "linear_kappa", "quadratic_kappa", "within_2", "recall[>3]"]
    ordered += [f"ordinal_{average}_specificity" for average in AVERAGES]
    assert_frame_equal(seen.score(ordered), declared.score(ordered), **EXACT)
    assert_frame_equal(seen.per_threshold(), declared.per_threshold())
    assert seen.per_class()["label"].to_list() == [1, 2, 5]
    for average in AVERAGES:
        expected = frame.select(P.agg.specificity("y", average=average)).item()
        assert seen.score(f"{average}_specificity")[0, 2] == close(expected)


def test_costs_are_matched_by_label_and_order_undeclared_text():
    frame = {"y": ["low", "high"], "p": ["high", "high"]}
    costs = am.CostMatrix.asymmetric(["low", "medium", "high"], over=3, under=1)
    assert count(frame).score(["cost", "mae"], costs=costs).row(0) == (2, 0, 6, 1)
    assert count(frame, labels=["high", "low"]).score("cost", costs=costs)[0, 2] == 6
    assert count(frame, labels=["high", "low"]).score("cost", costs=[[0, 1], [5, 0]])[0, 2] == 5
    unordered = am.CostMatrix.from_pairs({("low", "high"): 6, ("high", "low"): 1})
    with pytest.raises(am.AggMetricsError, match="never ordered"):
        count(frame).score("mae", costs=unordered)


def test_the_default_scorecard_suits_the_labels():
    macro = ["macro_precision", "macro_recall", "macro_f1"]
    assert count({"y": ["a"], "p": ["a"]}).score().columns[2:] == ["accuracy", *macro]
    assert count({"y": [1], "p": [2]}).score(costs=COSTS).columns[2:] == [
        *["cost", "mean_cost", "accuracy", "mae", "quadratic_kappa", *macro]
    ]
    booleans = count({"y": [True, True, False], "p": [True, False, False]})
    assert booleans.score().select("precision", "recall").row(0) == (1, 0.5)
    assert booleans.score("recall[false]")[0, 2] == 1


def test_a_label_may_look_like_a_threshold():
    counts = count({"y": ["<=50K", ">50K", ">50K"], "p": ["<=50K", "<=50K", ">50K"]})
    assert counts.score("recall[>50K]")[0, 2] == 0.5


def test_custom_measures():
    mine = am.Measure("mine", lambda tp, fp, fn, tn: tp / (tp + fn))
    specs = [mine, am.metric(mine, average="micro", task="ordinal")]
    specs += [am.metric(mine, positive=1), am.metric(mine, above=1)]
    names = ["macro_mine", "ordinal_micro_mine", "mine[1]", "mine[>1]"]
    counts = count(random_log(3), labels=range(4))
    assert counts.score(specs).columns[2:] == names
    assert (
        counts.score(specs).rows() == counts.score(n.replace("mine", "tpr") for n in names).rows()
    )


@pytest.mark.parametrize("by", [(), "g"])
@pytest.mark.parametrize("labels", [None, range(4)])
@pytest.mark.parametrize("form", ["empty", "null"])
def test_nothing_scored(by, labels, form):
    frame = random_log(0, rows=3, segments=1)
    counts = count(
        frame.clear() if form == "empty" else frame.with_columns(y=None), by=by, labels=labels
    )
    names = ["accuracy", "macro_mae", "quadratic_kappa", "linear_kappa", "cohen_kappa"]
    names += [f"{task}{average}_f1" for task in ("", "ordinal_") for average in AVERAGES]
    rows = [] if by and form == "empty" else [(0, 3 * (form == "null"), *[None] * len(names))]
    assert counts.score(names, undefined="one").drop(by).rows() == rows
    assert counts.score("cost", costs=COSTS)["cost"].to_list() == [0] * len(rows)
    assert counts.confusion()["count"].sum() == counts.per_threshold()["tn"].sum() == 0
    assert counts.errors()["right"].sum() == counts.per_class("f1")["tp"].sum() == 0


def test_one_cell_past_two_to_the_32_is_exact():
    big = 2**32 + 1
    grouped = pl.DataFrame({"y": [0, 0, 1], "p": [0, 0, 0], "n": [2**32 - 1, 2, 1]}).cast(pl.UInt32)
    counts = am.Counts.from_frame(grouped, truth="y", pred="p", count="n")
    assert (counts + counts).confusion()["count"].to_list() == [2 * big, 0, 2, 0]
    assert counts.score("accuracy").row(0) == (big + 1, 0, big / (big + 1))
    assert counts.per_class().rows() == [(0, big, 1, 0, 0), (1, 0, 0, 1, big)]


def test_many_segments_are_scored_in_batches(monkeypatch):
    counts = count(untidy_log(), by="g", weight="w")
    whole = counts.score(costs=COSTS)
    monkeypatch.setattr("polars_aggmetrics._counts.scoring.scorecard.BATCH", 20)
    assert_frame_equal(counts.score(costs=COSTS), whole)


def test_it_prints_and_pickles():
    counts = count({"<g>": ["a", "b"], "y": ["<i>", None], "p": ["<i>"] * 2}, by="<g>")
    assert repr(counts).startswith("Counts of 1 scored and 1 unscored rows, 2 segments by <g>")
    assert "&lt;i&gt;" in counts._repr_html_()
    assert "<i>" not in counts._repr_html_()
    assert "<g>" not in counts._repr_html_()
    assert pickle.loads(pickle.dumps(counts)) == counts != counts + counts


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda c: c.score("macro_recal"),
            "Unknown metric 'macro_recal'. Did you mean 'macro_recall'",
        ),
        (lambda c: c.score("recall"), r"'macro_recall'.*'recall\[3\]'"),
        (lambda c: c.score("recal[1]"), "Did you mean 'recall'"),
        (lambda c: c.score("recall[9]"), "names 9, which is not among"),
        (lambda c: c.score("recall[>3]"), "Nothing is above 3"),
        (lambda c: c.score(["mae", "mae"]), "twice"),
        (lambda c: c.score([3]), "got 3"),
        (lambda c: c.score("cost"), "pass `costs`"),
        (lambda c: c.score("cost", costs=np.eye(3)), r"need shape \(4, 4\)"),
        (lambda c: c.score("cost", costs=am.CostMatrix.zero_one([0, 1])), "no price"),
        (lambda c: c.score("cost", costs=am.CostMatrix.zero_one(["a"])), "Numbers cannot"),
        (lambda c: c.score(undefined="nan"), "`undefined`"),
        (lambda c: count(random_log(0)).score("cost", costs=np.eye(2)), "no prices for the labels"),
        (lambda c: count(random_log(0), by=pl.col("g").alias("n")).score(), "key 'n'"),
        (lambda c: count(random_log(0), by=["g", "g"]), "two keys called 'g'"),
        (lambda c: count({"y": [0], "p": [10**6]}).per_threshold(), "limit is 10,000"),
        (lambda c: count({"y": [0], "p": [0]}, labels=range(2001)).confusion(), "limit is 2,000"),
        (lambda c: am.metric("f1", above=1, positive=1), "`above`"),
        (lambda c: am.Counts(random_log(0)), "am.count"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(am.AggMetricsError, match=message):
        call(count(random_log(3), labels=range(4)))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"p": [1, 7]}, {"labels": range(3)}, "'p' holds 7"),
        ({"p": [1.0, 2.6]}, {}, "'p' holds 2.6"),
        ({"p": ["a", "b"]}, {}, "Numbers cannot be matched"),
        ({"p": [[1], [2]]}, {}, "argmax"),
        ({"w": [1.0, None]}, {"weight": "w"}, "weight column 'w' holds a null"),
        ({"w": [1.0, -1.0]}, {"stake": "w"}, "stake column 'w' holds -1"),
        ({"week": [1, 2]}, {"by": "wek"}, "no column 'wek'. Did you mean 'week'"),
    ],
)
def test_bad_rows(columns, options, message):
    with pytest.raises(am.AggMetricsError, match=message):
        count({"y": [1, 2], "p": [1, 2], **columns}, **options)


def test_an_id_column_is_refused_from_its_first_rows_or_after_the_pass():
    frame = pl.LazyFrame({"y": range(30_000), "p": 0})
    with pytest.raises(am.AggMetricsError, match="first rows of column 'y'.*ID"):
        am.count(frame, truth="y", pred="p")
    with pytest.raises(am.AggMetricsError, match="30,000 in column 'y'.*ID"):
        am.count(frame.sort("y"), truth="y", pred="p")


@pytest.mark.parametrize("by", [cs.integer(), cs.last(), pl.exclude("y", "p", "w"), cs.last() * 1])
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize("weight", [cs.float(), cs.float() * 2])
def test_selectors_choose_among_the_callers_columns_only(by, task, weight):
    frame = pl.DataFrame({"y": list("aab"), "p": list("abb"), "w": [1.0, 3.0, 2.0], "g": [1, 1, 2]})
    if task == "multilabel":
        frame = frame.with_columns(y=pl.concat_list("y"), p=pl.concat_list("p"))
    counts = am.count(frame, truth="y", pred="p", by=by, weight=weight, task=task)
    assert counts.score("subset_accuracy").rows() == [(1, 2, 0, 0.25), (2, 1, 0, 1.0)]


@pytest.mark.parametrize("name", ORDERED)
def test_each_metric_of_distance_refuses_unordered_text(name):
    with pytest.raises(am.AggMetricsError, match="never ordered"):
        count({"y": ["a", "b"], "p": ["b", "b"]}).score(name)


def test_any_f_measure_has_a_name():
    log = random_log(3)
    assert count(log).score("macro_f1.5")[0, 2] == close(log.select(P.agg.fbeta("y", 1.5)).item())


def test_one_threshold_is_scored_without_its_neighbours():
    frame = pl.DataFrame({"y": [0, 1, 2, 2], "p": [0, 0, 2, 0], "w": [0.5, 1, 1, 1]})
    scores = count(frame, weight="w").score(["recall[>0]", "npv[>1]"])
    assert list(scores.row(0)[2:]) == close([1 / 3, 1.5 / 2.5])


def test_dice_is_f1_and_a_cost_needs_costs():
    counts = count({"y": [1, 1, 1], "p": [1, 0, 0]})
    assert counts.score("dice[1]")[0, 2] == 0.5
    with pytest.raises(am.AggMetricsError, match="cost needs a cost matrix"):
        counts.score("cost")
