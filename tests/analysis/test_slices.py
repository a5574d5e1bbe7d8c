import numpy as np
import polars as pl
import pytest
from support import close, count

import polars_aggmetrics as am
from benchmarks.verdicts import slice_findings

COSTS = am.CostMatrix.asymmetric(range(4), over=5, under=1)
KEYS = ["region", "device"]


def log_with(bad, seed=0, rows=20_000):
    rng = np.random.default_rng(seed)
    log = pl.DataFrame(
        {
            "region": rng.choice(list("abcdefgh"), rows, p=np.arange(8, 0, -1) / 36),
            "device": rng.integers(0, 4, rows),
            "y": rng.integers(0, 4, rows),
            "guess": rng.integers(0, 4, rows),
            "luck": rng.random(rows),
            "w": rng.gamma(3, size=rows),
        }
    ).with_columns(pl.col("region").replace("h", None))
    wrong = pl.col("luck") < pl.when(bad).then(0.6).otherwise(0.2)
    return log.with_columns(p=pl.when(wrong).then("guess").otherwise("y"))


@pytest.mark.parametrize(
    "metric", ["mean_cost", "accuracy", "macro_f1", "quadratic_kappa", "recall[>1]"]
)
@pytest.mark.parametrize("amounts", [{}, {"weight": "w", "stake": "w"}])
def test_a_planted_combination_ranks_first_with_its_own_numbers(metric, amounts):
    bad = (pl.col("region") == "b") & (pl.col("device") == 2)
    log = log_with(bad, seed=len(metric))
    found = count(log, by=KEYS, **amounts).slices(metric, costs=COSTS)
    assert found.columns == [*KEYS, "slice", "n", "value", "rest", "excess", "q_value"]
    top, inside = found.row(0, named=True), log.filter(bad)
    assert found.row(0)[:4] == ("b", 2, "region=b, device=2", len(inside))
    value, rest = (
        count(rows, **amounts).score(metric, costs=COSTS)[metric].item()
        for rows in (inside, log.remove(bad))
    )
    assert [top["value"], top["rest"]] == close([value, rest], 1e-9)
    assert top["excess"] == close(
        abs(value - rest) * (inside["w"].sum() if amounts else len(inside)), 1e-9
    )
    assert top["q_value"] < 1e-6
    assert found["excess"].is_sorted(descending=True)


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        (pl.col("device") == 1, (None, 1, "device=1")),
        (pl.col("region").is_null(), (None, None, "region=null")),
        (pl.col("region").is_in(list("abcd")), ("a", None, "region=a")),
    ],
)
def test_a_planted_value_outranks_its_own_parts(bad, expected):
    counts = count(log_with(bad), by=KEYS)
    assert counts.slices("cost", costs=COSTS).row(0)[:3] == expected
    assert not counts.slices("mae", depth=1)["slice"].str.contains(",").any()


def test_a_slice_can_be_worse_by_its_stakes_alone():
    log = log_with(pl.lit(False)).with_columns(s=pl.col("w") * (1 + 2 * (pl.col("device") == 3)))
    assert count(log, by=KEYS, stake="s").slices("mean_cost", costs=COSTS)["slice"][0] == "device=3"


def test_a_key_that_adds_nothing_repeats_no_finding():
    log = log_with(pl.col("device") == 1).with_columns(app=pl.lit("ours"))
    assert count(log, by=["app", "device"]).slices("mae")["slice"].to_list() == ["device=1"]


@pytest.mark.parametrize("amounts", [{}, {"weight": "weight"}, {"stake": "stake"}])
def test_logs_with_no_real_difference_rarely_have_findings(amounts):
    assert slice_findings(np.random.default_rng(0), 15, worse=False, **amounts) <= 0.2


def test_a_small_slice_of_dear_errors_is_usually_found():
    assert slice_findings(np.random.default_rng(0), 12, worse=True) >= 0.65


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_nothing_to_find(metric):
    log = log_with(pl.lit(False), rows=500)
    for rows in (log, log.with_columns(p="y"), log.clear(), log.with_columns(y=None)):
        assert count(rows, by=KEYS).slices(metric).shape == (0, 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.rollup().slices("mae"), "have none"),
        (lambda c: c.slices("mae", depth=0), "`depth`"),
        (lambda c: c.slices("mae", fdr=5), "`fdr`"),
        (lambda c: c.slices("mean_cost"), "pass `costs`"),
        (lambda c: c.rolling("device", 2).slices("mae"), "overlap"),
    ],
)
def test_bad_searches(call, message):
    with pytest.raises(am.AggMetricsError, match=message):
        call(count(log_with(pl.lit(False), rows=50), by=KEYS))


def test_counts_with_a_baseline_point_to_the_paired_search():
    log = pl.DataFrame({"y": [0, 1], "p": 1, "old": 0, "g": [1, 2]})
    with pytest.warns(am.AggMetricsWarning, match="does not use the baseline"):
        am.count(log, truth="y", pred="p", baseline="old", by="g").slices("accuracy")
