"""Judging counts by rules. What cannot be shown to hold does not pass."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from .._analysis import comparison, resampling
from .._analysis.diagnostics.diagnose import diagnose
from .._counts import pooling
from .._counts.count_table import CountTable
from .._counts.scoring.scorecard import Scorecard
from .._definitions.arguments import listed
from .._definitions.costs import Costs
from .._definitions.errors import AggMetricsError
from .._io.display import segment_names, shown, with_interval
from .result import GateResult, Outcome, Status
from .rules import Rule, Rules, contents_of, naming_the_rule


def judge(
    rules: Rules,
    table: CountTable,
    reference: CountTable | None,
    costs: Costs | None,
    seed: int,
    segment_keys: Sequence[str],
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
            own = _narrowed(table, rule, keys)
            other = (
                _narrowed(reference, rule, keys)
                if reference and rule.not_worse_by is not None
                else None
            )
            outcomes += _Judge(rule, own, other, costs, level, seed).outcomes()
    return GateResult(outcomes)


def _narrowed(table: CountTable, rule: Rule, keys: Sequence[str]) -> CountTable:
    table.check_keys(list(rule.where))
    for key, value in rule.where.items():
        as_text = str(value).lower() if isinstance(value, bool) else str(value)
        table = pooling.keep(table, pl.col(key).cast(pl.String) == as_text)
    return pooling.rollup(table, keys)


@dataclass(frozen=True)
class _Judge:
    rule: Rule
    table: CountTable
    reference: CountTable | None
    costs: Costs | None
    level: float
    seed: int

    def outcomes(self) -> Iterator[Outcome]:
        rule, table = self.rule, pooling.candidate_only(self.table)
        if rule.min is not None or rule.max is not None:
            yield from self._bounds(table)
        if rule.not_worse_by is not None:
            yield from self._margin(rule.not_worse_by)
        sizes = table.sizes
        if rule.min_rows is not None:
            rows = [
                (n, "pass" if n >= rule.min_rows else "fail", f"{n:,} rows") for n in sizes["n"]
            ]
            yield from self._plain(f"rows >= {rule.min_rows}", table, rows)
        if rule.min_coverage is not None:
            shares = [n / max(n + unscored, 1) for n, unscored in sizes.rows()]
            rows = [
                (s, "pass" if s >= rule.min_coverage else "fail", f"{s:.1%} scored") for s in shares
            ]
            yield from self._plain(f"coverage >= {rule.min_coverage:g}", table, rows)
        if rule.no_diagnostics:
            yield from self._diagnostics(table)

    def _bounds(self, table: CountTable) -> Iterator[Outcome]:
        card = Scorecard.of(table, [self.rule.metric], self.costs)
        least = -math.inf if self.rule.min is None else self.rule.min
        most = math.inf if self.rule.max is None else self.rule.max
        bounds = [
            f"{sign} {at:g}" for sign, at in ((">=", least), ("<=", most)) if math.isfinite(at)
        ]
        scores = resampling.scores(card, self.level, self.seed)
        demand = f"{card.metrics[0].name} {' and '.join(bounds)}"
        yield from self._within(demand, table.keys, scores, scores.columns[-3:], least, most)

    def _margin(self, margin: float) -> Iterator[Outcome]:
        options = [self.rule.metric], self.costs, self.level, self.seed
        if self.table.state.paired:
            found = comparison.paired(self.table, *options)
        elif self.reference is not None:
            found = comparison.unpaired(self.reference, self.table, *options)
        else:
            raise AggMetricsError("`not_worse_by` needs a baseline to compare with.")
        (metric,) = Scorecard.of(self.table, [self.rule.metric], self.costs).metrics
        ends = (-margin, math.inf) if metric.greater_is_better else (-math.inf, margin)
        demand = f"{metric.name} not worse than the baseline by {margin:g}"
        yield from self._within(
            demand, self.table.keys, found, ["difference", "low", "high"], *ends
        )

    def _within(
        self,
        demand: str,
        keys: Sequence[str],
        frame: pl.DataFrame,
        columns: Sequence[str],
        least: float,
        most: float,
    ) -> Iterator[Outcome]:
        """Pass when the whole interval is inside the bounds, and fail when it is all outside."""
        if frame.is_empty():
            yield self._outcome(demand, "overall", "inconclusive", "no data")
            return
        rows = zip(frame["n"], *(frame[name] for name in columns), strict=True)
        for segment, (n, value, low, high) in zip(
            segment_names(frame.select(keys)), rows, strict=True
        ):
            if not n or None in (value, low, high):
                yield self._outcome(
                    demand, segment, "inconclusive", "undefined" if n else "no data"
                )
                continue
            status: Status = "pass" if least <= low and high <= most else "inconclusive"
            status = "fail" if high < least or low > most else status
            yield self._outcome(
                demand, segment, status, with_interval(value, low, high), value, low, high
            )

    def _diagnostics(self, table: CountTable) -> Iterator[Outcome]:
        metrics = None if self.rule.metric is None else [self.rule.metric]
        found = diagnose(table, metrics, self.costs).filter(
            pl.col("code").is_in(listed(self.rule.no_diagnostics))
        )
        messages: dict[tuple[object, ...], list[str]] = {}
        for *segment, message in found.select(*table.keys, "message").rows():
            messages.setdefault(tuple(segment), []).append(message)
        each = [messages.get(row[1:], []) for row in table.segments.rows()]
        rows = [(len(m), "fail" if m else "pass", shown(" ".join(m) or "none")) for m in each]
        yield from self._plain(f"no {' or '.join(listed(self.rule.no_diagnostics))}", table, rows)

    def _plain(
        self, demand: str, table: CountTable, rows: Sequence[tuple[float, str, str]]
    ) -> Iterator[Outcome]:
        """Outcomes of facts that need no interval."""
        if not rows:
            yield self._outcome(demand, "overall", "inconclusive", "no data")
            return
        names = segment_names(table.segments.select(table.keys))
        for segment, n, (value, status, detail) in zip(names, table.sizes["n"], rows, strict=True):
            if status == "fail":
                yield self._outcome(demand, segment, "fail", detail, value)
            else:
                yield self._outcome(
                    demand,
                    segment,
                    "pass" if n else "inconclusive",
                    detail if n else "no data",
                    value,
                )

    def _outcome(
        self, demand: str, segment: str, status: Status, detail: str, *numbers: float
    ) -> Outcome:
        where = segment_names(pl.DataFrame({k: [v] for k, v in self.rule.where.items()}))[0]
        if self.rule.where:
            segment = where if segment == "overall" else f"{where}, {segment}"
        name = f"{self.rule.name}: {demand}" if self.rule.name else demand
        return Outcome(shown(name), segment, status, detail, *numbers)
