"""Counting Parquet files on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import polars as pl

from .._definitions.errors import AggMetricsError, require
from .counting import Request
from .parquet import ParquetFiles
from .paths import is_url, reading
from .pooling import merge
from .sources import Source
from .table import CountTable

ROWS_PER_TASK = 4_000_000
"""A file with more rows is split at row groups."""
_MERGED_AT_ONCE = 8

Counter = Callable[[Source, Request], CountTable]


def count_on(client: Any, counter: Counter, source: Source, request: Request) -> CountTable:
    distributed = require("distributed", "dask")
    if not isinstance(client, distributed.Client):
        raise AggMetricsError(f"`client` must be a Dask Client, got {type(client).__name__}.")
    if source.files is None:
        raise AggMetricsError("With `client`, `source` must be Parquet paths, folders or globs.")
    for expr in request.exprs:
        _check_row_by_row(source.frame, expr)
    counter(replace(source, frame=source.frame.clear()), request)  # fail here if it can be known
    futures = [
        client.submit(_count_piece, counter, *piece, request, pure=False)
        for piece in _pieces(source.files)
    ]
    while len(futures) > 1:
        futures = [
            client.submit(merge, futures[first : first + _MERGED_AT_ONCE], pure=False)
            for first in range(0, len(futures), _MERGED_AT_ONCE)
        ]
    merged: CountTable = futures[0].result()
    return merged


def _check_row_by_row(frame: pl.LazyFrame, expr: pl.Expr) -> None:
    """An expression such as a rank would come out differently in each piece.

    Polars moves a slice ahead of an expression exactly when that works row by row.
    """
    rows = pl.DataFrame(schema=frame.collect_schema()).clear(3).lazy()
    if "SLICE" in rows.select(expr).slice(1, 1).explain().partition("\n")[0]:
        raise AggMetricsError(
            f"With `client`, each worker sees only some rows, but {expr} depends on other rows "
            "than its own. Use expressions that work row by row."
        )


def _pieces(files: ParquetFiles) -> Iterator[tuple[ParquetFiles, int, int]]:
    """Each task's file, first row and number of rows."""
    for path, schema in files.files:
        one, first = replace(files, files=[(path, schema)]), 0
        *ends, last = accumulate(_row_groups(one, path), initial=0)
        for end in ends:
            if end - first >= ROWS_PER_TASK:
                yield one, first, end - first
                first = end
        yield one, first, last - first


def _row_groups(file: ParquetFiles, path: str) -> list[int]:
    if is_url(path):  # Polars reads remote files but does not tell their row groups
        with reading(path):
            whole, rest = divmod(file.scan().select(pl.len()).collect().item(), ROWS_PER_TASK)
        return [ROWS_PER_TASK] * whole + [rest]
    import pyarrow.parquet as pq

    footer = pq.read_metadata(path)
    return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]


def _count_piece(
    counter: Counter, file: ParquetFiles, first: int, rows: int, request: Request
) -> CountTable:
    return counter(Source(file.scan().slice(first, rows), files=file), request)
