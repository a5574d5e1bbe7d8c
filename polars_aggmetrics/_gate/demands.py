"""What the counts say about each demand of a rule, segment by segment."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._analysis import comparison
from .._analysis.diagnostics.diagnose import findings
from .._analysis.monitoring.monitor import USUAL_REFERENCE, monitor
from .._analysis.uncertainty.intervals import spreads
from .._analysis.uncertainty.spread import Spread
from .._counts.count_table import CountTable
from .._counts.pooling import candidate_only
from .._counts.scoring.scorecard import Scorecard
from .._definitions.arguments import listed
from .._definitions.arrays import Floats, Ints, ratio
from .._definitions.averaging import Undefined
from .._definitions.costs import Costs
from .._definitions.errors import AggMetricsError
from .._definitions.metrics import direction
from .._io.display import segment_names, shown, with_interval
from .result import Outcome, Status
from .rules import Rule


class Check(NamedTuple):
    """A demand on one segment, before the rule's other segments and options are considered.

    Attributes:
        outcome: The verdict of the segment's own interval, or of a plain fact.
        rows: The rows that it rests on; None if there is no such segment.
        p_value: Of the demand being met, if it is a matter of chance.
        limits: Between which the value must lie.
    """

    outcome: Outcome
    rows: int | None
    p_value: float | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class Demands:
    """A rule, with the counts that one value of its `where` chooses."""

    rule: Rule
    where: Mapping[str, Any]
    table: CountTable
    reference: CountTable | None
    costs: Costs | None
    undefined: Undefined
    level: float
    seed: int

    def checks(self) -> Iterator[Check]:
        rule, table = self.rule, candidate_only(self.table)
        if rule.min is not None or rule.max is not None:
            yield from self._bounds(table)
        scored = fewest = table.sizes["n"].to_numpy()
        if rule.not_worse_by is not None:  # then only the rows that were compared count
            compared = self._comparison()
            yield from self._margin(compared)
            table, scored = candidate_only(compared.candidate.table), _compared_rows(compared)
            fewest = (
                np.minimum(scored, compared.sizes["n_baseline_only"]) if self.reference else scored
            )
        if rule.min_rows is not None:
            facts = [(n, n >= rule.min_rows, f"{n:,} rows") for n in fewest.tolist()]
            yield from self._facts(f"rows >= {rule.min_rows}", table, facts)
        if rule.min_coverage is not None:
            shares = ratio(scored, table.sizes.to_numpy().sum(1)).tolist()
            facts = [(share, share >= rule.min_coverage, f"{share:.1%} scored") for share in shares]
            yield from self._facts(f"coverage >= {rule.min_coverage:g}", table, facts)
        if rule.no_diagnostics:
            yield from self._diagnostics(table)

    def alarms(self, time: str, alpha: float) -> Iterator[Check]:
        """For `no_alarm`, on a table that has the time as one more key."""
        rule, table = self.rule, candidate_only(self.table)
        history, keys = rule.history or USUAL_REFERENCE, [key for key in table.keys if key != time]
        options = self.costs, self.undefined, history, alpha, self.level, self.seed
        periods = monitor(table, time, rule.metric, *options)
        demand = f"no alarm for {self._card(table).metrics[0].name}"
        if periods.is_empty():
            yield Check(self._outcome(demand, "overall", "inconclusive", "no data"), None)
            return
        # A new segment may pass for want of evidence, but a log in which nothing was judged may
        # not.
        lenient = rule.inconclusive == "pass" and periods["evidence"].is_not_null().any()
        for series in (
            periods.sort(keys, nulls_last=True, maintain_order=True).partition_by(keys)
            if keys
            else [periods]
        ):
            segment = segment_names(series.select(keys).head(1))[0]
            complete, rows = series.filter(pl.col("status") != "incomplete"), int(series["n"].sum())
            if complete.is_empty():
                yield Check(
                    self._outcome(demand, segment, "inconclusive", "no complete period"), rows
                )
                continue
            latest = complete.row(-1, named=True)
            numbers = [latest[name] for name in ("value", "low", "high")]
            detail = f"{shown(latest[time])}: {with_interval(*numbers)}"
            if waiting := int((series[time] > latest[time]).sum()):
                detail += f"; the {waiting:,} later period(s) are incomplete"
            status: Status = "fail" if latest["status"] == "alarm" else "pass"
            if latest["status"] == "reference":
                status, detail = "pass" if lenient else "inconclusive", latest["note"]
            yield Check(self._outcome(demand, segment, status, detail, *numbers), rows)

    def _card(self, table: CountTable) -> Scorecard:
        return Scorecard.of(table, [self.rule.metric], self.costs, self.undefined)

    def _bounds(self, table: CountTable) -> Iterator[Check]:
        card = self._card(table)
        least = -math.inf if self.rule.min is None else self.rule.min
        most = math.inf if self.rule.max is None else self.rule.max
        bounds = [
            f"{sign} {at:g}" for sign, at in ((">=", least), ("<=", most)) if math.isfinite(at)
        ]
        (spread,) = spreads(card, self.level, self.seed)
        demand, limits = (
            f"{card.metrics[0].name} {' and '.join(bounds)}",
            np.array([[least], [most]]),
        )
        yield from self._within(demand, table, table.sizes["n"].to_numpy(), spread, limits, limits)

    def _comparison(self) -> comparison.Comparison:
        if self.reference is not None:
            options = [self.rule.metric], self.costs, self.undefined, self.level, self.seed
            return comparison.unpaired(self.reference, candidate_only(self.table), *options)
        if not self.table.state.paired:
            raise AggMetricsError("`not_worse_by` needs a baseline to compare with.")
        return comparison.paired(self._card(self.table), self.level, self.seed)

    def _margin(self, compared: comparison.Comparison) -> Iterator[Check]:
        card, given = compared.candidate, self.rule.not_worse_by
        (metric,), share = card.metrics, self.rule.relative_margin
        if share is None:
            margins = np.full((2, 1), given, np.float64)
        else:
            # The baseline is an estimate too. A pass takes its least size, and a failure its most.
            low, high = spreads(compared.baseline_alone(), self.level, self.seed)[0].ends()
            margins = share * np.array(
                [np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)]
            )
        strict, lenient = (
            np.array(
                [-margin, margin + math.inf]
                if direction(metric, "`not_worse_by`") > 0
                else [margin - math.inf, margin]
            )
            for margin in margins
        )
        size = f"{given:g}" if share is None else given
        demand = f"{metric.name} not worse than the baseline by {size}"
        rows = _compared_rows(compared)
        yield from self._within(demand, card.table, rows, compared.differences[0], strict, lenient)

    def _within(
        self,
        demand: str,
        table: CountTable,
        rows: Ints,
        spread: Spread,
        strict: Floats,
        lenient: Floats,
    ) -> Iterator[Check]:
        """Pass if the interval is inside the strict limits; fail if it is outside the lenient."""
        if not len(rows):
            yield Check(self._outcome(demand, "overall", "inconclusive", "no data"), None)
        low, high = spread.ends()
        holds = (strict[0] <= low) & (high <= strict[1])
        broken = (high < lenient[0]) | (low > lenient[1])
        p = np.minimum(spread.p_at_least(lenient[0]), spread.p_at_most(lenient[1]))
        limits = np.broadcast_to((strict + lenient) / 2, (2, len(rows))).T.tolist()
        for at, segment in enumerate(segment_names(table.segments.select(table.keys))):
            numbers, count = (
                [float(each[at]) for each in (spread.estimate, low, high)],
                int(rows[at]),
            )
            if not count or any(map(math.isnan, numbers)):
                detail = "undefined" if count else "no data"
                yield Check(self._outcome(demand, segment, "inconclusive", detail), count)
                continue
            status: Status = "pass" if holds[at] else "fail" if broken[at] else "inconclusive"
            outcome = self._outcome(demand, segment, status, with_interval(*numbers), *numbers)
            yield Check(outcome, count, float(p[at]), tuple(limits[at]))

    def _diagnostics(self, table: CountTable) -> Iterator[Check]:
        codes = listed(self.rule.no_diagnostics)
        metrics = None if self.rule.metric is None else [self.rule.metric]
        messages: list[list[str]] = [[] for _ in range(table.segments.height)]
        for finding in findings(Scorecard.of(table, metrics, self.costs, self.undefined)):
            if finding.code in codes:
                messages[finding.segment].append(finding.message)
        facts = [(len(each), not each, shown(" ".join(each) or "none")) for each in messages]
        yield from self._facts(f"no {' or '.join(codes)}", table, facts)

    def _facts(
        self, demand: str, table: CountTable, facts: Sequence[tuple[float, bool, str]]
    ) -> Iterator[Check]:
        """Checks that need no interval. A fact is a value, whether it will do, and its words."""
        if not facts:
            yield Check(self._outcome(demand, "overall", "inconclusive", "no data"), None)
            return
        names = segment_names(table.segments.select(table.keys))
        for segment, (n, unscored), (value, holds, detail) in zip(
            names, table.sizes.rows(), facts, strict=True
        ):
            if holds and not n:
                outcome = self._outcome(demand, segment, "inconclusive", "no data", value)
            else:
                outcome = self._outcome(demand, segment, "pass" if holds else "fail", detail, value)
            yield Check(outcome, n + unscored)

    def _outcome(
        self, demand: str, segment: str, status: Status, detail: str, *numbers: float
    ) -> Outcome:
        if self.where:
            where = segment_names(pl.DataFrame({k: [v] for k, v in self.where.items()}))[0]
            segment = where if segment == "overall" else f"{where}, {segment}"
        name = f"{self.rule.name}: {demand}" if self.rule.name else demand
        return Outcome(shown(name), segment, status, detail, *numbers)


def _compared_rows(compared: comparison.Comparison) -> Ints:
    """The rows that both models scored or, for separate traffic, the candidate's."""
    is_paired = len(compared.candidate.preds) == 2
    return compared.sizes["n" if is_paired else "n_candidate_only"].to_numpy()
