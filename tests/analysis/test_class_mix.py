import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import close, count, random_log

import polars_aggmetrics as am

COSTS = am.CostMatrix.asymmetric(range(4), over=3, under=1)


def confusion(*cells, **options):
    """Counts from the four cells of a two-class confusion, row by row."""
    frame = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0, 1, 0, 1], "n": cells})
    return am.Counts.from_frame(frame, truth="y", pred="p", count="n", **options)


def test_a_prior_is_a_weight_per_true_class():
    log = random_log(3, rows=900)
    shares = {0: 1, 1: 2, 2: 3, 3: 4}
    factor = pl.col("y").replace_strict(shares) / 10 * pl.col("w").sum().over("g")
    by_hand = log.with_columns(w=pl.col("w") * factor / pl.col("w").sum().over("g", "y"))
    options = {"by": "g", "weight": "w", "stake": "s"}
    assert count(log, **options).under_prior(shares) == count(by_hand, **options)


def test_named_priors():
    counts = count(random_log(3, rows=900), by="g", stake="s")
    uniform = counts.under_prior("uniform").score("accuracy")
    assert uniform["accuracy"].to_list() == close(counts.score("macro_recall")[:, 3].to_list())
    assert uniform["n"].equals(counts.score()["n"])
    assert_frame_equal(
        counts.rollup().under_prior("pooled").score(costs=COSTS), counts.rollup().score(costs=COSTS)
    )
    mix = (
        counts.under_prior("pooled")
        .per_class()
        .select((pl.col("tp") + pl.col("fn")) / pl.sum_horizontal("tp", "fp", "fn", "tn"))
    )
    assert mix.to_series()[:4].to_list() == close(mix.to_series()[4:8].to_list())


def test_a_segment_that_lacks_a_needed_class_scores_null(tmp_path):
    counts = count({"g": [1, 1, 2, 2], "y": [0, 1, 0, None], "p": [0, 2, 0, 1]}, by="g")
    fair = counts.under_prior("uniform")
    fair.write_parquet(tmp_path / "fair.parquet")
    for each in (fair, am.Counts.read_parquet(tmp_path / "fair.parquet")):
        scores = each.score(["accuracy", "cost"], costs=COSTS, ci=0.9)
        assert scores.select("accuracy", "cost").rows() == [(0.5, 3), (None, None)]
        assert scores.row(1) == (2, 1, 1, *[None] * 6)
    assert fair.errors()["right"].to_list() == [1, None]
    assert fair.rollup().score("accuracy")["accuracy"].item() is None
    assert counts.under_prior({0: 1, 1: 0}).score("accuracy")["accuracy"].to_list() == [1, 1]


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({0: 1}, r"no share for \[1\]"),
        ({0: 1, 1: 1, 7: 1}, "names 7"),
        ({0: 1, 1: -1}, "at least 0"),
        ({0: 0, 1: 0}, "above 0"),
        ("unifrom", "Did you mean 'uniform'"),
        ([0.5, 0.5], "must be one of"),
    ],
)
def test_bad_priors(prior, message):
    with pytest.raises(am.AggMetricsError, match=message):
        confusion(1, 1, 1, 1).under_prior(prior)


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        ((18, 2, 40, 40), (-0.24, -0.24, 0)),
        ((80, 0, 10, 10), (0.08, 0, 0.08)),
        ((20, 0, 40, 40), (-0.22, -0.27, 0.05)),
        ((72, 8, 0, 0), (0.08, 0.08, 0)),
    ],
)
def test_a_change_is_split_by_hand(current, expected):
    found = confusion(*current).explain_change(confusion(72, 8, 10, 10), "accuracy")
    assert list(found.select("change", "class_mix", "model").row(0)) == close(list(expected))


@pytest.mark.parametrize("metric", ["mean_cost", "cost", "macro_f1", "quadratic_kappa"])
def test_the_parts_add_up_to_the_change(metric):
    options = {"by": "g", "labels": range(4), "weight": "w", "stake": "s"}
    before, after = count(random_log(1), **options), count(random_log(3, segments=4), **options)
    found = after.explain_change(before, metric, COSTS)
    assert found["current"].to_list() == close(after.score(metric, costs=COSTS)[metric].to_list())
    assert found["reference"][:3].to_list() == close(
        before.score(metric, costs=COSTS)[metric].to_list()
    )
    assert (found["class_mix"] + found["model"]).to_list() == close(found["change"].to_list())
    assert found["change"].null_count() == (metric != "cost")


def test_counts_that_do_not_match():
    with pytest.raises(am.AggMetricsError, match="different labels"):
        confusion(1, 1, 1, 1, labels=[0, 1]).explain_change(
            confusion(1, 1, 1, 1, labels=[1, 0]), "mae"
        )
