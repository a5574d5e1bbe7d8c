"""One streaming pass from rows to cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import (
    MAX_CLASSES,
    Labels,
    Scale,
    implied_scale,
    limit_classes,
    optional_scale,
)
from .._expressions.checks import Check, amount, as_float, guard_rows, spelt
from .._expressions.encoding import (
    Encoded,
    decode,
    encode,
    encode_unlabelled,
    named,
    shared_kind,
    without_nan,
)
from .._expressions.planning import Column, IntoExpr, as_expr, optional_expr, typed
from .paths import StorageOptions
from .sources import By, Source, as_keys, key_names, open_source
from .table import (
    BASELINE,
    CROSS,
    PRED,
    ROWS,
    STAKE,
    STAKE_SQ,
    TRUTH,
    WEIGHT,
    WEIGHT_SQ,
    CountTable,
    pool,
    seen_scale,
)

_PROBED_ROWS = 2 * MAX_CLASSES


@dataclass(frozen=True)
class Request:
    """What to count.

    Attributes:
        sides: The label columns, by the name that they get in the table.
        keys: The segment keys.
        labels: The declared labels, if any.
        weight: Each row's sample weight.
        stake: Each row's factor on its cost.
        repeats: How many rows each row stands for, when it is already a count.
        threshold: The score from which a label counts as predicted, in multilabel data.
    """

    sides: Mapping[str, pl.Expr]
    keys: Sequence[pl.Expr]
    labels: Scale | None
    weight: pl.Expr | None = None
    stake: pl.Expr | None = None
    repeats: pl.Expr | None = None
    threshold: float | None = None

    @classmethod
    def of(
        cls,
        columns: Mapping[str, IntoExpr],
        by: By,
        labels: Labels | None,
        weight: IntoExpr | None = None,
        stake: IntoExpr | None = None,
    ) -> Request:
        """From a call's arguments. The first column is the truth and the last the prediction."""
        names = (TRUTH, PRED) if len(columns) == 2 else (TRUTH, BASELINE, PRED)
        sides = (as_expr(value, argument) for argument, value in columns.items())
        return cls(
            dict(zip(names, sides, strict=True)),
            as_keys(by),
            optional_scale(labels),
            optional_expr(weight, "weight"),
            optional_expr(stake, "stake"),
        )

    @property
    def exprs(self) -> list[pl.Expr]:
        amounts = (self.weight, self.stake, self.repeats)
        return [*self.sides.values(), *self.keys, *(each for each in amounts if each is not None)]


def count_source(
    source: Any, request: Request, storage_options: StorageOptions = None
) -> CountTable:
    return count_rows(open_source(source, request.exprs, storage_options), request)


def count_rows(source: Source, request: Request) -> CountTable:
    with source.querying():
        keys = key_names(source.frame, request.keys)
        sides = {name: resolve(source.frame, expr) for name, expr in request.sides.items()}
        scale = request.labels or _ordered_by_source(source, request, list(sides.values()))
        where = named(sides.values())
        _encoded(list(sides.values()), scale)  # faults of dtype need no scan
        if source.cheap_head:
            _refuse_ids_early(source.frame, sides, scale, where)
        cells = _grouped(source.frame, request, sides, scale)
    called = {name: column.name for name, column in sides.items()}
    cells = as_labels(cells, called, scale)
    if any(column.dtype.is_float() for column in sides.values()):  # NaN has joined null
        cells = pool(cells, [*keys, *sides])
    found = scale or seen_scale(cells, list(sides), where)
    return CountTable(cells, keys, found, declared=scale is not None)


def resolve(frame: pl.LazyFrame, expr: pl.Expr) -> Column:
    schema = frame.select(expr).collect_schema()
    if len(schema) != 1:
        raise AggMetricsError(f"Expected one column, but {expr} stands for {schema.names()}.")
    return typed(expr, schema.dtypes()[0], schema.names()[0])


def _ordered_by_source(source: Source, request: Request, sides: list[Column]) -> Scale | None:
    for expr, column in zip(request.sides.values(), sides, strict=True):
        if expr.meta.is_column() and column.name in source.orders:
            return source.orders[column.name]
    return implied_scale(*(column.dtype for column in sides))


def _encoded(columns: Sequence[Column], scale: Scale | None) -> list[Encoded]:
    shared_kind(columns)
    return [encode(column, scale) for column in columns] if scale else encode_unlabelled(columns)


