"""Small inputs that have tripped other metric libraries, with the right value for each."""

import polars as pl
import pytest
from support import CONVENTIONS, P, close, random_log

import polars_aggmetrics as am


def test_one_class_in_a_segment(run):
    frame = {"y": [0, 0, 0], "p": [0, 0, 0]}
    classes = run(frame, P.agg.per_class("y", labels=[0, 1]))
    assert classes[1] == {"label": 1, "tp": 0, "fp": 0, "fn": 0, "tn": 3}
    assert [c["count"] for c in run(frame, P.agg.confusion("y", labels=[0, 1]))] == [3, 0, 0, 0]


def test_declared_class_never_occurs(run):
    frame = {"y": list("aabb"), "p": list("abbb")}
    assert run(frame, P.agg.f1("y", labels=list("abc"))) == close(11 / 15)
    assert run(frame, P.agg.f1("y", labels=list("abc"), undefined="zero")) == close(22 / 45)


def test_class_never_predicted(run):
    found = run(
        {"y": list("aabc"), "p": list("aabb")},
        [P.agg.accuracy("y"), P.agg.recall("y"), P.agg.f1("y")],
    )
    assert found == close([3 / 4, 2 / 3, 5 / 9])


def test_all_wrong_is_not_undefined(run):
    scores = [P.agg.f1("y", positive=1, undefined=undefined) for undefined in CONVENTIONS]
    assert run({"y": [1, 1, 0, 0, 0], "p": [0, 0, 1, 0, 0]}, scores) == [0, 0, 0, 0]


def test_perfect_one_class_segment(run):
    labels = [1, 2, 3]
    scores = [P.agg.accuracy("y", labels=labels), P.agg.matthews_corrcoef("y", labels=labels)]
    scores += [
        P.agg.cohen_kappa("y", weighting=weighting, labels=labels, weight=weight)
        for weighting in (None, "linear", "quadratic")
        for weight in (None, "w")
    ]
    assert run({"y": [2] * 3, "p": [2] * 3, "w": [0.1, 0.7, 0.3]}, scores) == [1] + [None] * 7


def test_unsigned_counts(run):
    frame = pl.DataFrame({"y": [1, 0, 1, 0, 1, 0], "p": [1, 0, 0, 1, 0, 1]}).cast(pl.UInt8)
    assert run(frame, P.agg.measure("y", "mcc", positive=1)) == close(-1 / 3)


@pytest.mark.parametrize("factor", [1, 1e100, 1e-100])
def test_large_products(run, factor):
    frame = {"y": [1, 0, 1, 0], "p": [1, 0, 0, 1], "w": [90000, 80000, 10000, 20000]}
    matthews = P.agg.matthews_corrcoef("y", weight=pl.col("w") * factor)
    assert run(frame, matthews) == close(0.7035264707, 1e-10)


@pytest.mark.parametrize("labels", [None, range(1, 6)])
def test_a_grade_nobody_used(run, labels):
    kappa = P.agg.cohen_kappa("y", weighting="quadratic", labels=labels)
    assert run({"y": [1, 1, 2, 2, 5, 5], "p": [1, 2, 2, 5, 5, 2]}, kappa) == close(40 / 97)


def test_grades_as_words(run):
    words = ["mild", "moderate", "critical"]
    frame = pl.DataFrame(
        {"y": [words[i] for i in (0, 0, 1, 1, 2, 2)], "p": [words[i] for i in (0, 1, 1, 2, 2, 1)]}
    )
    kappa = P.agg.cohen_kappa("y", weighting="quadratic")
    assert run(frame, P.agg.cohen_kappa("y", weighting="quadratic", labels=words)) == close(4 / 7)
    assert run(frame.cast(pl.Enum(words)), kappa) == close(4 / 7)
    with pytest.raises(am.AggMetricsError, match=r"labels=\["):
        run(frame, kappa)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["y", "x"]), pl.String])
def test_two_category_types(run, dtype):
    frame = pl.DataFrame(
        {"y": list("xyy"), "p": list("xyx")}, schema={"y": pl.Enum(["x", "y"]), "p": dtype}
    )
    assert run(frame, [P.agg.accuracy("y"), P.agg.recall("y")]) == close([2 / 3, 3 / 4])


@pytest.mark.parametrize("labels", [None, [1, 2, 3], [3, 1, 2]])
def test_a_score_passed_as_a_label(run, labels):
    accuracy = P.agg.accuracy("y", labels=labels)
    assert run({"y": [1, 2, 3], "p": [1.0, 2.0, 3.0]}, accuracy) == 1
    with pytest.raises(am.AggMetricsError, match=r"'p' holds 2\.6"):
        run({"y": [1, 2, 3], "p": [1.0, 2.6, 3.0]}, accuracy)


def test_label_outside_the_list(run):
    with pytest.raises(am.AggMetricsError, match="'p' holds 'other'"):
        run(
            {"y": list("aabb"), "p": ["a", "other", "b", "other"]}, P.agg.f1("y", labels=["a", "b"])
        )


def test_transposed_costs(run):
    costs = [[0, 2], [7, 0]]
    frame = {"y": [1, 1, 0, 0], "p": [0, 0, 1, 0]}
    assert run(frame, [P.agg.cost("y", costs), P.agg.mean_cost("y", costs)]) == [16, 4]


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_truth_not_in_yet(run, missing):
    frame = {"y": [1.0, 0.0, missing, missing, 1.0], "p": [1, 0, 1, 1, 0]}
    scores = [P.agg.n_scored("y"), P.agg.accuracy("y"), P.agg.precision("y", positive=1)]
    assert run(frame, scores) == close([3, 2 / 3, 1])


