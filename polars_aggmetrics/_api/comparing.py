"""`am.compare` and `am.flips`: two prediction columns, paired row by row."""

from __future__ import annotations

from typing import Any

import polars as pl

from .._analysis import flips as movement
from .._counts.counting import count_source
from .._counts.request import By, Cluster, Request, prediction_keywords
from .._counts.views import Question
from .._definitions.arguments import probability
from .._definitions.averaging import Undefined
from .._definitions.costs import Costs
from .._definitions.labels import Labels
from .._definitions.names import MetricSpecs, check_names
from .._expressions.planning import IntoExpr, as_expr
from .._io.paths import StorageOptions
from .counts import Counts
from .views import open_views, warn_of_few_periods


def compare(
    source: Any,
    *,
    truth: IntoExpr,
    baseline: IntoExpr,
    candidate: IntoExpr,
    metrics: MetricSpecs,
    by: By = (),
    costs: Costs | None = None,
    labels: Labels | None = None,
    weight: IntoExpr | None = None,
    stake: IntoExpr | None = None,
    cluster: Cluster = None,
    undefined: Undefined = "exclude",
    ci: float = 0.95,
    seed: int = 0,
    time: str | None = None,
    proxy: IntoExpr | None = None,
    propensity: IntoExpr | None = None,
    storage_options: StorageOptions = None,
    client: Any = None,
) -> pl.DataFrame:
    """Whether the candidate is better than the baseline, on the rows that both scored.

    For metrics such as `roc_auc` or `log_loss`, the two columns are scores or probabilities.
    With a `time`, each day's rows are a cluster too, unless `cluster` is False.

    Returns:
        A row per segment and metric: the keys, `metric`, `n`, `baseline`, `candidate`,
            `difference` (candidate minus baseline) with its interval `low` to `high`, `p_value`,
            `q_value` (Benjamini-Hochberg across segments), `verdict`, the candidate's `dominance`,
            and the rows left out as `n_baseline_only` and `n_candidate_only`. Last, `guarded` says
            that a verdict would stand even if the dearest error were merely unseen so far.

    Examples:
        >>> found = am.compare(
        ...     wines, truth="grade", baseline="pred", candidate="grade", metrics=["accuracy"]
        ... )
        >>> found.select("difference", "verdict", "dominance").row(0)
        (0.5, 'inconclusive', 'dominates')
    """
    probability("ci", ci)
    named = None if metrics is None else check_names(metrics)
    request = Request.of(
        truth,
        **prediction_keywords(
            named or (), as_expr(candidate, "candidate"), as_expr(baseline, "baseline")
        ),
        by=by,
        labels=labels,
        weight=weight,
        stake=stake,
        cluster=cluster,
        costs=costs,
        proxy=proxy,
        propensity=propensity,
    )
    views = open_views(source, request, time, None, cluster, storage_options, client)
    counts = warn_of_few_periods(Counts(views.table(Question(views.keys, "pair", "everything"))))
    return counts.compare(metrics=named, costs=costs, undefined=undefined, ci=ci, seed=seed)


def flips(
    source: Any,
    *,
    baseline: IntoExpr,
    candidate: IntoExpr,
    by: By = (),
    labels: Labels | None = None,
    weight: IntoExpr | None = None,
    cluster: Cluster = None,
    storage_options: StorageOptions = None,
) -> pl.DataFrame:
    """How many predictions crossed each threshold from baseline to candidate. Needs no truth.

    Returns:
        A row per segment and threshold: the keys, `above`, `n`, `up`, `down`, the `p_value` of
            McNemar's exact test, and its `q_value` across all the rows.

    Examples:
        >>> am.flips(wines, baseline="grade", candidate="pred").select("above", "up", "down").rows()
        [(1, 1, 1), (2, 1, 1)]
    """
    request = Request.of(
        as_expr(baseline, "baseline"),
        as_expr(candidate, "candidate"),
        by=by,
        labels=labels,
        weight=weight,
        cluster=cluster,
    )
    return movement.flips(count_source(source, request, storage_options))
