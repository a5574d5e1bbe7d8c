import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from support import P, close

import polars_aggmetrics as am

GRADES = list("dcba")


def forecasts(seed=0, rows=80, classes=4):
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(np.ones(classes), rows)
    return (proba.cumsum(1) < rng.random((rows, 1))).sum(1), proba, rng.gamma(2, size=rows)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", ["array", "list", "struct"])
def test_scores_against_scikit_learn(run, weighted, shape):
    y, proba, w = forecasts()
    named = pl.struct(P.arr.get(k).alias(f"p_{GRADES[k]}") for k in (2, 0, 3, 1))
    column = {"array": P, "list": P.arr.to_list(), "struct": named}[shape]
    gaps = np.vstack([proba, [np.nan, 0.5, 0.5, 0], proba[0]])
    frame = pl.DataFrame(
        {"y": [*(GRADES[k] for k in y), "a", None], "p": gaps, "w": [*w, None, -1]}
    )
    ours = {"labels": GRADES, "weight": "w" if weighted else None}
    theirs = {"sample_weight": w if weighted else None}
    ranked = ((proba.cumsum(1) - (y[:, None] <= np.arange(4))) ** 2).sum(1) / 3
    costs = am.CostMatrix.asymmetric(GRADES, over=3, under=1)
    pairs = [
        (P.agg.log_loss("y", **ours), sk.log_loss(y, proba, **theirs)),
        (P.agg.brier("y", **ours), sk.brier_score_loss(y, proba, **theirs)),
        (P.agg.top_k_accuracy("y", 2, **ours), sk.top_k_accuracy_score(y, proba, k=2, **theirs)),
        (P.agg.top_k_accuracy("y", 9, **ours), 1),
        (
            P.agg.ranked_probability_score("y", **ours),
            np.average(ranked, 0, theirs["sample_weight"]),
        ),
    ]
    frame = frame.with_columns(p=column)
    assert run(frame, [a for a, _ in pairs]) == close([b for _, b in pairs])
    least = (proba @ costs.to_numpy()).min(1) * w
    expected = P.agg.expected_cost(costs, stake="w", **ours)
    assert run(frame.head(-1), expected) == close(np.average(least, 0, theirs["sample_weight"]))


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["ok", "bad"]])
def test_one_float_is_the_positive_class(run, labels):
    y, proba, _ = forecasts(classes=2)
    frame = {"y": [labels[k] for k in y], "p": proba[:, 1]}
    options = {"labels": labels} if "ok" in labels else {}
    scores = [P.agg.log_loss("y", **options), P.agg.brier("y", **options)]
    assert run(frame, scores) == close([sk.log_loss(y, proba), sk.brier_score_loss(y, proba[:, 1])])
    assert {part["label"] for part in run(frame, P.agg.calibration("y", **options))} == {labels[1]}


def test_labels_from_the_shape_of_the_probabilities():
    frame = pl.DataFrame({"p_5": [0.25], "p_3": [0.75], "p_hi": [0.25], "p_lo": [0.75]})
    assert frame.select(am.log_loss(pl.struct("p_5", "p_3"), pl.lit(5))).item() == close(np.log(4))
    assert frame.select(am.log_loss(pl.struct("p_lo", "p_hi"), pl.lit("hi"))).item() == close(
        np.log(4)
    )
    assert frame.select(am.log_loss(pl.concat_arr("p_lo", "p_hi"), pl.lit(1))).item() == close(
        np.log(4)
    )


def test_certainty_ties_and_no_rows(run):
    frame = pl.DataFrame({"y": [1], "p": np.array([[1.0, 0, 0]]), "flat": np.full((1, 3), 1 / 3)})
    assert run(frame, P.agg.log_loss("y")) == close(-np.log(np.finfo(float).eps))
    assert run(frame, [am.top_k_accuracy("flat", "y", k) for k in (1, 2)]) == [0, 1]
    for missing in (frame.with_columns(y=None), frame.with_columns(p=None)):
        assert run(missing, [P.agg.brier("y"), P.agg.ranked_probability_score("y")]) == [None, None]
        assert {(b["count"], b["ece"]) for b in run(missing, P.agg.calibration("y"))} == {(0, None)}


