"""The tables that a report shows, each worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ..._analysis import class_mix, comparison, resampling
from ..._analysis.diagnostics import diagnose
from ..._analysis.slices import slices
from ..._counts import long_tables, pooling
from ..._counts.scoring import Scorecard
from ..._counts.table import BASELINE, CountTable
from ..._definitions.costs import CostMatrix
from ..._definitions.sums import Task
from ..charts import worst_segments

MOST_SEGMENTS = 20
MOST_PERIODS = 200


@dataclass(frozen=True)
class Study:
    """What is known of a model.

    Attributes:
        counted: Its counts, with a paired baseline if there is one.
        costs: The prices.
        asked: The metrics that were asked for. The first leads the report.
        level: The confidence level.
        seed: The seed of the intervals.
        time_key: The key that is a time; else the only one that has such a dtype.
        reference: Earlier or separate counts to compare with.
        decisions: Counts that pair the predictions with the cheapest decisions.
    """

    counted: CountTable
    costs: CostMatrix | None
    asked: Sequence[str] | None
    level: float
    seed: int
    time_key: str | None
    reference: CountTable | None
    decisions: CountTable | None

    @cached_property
    def table(self) -> CountTable:
        self.counted.check_single_label("The report")
        return pooling.candidate_only(self.counted)

    @cached_property
    def time(self) -> str | None:
        times = [
            key for key in self.table.keys if self.table.frame.schema[key] in (pl.Date, pl.Datetime)
        ]
        if self.time_key in self.table.keys:
            return self.time_key
        return times[0] if len(times) == 1 else None

    @cached_property
    def keys(self) -> list[str]:
        return [key for key in self.table.keys if key != self.time]

    @cached_property
    def total(self) -> CountTable:
        return pooling.rollup(self.table, [])

    @cached_property
    def ordered(self) -> bool:
        scale = Scorecard.of(self.total, [], self.costs).grid.scale
        return scale.ordered and len(scale) > 1

    @cached_property
    def metrics(self) -> list[str]:
        """Those that mean the same in a segment of any size."""
        usual = ["mean_cost"] * (self.costs is not None) + ["accuracy"] + ["mae"] * self.ordered
        names = self.asked or [*usual, "macro_f1"]
        return list(dict.fromkeys("mean_cost" if name == "cost" else name for name in names))

    def scores(self, table: CountTable, metrics: Sequence[str]) -> pl.DataFrame:
        card = Scorecard.of(table, metrics, self.costs)
        return resampling.scores(card, self.level, self.seed)

    @cached_property
    def overall(self) -> pl.DataFrame:
        priced = ["cost", "mean_cost"] * (self.costs is not None)
        return self.scores(self.total, list(dict.fromkeys([*self.metrics, *priced, "accuracy"])))

    @cached_property
    def segmented(self) -> CountTable:
        return pooling.rollup(self.table, self.keys)

    @cached_property
    def shown(self) -> CountTable:
        """The segments that matter most."""
        card = Scorecard.of(self.segmented, self.metrics[:1], self.costs)
        return pooling.keep_numbered(self.segmented, worst_segments(card, MOST_SEGMENTS))

    @cached_property
    def scale_table(self) -> CountTable:
        """The total on the labels of the cost matrix, if that is what orders them."""
        grid = Scorecard.of(self.total, [], self.costs).grid
        known = self.total.declared or (grid.scale == self.total.scale and grid.spaced)
        return (
            self.total if known or not self.ordered else pooling.with_labels(self.total, grid.scale)
        )

    @cached_property
    def parts(self) -> pl.DataFrame:
        task: Task = "ordinal" if self.ordered else "multiclass"
        return long_tables.per_part(self.scale_table, task, ["recall", "precision", "specificity"])

    @cached_property
    def slices(self) -> pl.DataFrame | None:
        if not self.keys:
            return None
        return slices(self.segmented, self.metrics[0], self.costs, 2, 1 - self.level).drop(
            self.keys
        )

    @cached_property
    def periods(self) -> CountTable | None:
        if self.time is None:
            return None
        dated = pooling.keep(
            pooling.rollup(self.table, [self.time]),
            pl.col(self.time).is_not_null() & (pl.col("n") > 0),
        )
        return pooling.keep_numbered(dated, range(dated.segments.height)[-MOST_PERIODS:])

    def _compared(self, keys: Sequence[str]) -> pl.DataFrame | None:
        def narrowed(table: CountTable) -> CountTable:
            table = pooling.rollup(table, keys)
            if not keys:
                return table
            shown = set(self.shown.segments.select(keys).rows())
            numbered = table.segments.rows()
            return pooling.keep_numbered(table, [row[0] for row in numbered if row[1:] in shown])

        options = self.metrics[:1] if keys else self.metrics, self.costs, self.level, self.seed
        if BASELINE in self.counted.frame:
            return comparison.paired(narrowed(self.counted), *options)
        if self.reference is not None:
            return comparison.unpaired(narrowed(self.reference), narrowed(self.table), *options)
        return None

    @cached_property
    def comparison(self) -> pl.DataFrame | None:
        return self._compared([])

    @cached_property
    def comparison_by_segment(self) -> pl.DataFrame | None:
        return self._compared(self.keys) if self.keys else None

    @cached_property
    def latest_change(self) -> pl.DataFrame | None:
        """The last period against the one before, with the causes of the difference."""
        if self.periods is None or (count := self.periods.segments.height) < 2:
            return None
        before, last = (
            pooling.rollup(pooling.keep_numbered(self.periods, [count - back]), [])
            for back in (2, 1)
        )
        found = comparison.unpaired(
            before, last, self.metrics[:1], self.costs, self.level, self.seed
        )
        causes = class_mix.explain_change(last, before, self.metrics[0], self.costs)
        return found.hstack(causes.select("class_mix", "model"))

    @cached_property
    def saving(self) -> pl.DataFrame | None:
        if self.decisions is None:
            return None
        return comparison.paired(self.decisions, ["cost"], self.costs, self.level, self.seed)

    @cached_property
    def diagnostics(self) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
        """The keys and findings of the total, then of every segment."""
        tables = [self.total, self.segmented] if self.keys else [self.total]
        found = [diagnose(table, self.metrics, self.costs) for table in tables]
        return [
            (each.select(t.keys), each.drop(t.keys)) for t, each in zip(tables, found, strict=True)
        ]
