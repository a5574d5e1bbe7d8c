"""Metrics from counts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ..._definitions.arrays import Floats
from ..._definitions.averaging import Undefined, as_undefined
from ..._definitions.costs import Costs
from ..._definitions.errors import AggMetricsError
from ..._definitions.metrics import MATRIX_METRICS, Metric
from ..._definitions.names import MetricSpecs, as_metrics, default_names
from ..._definitions.parts import Parts
from ..._definitions.sums import Task
from ..count_table import CountTable
from .cell_sums import LabelCountSums
from .cells import Cells, cells_of, void_segments
from .grid import Grid, grid_for
from .set_sums import SetCountSums

BATCH = 400_000
"""Cells and parts worked on at a time, which bounds memory."""


@dataclass(frozen=True)
class Scorecard:
    """Some metrics, checked against the counts that they are asked of."""

    table: CountTable
    grid: Grid
    metrics: Sequence[Metric]
    undefined: Undefined

    @classmethod
    def of(
        cls,
        table: CountTable,
        metrics: MetricSpecs | None,
        costs: Costs | None,
        undefined: Undefined = "exclude",
    ) -> Scorecard:
        grid = grid_for(table, costs)
        if metrics is None and table.state.kind == "actions":
            metrics = [name for name, metric in MATRIX_METRICS.items() if metric.priced]
        elif metrics is None:
            metrics = default_names(
                grid.scale, priced=costs is not None, multilabel=table.multilabel
            )
        found = as_metrics(metrics, grid.scale)
        for metric in found:
            if metric.needs == "probabilities":
                raise AggMetricsError(
                    f"{metric.name} needs probabilities, and these counts have none. Score the "
                    "rows with its expression."
                )
            if not metric.priced:
                table.check_classes(metric.name)
            if metric.priced or metric.ordered:
                table.check_single_label(metric.name)
            if metric.priced and costs is None:
                raise AggMetricsError(f"{metric.name} needs a cost matrix: pass `costs`.")
            if metric.ordered:
                grid.check_ordered(metric.name)
        return cls(table, grid, found, as_undefined(undefined))

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self.table, self.grid)

    @cached_property
    def estimates(self) -> Floats:
        """A row per metric and a column per segment; NaN where there is no value."""
        if self.table.multilabel:
            return self.of_sums(SetCountSums(self.table))
        values = self.of_cells(self.cells)
        values[:, void_segments(self.table)] = np.nan
        return values

    @property
    def parts_per_segment(self) -> int:
        ordinal = any(metric.by_thresholds for metric in self.metrics)
        return len(self.grid.scale_of("ordinal" if ordinal else "multiclass"))

    def part_batches(self, task: Task) -> Iterator[tuple[int, Parts[Floats]]]:
        """Runs of segments: the first one's number, and counts with a column per segment."""
        if self.table.multilabel:
            yield 0, SetCountSums(self.table).arrays(task)
            return
        for segments, batch in self.cells.batches(len(self.grid.scale_of(task)), BATCH):
            yield segments.start, LabelCountSums(batch, self.grid).arrays(task)

    def of_cells(self, cells: Cells, model: int = 1) -> Floats:
        """Like `estimates`, for other cells on the same grid."""
        values = np.empty((len(self.metrics), cells.segments))
        for segments, batch in cells.batches(self.parts_per_segment, BATCH):
            values[:, segments] = self.of_sums(LabelCountSums(batch, self.grid, model))
        return values

    def of_sums(self, sums: LabelCountSums | SetCountSums) -> Floats:
        """A row per metric and a column per group."""
        # A replicate may have an undefined part where the estimate that it stands for has none.
        undefined = "exclude" if sums.resampled and self.undefined == "null" else self.undefined
        results = sums.workspace.select([metric.value(sums, undefined) for metric in self.metrics])
        values = [column.cast(pl.Float64).to_numpy() for column in results]
        return np.array(values).reshape(len(self.metrics), sums.workspace.groups)

    def frame(self, low: Floats | None = None, high: Floats | None = None) -> pl.DataFrame:
        """The keys, sizes and metrics, each followed by its interval if there is one."""
        arrays = {"": self.estimates, "_low": low, "_high": high}
        columns = [
            nullable(metric.name + suffix, values[place])
            for place, metric in enumerate(self.metrics)
            for suffix, values in arrays.items()
            if values is not None
        ]
        return self.table.keyed(self.table.sizes.hstack(columns))


def nullable(name: str, values: Floats) -> pl.Series:
    return pl.Series(name, values, pl.Float64, nan_to_null=True)
