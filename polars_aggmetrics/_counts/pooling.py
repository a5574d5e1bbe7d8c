"""Adding counts: to fewer keys, across tables, and over trailing windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from .._definitions.arguments import check_columns
from .._definitions.errors import AggMetricsError
from .._definitions.labels import Scale
from .._definitions.wording import first_line
from .._expressions.planning import IntoExpr, as_expr
from .._io.paths import READ_ERRORS
from .aligning import align
from .count_table import CountTable, seen_scale
from .request import as_keys, key_names
from .state import BASELINE, PRED, SEGMENT


def rollup(table: CountTable, keys: Sequence[IntoExpr]) -> CountTable:
    """Pool to some of the keys, or to expressions of them."""
    exprs = [key for key in keys if isinstance(key, pl.Expr)]
    table.check_keys([key for key in keys if not isinstance(key, pl.Expr)])
    if not any(isinstance(key, str) and key == table.window for key in keys):
        table.check_disjoint("rolling them up over it")
    if not exprs:
        return table.with_cells(table.frame, list(map(str, keys)))
    table.check_keys(list({name for expr in exprs for name in expr.meta.root_names()}))
    segments = table.segments.drop(SEGMENT).lazy() if table.keys else pl.LazyFrame(height=1)
    try:
        names = key_names(segments, as_keys(keys))
        coarser = segments.with_columns(keys).select(names).collect()
    except READ_ERRORS as error:
        raise AggMetricsError(f"Cannot work out the keys: {first_line(error)}") from error
    return table.with_cells(table.numbered.hstack(coarser[table.numbered[SEGMENT]]), names)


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


def candidate_only(table: CountTable) -> CountTable:
    """The plain counts within paired ones."""
    if not table.state.paired:
        return table
    state = replace(table.state, paired=False)
    frame = state.pool(table.frame, table.keys)
    scale = table.scale if table.declared else seen_scale(state, frame, "the candidate")
    return replace(table, state=state, frame=frame, scale=scale)


def baseline_only(table: CountTable) -> CountTable:
    """The baseline's plain counts, on the rows that the candidate has scored too."""
    state = replace(table.state, paired=False)
    frame = table.frame.with_columns(pl.when(pl.col(PRED).is_not_null()).then(BASELINE).alias(PRED))
    return replace(table, state=state, frame=state.pool(frame, table.keys))


def with_labels(table: CountTable, scale: Scale) -> CountTable:
    """With labels declared after the counting."""
    return merge([table, replace(table, frame=table.frame.clear(), scale=scale, declared=True)])


def merge(tables: Sequence[CountTable]) -> CountTable:
    if len(tables) == 1:
        return tables[0]
    for table in tables:
        table.check_disjoint("merging them")
    first, *_ = aligned = align(tables, "merge")
    return first.with_cells(pl.concat(table.frame for table in aligned), first.keys)
