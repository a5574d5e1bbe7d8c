"""Polars, pandas and Arrow tables that a caller already holds."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import as_scale
from .paths import READ_ERRORS
from .sources import Source
from .wanted import Wanted


def open_in_memory(source: Any, wanted: Wanted) -> Source:
    if isinstance(source, pl.DataFrame):
        return Source(source.lazy())
    if isinstance(source, pl.LazyFrame):
        return Source(source, rereadable=_is_plain_scan(source))
    import pyarrow as pa

    pandas, datasets = sys.modules.get("pandas"), sys.modules.get("pyarrow.dataset")
    if datasets and isinstance(source, datasets.Dataset):
        return Source(pl.scan_pyarrow_dataset(source), rereadable=False)
    try:
        if pandas and isinstance(source, pandas.DataFrame):
            index = [name for name in source.index.names if name and name not in source.columns]
            flat = (source.reset_index(index) if index else source).rename(columns=str)
            table = pa.Table.from_pandas(flat[wanted.holders(list(flat))], preserve_index=False)
        elif hasattr(source, "__arrow_c_stream__"):
            table = pa.table(source)
        else:
            raise AggMetricsError(
                "`source` must be a Polars, pandas or Arrow table, or a path, folder or glob, got "
                f"{type(source).__name__}."
            )
        return _from_arrow(table.select(wanted.holders(table.column_names)))
    except pa.ArrowException as error:
        raise AggMetricsError(f"The data could not be read: {error}") from error


def _is_plain_scan(frame: pl.LazyFrame) -> bool:
    try:
        return frame.explain(optimized=False).startswith(("Parquet SCAN", "DF ["))
    except READ_ERRORS:
        return False  # the query itself will report it


def _from_arrow(table: Any) -> Source:
    import pyarrow as pa

    columns, orders = [], {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not pa.types.is_dictionary(column.type) or not column.num_chunks:
            columns.append(pl.Series(name, column))
            continue
        dictionaries = [_categories(chunk.dictionary) for chunk in column.chunks]
        series = pl.concat(
            categories.gather(pl.Series(chunk.indices))
            for categories, chunk in zip(dictionaries, column.chunks, strict=True)
        ).alias(name)
        order = _common_order(dictionaries) if column.type.ordered else None
        if order and series.dtype == pl.String:
            series = series.cast(pl.Enum(order))
        elif order and series.dtype.is_numeric():
            orders[name] = as_scale(order, name)
        columns.append(series)
    return Source(pl.DataFrame(columns).lazy(), orders)


def _categories(dictionary: Any) -> pl.Series:
    if getattr(dictionary.type, "extension_name", "").startswith("pandas."):  # as from `pd.cut`
        return pl.Series([str(each) for each in dictionary.to_pandas()], dtype=pl.String)
    return pl.Series(dictionary)


def _common_order(dictionaries: Sequence[pl.Series]) -> list[Any] | None:
    """The longest chunk's order, if every other chunk's is a part of it."""
    longest = max(dictionaries, key=len)
    agree = (longest.filter(longest.is_in(each.implode())).equals(each) for each in dictionaries)
    return longest.to_list() if all(agree) else None
