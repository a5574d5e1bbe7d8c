"""`am.gate`."""

from __future__ import annotations

from typing import Any

from .._counts.counting import Request, count_source
from .._counts.paths import StorageOptions
from .._counts.sources import By, as_keys
from .._definitions.costs import Costs
from .._definitions.errors import AggMetricsError
from .._definitions.labels import Labels
from .._expressions.planning import IntoExpr
from .._outputs.gate.judging import judge
from .._outputs.gate.result import GateResult
from .._outputs.gate.rules import RuleSource, read_rules
from .counts import Counts, table_of


def gate(
    source: Any,
    rules: RuleSource,
    *,
    truth: IntoExpr | None = None,
    pred: IntoExpr | None = None,
    baseline: IntoExpr | Counts | None = None,
    by: By = (),
    costs: Costs | None = None,
    labels: Labels | None = None,
    weight: IntoExpr | None = None,
    stake: IntoExpr | None = None,
    seed: int = 0,
    storage_options: StorageOptions = None,
) -> GateResult:
    """Judge a model by rules, on intervals. In a test, `assert am.gate(...)`.

    Args:
        source: `Counts`, or anything that `am.count` takes, with the same arguments.
        rules: A TOML file, or a list with a dict per rule.
        baseline: For `not_worse_by`: a column of the same rows, or the baseline's own `Counts`.
        by: The keys of `each_segment` rules. Keys that rules name are added.
        costs: The prices.
        seed: Makes the intervals repeatable.

    Examples:
        >>> am.gate(counts, [{"metric": "accuracy", "min": 0.4}, {"min_rows": 5}])
        INCONCLUSIVE: 0 fail, 1 inconclusive, 1 pass
          inconclusive: accuracy >= 0.4 (overall): 0.5000 [...]
    """
    parsed = read_rules(rules)
    reference = table_of(baseline, "baseline") if isinstance(baseline, Counts) else None
    paired = None if isinstance(baseline, Counts) else baseline
    if isinstance(source, Counts):
        if as_keys(by) or any(
            each is not None for each in (truth, pred, paired, labels, weight, stake)
        ):
            raise AggMetricsError("With Counts, pass only `costs`, `seed` and `baseline` Counts.")
        table = table_of(source, "source")
        return judge(parsed, table, reference, costs, seed, table.keys)
    if truth is None or pred is None:
        raise AggMetricsError("Name the columns with `truth` and `pred`, or pass Counts.")
    columns = {"truth": truth, **({} if paired is None else {"baseline": paired}), "pred": pred}
    keys = as_keys(by)
    named = [key.meta.output_name() for key in keys]
    every: list[IntoExpr] = [*keys, *(key for key in parsed.keys if key not in named)]
    table = count_source(source, Request.of(columns, every, labels, weight, stake), storage_options)
    return judge(parsed, table, reference, costs, seed, named)
