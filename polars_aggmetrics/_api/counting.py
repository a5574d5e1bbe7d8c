"""`am.count`."""

from __future__ import annotations

from typing import Any

from .._counts.counting import count_source
from .._counts.request import DEFAULT_BINS, By, Cluster, Models, Proba, Request
from .._definitions.costs import Costs
from .._definitions.labels import Labels
from .._definitions.sums import Task
from .._expressions.planning import IntoExpr
from .._io.paths import StorageOptions
from .counts import Counts


def count(
    source: Any,
    *,
    truth: IntoExpr,
    pred: IntoExpr | None = None,
    proba: Proba | None = None,
    score: IntoExpr | None = None,
    confidence: IntoExpr | None = None,
    models: Models | None = None,
    bins: int | None = DEFAULT_BINS,
    baseline: IntoExpr | None = None,
    baseline_scores: Proba | None = None,
    by: By = (),
    labels: Labels | None = None,
    weight: IntoExpr | None = None,
    stake: IntoExpr | None = None,
    cluster: Cluster = None,
    count: IntoExpr | None = None,
    costs: Costs | None = None,
    decide: bool = False,
    task: Task = "multiclass",
    threshold: float | None = None,
    proxy: IntoExpr | None = None,
    propensity: IntoExpr | None = None,
    storage_options: StorageOptions = None,
    client: Any = None,
) -> Counts:
    """Read a prediction log once, streaming, into a small table from which any metric follows.

    Args:
        source: A Polars, pandas or Arrow table, an Arrow dataset, an `am.Log`, or a file, folder,
            glob or URL, or a list of those. Hive partitions become columns.
        truth: The true labels.
        pred: The predictions. Left out, they are the likeliest label of `proba`.
        proba: Probabilities, in any form that the expressions take, or a list of columns.
        score: One number per row, of any size, that rises with the grade or the positive class.
        confidence: The probability of the label in `pred`. With two classes it gives every metric
            of probabilities; with more, `ece` and the calibration of the predicted label.
        models: In place of those four, any number of models, which the key `model` then names.
            Each is a column of decisions, of probabilities or of scores. A mapping gives them
            names, and a selector picks them.
        bins: The most bins kept per class or threshold; None keeps only sums of losses.
        baseline: Another model's predictions of the same rows, for `Counts.compare`.
        baseline_scores: That model's probabilities or score, in the form of `proba` or `score`.
        by: The segment keys, as names or expressions.
        labels: The classes, in order. Left out, they come from an Enum or from ordered
            categories, or else are found once for the whole table.
        weight: A sample weight.
        stake: A factor on each row's cost.
        cluster: The entity whose rows are not independent, such as a customer or a day. It is no
            key; intervals and verdicts allow for it.
        count: How many rows each row stands for, in a table that is already grouped.
        costs: Prices, to say how the labels are spelled and which actions there are. They are
            not kept: pass them to `score` as well.
        decide: Count the decision of least expected cost from `proba` as the prediction.
        task: `"multilabel"` for label sets or indicators. Other counts serve both the multiclass
            and the ordinal task.
        threshold: For multilabel scores: a label is predicted where `score >= threshold`.
        proxy: A stand-in for the truth that every row has, such as a judge's grade, where `truth`
            is mostly null. Metrics are then estimates for all rows, if the labelled ones are a
            random sample or have a `propensity`. With no `pred`, the proxy is what is scored.
        propensity: Each row's chance of having been labelled.
        storage_options: Passed to Polars, for cloud URLs.
        client: A Dask client, to count the files on its workers.

    Examples:
        >>> counts = am.count(wines, truth="grade", pred="pred", by="shop")
        >>> counts.score(["mae", "cost"], costs=costs)
        shape: (2, 5)
        ┌──────┬─────┬────────────┬──────────┬──────┐
        │ shop ┆ n   ┆ n_unscored ┆ mae      ┆ cost │
        │ ---  ┆ --- ┆ ---        ┆ ---      ┆ ---  │
        │ str  ┆ i64 ┆ i64        ┆ f64      ┆ f64  │
        ╞══════╪═════╪════════════╪══════════╪══════╡
        │ east ┆ 3   ┆ 0          ┆ 0.333333 ┆ 3.0  │
        │ west ┆ 3   ┆ 0          ┆ 1.0      ┆ 5.0  │
        └──────┴─────┴────────────┴──────────┴──────┘
    """
    request = Request.of(
        truth,
        pred,
        models=models,
        baseline=baseline,
        by=by,
        labels=labels,
        weight=weight,
        stake=stake,
        cluster=cluster,
        count=count,
        task=task,
        threshold=threshold,
        proba=proba,
        score=score,
        confidence=confidence,
        bins=bins,
        baseline_scores=baseline_scores,
        costs=costs,
        decide=decide,
        proxy=proxy,
        propensity=propensity,
    )
    return Counts(count_source(source, request, storage_options, client))