def test_weighted_true_negatives(run):
    frame = {"y": [0, 0, 0, 1, 1], "p": [0, 0, 1, 1, 0], "w": [2.5, 0.5, 1, 4, 2]}
    classes = run(frame, P.agg.per_class("y", weight="w"))
    assert classes[1] == {"label": 1, "tp": 4, "fp": 1, "fn": 2, "tn": 3}
    assert run(frame, P.agg.specificity("y", positive=1, weight="w")) == 0.75


def test_tie_hidden_by_rounding():
    assert pl.DataFrame({"p": [[0.6, 0.4]]}).select(P.agg.decide([[0, 2], [3, 0]])).item() == 0


def test_cheapest_is_not_likeliest():
    costs = [[0, 1, 4], [2, 0, 1], [8, 3, 0]]
    expected, decided, likeliest = (
        pl.DataFrame({"p": [[0.5, 0.2, 0.3]]})
        .select(P.agg.expected_costs(costs), P.agg.decide(costs), P.agg.argmax(range(3)))
        .row(0)
    )
    assert list(expected.values()) == close([2.8, 1.4, 2.2])
    assert (decided, likeliest) == (1, 0)


def test_pooling_is_not_averaging():
    frame = pl.DataFrame({"g": list("aaaabb"), "y": [1, 1, 0, 0, 1, 0], "p": [1, 0, 0, 1, 1, 0]})
    f1 = P.agg.f1("y", positive=1)
    assert frame.group_by("g").agg(f1).sort("g")["p_f1"].to_list() == [0.5, 1]
    assert frame.select(f1).item() == close(2 / 3)


@pytest.mark.parametrize("labels", [None, range(3)])
def test_ordinal_dominance(run, labels):
    frame = {"y": [0, 1, 2], "p": [0, 1, 2], "b": [2, 1, 2]}
    assert run(frame, P.agg.dominance("y", "b", task="ordinal", labels=labels)) == "dominates"


def test_an_exemplar_average_counts_each_rows_true_negatives():
    frame = pl.DataFrame({"y": [0, 1, 2, 3], "p": [0, 1, 2, 0]})
    for labels in (None, range(4)):
        specificity = P.agg.specificity("y", average="exemplar", labels=labels)
        assert frame.select(specificity).item() == close((3 + 2 / 3) / 4)
    # With no wrong row, the undefined value of a wrong row does not count.
    odd = am.Measure("odd", lambda tp, fp, fn, tn: tp / tp)
    exemplar = P.agg.measure("y", odd, average="exemplar", undefined="null")
    assert frame.head(3).select(exemplar).item() == 1


def test_kappa_keeps_its_precision_far_from_zero():
    near = pl.DataFrame({"y": [1, 1, 2, 2, 5, 5], "p": [1, 2, 2, 5, 5, 2]})
    far = near.select(pl.all() + 2**60)
    assert far.select(P.agg.cohen_kappa("y", weighting="quadratic")).item() == close(40 / 97)


def test_the_diagonal_plays_no_part_in_dominance():
    frame = pl.DataFrame({"y": [0, 1], "p": [0, 1], "b": [1, 1]})
    assert frame.select(P.agg.dominance("y", "b", labels=[0, 1])).item() == "dominates"


def test_the_unit_of_the_weights_does_not_matter():
    def scores(weight):
        return random_log(3).select(
            P.agg.cohen_kappa("y", weighting="quadratic", weight=weight),
            P.agg.f1("y", undefined="zero", weight=weight),
        )

    assert list(scores(pl.col("w") / 1e6).row(0)) == close(list(scores("w").row(0)))


def test_defaults_and_the_names_that_they_give():
    frame = pl.DataFrame({"y": [0, 1], "p": [0, 0], "s": [0.2, 0.6]})
    found = frame.select(
        P.agg.within("y"),
        P.agg.per_class("y"),
        P.agg.per_threshold("y", labels=[0, 1]).alias("thresholds"),
        P.agg.precision("y", undefined="one"),
        pl.col("s").agg.calibration("y").list.len(),
    )
    assert found.columns[:2] == ["p_within_1", "p_per_class"]
    assert found.row(0)[3:] == (0.75, 10)


@pytest.mark.parametrize("size", [2, 20])
def test_exemplar_averages_of_two_classes_and_of_more_pairs_than_a_byte_holds(size):
    frame = pl.DataFrame({"y": [size - 1] * 2, "p": [size - 1, 0]})
    specificity = P.agg.specificity("y", average="exemplar", labels=range(size))
    assert frame.select(specificity).item() == close((1 + (size - 2) / (size - 1)) / 2)


def test_a_fractional_positive_class_needs_labels():
    frame = pl.DataFrame({"y": [1.0, 2.0], "p": [1.0, 1.0]})
    assert frame.select(P.agg.recall("y", positive=1.0)).item() == 1
    with pytest.raises(am.AggMetricsError, match="needs the labels"):
        frame.select(P.agg.recall("y", positive=1.5))
    halves = frame.select(pl.all() + 0.5)
    assert halves.select(P.agg.recall("y", positive=1.5, labels=[1.5, 2.5])).item() == 1
