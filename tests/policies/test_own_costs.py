"""Fixed costs, stakes in decisions, and capacity."""

import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from support import close

import polars_aggmetrics as am

COSTS = am.CostMatrix(
    [[0, 0.1, 0], [0.5, 0, 0.05]], ["ok", "bad"], ["pass", "block", "review"], [0, 0, 4]
)


def loans(seed=0, rows=400):
    rng = np.random.default_rng(seed)
    p = rng.beta(1, 3, rows)
    columns = {
        "y": np.where(rng.random(rows) < p, "bad", "ok"),
        "q": p,
        "s": rng.gamma(1, 100, rows),
    }
    return pl.DataFrame({**columns, "day": np.arange(rows) % 2, "w": rng.random(rows)})


def expected(log):
    q = log.select(1 - pl.col("q"), p="q").to_numpy()
    return q @ COSTS.to_numpy() * log["s"].to_numpy()[:, None] + q @ COSTS.fixed


def test_a_row_costs_its_stake_times_the_value_plus_the_fixed_part(run):
    log = loans().with_columns(p=am.decide("q", COSTS, stake="s"))
    action, truth = log["p"].to_physical().to_numpy(), (log["y"] == "bad").to_numpy() * 1
    assert (action == expected(log).argmin(1)).all()
    cost = COSTS.to_numpy()[truth, action] * log["s"].to_numpy() + COSTS.fixed[truth, action]
    found = run(
        log,
        [am.cost("p", "y", COSTS, stake="s", weight="w"), am.expected_cost("q", COSTS, stake="s")],
    )
    assert found == close([cost @ log["w"].to_numpy(), expected(log).min(1).mean()])
    counts = am.count(log, truth="y", proba="q", costs=COSTS, decide=True, stake="s")
    value, low, high = counts.score("mean_cost", costs=COSTS, ci=0.95).row(0)[2:]
    assert value == close(cost.mean())
    assert value - low == pytest.approx(1.96 * cost.std() / 20, rel=0.2)
    assert high > value


def test_fixed_costs_are_stored(tmp_path):
    COSTS.to_frame().write_csv(tmp_path / "c.csv")
    assert am.read_costs(tmp_path / "c.csv") == pickle.loads(pickle.dumps(COSTS)) == COSTS
    assert am.CostMatrix(COSTS.to_numpy(), COSTS.labels, COSTS.actions) != COSTS


@pytest.mark.parametrize(("seed", "capacity"), [(0, 0), (1, 1), (2, 2), (3, 9)])
def test_allocation_against_brute_force(seed, capacity):
    log = loans(seed, rows=12)
    decision = am.allocate("q", COSTS, {"review": capacity}, stake="s").over("day")
    for day in log.lazy().with_columns(p=decision).collect().partition_by("day"):
        costs, rows = expected(day), np.arange(6)
        plans = [
            plan for plan in itertools.product(range(3), repeat=6) if plan.count(2) <= capacity
        ]
        assert (day["p"] == "review").sum() <= capacity
        assert costs[rows, day["p"].to_physical()].sum() == close(
            min(costs[rows, plan].sum() for plan in plans)
        )


def test_ties_go_by_row_order_and_missing_rows_take_no_capacity():
    log = pl.DataFrame({"q": [None, 0.2, 0.2, 0.2], "s": [None, 500, 500, 500]})
    found = log.select(am.allocate("q", COSTS, {"review": 2}, stake="s")).to_series().to_list()
    assert found == [None, "review", "review", "block"]
    with pytest.raises(am.AggMetricsError, match="stake"):
        log.select(am.decide("q", COSTS, stake=-pl.col("s")))


@pytest.mark.parametrize("bad", [None, float("nan"), -1])
def test_a_capacity_that_is_no_number_of_rows_is_refused(bad):
    rows = pl.DataFrame({"p": [0.9, 0.8], "room": pl.Series([bad] * 2, dtype=pl.Float64)})
    with pytest.raises(am.AggMetricsError, match="`capacity` holds"):
        rows.select(am.allocate("p", [[0, 1], [5, 0]], {1: pl.col("room").first()}))