@pytest.mark.parametrize("task", ["multiclass", "ordinal"])
@pytest.mark.parametrize("bins", [1, 4, 64])
def test_calibration_against_scikit_learn(run, task, bins):
    y, _, _ = forecasts(rows=200)
    proba = np.random.default_rng(1).multinomial(8, [0.25] * 4, 200) / 8  # many lie on an edge
    table = pl.DataFrame(run({"y": y, "p": proba}, P.agg.calibration("y", bins, task=task)))
    assert len(table) == bins * (4 if task == "multiclass" else 3)
    for (k,), part in table.group_by(table.columns[0]):
        pair = (y == k, proba[:, k]) if task == "multiclass" else (y > k, proba[:, k + 1 :].sum(1))
        observed, predicted = calibration_curve(*pair, n_bins=bins, strategy="uniform")
        used = part.filter(pl.col("count") > 0)
        assert used["observed"].to_list() == close(list(observed))
        assert used["predicted"].to_list() == close(list(predicted))
        assert used["predicted"].is_between(used["low"], used["high"]).all()
        ece = np.average(abs(observed - predicted), weights=used["count"])
        assert part["ece"].to_list() == close([ece] * bins)


@pytest.mark.parametrize("points", [1, 5, 100])
@pytest.mark.parametrize("weighted", [False, True])
def test_sweep_against_scikit_learn(run, points, weighted):
    y, proba, w = forecasts(classes=2)
    score, stake = proba[:, 1].round(1), np.arange(80.0)
    cutoffs = np.random.default_rng(0).permutation(np.arange(points) / max(points, 10))
    frame = {"y": [*y, 1], "p": [*score, np.nan], "w": [*w, None], "s": [*stake, None]}
    prices = np.array([[0.5, 2], [7, -1]])
    options = {"weight": "w" if weighted else None, "stake": "s" if weighted else None}
    found = run(frame, P.agg.sweep("y", cutoffs, ["recall"], costs=prices, **options))
    assert [row["cutoff"] for row in found] == list(cutoffs)
    for row in found:
        said = (score >= row["cutoff"]) * 1
        cells = sk.confusion_matrix(y, said, sample_weight=w if weighted else None).ravel()
        assert [row[cell] for cell in ("tn", "fp", "fn", "tp")] == close(list(cells))
        assert row["recall"] == close(cells[3] / cells[2:].sum())
        assert row["cost"] == close((prices[y, said] * (w * stake if weighted else 1)).sum())
    best = min(found, key=lambda row: (round(row["cost"], 6), row["cutoff"]))["cutoff"]
    assert run(frame, P.agg.best_cutoff("y", prices, cutoffs, **options)) == best


def test_cut_offs_at_the_edges(run):
    inf = float("inf")
    frame = pl.DataFrame({"y": ["a", "b", "c"], "p": pl.Series([0.7, inf, -inf], dtype=pl.Float32)})
    found = run(frame, P.agg.sweep("y", [-inf, 0.7, inf], positive="a"))
    assert [(row["tp"], row["fp"]) for row in found] == [(1, 2), (1, 1), (0, 1)]
    costs = am.CostMatrix([[0, 9], [1, 0]], ["a", "b"])
    first_is_positive = run(frame.head(2), P.agg.sweep("y", [0, 1], costs=costs, positive="a"))
    assert [row["cost"] for row in first_is_positive] == [1, 10]
    assert run(frame.with_columns(y=None), P.agg.best_cutoff("y", costs, [0.5])) is None


