"""The metrics that peers have, each against its peer."""

import krippendorff
import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fair
from scipy import stats
from sklearn import metrics as sk
from support import close, count, random_log

import polars_aggmetrics as am

COSTS = am.CostMatrix(
    am.CostMatrix.asymmetric(range(4), over=3, under=1).to_numpy(), range(4), fixed=[0, 1, 1, 5]
)


def oracles(log):
    y, p, s = log.select("y", "p", "s").to_numpy().T.astype(float)
    y, p = y.astype(int), p.astype(int)
    cost = COSTS.to_numpy()[y] * s[:, None] + COSTS.fixed[y]
    return {
        "kendall_tau": stats.kendalltau(y, p).statistic,
        "spearman": stats.spearmanr(y, p).statistic,
        "krippendorff_alpha": krippendorff.alpha([y, p], level_of_measurement="ordinal"),
        "max_mae": max(sk.mean_absolute_error(y[y == k], p[y == k]) for k in set(y)),
        "min_recall": sk.recall_score(y, p, labels=np.unique(y), average=None).min(),
        "normalized_cost": cost[np.arange(len(y)), p].sum() / cost.sum(0).min(),
        "selection_rate[2]": fair.selection_rate(y, p, pos_label=2),
    }


@pytest.mark.parametrize("labels", [None, range(4)])
def test_rows_and_counts_agree_with_the_peers(run, labels):
    log = random_log(3, rows=200)
    expected = oracles(log)
    exprs = [
        am.score(
            "p",
            "y",
            name,
            labels=labels,
            **({"costs": COSTS, "stake": "s"} if "cost" in name else {}),
        )
        for name in expected
    ]
    assert run(log, exprs) == close(list(expected.values()))
    found = (
        count(log, labels=labels, stake="s")
        .score(list(expected), costs=COSTS, ci=0.95)
        .row(0, named=True)
    )
    for name, value in expected.items():
        assert found[name] == close(value)
        assert 0.01 < found[f"{name}_high"] - found[f"{name}_low"] < 3


def test_gwet_by_hand():
    # The weights sum to m(m-1), so chance is the sum of p(1-p) for 3/8, 3/8 and 2/8.
    log = pl.DataFrame({"y": [0, 1, 2, 0], "p": [0, 1, 1, 2]})
    observed, chance = (1 + 1 + 0.75 + 0) / 4, 2 * 15 / 64 + 12 / 64
    expected = (observed - chance) / (1 - chance)
    assert count(log).score("gwet_ac2")["gwet_ac2"].item() == close(expected)
    assert log.select(am.score("p", "y", "gwet_ac2", labels=range(3))).item() == close(expected)


def test_one_class_has_no_correlation():
    assert count({"y": [1, 1], "p": [0, 1]}).score(["kendall_tau", "spearman"]).row(0)[2:] == (
        None,
        None,
    )


def test_gaps_are_fairlearns():
    log = random_log(3, rows=600).with_columns(pl.col("y", "p") > 1)
    counts, columns = (
        count(log, by="g"),
        {"y_true": log["y"], "y_pred": log["p"], "sensitive_features": log["g"].to_numpy()},
    )
    found = counts.gaps("selection_rate")
    assert -found["difference"].min() == close(fair.demographic_parity_difference(**columns))
    assert found["ratio"].min() == close(fair.demographic_parity_ratio(**columns))
    odds = max(counts.gaps(name)["difference"].abs().max() for name in ("recall", "fpr"))
    assert odds == close(fair.equalized_odds_difference(**columns))
    named = counts.gaps("selection_rate", reference=1).row(0, named=True)
    assert named["difference_low"] < 0 < named["difference_high"] < 0.3
    assert named["ratio_low"] < 1 < named["ratio_high"]
    with pytest.raises(am.AggMetricsError, match="no better direction"):
        counts.slices("selection_rate")


def test_net_benefit_by_hand():
    log = pl.DataFrame({"y": [1, 1, 0, 0], "p": [0.9, 0.1, 0.3, 0.1]})
    (row,) = log.select(am.sweep("p", "y", [0.2], "net_benefit")).item()
    counted = am.count(log, truth="y", proba="p").sweep([0.2], "net_benefit")["net_benefit"].item()
    assert row["net_benefit"] == counted == 1 / 4 - 1 / 4 * 0.25


@pytest.mark.parametrize("k", [None, 2])
def test_ndcg_and_precision_at_k(run, k):
    rng = np.random.default_rng(0)
    y, p, w = rng.random((50, 5)) < 0.4, rng.random((50, 5)).round(1), rng.random(50)
    y[:, 0] |= ~y.any(1)
    top = np.take_along_axis(y, np.argsort(-p, 1, kind="stable"), 1)[:, :2].mean()
    found = run(
        {"y": y, "p": p, "w": w}, [am.ndcg("p", "y", k, weight="w"), am.precision_at_k("p", "y", 2)]
    )
    assert found == close([sk.ndcg_score(y, p, k=k, sample_weight=w), top])
