"""The one function that counts a source, for every call and every command."""

from __future__ import annotations

from typing import Any

import polars as pl

from .._definitions.errors import warn
from .._io.log import open_source
from .._io.paths import StorageOptions
from .._io.sources import Source
from .binning import with_histograms
from .blocks import with_row_numbers
from .count_table import CountTable
from .multilabel import count_label_sets
from .on_dask import count_on_dask
from .predicting import with_predictions
from .request import Request
from .single_label import count_labels
from .state import HAS_SCORES, ROWS, SCORED


def count_source(
    source: Any, request: Request, storage_options: StorageOptions = None, client: Any = None
) -> CountTable:
    opened = open_source(source, request.wanted, storage_options)
    if request.state.scores is not None:
        with opened.querying():
            request = with_predictions(opened, request, request.state.scores)
    if client is None:
        table = count_rows(opened, request)
    else:
        table = count_on_dask(client, count_rows, opened, request)
    rows = (
        table.frame.lazy()
        .filter(table.whole_rows)
        .select(
            scored=pl.col(ROWS).filter(SCORED).sum(), unscored=pl.col(ROWS).filter(~SCORED).sum()
        )
    )
    opened.note("counted {:,} scored and {:,} unscored rows".format(*rows.collect().row(0)))
    if table.state.scores and (bare := table.frame.filter(SCORED, ~pl.col(HAS_SCORES))[ROWS].sum()):
        warn(f"{bare:,} rows have a prediction but no score. Metrics of scores leave them out.")
    return table


def count_rows(source: Source, request: Request) -> CountTable:
    if request.state.has_row_blocks:
        source, request = with_row_numbers(source, request)
    with source.querying():
        if request.state.kind == "multilabel":
            return count_label_sets(source, request)
        return with_histograms(count_labels(source, request), source.frame, request)
