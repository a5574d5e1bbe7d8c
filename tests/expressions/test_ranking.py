"""The exact metrics of scores, against their oracles."""

import math
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression
from support import close

import polars_aggmetrics as am

LABELS = range(4)


def scored_log(seed, rows=300, decimals=2):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 4, rows)
    q = rng.dirichlet(np.ones(4), rows) + np.eye(4)[y] * 0.3
    s = (y + rng.normal(0, 2, rows)).round(decimals)
    return pl.DataFrame(
        {"y": y, "q": q / q.sum(1, keepdims=True), "s": s, "w": rng.gamma(2, size=rows)}
    )


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("name", "oracle"),
    [("roc_auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)],
)
def test_against_scikit_learn(run, name, oracle, weight):
    log = scored_log(0, decimals=1)
    y, q, s = (log[column].to_numpy() for column in "yqs")
    of = partial(oracle, sample_weight=log[weight] if weight else None)
    ours = partial(getattr(am, name), weight=weight, labels=LABELS)
    hot, above = np.eye(4)[y], y[:, None] > np.arange(3)
    cases = [
        (getattr(am, name)("s", pl.col("y") > 1, weight=weight), of(y > 1, s)),
        (ours("s", "y", positive=0), of(y == 0, s)),
        (ours("s", "y", task="ordinal"), of(above, np.tile(s[:, None], 3))),
        (
            ours("q", "y", task="ordinal", average="micro"),
            of(above, 1 - q.cumsum(1)[:, :3], average="micro"),
        ),
        *(
            (ours("q", "y", average=a), of(hot, q, average=a))
            for a in ("macro", "weighted", "micro")
        ),
        *(
            (ours("q", pl.concat_list("y"), task="multilabel", average=a), of(hot, q, average=a))
            for a in ("macro", "samples")
        ),
    ]
    assert run(log, [expr for expr, _ in cases]) == close([value for _, value in cases], 1e-9)


def test_concordance_is_somers_d(run):
    log = scored_log(1, decimals=0)
    expected = (stats.somersd(log["y"], log["s"]).statistic + 1) / 2
    assert run(log, [am.concordance("s", "y"), am.concordance("s", "y", labels=LABELS)]) == close(
        [expected] * 2
    )


def test_many_groups_and_scores_that_differ_in_their_last_bit():
    rng = np.random.default_rng(0)
    s = np.where(
        rng.random(200_000) < 0.5,
        0.3 + rng.integers(0, 9, 200_000) * 2.0**-54,
        rng.normal(size=200_000) * 1e300,
    )
    log = pl.DataFrame({"g": rng.integers(0, 7, len(s)), "y": rng.random(len(s)) < 0.3, "s": s})
    found = log.lazy().group_by("g").agg(am.roc_auc("s", "y")).sort("g").collect()["s_roc_auc"]
    expected = [
        sk.roc_auc_score(rows["y"], rows["s"].rank()) for rows in log.sort("g").partition_by("g")
    ]
    assert found.to_list() == close(expected)


def test_infinite_scores_rank_and_nan_is_missing(run):
    log = {"y": [0, 1, 0, 1, None, 0], "s": [-math.inf, math.inf, math.inf, 0, 1, math.nan]}
    assert run(log, am.roc_auc("s", "y")) == 0.625
    assert run(
        {"y": [1, 1], "s": [0.1, 0.2]}, [am.roc_auc("s", "y"), am.average_precision("s", "y")]
    ) == [None, None]


@pytest.mark.parametrize("task", ["multiclass", "ordinal"])
def test_brier_parts_add_up(run, task):
    whole = (am.brier if task == "multiclass" else am.ranked_probability_score)(
        "q", "y", weight="w"
    )
    parts, total = run(scored_log(2), [am.brier_parts("q", "y", task=task, weight="w"), whole])
    assert parts["miscalibration"] - parts["discrimination"] + parts["uncertainty"] == close(total)


def test_miscalibration_is_what_isotonic_regression_repairs():
    log = scored_log(2).select(y=pl.col("y") == 3, p=pl.col("q").arr.last().round(2))
    repaired = IsotonicRegression().fit_transform(log["p"], log["y"])
    expected = sk.brier_score_loss(log["y"], log["p"]) - sk.brier_score_loss(log["y"], repaired)
    assert log.select(am.brier_parts("p", "y")).item()["miscalibration"] == close(expected)


def test_a_sweep_with_no_grid_is_that_of_every_score(run):
    log = scored_log(3, rows=60, decimals=0).with_columns(y=pl.col("y") > 1, k=pl.col("w") * 3)
    options = {"costs": [[0, 1], [4, 0]], "weight": "w", "stake": "k"}
    free, grid = run(
        log,
        [am.sweep("s", "y", each, ["f1"], **options) for each in (None, log["s"].unique().sort())],
    )
    assert_frame_equal(pl.DataFrame(free), pl.DataFrame(grid))
    assert (
        run(log, am.best_cutoff("s", "y", **options))
        == min(free, key=lambda row: row["cost"])["cutoff"]
    )
    assert (
        run({"y": [1, 0], "s": [0.1, 0.9]}, am.best_cutoff("s", "y", [[0, 9], [1, 0]])) == math.inf
    )


def test_a_distribution_costs_its_expectation(run):
    log, costs = scored_log(4), am.CostMatrix.asymmetric(LABELS, over=3, under=1)
    y, q, prices = log["y"].to_numpy(), log["q"].to_numpy(), costs.to_numpy()
    found = run(
        log,
        [
            am.cost("q", "y", costs),
            am.mean_cost("y", "q", costs),
            am.cost("q", "q", costs),
            am.mae("q", "y"),
            am.mse("y", "q"),
        ],
    )
    gaps = abs(y[:, None] - np.arange(4))
    expected = [(prices[y] * q).sum(), (prices.T[y] * q).sum(1).mean(), (q @ prices * q).sum()]
    assert found == close([*expected, (gaps * q).sum(1).mean(), (gaps**2 * q).sum(1).mean()])


@pytest.mark.parametrize(("weight", "column"), [(None, 0), ("w", 1)])
def test_yardstick(shared, weight, column):
    two, hpc = (
        pl.read_csv(shared("yardstick") / f"{name}.csv") for name in ("two_class_example", "hpc_cv")
    )
    grades = ["VF", "F", "M", "L"]
    of_two, of_hpc = {"positive": "Class1", "weight": weight}, {"labels": grades, "weight": weight}
    for log, expr, values in (
        (two, am.roc_auc("Class1", "truth", **of_two), (0.9393138574, 0.9324405223)),
        (two, am.average_precision("Class1", "truth", **of_two), (0.9465570240, 0.9422031682)),
        (hpc, am.roc_auc(pl.struct(grades), "obs", **of_hpc), (0.8692636277, 0.8681372605)),
        (
            hpc,
            am.roc_auc(pl.struct(grades), "obs", average="weighted", **of_hpc),
            (0.8683178674, 0.8643468830),
        ),
        (
            hpc,
            am.roc_auc(pl.struct(grades), "obs", average="pairs", labels=grades),
            (0.8288674724,) * 2,
        ),
        (
            hpc,
            am.average_precision(pl.struct(grades), "obs", **of_hpc),
            (0.6235660786, 0.6326043567),
        ),
    ):
        assert log.select(expr).item() == close(values[column], 1e-9)
