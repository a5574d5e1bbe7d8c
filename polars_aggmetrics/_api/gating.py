"""`am.gate`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._counts.request import By, Cluster, Proba, Request, as_keys, prediction_keywords
from .._counts.views import Views
from .._definitions.arguments import listed
from .._definitions.averaging import Undefined, as_undefined
from .._definitions.costs import Costs
from .._definitions.errors import AggMetricsError
from .._definitions.labels import Labels
from .._expressions.planning import IntoExpr
from .._gate.judging import Gate
from .._gate.result import GateResult
from .._gate.rules import Rules, RuleSource
from .._io.paths import StorageOptions
from .._io.periods import period
from .counts import Counts, table_of
from .views import open_views, stored_views


def gate(
    source: Any,
    rules: Rules | RuleSource,
    *,
    truth: IntoExpr | None = None,
    pred: IntoExpr | None = None,
    proba: Proba | None = None,
    score: IntoExpr | None = None,
    confidence: IntoExpr | None = None,
    baseline: IntoExpr | Counts | None = None,
    by: By = (),
    time: str | None = None,
    costs: Costs | None = None,
    labels: Labels | None = None,
    weight: IntoExpr | None = None,
    stake: IntoExpr | None = None,
    cluster: Cluster = None,
    undefined: Undefined = "exclude",
    seed: int = 0,
    proxy: IntoExpr | None = None,
    propensity: IntoExpr | None = None,
    storage_options: StorageOptions = None,
    client: Any = None,
) -> GateResult:
    """Judge a model by rules, on intervals. In a test, `assert am.gate(...)`.

    Args:
        source: `Counts`, or anything that `am.count` takes, with the same arguments.
        rules: A TOML file, a list with a dict per rule, or `am.Rules`.
        baseline: For `not_worse_by`: a column of the same rows, like `pred` or else like the
            scores, or the baseline's own `Counts`.
        by: The keys of `each_segment` rules. Keys that rules name are added.
        time: A key, or else a column to take by day. Its days are clusters, and show what is out
            of date. Left out, `no_alarm` takes the only key that is a date or a time.
        costs: The prices.
        cluster: The entity whose rows are not independent; False to take even days as independent.
        undefined: What an average does with a part that is 0/0.
        seed: Makes the intervals repeatable.
        client: A Dask client, to count the files on its workers.

    Examples:
        >>> am.gate(counts, [{"metric": "accuracy", "min": 0.4}, {"min_rows": 5}])
        INCONCLUSIVE: 0 fail, 1 inconclusive, 1 pass
          inconclusive: accuracy >= 0.4 (overall): 0.5000 [...]; about ... rows would settle it
    """
    parsed = rules if isinstance(rules, Rules) else Rules(rules)
    reference, paired = None, None if isinstance(baseline, Counts) else baseline
    if isinstance(baseline, Counts):
        reference = stored_views(baseline, time, cluster)
    keys = as_keys(by)
    named = [key.meta.output_name() for key in keys]
    views: Views
    if isinstance(source, Counts):
        of_rows = truth, pred, proba, score, confidence, paired, labels, weight, stake, client
        if any(each is not None for each in (*of_rows, proxy, propensity)) or not (
            cluster is None or cluster is False
        ):
            raise AggMetricsError(
                "With Counts, pass only `by`, `time`, `costs`, `undefined`, `seed`, "
                "`cluster=False` and `baseline` Counts."
            )
        table_of(source, "source").check_keys(listed(by) if keys else [])
        views, named = stored_views(source, time, cluster), named or list(source.keys)
    elif truth is None or all(each is None for each in (pred, proba, score, proxy)):
        raise AggMetricsError("Name the columns with `truth` and `pred`, or pass Counts.")
    else:
        every: list[IntoExpr] = [*keys, *(key for key in parsed.keys if key not in named)]
        if time is not None and time not in (*named, *parsed.keys):
            every.append(period(time))
        columns: dict[str, Any] = {"pred": pred, "proba": proba, "score": score}
        if pred is not None and proba is None and score is None and confidence is None:
            columns = prediction_keywords(parsed.metrics, pred, paired)
        else:
            columns["baseline_scores" if pred is None else "baseline"] = paired
        columns |= {"labels": labels, "weight": weight, "stake": stake, "costs": costs}
        columns |= {"proxy": proxy, "propensity": propensity}
        request = Request.of(truth, **columns, confidence=confidence, by=every, cluster=cluster)
        request = replace(request, weighs_unanswered=True)
        views = open_views(source, request, time, None, cluster, storage_options, client)
    judge = Gate(views, reference, named, time, costs, as_undefined(undefined), seed)
    return GateResult(judge.judge(parsed))
