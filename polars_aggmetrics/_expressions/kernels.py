"""Row-by-row work on probabilities in NumPy, a batch at a time.

One matrix product is faster than a dot product per class, and the query still streams.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from .inputs.checks import guard_rows
from .inputs.distributions import Distribution, check_values

if TYPE_CHECKING:
    from .._definitions.arrays import Floats

_CELLS_AT_ONCE = 100_000
"""Few enough to stay in the processor's cache."""

Kernel: TypeAlias = Callable[..., Any]
"""Takes probabilities with a row per class and a column per row of the log, then any other inputs.
Its result has the log's rows along its last axis."""


def by_kernel(given: Distribution, kernel: Kernel, dtype: pl.DataType, *others: pl.Expr) -> pl.Expr:
    """The kernel's result for each row, which is null where the probabilities are missing."""
    inputs = [guard_rows(given.array, given.shape_checks), *others]
    return pl.map_batches(
        inputs, partial(_run, given.name, kernel, dtype), dtype, is_elementwise=True
    )


def by_kernel_of_score(
    score: pl.Expr, kernel: Kernel, dtype: pl.DataType, *others: pl.Expr
) -> pl.Expr:
    """The same for one score of any size, which the kernel gets as an array of one row."""
    return pl.map_batches(
        [pl.concat_arr(score), *others],
        partial(_run, None, kernel, dtype),
        dtype,
        is_elementwise=True,
    )


def earliest_within(values: Floats, limit: Floats) -> Any:
    """Per column, the first row whose value is at most the limit."""
    import numpy as np

    # Counting the leading misses is several times faster than `argmax` along this axis.
    first, searching = np.zeros(len(limit), np.int16), np.ones(len(limit), bool)
    for row in values[:-1]:
        searching &= row > limit
        first += searching
    return first


def _run(
    name: str | None, kernel: Kernel, dtype: pl.DataType, inputs: Sequence[pl.Series]
) -> pl.Series:
    import numpy as np

    rows = 0 if min(map(len, inputs)) == 0 else max(map(len, inputs))
    if not rows:
        return pl.Series(dtype=dtype)
    probabilities, *others = (
        each if len(each) == rows else each.new_from_index(0, rows) for each in inputs
    )
    step = max(_CELLS_AT_ONCE // probabilities.dtype.size, 64)  # type: ignore[attr-defined]
    results, missing = [], []
    for first in range(0, rows, step):
        batch = probabilities.slice(first, step)
        table = batch.to_numpy()
        with np.errstate(invalid="ignore", over="ignore"):
            totals = table @ np.ones(table.shape[1])
            if batch.has_nulls():  # what lies under a null row is arbitrary
                table = np.where(batch.is_null().to_numpy()[:, None], np.nan, table)
                totals = table.sum(1)
            if name is not None:
                check_values(name, table, totals)
            results.append(
                kernel(table.T, *(each.slice(first, step).to_numpy() for each in others))
            )
        missing.append(np.isnan(totals))
    found, absent = pl.Series(np.concatenate(results, -1).T).cast(dtype), np.concatenate(missing)
    if not absent.any():
        return found
    return pl.select(pl.when(pl.Series(~absent)).then(found)).to_series()
