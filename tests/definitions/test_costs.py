import pickle
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from support import P

import polars_aggmetrics as am


def test_constructors_price_steps_along_the_labels():
    labels = [10, 20, 50]
    assert am.CostMatrix.zero_one(labels).to_numpy()[0].tolist() == [0, 1, 1]
    assert am.CostMatrix.absolute(labels).to_numpy()[2].tolist() == [2, 1, 0]
    assert am.CostMatrix.squared(labels).to_numpy()[0].tolist() == [0, 1, 4]
    assert am.CostMatrix.asymmetric(labels, over=3, under=1).to_numpy()[1].tolist() == [1, 0, 3]


def test_from_pairs():
    pairs = {("b", "a"): 7, ("a", "b"): 2, ("a", "a"): -1}
    assert am.CostMatrix.from_pairs(pairs, ["a", "b"]) == am.CostMatrix(
        [[-1, 2], [7, 0]], ["a", "b"]
    )
    assert am.CostMatrix.from_pairs(pairs).labels == ("b", "a")
    assert am.CostMatrix.from_pairs({(1, 0): 1, (0, 1): 2}).labels == (0, 1)


def test_it_is_an_immutable_value():
    values = np.array([[0.0, 2], [7, 0]])
    costs = am.CostMatrix(values, np.array([3, 4]))
    values[0, 1] = costs.to_numpy()[1, 0] = 99
    assert costs.to_frame().rows() == [(3, 3, 0), (3, 4, 2), (4, 3, 7), (4, 4, 0)]
    with pytest.raises(AttributeError):
        costs.labels = (1, 2)
    assert {costs} == {pickle.loads(pickle.dumps(costs))}
    assert costs != am.CostMatrix.zero_one([3, 4])


REVIEW = am.CostMatrix([[0, 9, 1], [20, 0, 1]], ["ok", "bad"], actions=["ok", "bad", "review"])


def test_actions_are_decided_and_priced(run):
    frame = pl.DataFrame(
        {"y": ["ok", "bad", "ok"], "proba": [[0.99, 0.01], [0.5, 0.5], [0.05, 0.95]]}
    )
    frame = frame.with_columns(p=am.decide("proba", REVIEW))
    assert frame["p"].to_list() == ["ok", "review", "bad"]
    assert run(frame, [P.agg.cost("y", REVIEW), P.agg.cost("y", REVIEW, labels=["bad", "ok"])]) == [
        10,
        10,
    ]
    value, low, high = (
        am.count(frame, truth="y", pred="p").score("cost", costs=REVIEW, ci=0.9).row(0)[2:]
    )
    assert low < value == 10 < high
    numbered = am.CostMatrix([[0, 2], [5, 1]], [0, 1], actions=["pass", "stop"])
    assert run({"y": [1, 1], "p": ["pass", "stop"]}, P.agg.mean_cost("y", numbered)) == 3
    with pytest.raises(
        am.AggMetricsError, match="'p' holds 'wait', which is not among the actions"
    ):
        run({"y": [1], "p": ["wait"]}, P.agg.cost("y", numbered))


def test_from_frame_matches_by_label():
    assert am.CostMatrix.from_frame(REVIEW.to_frame()) == REVIEW
    costs = am.CostMatrix.asymmetric(list("cab"), over=3, under=1)
    errors = costs.to_frame().filter(pl.col("cost") > 0).reverse().rename({"cost": "price"})
    assert am.CostMatrix.from_frame(errors.lazy(), cost="price") == costs
    assert am.CostMatrix.from_frame(errors.to_pandas(), list("cab"), cost="price") == costs


def test_from_tree_counts_edges():
    tree = {"cat": "pet", "dog": "pet", "pet": "animal", "fox": "animal", "animal": None}
    assert am.CostMatrix.from_tree(tree) == am.CostMatrix(
        [[0, 2, 3], [2, 0, 3], [3, 3, 0]], ["cat", "dog", "fox"]
    )
    assert am.CostMatrix.from_tree(tree, ["animal", "pet", "cat"]).to_numpy()[0].tolist() == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize("mode", ["eager", "lazy"])
def test_the_largest_matrix_is_looked_up_without_being_copied_per_row(mode):
    costs = am.CostMatrix.absolute(range(2000))
    frame = pl.DataFrame({"y": np.arange(20_000) % 2000, "p": 0, "g": np.arange(20_000) % 2})
    query = (
        (frame if mode == "eager" else frame.lazy()).group_by("g").agg(P.agg.mean_cost("y", costs))
    )
    assert query.lazy().sort("g").collect()["p_mean_cost"].to_list() == [999, 1000]
    assert "2,000 x 2,000" in repr(costs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: am.CostMatrix([[0, 1]], [0, 1]), r"shape \(1, 2\)"),
        (lambda: am.CostMatrix([[0, 1], [1]], [0, 1]), "equal length"),
        (lambda: am.CostMatrix([[0, "x"], [1, 0]], [0, 1]), "table of numbers"),
        (lambda: am.CostMatrix([[0, np.inf], [1, 0]], [0, 1]), "finite, got inf"),
        (lambda: am.CostMatrix([[0, None], [1, 0]], [0, 1]), "finite, got nan"),
        (lambda: am.CostMatrix(pl.DataFrame({"a": [0]}), ["a"]), "labels would be ignored"),
        (lambda: am.CostMatrix.absolute(range(2001)), "limit is 2,000"),
        (lambda: am.CostMatrix.asymmetric([0, 1], over=np.nan, under=1), "`over`"),
        (lambda: am.CostMatrix.from_pairs({(0, 1): 1}), r"pairs \[\(1, 0\)\]"),
        (lambda: am.CostMatrix.from_pairs({(0, 5): 1}, [0, 1]), "names 5"),
        (lambda: am.CostMatrix.from_pairs({0: 1}), "mapping"),
        (lambda: am.CostMatrix([[0, 1], [1, 0]], [0, 1], actions=list("abc")), "actions"),
        (lambda: am.CostMatrix.from_frame(REVIEW.to_frame()[[0, 0]]), "more than once"),
        (lambda: am.CostMatrix.from_frame(REVIEW.to_frame(), cost="costs"), "Did you mean 'cost'"),
        (lambda: am.CostMatrix.from_frame(REVIEW.to_frame().with_columns(cost=None)), "finite"),
        (lambda: am.CostMatrix.from_tree({"a": "b", "b": "a"}), "cycle"),
        (lambda: am.CostMatrix.from_tree({"a": "b", "b": "c", "c": "b"}), "cycle"),
        (lambda: am.CostMatrix.from_tree({"a": "x", "b": "y"}), "several roots"),
        (lambda: am.CostMatrix.from_tree({"a": "x"}, ["a", "z"]), "'z' is not in the tree"),
        (lambda: REVIEW.bayes_threshold(), "2 x 2"),
        (lambda: am.CostMatrix([[1, 0], [0, 1]], [0, 1]).bayes_threshold(), "no threshold"),
    ],
)
def test_bad_matrices(call, message):
    with pytest.raises(am.AggMetricsError, match=message):
        call()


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


def test_a_cost_matrix_stays_read_only_and_bounded():
    copy = pickle.loads(pickle.dumps(am.CostMatrix.absolute(range(2))))
    with suppress(ValueError):
        copy.to_numpy()[0, 1] = 9
    assert copy == am.CostMatrix.absolute(range(2))
    with pytest.raises(am.AggMetricsError, match="limit is 2,000"):
        P.agg.cost("y", np.zeros((2001, 2001)))
