"""Whether one model is better than another: on the same rows, or on separate traffic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from .._counts.aligning import side_by_side
from .._counts.count_table import CountTable
from .._counts.pooling import on_shared_rows
from .._counts.scoring.scorecard import Scorecard, nullable
from .._counts.state import BASELINE, PRED, ROWS, SEGMENT, TRUTH
from .._definitions.arrays import Floats, Mask
from .._definitions.averaging import Undefined
from .._definitions.costs import Costs
from .._definitions.dominance import DOMINANCE
from .._definitions.errors import AggMetricsError
from .._definitions.metrics import MeasureMetric, Metric
from .._definitions.names import MetricSpecs
from .._inference.intervals import spreads
from .._inference.sampling import worth_of
from .._inference.spread import Spread
from .._inference.statistics import benjamini_hochberg
from .dominance import multiclass_dominance, ordinal_dominance

VERDICT = pl.Enum(["better", "worse", "inconclusive"])


@dataclass(frozen=True)
class Comparison:
    """Two models' scorecards, on the same rows or each on its own."""

    baseline: Scorecard
    candidate: Scorecard
    sizes: pl.DataFrame
    level: float
    seed: int

    @cached_property
    def differences(self) -> list[Spread]:
        """Each metric's, allowing for errors dearer than any that was seen."""
        new = spreads(self.candidate, self.level, self.seed)
        if len(self.candidate.preds) == 2:
            return new
        pairs = zip(spreads(self.baseline, self.level, self.seed), new, strict=True)
        return [after.minus(before) for before, after in pairs]

    def frame(self) -> pl.DataFrame:
        card = self.candidate
        before, after = self.baseline.values(1), card.estimates
        can_differ = len(card.preds) == 2 and any(map(_has_dearer_errors, card.metrics))
        keen = spreads(card.unguarded(), self.level, self.seed) if can_differ else self.differences
        low, high, p, q, real = _tested(keen)
        guarded = real & _tested(self.differences)[-1] if can_differ and real.any() else real
        gain = (after - before) * [
            [1 if metric.greater_is_better else -1] for metric in card.metrics
        ]
        verdicts = np.where(real, np.where(gain > 0, 0, 1), 2)

        verdicts[[metric.greater_is_better is None for metric in card.metrics]] = 3

        segment, place = np.indices(after.T.shape).reshape(2, -1)
        numbers = {"baseline": before, "candidate": after, "difference": after - before}
        numbers |= {"low": low, "high": high, "p_value": p, "q_value": q}
        sizes = self.sizes[segment]
        columns = [
            pl.Series("metric", [metric.name for metric in card.metrics])[place],
            sizes["n"],
            *(nullable(name, values.T.ravel()) for name, values in numbers.items()),
            pl.Series("verdict", [*VERDICT.categories, None], VERDICT)[verdicts.T.ravel()],
            self._dominance().alias("dominance")[place * after.shape[1] + segment],
            *sizes.drop("n"),
            pl.Series("guarded", (guarded & (verdicts < 2)).T.ravel()),
        ]
        if card.table.state.sampled:
            worth = worth_of(card) + (worth_of(self.baseline) if len(card.preds) == 1 else 0)
            columns.append(nullable("n_effective", worth.T.ravel()))
        return card.table.keyed(pl.DataFrame(columns), segment, optional=["guarded"])

    def baseline_alone(self) -> Scorecard:
        """The baseline's own scorecard, on the rows that were compared."""
        if len(self.baseline.preds) == 1:
            return self.baseline
        return replace(
            self.baseline, table=on_shared_rows(self.baseline.table, BASELINE), preds=(PRED,)
        )

    def _dominance(self) -> pl.Series:
        """For each metric in turn, a value per segment. It needs shared rows, all labelled."""
        card = self.candidate
        if len(card.preds) == 1 or card.table.state.sampled:
            return pl.repeat(None, card.estimates.size, dtype=DOMINANCE, eager=True)
        ordinal = [metric.by_thresholds and metric.needs == "confusion" for metric in card.metrics]
        found = {
            each: ordinal_dominance(card, card.cells) if each else multiclass_dominance(card.cells)
            for each in set(ordinal)
        }
        none = pl.repeat(None, card.cells.segments, dtype=DOMINANCE, eager=True)
        pairs = zip(card.metrics, ordinal, strict=True)
        return pl.concat(
            [found[each] if metric.needs == "confusion" else none for metric, each in pairs]
        )


def _has_dearer_errors(metric: Metric) -> bool:
    """Whether an error can weigh more than another."""
    is_of_steps = metric.ordered and not isinstance(metric, MeasureMetric)
    return metric.needs == "confusion" and (metric.priced or is_of_steps)


def _tested(differences: Sequence[Spread]) -> tuple[Floats, Floats, Floats, Floats, Mask]:
    """By metric and segment: the ends, the p-value and q-value, and whether it is beyond chance."""
    low, high = np.array([each.ends() for each in differences]).swapaxes(0, 1)
    one_sided = [np.minimum(each.p_at_least(0), each.p_at_most(0)) for each in differences]
    p = np.minimum(2 * np.array(one_sided), 1)
    q = np.array([benjamini_hochberg(row) for row in p])
    return low, high, p, q, (q <= 1 - differences[0].level) & ((low > 0) | (high < 0))


def paired(card: Scorecard, level: float, seed: int) -> Comparison:
    """Compare the columns `BASELINE` and `PRED` of counts that have both."""
    if not card.table.state.paired:
        raise AggMetricsError(
            "These counts hold one model. Count with `baseline=`, or pass `baseline` counts."
        )
    _check_some(card)
    both = replace(card, preds=(BASELINE, PRED))
    both.check()
    return Comparison(both, both, _paired_sizes(card.table), level, seed)


def unpaired(
    baseline: CountTable,
    candidate: CountTable,
    metrics: MetricSpecs | None,
    costs: Costs | None,
    undefined: Undefined,
    level: float,
    seed: int,
) -> Comparison:
    baseline, candidate = side_by_side(baseline, candidate, "compare")
    first = Scorecard.of(baseline, metrics, costs, undefined)
    comparable = [metric for metric in first.metrics if not metric.is_total]
    if metrics is not None and len(comparable) < len(first.metrics):
        raise AggMetricsError(
            "The total `cost` of separate traffic follows its volume; compare mean_cost instead."
        )
    first = replace(first, metrics=comparable)
    second = replace(first, table=candidate)
    _check_some(first)
    before, after = baseline.sizes["n"], candidate.sizes["n"]
    sizes = pl.DataFrame(
        {"n": before + after, "n_baseline_only": before, "n_candidate_only": after}
    )
    return Comparison(first, second, sizes, level, seed)


def _check_some(card: Scorecard) -> None:
    if not card.metrics:
        raise AggMetricsError("`metrics` is empty; name at least one to compare.")


def _paired_sizes(table: CountTable) -> pl.DataFrame:
    truth, baseline, candidate = (pl.col(name).is_not_null() for name in (TRUTH, BASELINE, PRED))
    kinds = {
        "n": baseline & candidate,
        "n_baseline_only": baseline & ~candidate,
        "n_candidate_only": candidate & ~baseline,
    }
    sums = table.numbered.group_by(SEGMENT).agg(
        (pl.col(ROWS) * (truth & kind)).sum().alias(name) for name, kind in kinds.items()
    )
    every = table.segments.select(SEGMENT).join(sums, SEGMENT, "left", maintain_order="left")
    return every.drop(SEGMENT).fill_null(0)
