"""Adding counts: to fewer keys, across tables, and over trailing windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import polars as pl

from .._definitions.errors import AggMetricsError, check_columns
from .._definitions.labels import Scale
from .._expressions.planning import as_expr
from .aligning import align
from .paths import READ_ERRORS, first_line
from .table import BASELINE, PRED, SEGMENT, TRUTH, CountTable, pool, seen_scale


def rollup(table: CountTable, keys: Sequence[str]) -> CountTable:
    table.check_keys(keys)
    if table.window not in keys:
        table.check_disjoint("rolling them up over it")
    return table.with_cells(table.frame, keys)


def keep(table: CountTable, predicate: pl.Expr) -> CountTable:
    """The segments whose keys and sizes meet the predicate."""
    predicate = as_expr(predicate, "predicate")
    overview = table.overview()
    check_columns(predicate.meta.root_names(), overview.columns)
    try:
        kept = overview.with_row_index(SEGMENT).filter(predicate)[SEGMENT]
    except READ_ERRORS as error:
        raise AggMetricsError(f"Cannot filter by {predicate}: {first_line(error)}") from error
    return keep_numbered(table, kept.to_list())


def keep_numbered(table: CountTable, segments: Sequence[int]) -> CountTable:
    kept = table.segments[list(segments)].join(table.numbered, on=SEGMENT)
    return replace(table, frame=kept.drop(SEGMENT))


def rekeyed(table: CountTable, key: pl.Expr) -> CountTable:
    """With one key coarsened, such as days to weeks."""
    table.check_disjoint("coarsening a key")
    return table.with_cells(table.frame.with_columns(key), table.keys)


def candidate_only(table: CountTable) -> CountTable:
    """The plain counts within those of a paired comparison."""
    if BASELINE not in table.frame:
        return table
    frame = pool(table.frame, [*table.keys, TRUTH, PRED])
    scale = table.scale if table.declared else seen_scale(frame, [TRUTH, PRED], "the candidate")
    return replace(table, frame=frame, scale=scale)


def with_labels(table: CountTable, scale: Scale) -> CountTable:
    """With labels declared after the counting."""
    return merge([table, replace(table, frame=table.frame.clear(), scale=scale, declared=True)])


def rolling(table: CountTable, key: str, period: str | timedelta | int) -> CountTable:
    table.check_keys([key])
    table.check_disjoint("another window")
    dtype = table.frame.schema[key]
    if not (dtype.is_integer() or isinstance(dtype, pl.Date | pl.Datetime)):
        raise AggMetricsError(f"`rolling` needs a date, time or integer key; {key!r} is {dtype}.")
    others = [name for name in table.keys if name != key]
    time = pl.col(key).cast(pl.Int64) if dtype.is_integer() else pl.col(key)
    dated = table.segments.drop_nulls(key).with_columns(time).sort(key)
    span = f"{period}i" if isinstance(period, int) else period
    try:
        windows = dated.rolling(key, period=span, group_by=others or None).agg(SEGMENT)
    except (*READ_ERRORS, TypeError) as error:
        raise AggMetricsError(
            f"`period` must be a positive length such as '7d', or 7 for an integer key, got "
            f"{period!r} for {key!r} of dtype {dtype} ({first_line(error)})."
        ) from error
    members = windows.explode(SEGMENT).with_columns(pl.col(key).cast(dtype))
    undated = table.segments.filter(pl.col(key).is_null())
    cells = pl.concat([members, undated], how="diagonal").join(table.numbered, on=SEGMENT)
    return replace(table.with_cells(cells, table.keys), window=key)


def merge(tables: Sequence[CountTable]) -> CountTable:
    if len(tables) == 1:
        return tables[0]
    for table in tables:
        table.check_disjoint("merging them")
    first, *_ = aligned = align(tables, "merge")
    return first.with_cells(pl.concat(table.frame for table in aligned), first.keys)
