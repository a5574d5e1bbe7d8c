"""Settling which labels a log's probabilities are of, and predicting from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from .._definitions.costs import has_fixed, matrix_on
from .._definitions.label_names import holders_of, in_label_order
from .._definitions.labels import (
    MAX_CLASSES,
    Scale,
    as_scale,
    found_scale,
    implied_scale,
    limit_classes,
    read_label,
)
from .._definitions.probabilities import PROBABILITY_METRICS, top_k
from .._expressions import decisions
from .._expressions.inputs.checks import as_float
from .._expressions.inputs.distributions import field_names, scale_of_probabilities
from .._expressions.inputs.encoding import shared_kind, without_nan
from .._expressions.inputs.outputs import as_listed, of_the_second
from .._expressions.planning import Column
from .._io.sources import Source
from .mistaken import warn_if_confidence, warn_if_sorted
from .request import Model, Request
from .row_terms import resolve
from .state import Scores

MOST_TOP_K = 20


def with_predictions(source: Source, request: Request, scores: Scores) -> Request:
    """The request with a decision for each model, and a state that says what its scores are."""
    scored = [model.scores for model in request.models if model.scores is not None]
    given = resolve(source.frame, scored[-1])
    if scores.form == "confidence":
        return _with_confidence(source, request, scores, given)
    if source.rereadable and not request.state.models:
        warn_if_confidence(source.frame, request, given)
    if scores.form == "score" and not given.dtype.is_nested():

        def truth_where_scored(expr: pl.Expr) -> pl.Expr:
            has_score = as_float(resolve(source.frame, expr), "score").is_not_nan()
            return pl.when(has_score).then(request.truth)

        predicts = request.candidate.decision is not None
        state = replace(request.state, scores=replace(scores, predicts=predicts))
        return replace(request, state=state, models=_decided(request, truth_where_scored))
    scale = labels_of_probabilities(source, request, scored[-1])

    def decision(expr: pl.Expr) -> pl.Expr:
        if not request.decide or request.costs is None:
            return decisions.argmax(expr, scale.labels)
        matrix = matrix_on(request.costs, scale)
        return decisions.decide(expr, matrix, None, request.stake if has_fixed(matrix) else None)

    losses = [
        name
        for name, metric in PROBABILITY_METRICS.items()
        if not metric.top and (len(scale) > 1 or not metric.ordered)
    ]
    losses += [top_k(k).name for k in range(1, min(len(scale), MOST_TOP_K + 1))]
    form: Any = "probability" if given.dtype.is_float() else "probabilities"
    state = replace(
        request.state, scores=replace(scores, form=form, losses=tuple(losses), classes=len(scale))
    )
    return replace(request, state=state, models=_decided(request, decision), labels=scale)


def _with_confidence(source: Source, request: Request, scores: Scores, given: Column) -> Request:
    assert request.candidate.decision is not None
    truth, pred = (resolve(source.frame, x) for x in (request.truth, request.candidate.decision))
    scale = (
        request.known_labels
        or source.orders.get(truth.name)
        or implied_scale(truth.dtype, pred.dtype)
    )
    if scale is None and source.rereadable:
        shared_kind([truth, pred])
        scale = seen_labels(
            pl.concat(
                [source.frame.select(without_nan(x).alias("")) for x in (truth, pred)],
                how="vertical_relaxed",
            )
        )
    if scale is None or len(scale) != 2:
        return request
    scale = replace(scale, ordered=True)  # either order of two labels gives the same metrics
    candidate = replace(request.candidate, scores=of_the_second(pred, given, scale))
    request = replace(request, models=(*request.models[:-1], candidate), labels=scale)
    return with_predictions(
        replace(source, rereadable=False), request, replace(scores, form="probabilities")
    )


def seen_labels(labels: pl.LazyFrame) -> Scale:
    values = labels.drop_nulls().unique().head(MAX_CLASSES + 1).collect().to_series()
    limit_classes(len(values), "the labels that were seen")
    return found_scale(values)


def _decided(request: Request, decision: Callable[[pl.Expr], pl.Expr]) -> tuple[Model, ...]:
    return tuple(
        replace(model, decision=decision(model.scores))
        if model.scores is not None and (model.decision is None or request.decide)
        else model
        for model in request.models
    )


def labels_of_probabilities(source: Source, request: Request, proba: pl.Expr) -> Scale:
    given, truth = resolve(source.frame, proba), resolve(source.frame, request.truth)
    names = field_names(given)
    declared = request.labels or source.orders.get(truth.name) or implied_scale(truth.dtype)
    # Costs whose labels have no order cannot say which entry of a list is which.
    if declared is None and (priced := request.known_labels) and (priced.ordered or names):
        declared = priced
    if declared is None and (listed := as_listed(given)) and source.rereadable:
        own = (
            listed.names
            if listed.are_labels
            else pl.int_ranges(
                pl.coalesce(given.expr.struct.field("size"), listed.values.list.len())
            )
        )
        declared = seen_labels(source.frame.select(own.explode()))
        if truth.dtype.is_numeric():
            declared = found_scale(read_label(str(label), "numbers") for label in declared.labels)
    scale = scale_of_probabilities(given, truth, declared, "`proba`")
    if source.rereadable:
        warn_if_sorted(source.frame, given, truth, scale)
    if scale.assumed:
        scale = _as_the_truth_spells(scale, names, source.frame.select(truth.expr))
        scale.warn_if_assumed()
    if len(names) == len(scale):
        pairs = zip(scale.labels, in_label_order(names, scale), strict=True)
        source.note(
            "probabilities: " + ", ".join(f"{label!r} from {name!r}" for label, name in pairs)
        )
    else:
        source.note(f"probabilities: {given.name!r}, in the order {scale}")
    return replace(scale, assumed=False)


def _as_the_truth_spells(scale: Scale, names: Sequence[str], truths: pl.LazyFrame) -> Scale:
    """Labels that were read off names such as `P(High)`, as the truth has them. It takes a pass."""
    seen = truths.drop_nulls().unique().head(MAX_CLASSES).collect().to_series().to_list()
    if all(label in scale for label in seen):
        return scale
    spelling = {name: label for label, name in holders_of(names, sorted(seen)).items()}
    labels = [spelling.get(name, label) for name, label in zip(names, scale.labels, strict=True)]
    return replace(as_scale(labels), assumed=True)
