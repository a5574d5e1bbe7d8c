"""The namespace as typed functions, for type checkers and editors, which cannot see it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, cast

import polars as pl

from .namespace import AggNamespace
from .planning import IntoExpr, as_expr

P = ParamSpec("P")

if TYPE_CHECKING:

    class AggExpr(pl.Expr):
        @property
        def agg(self) -> AggNamespace: ...


def col(name: str, *more_names: str) -> AggExpr:
    """`pl.col`, typed so that `.agg` completes in an editor.

    Examples:
        >>> wines.select(am.col("pred").agg.accuracy("grade")).item()
        0.5
    """
    return cast("AggExpr", pl.col(name, *more_names))


class _Function(Protocol[P]):
    def __call__(self, pred: IntoExpr, *args: P.args, **kwargs: P.kwargs) -> pl.Expr: ...


def _function(method: Callable[Concatenate[AggNamespace, P], pl.Expr]) -> _Function[P]:
    """The method with the prediction as its first argument, and the same documentation."""

    @wraps(method)
    def function(pred: IntoExpr, *args: Any, **kwargs: Any) -> pl.Expr:
        return method(AggNamespace(as_expr(pred, "pred")), *args, **kwargs)

    signature = inspect.signature(method)
    receiver, *rest = signature.parameters.values()
    first = receiver.replace(name="pred", annotation="IntoExpr")
    vars(function)["__signature__"] = signature.replace(parameters=[first, *rest])
    function.__module__, function.__qualname__ = "polars_aggmetrics", method.__name__
    return function


cost = _function(AggNamespace.cost)
mean_cost = _function(AggNamespace.mean_cost)
accuracy = _function(AggNamespace.accuracy)
mae = _function(AggNamespace.mae)
mse = _function(AggNamespace.mse)
within = _function(AggNamespace.within)
over_rate = _function(AggNamespace.over_rate)
under_rate = _function(AggNamespace.under_rate)
errors = _function(AggNamespace.errors)
n_scored = _function(AggNamespace.n_scored)
measure = _function(AggNamespace.measure)
precision = _function(AggNamespace.precision)
recall = _function(AggNamespace.recall)
specificity = _function(AggNamespace.specificity)
f1 = _function(AggNamespace.f1)
jaccard = _function(AggNamespace.jaccard)
fbeta = _function(AggNamespace.fbeta)
cohen_kappa = _function(AggNamespace.cohen_kappa)
matthews_corrcoef = _function(AggNamespace.matthews_corrcoef)
confusion = _function(AggNamespace.confusion)
per_class = _function(AggNamespace.per_class)
per_threshold = _function(AggNamespace.per_threshold)
dominance = _function(AggNamespace.dominance)
subset_accuracy = _function(AggNamespace.subset_accuracy)
log_loss = _function(AggNamespace.log_loss)
brier = _function(AggNamespace.brier)
ranked_probability_score = _function(AggNamespace.ranked_probability_score)
top_k_accuracy = _function(AggNamespace.top_k_accuracy)
calibration = _function(AggNamespace.calibration)
expected_cost = _function(AggNamespace.expected_cost)
sweep = _function(AggNamespace.sweep)
best_cutoff = _function(AggNamespace.best_cutoff)
row_cost = _function(AggNamespace.row_cost)
splits = _function(AggNamespace.splits)
argmax = _function(AggNamespace.argmax)
expected_costs = _function(AggNamespace.expected_costs)
decide = _function(AggNamespace.decide)
