import pickle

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
    ],
)
def test_bad_matrices(call, message):
    with pytest.raises(am.AggMetricsError, match=message):
        call()