def test_the_bayes_threshold_is_where_decisions_change():
    costs = am.CostMatrix([[1, 3], [7, -1]], [False, True])
    assert costs.bayes_threshold() == 0.2
    decided = pl.DataFrame({"p": [0.19, 0.21]}).select(P.agg.decide(costs))
    assert decided.to_series().to_list() == [False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: P.agg.log_loss("y"), "holds 1.5; a probability"),
        (lambda: P.agg.brier("y", labels=range(3)), "one Float"),
        (lambda: P.agg.brier("text"), "labels="),
        (lambda: am.brier("lists", "y"), "labels="),
        (lambda: am.brier("lists", "y", labels=[0, 1]), "3 entries"),
        (lambda: am.log_loss(P / 2, pl.col("y") + 1), "holds 2"),
        (lambda: P.agg.top_k_accuracy("y", 0), "`k`"),
        (lambda: P.agg.calibration("y", 0), "`bins`"),
        (lambda: P.agg.calibration("y", 10**6), "`bins`"),
        (lambda: P.agg.calibration("y", task="multilabel"), "`task`"),
        (lambda: P.agg.sweep("y", []), "`cutoffs`"),
        (lambda: P.agg.sweep("y", 10), "`cutoffs`"),
        (lambda: P.agg.sweep("y", [float("nan")]), "`cutoffs`"),
        (lambda: P.agg.sweep("y", [1, 1]), "repeats"),
        (lambda: P.agg.sweep("text", [1]), "`positive=`"),
        (lambda: P.agg.sweep("y", [1], labels=range(3)), "`positive=`"),
        (lambda: P.agg.sweep(pl.col("y") + 1, [1]), "holds 2"),
        (lambda: P.agg.sweep("y", [1], stake="y"), "needs `costs`"),
        (lambda: am.sweep("text", "y", [1]), "must hold numbers"),
        (lambda: P.agg.best_cutoff("y", np.eye(3), [1], positive=1), "2 x 2"),
    ],
)
def test_bad_input(call, message):
    frame = pl.DataFrame(
        {"y": [0, 1], "p": [0.5, 1.5], "text": "a", "lists": [[1.0, 0], [1.0, 0, 0]]}, strict=False
    )
    with pytest.raises(am.AggMetricsError, match=message):
        frame.select(call())


def test_the_best_cut_off_of_one_row_at_no_cost():
    frame = pl.DataFrame({"y": [1], "p": [0.5]})
    assert frame.select(P.agg.best_cutoff("y", [[0, 1], [1, 0]], [0.9, 0.5, 0.2])).item() == 0.2


def test_calibration_bins_tile_zero_to_one():
    bins = pl.DataFrame({"y": [1], "p": [1.0]}).select(P.agg.calibration("y", 4)).item()
    found = [(each["low"], each["high"], each["count"]) for each in bins]
    assert found == [(0, 0.25, 0), (0.25, 0.5, 0), (0.5, 0.75, 0), (0.75, 1, 1)]


def test_probabilities_are_of_the_classes_not_the_actions():
    costs = am.CostMatrix([[0, 9, 1], [20, 0, 1]], [0, 1], actions=["pass", "block", "review"])
    frame = pl.DataFrame({"y": [1], "p": [[0.5, 0.5]]})
    assert frame.select(P.agg.expected_cost(costs)).item() == 1
    (only,) = frame.select(P.agg.calibration("y", 1, task="ordinal", labels=[0, 1])).item()
    assert only["ece"] == 0.5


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


def test_the_most_bins_and_cut_offs():
    frame = pl.DataFrame({"y": [1], "p": [0.9995]})
    assert frame.select(P.agg.calibration("y", 1_000)).item()[-1]["count"] == 1
    assert len(frame.select(P.agg.sweep("y", range(10_000))).item()) == 10_000
    with pytest.raises(am.AggMetricsError, match="at most 1,000"):
        P.agg.calibration("y", 1_001)
    with pytest.raises(am.AggMetricsError, match="1 to 10,000"):
        P.agg.sweep("y", range(10_001))
