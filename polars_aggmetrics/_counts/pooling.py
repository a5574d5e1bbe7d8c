"""Adding counts: to fewer keys, across tables, and over trailing windows."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from .._definitions.arguments import check_columns
from .._definitions.errors import AggMetricsError, AggMetricsWarning
from .._definitions.labels import Scale
from .._definitions.wording import first_line
from .._expressions.planning import IntoExpr, as_expr
from .._io.paths import READ_ERRORS
from .aligning import align
from .count_table import CountTable, seen_scale
from .request import as_keys, key_names
from .state import (
    BASELINE,
    CANDIDATE,
    MODEL,
    MODEL_KEY,
    OTHERS,
    PAIRED_BASELINE,
    PAIRED_CANDIDATE,
    PRED,
    SEGMENT,
    State,
    sums_of_loss,
)


def rollup(table: CountTable, keys: Sequence[IntoExpr]) -> CountTable:
    """Pool to some of the keys, or to expressions of them."""
    names = [
        key.meta.output_name() if isinstance(key, pl.Expr) else key
        for key in keys
        if table.state.models
    ]
    if table.state.models and MODEL_KEY not in names:  # each model has every row
        keys = [*keys, MODEL_KEY]
    exprs = [key for key in keys if isinstance(key, pl.Expr)]
    table.check_keys([key for key in keys if not isinstance(key, pl.Expr)])
    if not any(isinstance(key, str) and key == table.window for key in keys):
        table.check_disjoint("rolling them up over it")
    if not exprs:
        return table if tuple(keys) == table.keys else table.pooled(list(map(str, keys)))
    table.check_keys(list({name for expr in exprs for name in expr.meta.root_names()}))
    plain = [key.meta.undo_aliases() for key in as_keys(keys)]
    is_renaming = all(key.meta.is_column() for key in plain) and not table.state.models
    segments = table.segments.drop(SEGMENT).lazy() if table.keys else pl.LazyFrame(height=1)
    try:
        coarser = segments.with_columns(keys).select(key_names(segments, as_keys(keys))).collect()
    except READ_ERRORS as error:
        raise AggMetricsError(f"Cannot work out the keys: {first_line(error)}") from error
    if table.state.models and not coarser[MODEL_KEY].equals(table.segments[MODEL_KEY]):
        raise AggMetricsError(
            f"The key {MODEL_KEY!r} cannot be changed, as models share their rows."
        )
    if is_renaming and tuple(key.meta.output_name() for key in plain) == table.keys:
        return _renamed(table, dict(zip(table.keys, coarser.columns, strict=True)))
    return regrouped(table, coarser)


def _renamed(table: CountTable, names: dict[str, str]) -> CountTable:
    bins = None if table.histograms is None else table.histograms.rename(names)
    keys = tuple(names.values())
    renamed = replace(table, frame=table.frame.rename(names), histograms=bins, keys=keys)
    return renamed.with_other_views(partial(_renamed, names=names))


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
    return one_model(table, PRED, _unpaired(table.state), table.keys)


def one_model(table: CountTable, side: str, state: State, keys: Sequence[str]) -> CountTable:
    """One side of paired counts as counts of that state, on all the rows that it answered."""
    other = PRED if side == BASELINE else BASELINE
    frame = table.frame.with_columns(
        pl.col(other).is_not_null().alias(OTHERS), *_as_candidate(table.state, side)
    )
    histograms = _histograms_of(table, CANDIDATE if side == PRED else PAIRED_BASELINE)
    clusterings = tuple(each.of(PRED).changed(candidate_only) for each in table.clusterings)
    alone = replace(table, state=state, frame=frame, histograms=histograms, clusterings=clusterings)
    alone = alone.pooled(keys)
    if table.declared:
        return alone
    return replace(alone, scale=seen_scale(alone.state, alone.frame, "the candidate"))


def without_model_key(table: CountTable) -> CountTable:
    """Of counts in which one of several models is left. Blocks of mere rows are pooled."""

    def plain(view: CountTable) -> CountTable:
        return replace(
            view, state=replace(view.state, models=(), among_others=False)
        ).with_other_views(plain)

    table.check_one_model("This")
    return plain(table).pooled([key for key in table.keys if key != MODEL_KEY])


def on_shared_rows(table: CountTable, side: str = PRED) -> CountTable:
    """One model's plain counts, in which the rows that another did not answer are unscored."""
    frame, bins = table.frame, table.histograms
    if table.state.paired:
        both = pl.col(PRED).is_not_null() & pl.col(BASELINE).is_not_null()
        frame = frame.with_columns(both.alias(OTHERS), *_as_candidate(table.state, side))
        bins = _histograms_of(table, PAIRED_CANDIDATE if side == PRED else PAIRED_BASELINE)
    elif not table.state.among_others:
        return table
    alone = replace(
        table,
        state=replace(_unpaired(table.state), among_others=False),
        frame=frame.with_columns(pl.when(OTHERS).then(PRED).alias(PRED)),
        histograms=None if bins is None else bins.filter(OTHERS),
        clusterings=(),
        baseline=None,
    )
    if table.state.paired or not frame[OTHERS].all():
        alone = alone.pooled()
    shared = partial(on_shared_rows, side=side)
    return replace(alone, clusterings=tuple(c.of(side).changed(shared) for c in table.clusterings))


def baseline_of(table: CountTable) -> CountTable | None:
    """The baseline's plain counts, on the rows that the candidate has answered too."""
    if table.baseline is not None:
        return on_shared_rows(table.baseline)
    return on_shared_rows(table, BASELINE) if table.state.paired else None


def _unpaired(state: State) -> State:
    return replace(state, paired=False, scores=state.scores and replace(state.scores, paired=False))


def _as_candidate(state: State, side: str) -> list[pl.Expr]:
    """The columns of one side, under the candidate's names."""
    losses = state.scores.losses if state.scores and state.paired_scores else ()
    return [
        pl.col(side).alias(PRED),
        *(
            pl.col(own.name).alias(candidates.name)
            for loss in losses
            for own, candidates in zip(sums_of_loss(loss, side), sums_of_loss(loss), strict=True)
        ),
    ]


def _histograms_of(table: CountTable, model: int) -> pl.DataFrame | None:
    if table.histograms is None:
        return None
    own = table.histograms.filter(pl.col(MODEL) == model)
    return own.with_columns(pl.lit(CANDIDATE, pl.Int8).alias(MODEL), pl.lit(True).alias(OTHERS))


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


@dataclass(frozen=True)
class Merging:
    """Tables that are known to merge. They wait, so that a long sum takes linear time.

    Attributes:
        tables: The first holds what has been merged so far.
        specimen: One cell with the labels and dtypes of them all, to check the next against.
    """

    tables: tuple[CountTable, ...]
    specimen: CountTable

    @classmethod
    def of(cls, table: CountTable) -> Merging:
        return cls((table,), _specimen(table))

    def plus(self, other: Merging) -> Merging:
        specimen = _specimen(merge([self.specimen, other.specimen]))
        both = Merging((*self.tables, *other.tables), specimen)
        merged, *waiting = (table.frame.height for table in both.tables)
        return Merging((both.merged(),), specimen) if sum(waiting) > 3 * merged else both

    def merged(self) -> CountTable:
        with warnings.catch_warnings(action="ignore", category=AggMetricsWarning):  # `plus` warned
            return merge(self.tables)


def _specimen(table: CountTable) -> CountTable:
    frame = table.frame.select(pl.all().drop_nulls().first()).head(table.frame.height)
    bins = None if table.histograms is None else table.histograms.clear()
    return replace(table, frame=frame, histograms=bins)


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
