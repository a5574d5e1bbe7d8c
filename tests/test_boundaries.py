"""Values on either side of a rule's edge, and facts that are stated per metric."""

import pickle
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from support import GRADES, P, close, count, random_log

import polars_aggmetrics as am

ORDERED = ["mae", "macro_mae", "mse", "within_1", "over_rate", "under_rate"]
ORDERED += ["linear_kappa", "quadratic_kappa", "ordinal_macro_f1", "recall[>a]"]


@pytest.mark.parametrize("name", ORDERED)
def test_each_metric_of_distance_refuses_unordered_text(name):
    with pytest.raises(am.AggMetricsError, match="never ordered"):
        count({"y": ["a", "b"], "p": ["b", "b"]}).score(name)


def test_a_perfect_model_is_better_in_every_metric():
    names = [*ORDERED[:-1], "accuracy", "subset_accuracy", "cost", "mean_cost", "cohen_kappa"]
    names += ["matthews_corrcoef", "macro_error_rate", "macro_f2", "macro_f1.5"]
    log = pl.DataFrame({"y": np.arange(400) % 4, "p": np.arange(400) // 4 % 4})
    costs = am.CostMatrix.absolute(range(4))
    found = am.compare(log, truth="y", baseline="p", candidate="y", metrics=names, costs=costs)
    assert set(found["verdict"]) == {"better"}


def test_any_f_measure_has_a_name():
    log = random_log(3)
    assert count(log).score("macro_f1.5")[0, 2] == close(log.select(P.agg.fbeta("y", 1.5)).item())


def test_both_prices_of_an_asymmetric_matrix_count():
    costs = am.CostMatrix.asymmetric(range(3), over=-3, under=0.5)
    assert costs.to_numpy().tolist() == [[0, -3, -6], [0.5, 0, -3], [1, 0.5, 0]]
    assert "-0 " not in repr(am.CostMatrix([[-0.0, 1], [1, 0]], [0, 1]))


def test_a_free_error_puts_the_threshold_at_an_end():
    assert am.CostMatrix([[0, 0], [1, 0]], [0, 1]).bayes_threshold() == 0
    assert am.CostMatrix([[0, 1], [0, 0]], [0, 1]).bayes_threshold() == 1


def test_only_a_complete_table_implies_actions():
    two_actions = am.CostMatrix([[0, 2], [5, 1]], ["a", "b"], actions=["pass", "stop"])
    assert am.CostMatrix.from_frame(two_actions.to_frame()) == two_actions
    mistyped = pl.DataFrame({"truth": ["a", "b"], "pred": ["B", "a"], "cost": [1, 1]})
    with pytest.raises(am.AggMetricsError, match=r"No cost is given.*\('a', 'b'\)"):
        am.CostMatrix.from_frame(mistyped)
    for parents in ({}, [("a", "b")]):
        with pytest.raises(am.AggMetricsError, match="mapping"):
            am.CostMatrix.from_tree(parents)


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


def test_an_exemplar_average_counts_each_rows_true_negatives():
    frame = pl.DataFrame({"y": [0, 1, 2, 3], "p": [0, 1, 2, 0]})
    for labels in (None, range(4)):
        specificity = P.agg.specificity("y", average="exemplar", labels=labels)
        assert frame.select(specificity).item() == close((3 + 2 / 3) / 4)
    # With no wrong row, the undefined value of a wrong row does not count.
    odd = am.Measure("odd", lambda tp, fp, fn, tn: tp / tp)
    exemplar = P.agg.measure("y", odd, average="exemplar", undefined="null")
    assert frame.head(3).select(exemplar).item() == 1


def test_the_best_cut_off_of_one_row_at_no_cost():
    frame = pl.DataFrame({"y": [1], "p": [0.5]})
    assert frame.select(P.agg.best_cutoff("y", [[0, 1], [1, 0]], [0.9, 0.5, 0.2])).item() == 0.2


def test_calibration_bins_tile_zero_to_one():
    bins = pl.DataFrame({"y": [1], "p": [1.0]}).select(P.agg.calibration("y", 4)).item()
    found = [(each["low"], each["high"], each["count"]) for each in bins]
    assert found == [(0, 0.25, 0), (0.25, 0.5, 0), (0.5, 0.75, 0), (0.75, 1, 1)]


def test_soft_labels_of_two_classes_and_slightly_over_one():
    floats = pl.DataFrame({"y": [0.25], "p": [0.5]})
    (part,) = floats.select(P.agg.per_threshold("y", tnorm="product")).item()
    assert part == {"above": False, "tp": 0.125, "fp": 0.375, "fn": 0.125, "tn": 0.375}
    rounded = pl.DataFrame({"y": [1], "p": np.array([[0, 1.04]])})
    for table in (P.agg.per_class, P.agg.per_threshold):
        assert rounded.select(table("y", tnorm="product")).item()[-1]["tp"] == 1


def test_a_struct_names_the_labels_of_an_array_beside_it():
    frame = pl.DataFrame({"y": np.array([[1, 0]]), "p": [{"cat": 1, "dog": 0}]})
    parts = frame.select(P.agg.per_class("y", task="multilabel")).item()
    assert [part["label"] for part in parts] == ["cat", "dog"]


def test_three_small_integers_are_a_set_of_labels():
    assert pl.DataFrame({"y": [[0, 1, 2]]}).select(am.subset_accuracy("y", "y")).item() == 1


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


def test_kappa_keeps_its_precision_far_from_zero():
    near = pl.DataFrame({"y": [1, 1, 2, 2, 5, 5], "p": [1, 2, 2, 5, 5, 2]})
    far = near.select(pl.all() + 2**60)
    assert far.select(P.agg.cohen_kappa("y", weighting="quadratic")).item() == close(40 / 97)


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


def test_probabilities_are_of_the_classes_not_the_actions():
    costs = am.CostMatrix([[0, 9, 1], [20, 0, 1]], [0, 1], actions=["pass", "block", "review"])
    frame = pl.DataFrame({"y": [1], "p": [[0.5, 0.5]]})
    assert frame.select(P.agg.expected_cost(costs)).item() == 1
    (only,) = frame.select(P.agg.calibration("y", 1, task="ordinal", labels=[0, 1])).item()
    assert only["ece"] == 0.5


def test_a_list_of_zero_and_one_is_a_set_and_indicators_need_no_set_form():
    assert pl.DataFrame({"y": [[0, 1]]}).select(am.subset_accuracy("y", "y")).item() == 1
    wide = pl.DataFrame({"y": np.eye(70, dtype=bool)})
    assert wide.select(am.f1("y", "y", task="multilabel")).item() == 1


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


def test_a_row_of_no_weight_brings_no_class():
    frame = pl.DataFrame({"y": [0, 1, 2], "p": [0, 0, 2], "w": [1, 1, 0]})
    sets = frame.with_columns(y=pl.concat_list("y"), p=pl.concat_list("p"))
    for rows, task in ((frame, "multiclass"), (sets, "multilabel")):
        parts = rows.select(P.agg.per_class("y", task=task, weight="w")).item()
        assert [part["label"] for part in parts] == [0, 1]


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


@pytest.mark.parametrize("size", [2, 20])
def test_exemplar_averages_of_two_classes_and_of_more_pairs_than_a_byte_holds(size):
    frame = pl.DataFrame({"y": [size - 1] * 2, "p": [size - 1, 0]})
    specificity = P.agg.specificity("y", average="exemplar", labels=range(size))
    assert frame.select(specificity).item() == close((1 + (size - 2) / (size - 1)) / 2)


def test_one_threshold_is_scored_without_its_neighbours():
    frame = pl.DataFrame({"y": [0, 1, 2, 2], "p": [0, 0, 2, 0], "w": [0.5, 1, 1, 1]})
    scores = count(frame, weight="w").score(["recall[>0]", "npv[>1]"])
    assert list(scores.row(0)[2:]) == close([1 / 3, 1.5 / 2.5])


def test_a_fractional_positive_class_needs_labels():
    frame = pl.DataFrame({"y": [1.0, 2.0], "p": [1.0, 1.0]})
    assert frame.select(P.agg.recall("y", positive=1.0)).item() == 1
    with pytest.raises(am.AggMetricsError, match="needs the labels"):
        frame.select(P.agg.recall("y", positive=1.5))
    halves = frame.select(pl.all() + 0.5)
    assert halves.select(P.agg.recall("y", positive=1.5, labels=[1.5, 2.5])).item() == 1


@pytest.mark.parametrize("dtype", [pl.Array(pl.Float32, 2), pl.List(pl.Float64)])
def test_probabilities_at_their_limits(dtype):
    def loss(row):
        return pl.DataFrame({"y": [1], "p": pl.Series([row], dtype=dtype)}).select(
            P.agg.log_loss("y", labels=[0, 1])
        )

    assert loss([0, 1.03125]).item() == 0
    assert loss([0.5, 0.5]).dtypes == [pl.Float64]
    with pytest.raises(am.AggMetricsError, match=r"negative probability -0\.25"):
        loss([-0.25, 1.25])


def test_field_names_may_begin_with_one_another():
    frame = pl.DataFrame({"y": [10], "p": [{"p_10": 0.75, "p_1": 0.25}]})
    assert frame.select(P.agg.argmax([1, 10])).item() == 10


def test_costs_without_an_order_need_a_positive_class():
    costs = am.CostMatrix.from_pairs({("ok", "bad"): 1, ("bad", "ok"): 5})
    frame = pl.DataFrame({"y": ["bad", "ok"], "p": [0.4, 0.6]})
    assert frame.select(P.agg.best_cutoff("y", costs, [0.3, 0.7], positive="bad")).item() == 0.3
    with pytest.raises(am.AggMetricsError, match="no order"):
        frame.select(P.agg.best_cutoff("y", costs, [0.3, 0.7]))


def test_dominance_skips_an_entry_that_either_model_lacks():
    entries = pl.Array(pl.Boolean, 2)
    frame = pl.DataFrame(
        {"y": [[True, True]], "p": [[False, None]], "b": [[None, False]]},
        dict.fromkeys("ypb", entries),
    )
    both_right = frame.select(y="y", p="y", b="y")
    verdict = P.agg.dominance("y", "b", task="multilabel")
    assert pl.concat([frame, both_right]).select(verdict).item() == "equivalent"


def test_with_two_labels_only_a_repeat_gives_indicators_away():
    def exact(row):
        return pl.DataFrame({"y": [row]}).select(am.subset_accuracy("y", "y", labels=[0, 1])).item()

    assert exact([0, 1]) == exact([1]) == 1
    with pytest.raises(am.AggMetricsError, match="indicators"):
        exact([1, 1])


def test_seen_labels_come_from_both_sides_of_the_scored_rows():
    frame = pl.DataFrame({"y": [["a"], [], ["z"]], "p": [["b"], [], None]})
    parts = frame.select(P.agg.per_class("y", task="multilabel")).item()
    assert [(part["label"], part["tn"]) for part in parts] == [("a", 1), ("b", 1)]
    wrong = P.agg.measure("y", "error_rate", average="exemplar", task="multilabel")
    assert frame.select(wrong).item() == 0.5


def test_a_cost_matrix_stays_read_only_and_bounded():
    copy = pickle.loads(pickle.dumps(am.CostMatrix.absolute(range(2))))
    with suppress(ValueError):
        copy.to_numpy()[0, 1] = 9
    assert copy == am.CostMatrix.absolute(range(2))
    with pytest.raises(am.AggMetricsError, match="limit is 2,000"):
        P.agg.cost("y", np.zeros((2001, 2001)))


def test_dice_is_f1_and_a_cost_needs_costs():
    counts = count({"y": [1, 1, 1], "p": [1, 0, 0]})
    assert counts.score("dice[1]")[0, 2] == 0.5
    with pytest.raises(am.AggMetricsError, match="cost needs a cost matrix"):
        counts.score("cost")


def test_the_most_bins_and_cut_offs():
    frame = pl.DataFrame({"y": [1], "p": [0.9995]})
    assert frame.select(P.agg.calibration("y", 1_000)).item()[-1]["count"] == 1
    assert len(frame.select(P.agg.sweep("y", range(10_000))).item()) == 10_000
    with pytest.raises(am.AggMetricsError, match="at most 1,000"):
        P.agg.calibration("y", 1_001)
    with pytest.raises(am.AggMetricsError, match="1 to 10,000"):
        P.agg.sweep("y", range(10_001))


def test_an_enum_names_the_labels_of_the_distribution_beside_it():
    frame = pl.DataFrame(
        {"y": pl.Series(["high"], dtype=pl.Enum(GRADES)), "p": [[0.5, 0.25, 0.25]]}
    )
    parts = frame.select(P.agg.per_class("y", tnorm="product")).item()
    assert [(part["label"], part["tp"]) for part in parts][-1] == ("high", 0.25)
