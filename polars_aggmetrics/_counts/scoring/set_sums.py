"""The `Sums` of multilabel counts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ..._definitions.arrays import Floats
from ..._definitions.errors import AggMetricsError
from ..._definitions.labels import Label
from ..._definitions.parts import Parts
from ..._definitions.sums import PartsValue, Sums, Task
from ..._expressions.inputs.encoding import encode
from ..._expressions.planning import Column
from ..count_table import CountTable
from ..state import LABEL, PRED, SEGMENT, TRUTH
from .cell_sums import Workspace, part_position


@dataclass(frozen=True)
class SetCountSums(Sums):
    """`Sums` of multilabel counts."""

    table: CountTable

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.table.segments.height)

    @cached_property
    def _dense(self) -> Parts[Floats]:
        """A row per label, then one for whole rows; a column per segment."""
        table, size = self.table, len(self.table.scale)
        frame = table.numbered.drop_nulls(TRUTH)
        label = encode(Column.of(frame.schema, LABEL), table.scale).code if size else pl.lit(None)
        cell = 2 * ~pl.col(PRED) + ~pl.col(TRUTH)
        place = frame.select(
            cell.cast(pl.Int64), label.cast(pl.Int64).fill_null(size).alias(LABEL), SEGMENT
        )
        dense = np.zeros((4, size + 1, table.segments.height))
        dense[tuple(column.to_numpy() for column in place)] = frame[table.state.weight].to_numpy()
        return Parts(*dense)

    def arrays(self, task: Task) -> Parts[Floats]:
        if task == "ordinal":
            self.table.check_single_label("The ordinal task")
        return Parts(*(cell[:-1] for cell in self._dense))

    def parts(self, task: Task, only: Label | None = None) -> pl.Expr:
        place = None if only is None else part_position(self.table.scale, task, only)
        chosen = slice(None) if place is None else slice(place, place + 1)
        return self.workspace.add_parts(
            {k: v[chosen] for k, v in self.arrays(task)._asdict().items()}, None
        )

    def mean_over_rows(self, task: Task, value: PartsValue) -> pl.Expr:
        raise AggMetricsError(
            "An exemplar average needs each row's own labels, which multilabel counts do not "
            "keep. Use `.agg.measure(..., task='multilabel', average='exemplar')` on the rows."
        )

    def share_exact(self) -> pl.Expr:
        right, wrong = (self.workspace.add(cell[-1]) for cell in (self._dense.tp, self._dense.fn))
        return right / (right + wrong)
