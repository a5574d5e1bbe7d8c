"""Whatever a caller passes as data, as a LazyFrame that has the columns it needs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import polars as pl

from .._definitions.errors import AggMetricsError, check_columns, listed, nearest, preview, repeated
from .._definitions.labels import Scale, as_scale
from .._expressions.planning import IntoExpr, as_expr
from .parquet import ParquetFiles, open_parquet
from .paths import READ_ERRORS, StorageOptions, first_line, is_paths, list_files, partitions
from .table import RESERVED

By: TypeAlias = IntoExpr | Iterable[IntoExpr]


@dataclass(frozen=True)
class Source:
    """Rows to count.

    Attributes:
        frame: The rows.
        orders: The order of each column that came as ordered categories.
        cheap_head: Whether the first rows can be read without running a whole query.
        files: The Parquet files, if that is what the rows are.
    """

    frame: pl.LazyFrame
    orders: dict[str, Scale] = field(default_factory=dict)
    cheap_head: bool = True
    files: ParquetFiles | None = None

    @contextmanager
    def querying(self) -> Iterator[None]:
        """Give a query's failure as our own error, naming the file if one is to blame."""
        try:
            yield
        except READ_ERRORS as error:
            if self.files:
                self.files.name_the_unreadable()
            raise AggMetricsError(f"The data could not be read: {first_line(error)}") from error


def as_keys(by: By | None) -> list[pl.Expr]:
    return [] if by is None else [as_expr(key, "by") for key in listed(by)]


def key_names(frame: pl.LazyFrame, keys: Sequence[pl.Expr]) -> tuple[str, ...]:
    names = [name for key in keys for name in frame.select(key).collect_schema()]
    if twice := repeated([*names, *RESERVED]):
        raise AggMetricsError(
            f"`by` cannot have two keys called {twice[0]!r}, nor use the names "
            f"{preview(RESERVED)}. Rename one with `.alias(...)`."
        )
    return tuple(names)


def open_source(
    source: Any,
    exprs: Iterable[pl.Expr],
    storage_options: StorageOptions = None,
    *,
    in_every_file: Iterable[pl.Expr] = (),
) -> Source:
    """Open `source` for a query that evaluates `exprs`."""
    exprs = list(exprs)
    named = {name for expr in exprs for name in expr.meta.root_names()}
    wanted = None if any(expr.meta.has_multiple_outputs() for expr in exprs) else named
    if is_paths(source):
        files = open_parquet(list_files(source, storage_options), wanted, storage_options)
        check_columns(
            named, {name for path, own in files.files for name in (*own, *partitions(path))}
        )
        for name in (name for expr in in_every_file for name in expr.meta.root_names()):
            for path, own in files.files:
                if name not in own and name not in files.hive:
                    raise AggMetricsError(
                        f"{path!r} has no column {name!r}, unlike other files.{nearest(name, own)}"
                    )
        return Source(files.scan(), files=files)
    opened = _in_memory(source, lambda names: _chosen(names, named, wanted))
    with opened.querying():
        check_columns(named, opened.frame.collect_schema())
    return opened


def _chosen(names: Sequence[str], named: set[str], wanted: set[str] | None) -> list[str]:
    check_columns(named, names)
    return [name for name in names if wanted is None or name in wanted]


def _in_memory(source: Any, choose: Callable[[Sequence[str]], list[str]]) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, pl.DataFrame):
        return Source(source.lazy())
    if isinstance(source, pl.LazyFrame):
        return Source(source, cheap_head=_is_plain_scan(source))
    import pyarrow as pa

    pandas, datasets = sys.modules.get("pandas"), sys.modules.get("pyarrow.dataset")
    if datasets and isinstance(source, datasets.Dataset):
        return Source(pl.scan_pyarrow_dataset(source), cheap_head=False)
    try:
        if pandas and isinstance(source, pandas.DataFrame):
            index = [name for name in source.index.names if name and name not in source.columns]
            flat = (source.reset_index(index) if index else source).rename(columns=str)
            table = pa.Table.from_pandas(flat[choose(list(flat))], preserve_index=False)
        elif hasattr(source, "__arrow_c_stream__"):
            table = pa.table(source)
        else:
            raise AggMetricsError(
                "`source` must be a Polars, pandas or Arrow table, or a Parquet path, folder or "
                f"glob, got {type(source).__name__}."
            )
    except pa.ArrowException as error:
        raise AggMetricsError(f"The data could not be read: {error}") from error
    return _from_arrow(table.select(choose(table.column_names)))


def _is_plain_scan(frame: pl.LazyFrame) -> bool:
    try:
        return frame.explain(optimized=False).startswith(("Parquet SCAN", "DF ["))
    except READ_ERRORS:
        return False  # the query itself will report it


def _from_arrow(table: Any) -> Source:
    import pyarrow as pa

    columns, orders = [], {}
    for name, column in zip(table.column_names, table.unify_dictionaries().columns, strict=True):
        categorical = pa.types.is_dictionary(column.type)
        values = column.cast(column.type.value_type) if categorical else column
        series = pl.Series(name, values)
        if categorical and column.type.ordered and column.num_chunks:
            categories = column.chunk(0).dictionary.to_pylist()
            if series.dtype == pl.String:
                series = series.cast(pl.Enum(categories))
            elif series.dtype.is_numeric() and categories:
                orders[name] = as_scale(categories, name)
        columns.append(series)
    return Source(pl.DataFrame(columns).lazy(), orders)
