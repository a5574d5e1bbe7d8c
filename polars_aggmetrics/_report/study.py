"""The tables that a report shows, each from a public call and worked out once."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

import polars_aggmetrics as am

from .._definitions.errors import AggMetricsError, AggMetricsWarning, warn
from .._io.display import segment_names
from .._job.job import Job

_LONGEST_HISTORY, _SHORTEST_HISTORY = 28, 8


def named(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """With a column `segment` in place of the keys."""
    names = segment_names(frame.select(keys)) if keys else ["overall"] * frame.height
    return frame.drop(keys).with_columns(segment=pl.Series(names, dtype=pl.String))


@dataclass(frozen=True)
class Study:
    """What is known of a job's model. Every segment is tested before any is chosen for show."""

    job: Job

    @cached_property
    def counts(self) -> am.Counts:
        counts = self.job.count()
        if "multilabel" in counts.traits:
            raise AggMetricsError("The report needs one true and one predicted class per row.")
        return counts

    @cached_property
    def reference(self) -> am.Counts | None:
        return self.job.reference.count() if self.job.reference else None

    @property
    def costs(self) -> Any:
        return self.job.costs

    @property
    def ci(self) -> float:
        return self.job.settings.ci or 0.95

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of every call that has intervals."""
        return {"costs": self.costs, "ci": self.ci, **self.job.settings.given("seed", "undefined")}

    @cached_property
    def time(self) -> str | None:
        return self.job.time_of(self.counts)

    @cached_property
    def keys(self) -> list[str]:
        s = self.job.settings
        keys = (
            self.counts.keys if self.job.holds_counts and not (s.by or s.total) else self.job.keys
        )
        return [key for key in keys if key != self.time]

    @cached_property
    def levels(self) -> list[list[str]]:
        """The ways to cut the rows: by each key alone, and by all together."""
        return [[key] for key in self.keys] + ([self.keys] if len(self.keys) > 1 else [])

    @cached_property
    def total(self) -> am.Counts:
        """The total, on the labels of the cost matrix if that is what orders them."""
        total = self.counts.rollup()
        scale = total.scale(costs=self.costs)
        return total.with_labels(scale) if scale and scale != total.scale() else total

    @cached_property
    def segmented(self) -> am.Counts:
        return self.counts.rollup(self.keys)

    @cached_property
    def ordered(self) -> bool:
        return len(self.total.scale(costs=self.costs) or ()) > 1

    @property
    def of_actions(self) -> bool:
        return "of actions" in self.counts.traits

    @property
    def predicts(self) -> bool:
        """Whether there are predicted labels, and not a score alone."""
        return "accuracy" in self._usual or "cost" in self._usual

    @cached_property
    def _usual(self) -> list[str]:
        return self.total.score(costs=self.costs).columns[2:]

    @cached_property
    def metrics(self) -> list[str]:
        """Those that mean the same in a segment of any size. The first leads."""
        usual = [] if self.costs is None else ["mean_cost"]
        if not self.of_actions:
            usual += ["accuracy", "mae", "macro_f1"] if self.ordered else ["accuracy", "macro_f1"]
        asked = self.job.settings.metric or (usual if self.predicts else self._usual)
        return list(dict.fromkeys(am.metric_info(name).per_row for name in asked))

    @property
    def lead(self) -> str:
        return self.metrics[0]

    @cached_property
    def worse(self) -> int:
        """The sign of a change for the worse in the leading metric."""
        better = am.metric_info(self.lead).greater_is_better
        if better is None:
            raise AggMetricsError(
                f"{self.lead} has no better direction, so it cannot lead a report."
            )
        return -1 if better else 1

    @cached_property
    def overall(self) -> dict[str, Any]:
        extra = ["cost", "mean_cost"] if self.costs is not None and self.predicts else []
        extra += ["accuracy"] if self.predicts and not self.of_actions else []
        scores = self.total.score(list(dict.fromkeys([*self.metrics, *extra])), **self.options)
        return scores.row(0, named=True)

    def _compared(self, keys: Sequence[str], metrics: Sequence[str], ci: float) -> pl.DataFrame:
        options: dict[str, Any] = {**self.options, "ci": ci, "metrics": metrics}
        baseline = None if self.reference is None else self.reference.rollup(keys)
        return named(self.counts.rollup(keys).compare(baseline=baseline, **options), keys)

    @cached_property
    def comparison(self) -> pl.DataFrame | None:
        if self.reference is None and "with a baseline" not in self.counts.traits:
            return None
        return self._compared([], self.metrics, self.ci)

    @cached_property
    def unequally_labelled(self) -> tuple[float, float] | None:
        """The scored shares here and in the reference, if they differ too much to compare."""
        if self.reference is None:
            return None
        sizes = [each.rollup().segments().row(0) for each in (self.counts, self.reference)]
        shares = [n / max(n + unscored, 1) for n, unscored in sizes]
        error = math.sqrt(
            sum(p * (1 - p) / max(sum(size), 1) for p, size in zip(shares, sizes, strict=True))
        )
        return (
            (shares[0], shares[1])
            if abs(shares[0] - shares[1]) > max(3 * error, 0.02 * max(shares))
            else None
        )

    @cached_property
    def changes(self) -> pl.DataFrame | None:
        """The leading metric against the baseline, in the segments of every level."""
        if self.comparison is None or not self.keys or self.unequally_labelled:
            return None
        # A two-sided test spends half of its risk on "worse". The single keys share the other half.
        single = 1 - (1 - self.ci) / len(self.keys)
        return pl.concat(
            self._compared(keys, [self.lead], self.ci if keys == self.keys else single)
            for keys in self.levels
        )

    @cached_property
    def regressions(self) -> list[dict[str, Any]]:
        """By falling harm."""
        if self.changes is None:
            return []
        harm = pl.col("difference").abs() * pl.col("n")
        return self.changes.filter(verdict="worse").sort(harm, descending=True).to_dicts()

    def monitored(self, keys: Sequence[str], history: int) -> pl.DataFrame:
        assert self.time
        alpha = (1 - self.ci) / (len(self.levels) + 1)
        counts = self.counts.rollup(*keys, self.time)
        return counts.monitor(self.time, self.lead, reference=history, alpha=alpha, **self.options)

    @cached_property
    def history(self) -> int:
        """As asked, or else half of the complete periods, within limits."""
        if self.job.settings.history is not None:
            return self.job.settings.history
        complete = self.monitored([], _LONGEST_HISTORY).filter(pl.col("status") != "incomplete")
        return min(max(complete.height // 2, _SHORTEST_HISTORY), _LONGEST_HISTORY)

    @cached_property
    def watched(self) -> dict[tuple[str, ...], pl.DataFrame]:
        """The monitor's table for the total and for each level."""
        levels = [[], *self.levels] if self.time else []
        return {
            tuple(keys): self.monitored(keys, self.history).drop_nulls(self.time) for keys in levels
        }

    @cached_property
    def drift(self) -> pl.DataFrame | None:
        """Per segment with a complete period: its `usual` value, and its `latest` period's.

        Also that period's `status`, the value `lately` since the latest alarm began, and the first
        and last period of that alarm as `since` and `until`.
        """
        if self.time is None:
            return None
        time, status, value, n = map(pl.col, ("period", "status", "value", "n"))
        run = (status == "alarm").rle_id()
        in_alarm = run == run.filter(status == "alarm").max()

        def mean(chosen: pl.Expr) -> pl.Expr:
            return ((value * n).filter(chosen).sum() / n.filter(chosen).sum()).fill_nan(None)

        tables = (
            named(table, keys).rename({self.time: "period"}) for keys, table in self.watched.items()
        )
        return (
            pl.concat(tables)
            .filter(status != "incomplete")
            .group_by("segment", maintain_order=True)
            .agg(
                time.last(),
                status.last(),
                n.last(),
                latest=value.last(),
                usual=mean((status != "alarm") & (time < time.last())),
                lately=mean(in_alarm),
                since=time.filter(in_alarm).first(),
                until=time.filter(in_alarm).last(),
            )
        )

    @cached_property
    def alarms(self) -> list[dict[str, Any]]:
        """Those that stand, by falling harm."""
        if self.drift is None:
            return []
        harm = (pl.col("lately") - pl.col("usual")).abs() * pl.col("n")
        return self.drift.filter(status="alarm").sort(harm, descending=True).to_dicts()

    @cached_property
    def gate(self) -> am.GateResult | str | None:
        """The verdict, or why the rules of a shared config file do not fit this run."""
        try:
            return self.job.judge(self.counts, self.reference) if self.job.rules else None
        except AggMetricsError as error:
            warn(f"The rules could not be judged. {error}")
            return str(error)

    @cached_property
    def policy(self) -> am.Policy | str | None:
        """The rule that would cost least, or why none can be fitted."""
        job = self.job
        if (
            job.holds_counts
            or job.policy
            or job.settings.count
            or self.costs is None
            or not job.models.scores
        ):
            return None
        try:
            with warnings.catch_warnings(action="ignore", category=AggMetricsWarning):
                return job.fit()
        except AggMetricsError as error:
            return str(error)

    @cached_property
    def probabilities(self) -> am.Counts | None:
        """In total, with bins."""
        if self.job.holds_counts:
            has_bins = {"with probabilities", "with scores"} <= set(self.counts.traits)
            return self.total if has_bins else None
        scores = self.job.models.scores
        return self.job.count_columns([], **scores) if "proba" in scores else None

    @cached_property
    def slices(self) -> pl.DataFrame:
        """Those that are really worse than the rest."""
        options = self.job.settings.given("undefined")
        return self.segmented.slices(self.lead, costs=self.costs, fdr=1 - self.ci, **options).drop(
            self.keys
        )

    @cached_property
    def diagnostics(self) -> pl.DataFrame:
        """The findings of the total, then of every segment."""
        levels = [self.total, self.segmented] if self.keys else [self.total]
        return pl.concat(
            named(each.diagnose(self.metrics, costs=self.costs), each.keys) for each in levels
        )
