"""The names that docstring examples use."""

import polars as pl
import pytest

import polars_aggmetrics as am


def example_names():
    wines = pl.DataFrame(
        {
            "shop": ["east", "east", "east", "west", "west", "west"],
            "grade": [1, 1, 2, 2, 3, 3],
            "pred": [1, 2, 2, 3, 3, 1],
            "proba": [
                [0.75, 0.25, 0.0],
                [0.375, 0.5, 0.125],
                [0.125, 0.75, 0.125],
                [0.125, 0.375, 0.5],
                [0.0, 0.125, 0.875],
                [0.5, 0.25, 0.25],
            ],
        }
    )
    costs = am.CostMatrix.asymmetric([1, 2, 3], over=3, under=1)
    counts = am.count(wines, truth="grade", pred="pred", by="shop")
    return {"am": am, "pl": pl, "wines": wines, "costs": costs, "counts": counts}


@pytest.fixture(autouse=True, scope="session")
def _docstring_names(doctest_namespace):
    doctest_namespace.update(example_names())
