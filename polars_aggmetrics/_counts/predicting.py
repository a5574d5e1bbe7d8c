"""Settling which labels a log's probabilities are of, and predicting from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from .._definitions.costs import matrix_on
from .._definitions.label_names import holders_of, in_label_order
from .._definitions.labels import MAX_CLASSES, Scale, as_scale, implied_scale
from .._expressions import decisions
from .._expressions.inputs.distributions import field_names, scale_of_probabilities
from .._io.sources import Source
from .request import Request
from .state import PRED, TRUTH
from .summing import resolve


def with_predictions(source: Source, request: Request, proba: pl.Expr) -> Request:
    """The request with its labels declared, and with a prediction if it had none."""
    scale = labels_of_probabilities(source, request, proba)
    sides = dict(request.sides)
    if request.decide and request.costs is not None:
        sides[PRED] = decisions.decide(proba, matrix_on(request.costs, scale), None)
    elif PRED not in sides:
        sides[PRED] = decisions.argmax(proba, scale.labels)
    return replace(request, sides=sides, labels=scale)


def labels_of_probabilities(source: Source, request: Request, proba: pl.Expr) -> Scale:
    given, truth = resolve(source.frame, proba), resolve(source.frame, request.sides[TRUTH])
    names = field_names(given)
    declared = request.labels or source.orders.get(truth.name) or implied_scale(truth.dtype)
    # Costs whose labels have no order cannot say which entry of a list is which.
    if declared is None and (priced := request.known_labels) and (priced.ordered or names):
        declared = priced
    scale = scale_of_probabilities(given, truth, declared, "`proba`")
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
