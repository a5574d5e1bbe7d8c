"""The tables that a report shows, each from a public call and worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

import polars_aggmetrics as am

from .._definitions.errors import AggMetricsError

MOST_SEGMENTS = 20
MOST_PERIODS = 200


@dataclass(frozen=True)
class Study:
    """What is known of a model.

    Attributes:
        counts: Its counts, with a paired baseline if there is one.
        costs: The prices.
        asked: The metrics that were asked for. The first leads the report.
        time_key: The key that is a time; else the only one that has such a dtype.
        reference: Earlier or separate counts to compare with.
        decisions: Counts that pair the predictions with the cheapest decisions.
        ci: The confidence level.
        seed: The seed of the intervals.
    """

    counts: am.Counts
    costs: am.CostMatrix | am.StepCosts | None
    asked: Sequence[str] | None
    time_key: str | None
    reference: am.Counts | None
    decisions: am.Counts | None
    ci: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        if "multilabel" in self.counts.traits:
            raise AggMetricsError("The report needs one true and one predicted class per row.")

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of every call that has intervals."""
        return {"costs": self.costs, "ci": self.ci, "seed": self.seed}

    @cached_property
    def time(self) -> str | None:
        if self.time_key in self.counts.keys:
            return self.time_key
        schema = self.counts.segments().schema
        times = [key for key in self.counts.keys if schema[key] in (pl.Date, pl.Datetime)]
        return times[0] if len(times) == 1 else None

    @cached_property
    def keys(self) -> list[str]:
        return [key for key in self.counts.keys if key != self.time]

    @cached_property
    def total(self) -> am.Counts:
        """The total, on the labels of the cost matrix if that is what orders them."""
        total = self.counts.rollup()
        scale = total.scale(costs=self.costs)
        return total.with_labels(scale) if scale and scale != total.scale() else total

    @cached_property
    def ordered(self) -> bool:
        return len(self.total.scale(costs=self.costs) or ()) > 1

    @property
    def of_actions(self) -> bool:
        return "of actions" in self.counts.traits

    @cached_property
    def metrics(self) -> list[str]:
        """Those that mean the same in a segment of any size."""
        usual = [] if self.costs is None else ["mean_cost"]
        if not self.of_actions:
            usual += ["accuracy", "mae", "macro_f1"] if self.ordered else ["accuracy", "macro_f1"]
        return list(dict.fromkeys(am.metric_info(name).per_row for name in self.asked or usual))

    def scores(self, counts: am.Counts, metrics: Sequence[str]) -> pl.DataFrame:
        return counts.score(metrics, **self.options)

    @cached_property
    def overall(self) -> pl.DataFrame:
        headline = [] if self.costs is None else ["cost", "mean_cost"]
        headline += [] if self.of_actions else ["accuracy"]
        return self.scores(self.total, list(dict.fromkeys([*self.metrics, *headline])))

    @cached_property
    def segmented(self) -> am.Counts:
        return self.counts.rollup(self.keys)

    @cached_property
    def shown(self) -> am.Counts:
        """The segments that matter most."""
        return self.segmented.worst(self.metrics[0], MOST_SEGMENTS, costs=self.costs)

    @cached_property
    def parts(self) -> pl.DataFrame:
        if self.of_actions:
            return self.total.confusion().filter(pl.col("count") > 0).rename({"pred": "action"})
        table = self.total.per_threshold if self.ordered else self.total.per_class
        return table(["recall", "precision", "specificity"])

    @cached_property
    def slices(self) -> pl.DataFrame | None:
        if not self.keys:
            return None
        return self.segmented.slices(self.metrics[0], costs=self.costs, fdr=1 - self.ci).drop(
            self.keys
        )

    @cached_property
    def periods(self) -> am.Counts | None:
        if self.time is None:
            return None
        time = pl.col(self.time)
        dated = self.counts.rollup(self.time).filter(time.is_not_null() & (pl.col("n") > 0))
        return dated.filter(time.rank(descending=True) <= MOST_PERIODS)

    def _compared(self, keys: Sequence[str], metrics: Sequence[str]) -> pl.DataFrame | None:
        if self.reference is not None:
            return self.reference.rollup(keys).compare(
                self.counts.rollup(keys), metrics, **self.options
            )
        if "with a baseline" in self.counts.traits:
            return self.counts.rollup(keys).compare(metrics=metrics, **self.options)
        return None

    @cached_property
    def comparison(self) -> pl.DataFrame | None:
        return self._compared([], self.metrics)

    @cached_property
    def comparison_by_segment(self) -> pl.DataFrame | None:
        """Every segment is tested, and only then are the worse ones put first."""
        found = self._compared(self.keys, self.metrics[:1]) if self.keys else None
        return (
            None
            if found is None
            else found.sort(
                pl.col("verdict") != "worse", "p_value", nulls_last=True, maintain_order=True
            )
        )

    @cached_property
    def latest_change(self) -> pl.DataFrame | None:
        """The last period against the one before, with the causes of the difference."""
        if self.periods is None or self.time is None or self.periods.segments().height < 2:
            return None
        age = pl.col(self.time).rank(descending=True)
        before, last = (self.periods.filter(age == place).rollup() for place in (2, 1))
        found = before.compare(last, self.metrics[:1], **self.options)
        causes = last.explain_change(before, self.metrics[0], self.costs)
        return found.hstack(causes.select("class_mix", "model"))

    @cached_property
    def saving(self) -> pl.DataFrame | None:
        return (
            None
            if self.decisions is None
            else self.decisions.compare(metrics="cost", **self.options)
        )

    @cached_property
    def diagnostics(self) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
        """The keys and findings of the total, then of every segment."""
        levels = [self.total, self.segmented] if self.keys else [self.total]
        found = [(each.keys, each.diagnose(self.metrics, costs=self.costs)) for each in levels]
        return [(findings.select(keys), findings.drop(keys)) for keys, findings in found]
