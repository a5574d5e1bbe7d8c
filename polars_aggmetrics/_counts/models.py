"""Any number of named models: which columns they are, what each offers, and their one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from .._definitions.arguments import repeated
from .._definitions.errors import AggMetricsError
from .._definitions.labels import implied_scale
from .._definitions.wording import preview
from .._expressions.planning import Column
from .._io.sources import Source
from .aligning import align
from .count_table import CountTable
from .request import Model, Request, key_names
from .row_terms import resolve
from .state import MODEL_KEY

MOST_MODELS = 500


def with_offers(source: Source, request: Request) -> Request:
    """With a model per column, each of which says whether it is a decision, or scores."""
    columns = _named_columns(source.frame, request)
    offers = _offers(source, request, columns)
    if len(forms := set(offers.values()) - {"decision"}) > 1 or (
        "score" in forms and "decision" in offers.values()
    ):
        example = {offer: name for name, offer in offers.items()}
        raise AggMetricsError(
            "No metric serves all of `models`: "
            + " and ".join(f"{name!r} gives a {offer}" for offer, name in example.items())
            + ". Turn them into one form, or declare fractional labels with `labels`."
        )
    if request.decide and forms != {"distribution"}:
        raise AggMetricsError("`decide` needs probabilities, and none of `models` gives them.")
    models = tuple(
        Model(name, column.expr) if offers[name] == "decision" else Model(name, None, column.expr)
        for name, column in columns.items()
    )
    assert request.state.scores
    scores = replace(request.state.scores, form="score" if "score" in forms else "probabilities")
    state = replace(request.state, models=tuple(columns), scores=scores if forms else None)
    return replace(request, state=state, models=models)


def _named_columns(frame: pl.LazyFrame, request: Request) -> dict[str, Column]:
    if MODEL_KEY in key_names(frame, request.keys):
        raise AggMetricsError(
            f"With `models`, the key {MODEL_KEY!r} names them. Rename yours with `.alias(...)`."
        )
    found: list[tuple[str, Column]] = []
    for model in request.models:
        assert model.output is not None
        if model.output.meta.has_multiple_outputs() and not model.name:
            plain = model.output.meta.is_column_selection()
            for name in frame.select(model.output).collect_schema():
                expr = pl.col(name) if plain else pl.struct(model.output).struct.field(name)
                found.append((name, resolve(frame, expr)))
        else:
            column = resolve(frame, model.output)
            found.append((model.name or column.name, column))
    if not 0 < len(found) <= MOST_MODELS:
        raise AggMetricsError(
            f"`models` picks {len(found):,} columns; it takes 1 to {MOST_MODELS}."
        )
    if twice := repeated(name for name, _ in found):
        raise AggMetricsError(f"`models` names {preview(twice)} twice. A mapping gives names.")
    return dict(found)


def _offers(source: Source, request: Request, columns: Mapping[str, Column]) -> dict[str, str]:
    """A "decision", a "distribution" or a "score". Floats could be any, which takes a pass."""
    plain = "score" if request.needs and set(request.needs) == {"scores"} else "decision"
    offers = {
        name: "distribution" if column.dtype.is_nested() else plain
        for name, column in columns.items()
    }
    floats = {name: column.expr for name, column in columns.items() if column.dtype.is_float()}
    if not floats or plain == "score":
        return offers
    truth = resolve(source.frame, request.truth)
    labels = request.known_labels or implied_scale(truth.dtype)
    fractional = [x for x in (labels.labels if labels else ()) if isinstance(x, float)]
    facts = source.frame.select(
        pl.struct(
            labels=((value == value.round()) | value.is_in(fractional)).all(),
            chances=(value.is_between(0, 1) | value.is_nan()).all(),
        ).alias(name)
        for name, value in ((name, expr.cast(pl.Float64)) for name, expr in floats.items())
    )
    found = facts.collect().row(0, named=True)
    is_binary = len(labels) == 2 if labels else _is_zero_or_one(source, truth)
    chances = is_binary and all(each["chances"] for each in found.values())
    if not all(each["labels"] for each in found.values()):
        offers |= {
            name: "distribution" if chances else "score"
            for name, each in found.items()
            if chances or not each["labels"]
        }
    return offers


def _is_zero_or_one(source: Source, truth: Column) -> bool:
    if not truth.dtype.is_numeric():
        return False
    values = truth.expr.cast(pl.Float64).fill_nan(None)
    return bool(source.frame.select(values.is_in([0.0, 1.0]).all()).collect().item())


def as_one_table(tables: Sequence[CountTable]) -> CountTable:
    """Each model's own table, in the order of the state's names, under one more key."""
    first, *_ = tables = align(tables, "rank")

    def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        pairs = zip(first.state.models, frames, strict=True)
        return pl.concat(frame.with_columns(pl.lit(name).alias(MODEL_KEY)) for name, frame in pairs)

    bins = [table.histograms for table in tables if table.histograms is not None]
    return replace(
        first,
        keys=(*first.keys, MODEL_KEY),
        frame=stacked([table.frame for table in tables]).rechunk(),
        histograms=stacked(bins) if bins else None,
    )
