"""Read by mypy, never run: the typed ways into the package."""

from typing import assert_type

import polars as pl

import polars_aggmetrics as am

costs = am.CostMatrix.absolute(range(3))
assert_type(am.cost("pred", "truth", costs, stake="price"), pl.Expr)
assert_type(am.col("pred").agg.f1("truth", average="micro"), pl.Expr)
assert_type(am.count("logs/", truth="truth", pred="pred").rollup().score(["mae"]), pl.DataFrame)

# Strict mypy reports an ignore that is not needed, so each of these must be an error.
am.f1("pred", "truth", average="mean")  # type: ignore[arg-type]
am.col("pred").agg.cost("truth")  # type: ignore[call-arg]
am.no_such_function("pred")  # type: ignore[attr-defined]
