"""`am.leaderboard` and `am.break_even`: choosing among many models."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import polars as pl

from .._analysis import break_even as stretches
from .._analysis.leaderboard import warn_of_skipped_rows
from .._counts.counting import Counter
from .._counts.request import By, Cluster, Models, Request
from .._counts.steps import count_steps
from .._definitions.arguments import probability
from .._definitions.averaging import Undefined
from .._definitions.costs import Costs, StepCosts
from .._definitions.errors import AggMetricsError
from .._definitions.labels import BOOLEAN, Labels
from .._definitions.metrics import direction
from .._definitions.names import MetricSpec, as_metric
from .._definitions.rank_metrics import RankMetric
from .._expressions.planning import IntoExpr
from .._io.paths import StorageOptions
from .._io.periods import period
from .counts import Counts
from .views import has_period_clusters, warn_of_few_periods


def leaderboard(
    source: Any,
    *,
    truth: IntoExpr,
    models: Models,
    metric: MetricSpec,
    by: By = (),
    costs: Costs | None = None,
    labels: Labels | None = None,
    weight: IntoExpr | None = None,
    stake: IntoExpr | None = None,
    cluster: Cluster = None,
    time: str | None = None,
    decide: bool = False,
    undefined: Undefined = "exclude",
    ci: float = 0.95,
    seed: int = 0,
    proxy: IntoExpr | None = None,
    propensity: IntoExpr | None = None,
    storage_options: StorageOptions = None,
    client: Any = None,
) -> pl.DataFrame:
    """`Counts.leaderboard` straight from rows. The arguments are `am.count`'s and `am.compare`'s.

    Examples:
        >>> found = am.leaderboard(wines, truth="grade", models=["pred", "grade"], metric="mae")
        >>> found.select("model", "rank", "contender").rows()
        [('grade', 1, True), ('pred', 2, True)]
    """
    known = as_metric(metric, BOOLEAN)
    direction(known, "A leaderboard")
    probability("ci", ci)
    if decide and known.needs != "confusion":
        raise AggMetricsError(f"{known.name} scores the probabilities; leave out `decide`.")
    options: dict[str, Any] = {"by": by, "labels": labels, "weight": weight, "stake": stake}
    options |= {"proxy": proxy, "propensity": propensity}
    options |= {} if isinstance(known, RankMetric) else {"bins": None}
    request = _request(truth, models, cluster, time, costs=costs, decide=decide, **options)
    counter = Counter.open(source, replace(request, needs=[known.needs]), storage_options, client)
    table = counter.count_models("nothing" if known.needs == "confusion" else "everything")
    counts = warn_of_few_periods(Counts(table))
    return counts.leaderboard(metric, costs=costs, undefined=undefined, ci=ci, seed=seed)


def break_even(
    source: Any,
    *,
    truth: IntoExpr,
    models: Models,
    ratios: tuple[float, float] = (0.1, 10),
    decide: bool = False,
    by: By = (),
    labels: Labels | None = None,
    weight: IntoExpr | None = None,
    stake: IntoExpr | None = None,
    cluster: Cluster = None,
    time: str | None = None,
    ci: float = 0.95,
    seed: int = 0,
    storage_options: StorageOptions = None,
) -> pl.DataFrame:
    """`Counts.break_even` straight from rows. The other arguments are `am.leaderboard`'s.

    With `decide`, probabilities take the decision of least expected cost at each ratio. The ends of
    the stretches are then right to 0.2%, and `dominated` holds within the `ratios`.

    Examples:
        >>> log = pl.DataFrame({"y": [0, 0, 1], "bold": [1, 1, 1], "shy": [0, 0, 0]})
        >>> am.break_even(log, truth="y", models=["bold", "shy"])[:, :3].rows()
        [(0.1, 2.0, 'shy'), (2.0, 10.0, 'bold')]
    """
    low, high = stretches.checked_ratios(ratios, finite=decide)
    options: dict[str, Any] = {"by": by, "labels": labels, "weight": weight, "stake": stake}
    options |= {"costs": StepCosts(over=1, under=1), "decide": True} if decide else {}
    request = _request(truth, models, cluster, time, bins=None, **options)
    counter = Counter.open(source, request, storage_options, None)
    if not decide:
        counts = warn_of_few_periods(Counts(counter.count_models("nothing")))
        return counts.break_even((low, high), ci=ci, seed=seed)
    steps = count_steps(counter, low, high)
    skipped = zip(steps.models, steps.skipped.sum(0).tolist(), strict=True)
    warn_of_skipped_rows(steps.left_out, list(skipped))
    return stretches.of_fresh_decisions(steps, ci, seed)


def _request(
    truth: IntoExpr, models: Models, cluster: Cluster, time: str | None, **options: Any
) -> Request:
    request = Request.of(truth, None, models=models, cluster=cluster, **options)
    by_period = time is not None and has_period_clusters(time, cluster)
    return replace(request, period=period(str(time))) if by_period else request
