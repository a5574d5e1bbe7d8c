"""The `Sums` of multilabel counts."""

from __future__ import annotations

from functools import cached_property

import polars as pl

from ..._definitions.arrays import Floats
from ..._definitions.errors import AggMetricsError
from ..._definitions.parts import Parts
from ..._definitions.sums import PartsValue, Task
from .count_sums import CountSums


class SetCountSums(CountSums):
    """`Sums` of multilabel cells."""

    @cached_property
    def _dense(self) -> Parts[Floats]:
        """A row per label, then one for whole rows; a column per group."""
        (label, which), size = self._cells.codes, len(self._grid.scale) + 1
        groups = self.workspace.groups
        sums = self._by_key((which * size + label) * groups, 4 * size, self._weight)
        return Parts(*sums.reshape(4, size, groups))

    def _count(self, task: Task) -> Parts[Floats]:
        return Parts(*(cell[:-1] for cell in self._dense))

    def mean_over_rows(self, task: Task, value: PartsValue) -> pl.Expr:
        raise AggMetricsError(
            "An exemplar average needs each row's own labels, which multilabel counts do not "
            "keep. Use `.agg.measure(..., task='multilabel', average='exemplar')` on the rows."
        )

    def share_exact(self) -> pl.Expr:
        right, wrong = (self.workspace.add(cell[-1]) for cell in (self._dense.tp, self._dense.fn))
        return right / (right + wrong)
