"""Counting rows that have one true label and one prediction, or two."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from .._definitions.labels import (
    MAX_CLASSES,
    Label,
    Scale,
    as_scale,
    found_scale,
    implied_scale,
    limit_classes,
)
from .._expressions.inputs.checks import guard_rows
from .._expressions.inputs.encoding import (
    Encoded,
    decode,
    encode,
    encode_unlabelled,
    named,
    shared_kind,
    without_nan,
)
from .._expressions.planning import Column
from .._io.sources import Source
from .blocks import block_keys
from .count_table import CountTable, seen_scale
from .request import Request, key_names
from .state import HAS_SCORES, PRED, TRUTH
from .summing import loss_terms_of, resolve, row_amounts, row_losses, summed


def count_labels(source: Source, request: Request) -> CountTable:
    keys, state = key_names(source.frame, request.keys), request.state
    sides = {name: resolve(source.frame, request.sides[name]) for name in state.sides}
    called = {name: column.name for name, column in sides.items()}
    where = named(sides.values())
    scale = request.labels or _implied(source, request, sides)
    actions = request.actions or _maybe_actions(source, request, sides)
    if actions is None:
        _encoded(list(sides.values()), scale)  # faults of dtype need no scan
    early = None if actions else scale
    if source.rereadable:
        _refuse_ids_early(source.frame, sides, early, where)
    cells = _grouped(source, request, sides, early)

    if actions and (request.actions or scale != actions or _is_apart(cells[TRUTH], actions)):
        classes = request.known_labels or _implied(source, request, {TRUTH: sides[TRUTH]})
        return _of_actions(CountTable(state, cells, keys, actions, False), called, classes)
    cells = as_labels(cells, called, scale)
    if any(column.dtype.is_float() for column in sides.values()):  # NaN has joined null
        cells = state.pool(cells, keys)
    return CountTable(
        state, cells, keys, scale or seen_scale(state, cells, where), scale is not None
    )


def _implied(source: Source, request: Request, sides: Mapping[str, Column]) -> Scale | None:
    """The labels that ordered categories or the dtypes declare."""
    for name, column in sides.items():
        if request.sides[name].meta.is_column() and column.name in source.orders:
            return source.orders[column.name]
    return implied_scale(*(column.dtype for column in sides.values()))


def _maybe_actions(source: Source, request: Request, sides: Mapping[str, Column]) -> Scale | None:
    """The categories of an Enum prediction, as `decide` gives, unless one is a class."""
    categories = (
        implied_scale(sides[PRED].dtype) if isinstance(sides[PRED].dtype, pl.Enum) else None
    )
    classes = request.known_labels or _implied(source, request, {TRUTH: sides[TRUTH]})
    if categories is None or (classes and any(label in categories for label in classes.labels)):
        return None
    return categories


def _is_apart(truths: pl.Series, actions: Scale) -> bool:
    seen = truths.drop_nulls().unique()
    return len(seen) > 0 and not any(truth in actions for truth in seen)


def _of_actions(raw: CountTable, called: Mapping[str, str], classes: Scale | None) -> CountTable:
    """Raw cells whose predictions are on their `scale` of actions, on one list of both.

    Where one side is text and the other numbers, the list holds the numbers as text.
    """
    actions, state = raw.scale, raw.state
    cells = as_labels(raw.frame, {TRUTH: called[TRUTH]}, classes)
    cells = as_labels(cells, {k: v for k, v in called.items() if k != TRUTH}, actions, "actions")
    truths = classes or found_scale(cells[TRUTH].drop_nulls())
    both: list[Label] = [*truths.labels, *actions.labels]
    if truths.kind != actions.kind:
        both = list(map(str, both))
        cells = cells.with_columns(
            pl.Series(name, [None if x is None else str(x) for x in cells[name]], pl.String)
            for name in state.sides
        )
    if not any(action in truths for action in actions.labels):
        state = replace(state, kind="actions")
    scale = as_scale(list(dict.fromkeys(both))) if classes else found_scale(both)
    cells = state.pool(as_labels(cells, called, scale), raw.keys)
    return CountTable(state, cells, raw.keys, scale, classes is not None)


def _grouped(
    source: Source, request: Request, sides: Mapping[str, Column], scale: Scale | None
) -> pl.DataFrame:
    """Group by the raw values where that is fast, and match those to labels afterwards."""
    frame = source.frame
    # A paired count has two predictions, and each model is scored where it has one.
    truth, *preds = (without_nan(column).is_not_null() for column in sides.values())
    amounts, checks = row_amounts(frame, request, truth & pl.any_horizontal(preds))
    keys = [*request.keys, *block_keys(frame, request)]
    if request.state.scores:
        has_scores, losses, of_scores = row_losses(frame, request)
        keys.append(has_scores.alias(HAS_SCORES))
        checks += of_scores
    for name, column in sides.items():
        value = column.expr
        if scale and column.dtype == pl.String:  # text is twice as fast to group once encoded
            checks += encode(column, scale).checks
            value = value.cast(scale.dtype, strict=False)
        keys.append(value.alias(name))
    terms = {name: pl.col(name) for name in amounts}
    if request.state.scores:
        terms |= loss_terms_of(request)
        amounts |= losses
    return summed(source, keys, amounts, terms, checks)


_PROBED_ROWS = 2 * MAX_CLASSES


def _encoded(columns: Sequence[Column], scale: Scale | None, kind: str = "labels") -> list[Encoded]:
    shared_kind(columns)
    return (
        [encode(column, scale, kind) for column in columns] if scale else encode_unlabelled(columns)
    )


def as_labels(
    cells: pl.DataFrame, called: Mapping[str, str], scale: Scale | None, kind: str = "labels"
) -> pl.DataFrame:
    """Check the label columns of some cells, and give them the dtype in which they are kept."""
    columns = [Column.of(cells.schema, name, called[name]) for name in called]
    kept = []
    for name, side in zip(called, _encoded(columns, scale, kind), strict=True):
        value = side.code
        if scale:
            value = decode(scale, value).cast(pl.String if scale.kind == "text" else scale.dtype)
        kept.append(guard_rows(value, side.checks).alias(name))
    cells = cells.with_columns(kept)
    if scale or cells.schema[next(iter(called))] != pl.Int128:
        return cells
    narrow = cells.with_columns(pl.col(*called).cast(pl.Int64, strict=False))
    return narrow if narrow.null_count().equals(cells.null_count()) else cells


def _refuse_ids_early(
    frame: pl.LazyFrame, sides: Mapping[str, Column], scale: Scale | None, where: str
) -> None:
    """An ID or a score would make a cell of every row. The first rows give it away."""
    head = (
        frame.head(_PROBED_ROWS).select(c.expr.alias(name) for name, c in sides.items()).collect()
    )
    distinct = max(series.n_unique() for series in head)
    if distinct > min(len(scale or ()), MAX_CLASSES) + 2 and (scale or _has_floats(head)):
        for name, column in sides.items():
            as_labels(head, {name: column.name}, scale)
    limit_classes(distinct - 2, f"the first rows of {where}")  # null and NaN are not classes


def _has_floats(frame: pl.DataFrame) -> bool:
    return any(dtype.is_float() for dtype in frame.dtypes)
