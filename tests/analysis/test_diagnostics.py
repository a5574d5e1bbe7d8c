import numpy as np
import polars as pl
import pytest
from support import close, count, random_log

import polars_aggmetrics as am

HEALTHY = [[80, 10, 10], [10, 80, 10], [10, 10, 80]]


def diagnose(matrix, metrics="accuracy", unlabelled=(), **options):
    truth, pred = np.indices(np.shape(matrix)).reshape(2, -1).tolist()
    frame = pl.DataFrame(
        {
            "y": truth + [None] * len(unlabelled),
            "p": pred + list(range(len(unlabelled))),
            "n": [*np.ravel(matrix).tolist(), *unlabelled],
            "g": "only",
        }
    )
    counts = am.Counts.from_frame(
        frame, truth="y", pred="p", count="n", by="g", labels=range(len(matrix))
    )
    found = counts.diagnose(metrics, **options)
    assert found.columns == ["g", "code", "severity", "message", "value"]
    return {code: (value, message) for _, code, _, message, value in found.rows()}


def test_a_healthy_model_has_no_findings():
    assert diagnose(HEALTHY, None, unlabelled=[3, 1, 2]) == {}


def lenient(tp, fp, fn, tn):
    return (tp + 2 * tn) / (tp + fp + fn + 2 * tn)


@pytest.mark.parametrize(
    ("arguments", "code", "value", "words"),
    [
        (
            {"matrix": [[80, 9, 0], [9, 80, 0], [3, 4, 0]]},
            "never_predicted",
            7,
            "Class 2 has 7 rows",
        ),
        (
            {"matrix": [[40, 0, 0], [0, 40, 0], [0, 0, 0]], "metrics": "macro_f1"},
            "undefined_parts",
            1 / 3,
            "classes [2]",
        ),
        ({"metrics": "micro_precision"}, "micro_is_accuracy", 0.8, "just the accuracy"),
        ({"metrics": "macro_specificity"}, "inflated_floor", 0.5, "3 classes"),
        ({"metrics": "macro_error_rate"}, "inflated_floor", 2 / 3, "not 1"),
        ({"metrics": am.Measure("lenient", lenient)}, "inflated_floor", 0.5, "macro_lenient"),
        ({"metrics": "ordinal_macro_recall"}, "constant_optimum", 1, "the top grade"),
        ({"metrics": "fpr[1]"}, "constant_optimum", 0, "answering no"),
        (
            {"metrics": am.Measure("miss", lambda tp, fp, fn, tn: fn / (tp + fn))},
            "wrong_direction",
            0.2,
            "reversed",
        ),
        (
            {"matrix": [[80, 10], [9, 1]]},
            "no_better_than_constant",
            0.09,
            "predicting 0 has error rate 0.1",
        ),
        (
            {"costs": [[0, 1, 1], [1, 0, 1], [50, 50, 0]]},
            "no_better_than_constant",
            840 / 300,
            "predicting 2",
        ),
        ({"matrix": [[10, 1], [1, 10]]}, "too_few_rows", 22, "22 scored rows"),
        ({"unlabelled": [100, 100, 100]}, "low_coverage", 0.5, "50%"),
        ({"unlabelled": [0, 0, 25]}, "uneven_coverage", 0.2, "80% of rows predicted as 2"),
    ],
)
def test_each_finding_by_itself(arguments, code, value, words):
    found = diagnose(**{"matrix": HEALTHY, **arguments})
    assert list(found) == [code]
    assert found[code][0] == close(value)
    assert words in found[code][1]


def test_a_micro_value_outside_its_parts():
    found = diagnose([[90, 5], [5, 5]], "micro_kappa")
    assert found["micro_outside_parts"][0] == close(2 * 95 / 105 - 1)


def test_weights_shrink_the_effective_rows():
    log = pl.DataFrame({"y": [0, 1] * 50, "w": [100.0] * 2 + [1e-6] * 98})
    found = am.count(log, truth="y", pred="y", weight="w").diagnose()
    assert found.select("code", pl.col("value").round(3)).rows() == [("too_few_rows", 2)]


def test_segments_without_scored_rows():
    counts = am.count(pl.DataFrame({"y": [None], "p": [1], "g": [1]}), truth="y", pred="p", by="g")
    assert counts.diagnose()["code"].to_list() == ["too_few_rows", "low_coverage"]
    assert counts.filter(pl.col("g") == 2).diagnose().is_empty()


@pytest.mark.parametrize(
    ("code", "names", "flagged"),
    [
        ("micro_is_accuracy", "micro_{}", {"recall", "precision", "f1", "fowlkes_mallows"}),
        ("constant_optimum", "{}[1]", {"recall", "fpr"}),
    ],
)
def test_findings_that_follow_from_a_formula(code, names, flagged):
    counts = count(random_log(3))
    every = ["recall", "precision", "f1", "fowlkes_mallows", "fpr", "jaccard", "mcc", "npv"]
    assert {m for m in every if code in counts.diagnose(names.format(m))["code"]} == flagged


def test_direction_is_checked_both_ways():
    backwards = am.Measure("hits", lambda tp, fp, fn, tn: tp / (tp + fn), greater_is_better=False)
    assert "wrong_direction" in count(random_log(3)).diagnose(backwards)["code"]


def test_truths_and_predictions_with_no_label_in_common():
    counts = am.count(pl.DataFrame({"y": ["yes", "no"], "p": ["Y", "N"]}), truth="y", pred="p")
    assert "no label in common" in counts.diagnose().filter(code="no_shared_labels")["message"][0]


def test_a_rare_class_may_go_unpredicted_by_chance():
    row = pl.int_range(10_000)
    log = pl.select(g=row // 100, y=row % 100 < 2, p=(row % 100 < 2) & (row >= 1_000))
    assert "never_predicted" not in am.count(log, truth="y", pred="p", by="g").diagnose()["code"]
    pooled = am.count(log, truth="y", pred="p", by=pl.col("g") < 10).diagnose()
    assert pooled.filter(code="never_predicted")["g"].to_list() == [True]
