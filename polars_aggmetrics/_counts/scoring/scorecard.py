"""Metrics from counts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from ..._definitions.arrays import Floats
from ..._definitions.averaging import Undefined, as_undefined
from ..._definitions.costs import Costs
from ..._definitions.errors import AggMetricsError
from ..._definitions.metrics import MATRIX_METRICS, ConfusionMetric, Metric
from ..._definitions.names import MetricSpecs, as_metrics, default_names
from ..._definitions.parts import Parts
from ..._definitions.sums import Task
from ..count_table import CountTable
from ..state import PRED
from .cell_sums import LabelCountSums
from .cells import Cells, cells_in_blocks, void_segments
from .count_sums import CountSums, Draws
from .grid import Grid, grid_for
from .set_sums import SetCountSums

BATCH = 400_000
"""Cells and parts worked on at a time, which bounds memory."""


@dataclass(frozen=True)
class Scorecard:
    """Some metrics, checked against the counts that they are asked of.

    With two `preds`, a baseline and a candidate, it holds only the rows that both have scored.
    """

    table: CountTable
    grid: Grid
    metrics: Sequence[Metric]
    undefined: Undefined
    preds: tuple[str, ...] = (PRED,)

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
    def cells_in_blocks(self) -> Cells:
        return cells_in_blocks(self.table, self.grid, self.preds)

    @cached_property
    def cells(self) -> Cells:
        return self.cells_in_blocks.pooled() if self.table.state.in_blocks else self.cells_in_blocks

    @property
    def models(self) -> range:
        """The rows of the cells' codes that hold predictions."""
        return range(1, len(self.preds) + 1)

    def only(self, metrics: Sequence[Metric]) -> Scorecard:
        """With other metrics, and the cells that were already worked out."""
        other = replace(self, metrics=metrics)
        vars(other).update({k: v for k, v in vars(self).items() if k.startswith("cells")})
        return other

    def sums(self, cells: Cells, model: int = 1, draws: Draws | None = None) -> CountSums:
        if self.table.multilabel:
            return SetCountSums(cells, self.grid, draws)
        return LabelCountSums(cells, self.grid, model, draws)

    @cached_property
    def estimates(self) -> Floats:
        """The last model's values."""
        return self.values(self.models[-1])

    def values(self, model: int) -> Floats:
        """A row per metric and a column per segment; NaN where there is no value."""
        values = self.of_cells(self.cells, model)
        values[:, void_segments(self.table)] = np.nan
        return values

    @property
    def parts_per_segment(self) -> int:
        ordinal = any(metric.by_thresholds for metric in self.metrics)
        return len(self.grid.scale_of("ordinal" if ordinal else "multiclass"))

    def part_batches(self, task: Task) -> Iterator[tuple[int, Parts[Floats]]]:
        """Runs of segments: the first one's number, and counts with a column per segment."""
        for segments, batch in self.cells.batches(len(self.grid.scale_of(task)), BATCH):
            yield segments.start, self.sums(batch).arrays(task)

    def of_cells(self, cells: Cells, model: int = 1) -> Floats:
        """Like `values`, for other cells on the same grid."""
        values = np.empty((len(self.metrics), cells.segments))
        for segments, batch in cells.batches(self.parts_per_segment, BATCH):
            values[:, segments] = self.of_sums(self.sums(batch, model))
        return values

    def of_sums(self, sums: CountSums) -> Floats:
        """A row per metric and a column per group."""
        metrics = cast(Sequence[ConfusionMetric], self.metrics)
        results = sums.workspace.select([metric.value(sums, self.undefined) for metric in metrics])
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