def as_labels(cells: pl.DataFrame, called: Mapping[str, str], scale: Scale | None) -> pl.DataFrame:
    """Check the label columns of some cells, and give them the dtype in which they are kept."""
    columns = [Column.of(cells.schema, name, called[name]) for name in called]
    kept = []
    for name, side in zip(called, _encoded(columns, scale), strict=True):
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
        as_labels(head, {name: column.name for name, column in sides.items()}, scale)
    limit_classes(distinct - 2, f"the first rows of {where}")  # null and NaN are not classes


def _has_floats(frame: pl.DataFrame) -> bool:
    return any(dtype.is_float() for dtype in frame.dtypes)


def _grouped(
    frame: pl.LazyFrame, request: Request, sides: Mapping[str, Column], scale: Scale | None
) -> pl.DataFrame:
    """Group by the raw values where that is fast, and match those to labels afterwards."""
    # A paired count has two predictions, and each model is scored where it has one.
    truth, *preds = (without_nan(column).is_not_null() for column in sides.values())
    amounts, checks = row_amounts(frame, request, truth & pl.any_horizontal(preds or [True]))
    keys = list(request.keys)
    for name, column in sides.items():
        value = column.expr
        if scale and column.dtype == pl.String:  # text is twice as fast to group once encoded
            checks += encode(column, scale).checks
            value = value.cast(scale.dtype, strict=False)
        keys.append(value.alias(name))
    return summed(frame, keys, amounts, {name: pl.col(name) for name in amounts}, checks)


def summed(
    frame: pl.LazyFrame,
    keys: Sequence[pl.Expr],
    columns: Mapping[str, pl.Expr],
    terms: Mapping[str, pl.Expr],
    checks: Sequence[Check],
) -> pl.DataFrame:
    """The sums by keys of terms made from those columns, provided that no row fails a check."""
    offenders = {f"_offender_{place}": check for place, check in enumerate(checks)}
    names = frame.select(keys).collect_schema().names()
    # All are worked out on the frame as given: `w / w.sum()` must mean the whole table and not a
    # cell, and a selector must not pick up a column of ours.
    rows = frame.with_columns(
        *keys,
        *(values.alias(name) for name, values in columns.items()),
        *(check.offender.alias(name) for name, check in offenders.items()),
    )
    rows = rows.with_columns(**terms)
    sums = [pl.col(*terms).sum(), *(pl.col(name).max() for name in offenders)]
    cells = (rows.group_by(names).agg(sums) if names else rows.select(sums)).collect(
        engine="streaming"
    )
    for name, check in offenders.items():
        check.enforce(cells[name])
    return cells.drop(offenders)


def row_amounts(
    frame: pl.LazyFrame, request: Request, scored: pl.Expr
) -> tuple[dict[str, pl.Expr], list[Check]]:
    """What each row adds to the table's sums, and the checks on it."""
    # A sum of Int64 ones counts past 2^32 rows, where `pl.len()` gives up.
    amounts, checks, weight = {ROWS: pl.lit(1, pl.Int64)}, [], pl.lit(1.0)
    if request.repeats is not None:
        amounts[ROWS], check = _repeats(resolve(frame, request.repeats))
        checks.append(check)
    if request.weight is not None:
        value, check = amount(resolve(frame, request.weight), "weight", scored)
        weight = pl.when(scored).then(value)
        amounts |= {WEIGHT: weight, WEIGHT_SQ: weight * weight}
        checks.append(check)
    if request.stake is not None:
        value, check = amount(resolve(frame, request.stake), "stake", scored)
        staked = pl.when(scored).then(value) * weight
        amounts |= {STAKE: staked, STAKE_SQ: staked * staked, CROSS: weight * staked}
        checks.append(check)
    return amounts, checks


def _repeats(column: Column) -> tuple[pl.Expr, Check]:
    value = as_float(column, "count")
    good = (value.is_between(0, 2.0**53) & (value == value.floor())).fill_null(False)
    check = Check(
        pl.when(~good).then(value.fill_null(float("nan"))),
        lambda found: (
            f"The count column {column.name!r} holds {spelt(found)}; a count is a whole number "
            "of rows from 0 to 2^53."
        ),
    )
    return value.cast(pl.Int64, strict=False), check
