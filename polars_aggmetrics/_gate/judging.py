"""Judging counts by rules. What cannot be shown to hold does not pass."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import NormalDist

import polars as pl

from .._counts.count_table import CountTable
from .._definitions.arguments import listed
from .._definitions.averaging import Undefined
from .._definitions.costs import Costs
from .._definitions.errors import AggMetricsError
from .demands import Check, Demands
from .result import GateResult, Outcome
from .rules import Rule, Rules, contents_of, naming_the_rule
from .selecting import narrowed, selections


def judge(
    rules: Rules,
    table: CountTable,
    reference: CountTable | None,
    costs: Costs | None,
    undefined: Undefined,
    seed: int,
    segment_keys: Sequence[str],
    time: str | None,
) -> GateResult:
    """`table` may hold a paired baseline; else `reference` is the baseline's own counts."""
    outcomes: list[Outcome] = []
    each_rule, level = contents_of(rules)
    for number, rule in enumerate(each_rule, 1):
        with naming_the_rule(number):
            if rule.each_segment and not segment_keys:
                raise AggMetricsError("`each_segment` needs segments, and none were given.")
            keys = list(
                dict.fromkeys([*(segment_keys if rule.each_segment else ()), *listed(rule.by)])
            )
            checks: list[Check] = []
            for where in (chosen := list(selections(rule))):
                compared = reference is not None and rule.not_worse_by is not None
                other = narrowed(reference, where, keys) if reference and compared else None
                own = narrowed(table, where, keys)
                demands = Demands(rule, where, own, other, costs, undefined, level, seed)
                checks += demands.checks()
                if rule.no_alarm:
                    key = time or _only_time(table)
                    series = narrowed(table, where, [*(each for each in keys if each != key), key])
                    checks += replace(demands, table=series).alarms(key, (1 - level) / len(chosen))
            outcomes += _verdicts(rule, checks, level)
    return GateResult(outcomes)


def _only_time(table: CountTable) -> str:
    times = [key for key in table.keys if table.frame.schema[key] in (pl.Date, pl.Datetime)]
    if len(times) != 1:
        raise AggMetricsError(
            "`no_alarm` needs periods; name the column that has them with `time`."
        )
    return times[0]


def _verdicts(rule: Rule, checks: Sequence[Check], level: float) -> Iterator[Outcome]:
    for demand in dict.fromkeys(check.outcome.rule for check in checks):
        own = [check for check in checks if check.outcome.rule == demand]
        small = [check.rows is not None and check.rows < (rule.skip_below or 0) for check in own]
        tested = sum(
            check.p_value is not None for check, skip in zip(own, small, strict=True) if not skip
        )
        outcomes = [
            check.outcome._replace(status="skipped", detail=f"only {check.rows:,} rows")
            if skip
            else _verdict(rule, check, (1 - level) / 2, tested)
            for check, skip in zip(own, small, strict=True)
        ]
        if all(small):
            outcomes.append(Outcome(demand, "overall", "inconclusive", "every segment was skipped"))
        for outcome in outcomes:
            if rule.warn and outcome.status in ("fail", "inconclusive"):
                outcome = outcome._replace(
                    status="warn", detail=f"{outcome.status}: {outcome.detail}"
                )
            yield outcome


def _verdict(rule: Rule, check: Check, risk: float, tested: int) -> Outcome:
    """The risk of a false failure is shared among a rule's segments. A pass needs no such care."""
    outcome = check.outcome
    if check.p_value is None or outcome.status == "pass":
        return outcome
    if outcome.status == "fail" and check.p_value <= risk / tested:
        return outcome
    if rule.inconclusive == "pass":
        return outcome._replace(status="pass", detail=f"{outcome.detail}; not shown to break it")
    reason = (
        f", which chance allows among {tested:,} segments"
        if outcome.status == "fail" and tested > 1
        else ""
    )
    settling = _rows_to_settle(check, risk, tested)
    return outcome._replace(status="inconclusive", detail=f"{outcome.detail}{reason}; {settling}")


def _rows_to_settle(check: Check, risk: float, tested: int) -> str:
    """If the value stayed as it is, while its interval shrank with the root of the rows."""
    _, _, _, _, value, low, high = check.outcome
    assert value is not None and low is not None and high is not None and check.rows
    least, most = check.limits
    if least <= value <= most:
        gaps = [(value - low, value - least), (high - value, most - value)]
    else:
        stricter = NormalDist().inv_cdf(risk / tested) / NormalDist().inv_cdf(risk)
        reach, gap = (high - value, least - value) if value < least else (value - low, value - most)
        gaps = [(reach * stricter, gap)]
    factor = max(
        (reach / gap if gap > 0 else math.inf) for reach, gap in gaps if reach > 0 or gap > 0
    )
    if factor > 1e4:
        return "too close to the limit for more rows to settle it"
    return f"about {float(f'{check.rows * max(factor**2, 1.2) + 1:.2g}'):,.0f} rows would settle it"
