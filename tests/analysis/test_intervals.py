import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from support import AVERAGES, count, random_log

import polars_aggmetrics as am
from benchmarks import coverage
from benchmarks.coverage import rare_clustered_errors, worst_of_small_classes
from benchmarks.simulation import drawn, random_confusion

COSTS = am.CostMatrix.asymmetric(range(4), over=3, under=1)
NAMES = ["accuracy", "mae", "macro_mae", "mse", "within_1", "over_rate", "under_rate", "cost"]
NAMES += ["mean_cost", "cohen_kappa", "linear_kappa", "quadratic_kappa", "matthews_corrcoef"]
NAMES += [f"{task}{average}_f1" for task in ("", "ordinal_") for average in AVERAGES]
NAMES += ["recall[3]", "precision[0]", "recall[>1]"]


def ends(counts, name, **options):
    return counts.score(name, ci=options.pop("ci", 0.95), **options).row(0)[-2:]


@pytest.mark.parametrize("amounts", [{}, {"weight": "w", "stake": "s"}])
@pytest.mark.parametrize("perfect", [False, True])
def test_every_metric_gets_an_interval_of_some_width_around_its_value(amounts, perfect):
    log = random_log(3, rows=20, segments=4)
    counts = count(log.with_columns(p="y") if perfect else log, by="g", labels=range(4), **amounts)
    found = counts.score(NAMES, costs=COSTS, ci=0.9)
    assert found.columns[3:6] == ["accuracy", "accuracy_low", "accuracy_high"]
    assert_frame_equal(found.select(NAMES), counts.score(NAMES, costs=COSTS).select(NAMES))
    for name in NAMES:
        rows = found.select(name, f"{name}_low", f"{name}_high").rows()
        assert any(value is not None for value, _, _ in rows)
        for value, low, high in rows:
            assert (low, high) == (None, None) if value is None else low <= value <= high > low, (
                name
            )


@pytest.mark.parametrize("labels", [None, range(2), range(500)])
def test_one_perfect_row_proves_little(labels):
    low, high = ends(count({"y": [1], "p": [1]}, labels=labels), "accuracy")
    assert low < 0.3
    assert high == 1


def test_intervals_are_seeded_and_do_not_depend_on_row_order():
    log = random_log(0)
    one, shuffled = (count(rows, by="g") for rows in (log, log.reverse()))
    assert one.score(ci=0.95).equals(shuffled.score(ci=0.95))
    assert not one.score(ci=0.95).equals(one.score(ci=0.95, seed=1))
    one, shuffled = (count(rows, by="g", weight="w", stake="s") for rows in (log, log.reverse()))
    assert_frame_equal(one.score(costs=COSTS, ci=0.95), shuffled.score(costs=COSTS, ci=0.95))


@pytest.mark.parametrize("name", ["accuracy", "recall[1]", "recall[>0]"])
@pytest.mark.parametrize("ci", [0.5, 0.99])
def test_a_share_gets_jeffreys_interval(name, ci):
    counts = count({"y": [1] * 20, "p": [1] * 15 + [0] * 5}, labels=[0, 1])
    assert ends(counts, name, ci=ci) == pytest.approx(stats.beta(15.5, 5.5).interval(ci), abs=0.015)


def test_a_rare_class_of_many_is_not_taken_as_certain():
    counts = count({"y": [7] * 3 + [0] * 900, "p": [7] * 3 + [0] * 900}, labels=range(100))
    assert ends(counts, "recall[7]") == pytest.approx(
        (stats.beta(3.5, 0.5).ppf(0.025), 1), abs=0.06
    )


def test_a_declared_class_that_never_occurs_brings_its_whole_range():
    log = pl.DataFrame({"y": [0, 0, 1, 1] * 5000, "p": [0, 1, 0, 1] * 5000})
    assert ends(count(log, labels=range(4)), "macro_recall") == pytest.approx(
        (0.25, 0.75), abs=0.01
    )
    assert np.ptp(ends(count(log, labels=range(4)), "weighted_f1")) < 0.02


