"""`am.make_scorer`: any metric as a scikit-learn scorer. scikit-learn itself is not imported."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .._counts.scoring import Scorecard
from .._definitions.costs import CostMatrix, Costs, check_costs, labelled_costs
from .._definitions.errors import AggMetricsError
from .._definitions.labels import BOOLEAN, Labels, Scale, as_scale, found_scale, optional_scale
from .._definitions.names import MetricSpec, as_metric
from .._expressions import functions
from .counts import count, table_of


def make_scorer(
    metric: MetricSpec,
    costs: Costs | None = None,
    labels: Labels | None = None,
    decide: bool = False,
) -> Scorer:
    """A `scoring=` for `cross_val_score` and `GridSearchCV`.

    Greater is better, so losses are negated; an undefined value is NaN.

    Args:
        metric: Any name that `Counts.score` takes, or a measure of your own.
        costs: The prices, for `cost`, `mean_cost` and `decide`.
        labels: The classes, in order.
        decide: Score the decisions of least expected cost from `predict_proba`.

    Examples:
        >>> from sklearn.dummy import DummyClassifier
        >>> model = DummyClassifier().fit([[0]] * 3, [1, 1, 3])
        >>> am.make_scorer("mean_cost", costs)(model, [[0]] * 2, [1, 3])
        -1.0
    """
    scale = optional_scale(labels)
    matrix = None if costs is None else labelled_costs(check_costs(costs, scale), None)
    found = as_metric(metric, scale or BOOLEAN)
    if matrix is None and (decide or found.priced):
        raise AggMetricsError(f"{'`decide=True`' if decide else found.name} needs `costs`.")
    return Scorer(metric, matrix, scale, decide)


@dataclass(frozen=True)
class Scorer:
    """What `make_scorer` returns."""

    metric: MetricSpec
    costs: CostMatrix | None
    scale: Scale | None
    decide: bool

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        frame = pl.DataFrame({"truth": _series(y), "pred": self._predict(estimator, X)})
        weight = None
        if sample_weight is not None:
            frame, weight = frame.with_columns(weight=_series(sample_weight)), "weight"
        if self.costs is not None and self.metric in ("cost", "mean_cost"):
            price = functions.cost if self.metric == "cost" else functions.mean_cost
            value = frame.select(price("pred", "truth", self.costs, weight=weight)).item()
            return math.nan if value is None else -float(value)

        labels = self.scale.labels if self.scale else None
        dtype = getattr(y, "dtype", None)
        if labels is None and getattr(dtype, "ordered", False):
            labels = tuple(dtype.categories)  # type: ignore[union-attr]
        multilabel = frame.schema["truth"].is_nested()
        task: Any = "multilabel" if multilabel else "multiclass"
        counts = count(frame, truth="truth", pred="pred", labels=labels, weight=weight, task=task)
        table = table_of(counts, "counts")
        if not table.declared and hasattr(estimator, "classes_"):  # a fold may lack a class
            seen = (*table.scale.labels, *as_scale(estimator.classes_, "classes_").labels)
            table = replace(table, scale=found_scale(seen))
        card = Scorecard.of(table, [self.metric], self.costs)
        return float(card.estimates[0, 0]) * (1 if card.metrics[0].greater_is_better else -1)

    def _predict(self, estimator: Any, X: Any) -> pl.Series:
        if not self.decide or self.costs is None:
            return _series(estimator.predict(X))
        if not hasattr(estimator, "predict_proba"):
            raise AggMetricsError(
                f"`decide=True` needs `predict_proba`, which {type(estimator).__name__} lacks."
            )
        scale, given = Scale(self.costs.labels), estimator.predict_proba(X)
        places = [scale.position(c, "`classes_`") for c in as_scale(estimator.classes_).labels]
        proba = np.zeros((len(given), len(scale)))
        proba[:, places] = given
        return pl.DataFrame({"p": proba}).select(functions.decide("p", self.costs)).to_series()


def _series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    array = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.dtype == object:
        return pl.Series([None if value != value else value for value in array.tolist()])
    return pl.Series(array)
