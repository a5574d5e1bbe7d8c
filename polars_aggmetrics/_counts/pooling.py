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
from .state import BASELINE, CANDIDATE, MODEL, PAIRED_BASELINE, PRED, SEGMENT


def rollup(table: CountTable, keys: Sequence[IntoExpr]) -> CountTable:
    """Pool to some of the keys, or to expressions of them."""
    exprs = [key for key in keys if isinstance(key, pl.Expr)]
    table.check_keys([key for key in keys if not isinstance(key, pl.Expr)])
    if not any(isinstance(key, str) and key == table.window for key in keys):
        table.check_disjoint("rolling them up over it")
    if not exprs:
        return table.pooled(list(map(str, keys)))
    table.check_keys(list({name for expr in exprs for name in expr.meta.root_names()}))
    segments = table.segments.drop(SEGMENT).lazy() if table.keys else pl.LazyFrame(height=1)
    try:
        names = key_names(segments, as_keys(keys))
        coarser = segments.with_columns(keys).select(names).collect()
    except READ_ERRORS as error:
        raise AggMetricsError(f"Cannot work out the keys: {first_line(error)}") from error
    return regrouped(table, coarser)


def regrouped(table: CountTable, new_keys: pl.DataFrame) -> CountTable:
    """Pooled to other keys, which are given with a row per segment."""

    def rekeyed(frame: pl.DataFrame) -> pl.DataFrame:
        numbered = table.number(frame)
        return numbered.hstack(new_keys[numbered[SEGMENT]])

    return table.changed(rekeyed).pooled(new_keys.columns)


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
    kept = table.segments[list(segments)]
    return table.changed(lambda frame: kept.join(table.number(frame), on=SEGMENT).drop(SEGMENT))


def candidate_only(table: CountTable) -> CountTable:
    """The plain counts within paired ones."""
    if not table.state.paired:
        return table
    alone = _unpaired(table, CANDIDATE)
    return (
        alone
        if table.declared
        else replace(alone, scale=seen_scale(alone.state, alone.frame, "the candidate"))
    )


def baseline_only(table: CountTable) -> CountTable:
    """The baseline's plain counts, on the rows that the candidate has scored too."""
    sums = [each.name for each in table.state.sums if each.name.startswith("_baseline_")]
    frame = table.frame.with_columns(
        pl.when(pl.col(PRED).is_not_null()).then(BASELINE).alias(PRED),
        *(pl.col(name).alias(name.removeprefix("_baseline")) for name in sums),
    )
    return _unpaired(replace(table, frame=frame), PAIRED_BASELINE)


def _unpaired(table: CountTable, model: int) -> CountTable:
    scores, histograms = table.state.scores, table.histograms
    state = replace(table.state, paired=False, scores=scores and replace(scores, paired=False))
    if histograms is not None:
        own = histograms.filter(pl.col(MODEL) == model)
        histograms = own.with_columns(pl.lit(CANDIDATE, pl.Int8).alias(MODEL))
    return replace(table, state=state, histograms=histograms).pooled()


def with_labels(table: CountTable, scale: Scale) -> CountTable:
    """With labels declared after the counting."""
    return merge([table, table.changed(pl.DataFrame.clear, scale=scale, declared=True)])


def merge(tables: Sequence[CountTable]) -> CountTable:
    if len(tables) == 1:
        return tables[0]
    for table in tables:
        table.check_disjoint("merging them")
    first, *others = align(tables, "merge")
    return first.stacked(others)


def update(table: CountTable, newer: CountTable) -> CountTable:
    """`newer`'s segments in place of the table's own, and the table's other segments."""
    for each in (table, newer):
        each.check_disjoint("updating them")
    table, newer = align([table, newer], "update")
    if not table.keys:
        return newer
    stale = newer.segments.drop(SEGMENT)
    kept = table.changed(lambda frame: frame.join(stale, table.keys, "anti", nulls_equal=True))
    both = kept.stacked([newer])
    return (
        both
        if both.declared or both.multilabel
        else replace(both, scale=seen_scale(both.state, both.frame, "the counts"))
    )