@pytest.mark.parametrize("name", NAMES)
def test_a_well_filled_interval_is_the_normal_one_around_its_value(name):
    rng = np.random.default_rng(0)
    joint = random_confusion(rng, 4, rare=False)
    log = drawn(rng, joint, 4000, 150)
    scores = am.count(log, truth="truth", pred="pred", by="log").score(name, costs=COSTS, ci=0.95)
    value, low, high = scores[:, -3:]
    for reach in (value - low, high - value):
        assert reach.mean() == pytest.approx(1.96 * value.std(), rel=0.2)


def test_weights_count_by_their_effective_size_not_their_scale():
    log = random_log(3, rows=400)
    plain = ends(count(log), "accuracy")
    assert ends(count(log, weight=pl.lit(1000.0)), "accuracy") == pytest.approx(plain)
    few = ends(
        count(log, weight=pl.when(pl.int_range(pl.len()) < 25).then(1).otherwise(1e-9)), "accuracy"
    )
    assert np.ptp(few) == pytest.approx(np.ptp(ends(count(log.head(25)), "accuracy")), rel=0.15)


def test_the_spread_of_a_staked_cost_is_that_of_its_rows():
    log = random_log(3, rows=20_000).with_columns(s=pl.col("s") ** 2 * pl.col("w"))
    loss, w = log.select(am.row_cost("p", "y", COSTS, stake="s"), "w").to_numpy().T
    error = np.sqrt(((w * (loss - np.average(loss, weights=w))) ** 2).sum()) / w.sum()
    counts = count(log, weight="w", stake="s")
    low, high = ends(counts, "mean_cost", costs=COSTS, ci=0.99)
    assert (high - low) / 2 == pytest.approx(2.576 * error, rel=0.07)
    assert ends(counts, "cost", costs=COSTS, ci=0.99) == pytest.approx(
        (low * w.sum(), high * w.sum())
    )


@pytest.mark.parametrize(("classes", "rows", "weighted"), [(6, 30, False), (10, 100, True)])
def test_coverage_with_rare_classes(classes, rows, weighted):
    rng = np.random.default_rng(1)
    found = coverage.coverage(rng, classes, rows, 50, rare=True, weighted=weighted)
    assert found["covered"].min() >= 0.9
    assert found.filter(metric="macro_f1")["width"].item() < 0.75


@pytest.mark.parametrize("rows", [200, 2000])
def test_an_error_that_was_not_seen_is_not_taken_to_be_cheap(rows):
    covered, _, passes = coverage.dear_error(np.random.default_rng(1), 10, rows, 300)
    assert covered >= 0.92
    assert passes <= 0.03


def test_a_segment_without_scored_rows_has_no_interval():
    counts = count({"g": [1, 2], "y": [None, 1], "p": [1, 1]}, by="g")
    assert counts.score("accuracy", ci=0.95).row(0) == (1, 0, 1, None, None, None)
    assert counts.filter(pl.col("g") == 1).score("macro_f1", ci=0.95).row(0)[3:] == (None,) * 3
    assert counts.filter(pl.col("g") == 9).score("macro_f1", ci=0.95).is_empty()


@pytest.mark.parametrize("options", [{"ci": 95}, {"ci": 0}, {"ci": True}, {"ci": 0.9, "seed": -1}])
def test_bad_levels_and_seeds(options):
    with pytest.raises(am.AggMetricsError, match=f"`{list(options)[-1]}` must"):
        count(random_log(0)).score(**options)


@pytest.mark.parametrize(("rows", "selected"), [(30, 0), (30, 1), (30, 29), (300, 3)])
def test_a_selection_rate_has_the_interval_of_any_other_share(rows, selected):
    log = pl.DataFrame({"y": 1, "p": [1] * selected + [0] * (rows - selected)})
    counts = am.count(log, truth="y", pred="p", labels=[0, 1])
    ours, recall = (
        counts.score(name, ci=0.95).row(0)[-2:] for name in ("selection_rate[1]", "recall[1]")
    )
    assert ours == pytest.approx(recall, rel=0.25)


def test_the_worst_of_small_classes_and_rare_errors_in_clusters_are_covered():
    assert worst_of_small_classes(np.random.default_rng(0), 40) >= 0.92
    assert rare_clustered_errors(np.random.default_rng(0), 1_000) >= 0.9
