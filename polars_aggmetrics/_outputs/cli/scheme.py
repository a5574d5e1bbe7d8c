"""The labels and prices that a command's settings declare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from ..._counts.aligning import align
from ..._counts.grid import grid_for
from ..._counts.pooling import rollup
from ..._counts.table import CountTable
from ..._definitions.costs import CostMatrix, check_costs, has_actions, scales_of
from ..._definitions.errors import AggMetricsError
from ..._definitions.labels import Label, Scale, as_scale, implied_scale, kind_of, missing_scale
from ..._expressions.distributions import scale_of_entries
from ..._expressions.planning import Column
from ..reading import values
from ..reading.cost_files import read_costs
from ..reading.delimited import rows_of
from .settings import Settings


@dataclass(frozen=True)
class Scheme:
    """What --labels, --costs, --over and --under say. A cost file may be decoded into `scratch`."""

    settings: Settings
    scratch: Path

    @property
    def priced(self) -> bool:
        return self.settings.costs is not None or self.settings.over is not None

    @cached_property
    def labels(self) -> Scale | None:
        """--labels as numbers or Booleans, if that is what they all spell."""
        if self.settings.labels is None:
            return None
        texts = [str(label) for label in self._spelt.labels]
        try:
            meanings = values.label_meanings(texts, ".", None, "--labels")
        except AggMetricsError:  # they are declared, so any mix of spellings is just text
            return self._spelt
        if len(meanings) < len(texts):
            return self._spelt
        return as_scale([meanings[text] for text in texts], "--labels")

    def labels_like(self, seen: Scale) -> Scale | None:
        """--labels for stored counts, which keep their text even where it spells numbers."""
        return self._spelt if self.labels and seen.kind == "text" else self.labels

    def expected(self) -> Sequence[Label] | None:
        """The values that the label columns of a log may spell."""
        matrix = self._cost_file
        if matrix and (has_actions(matrix) or not self.labels):
            return list(dict.fromkeys([*matrix.labels, *matrix.actions]))
        return self.labels.labels if self.labels else None

    def classes(self) -> Sequence[Label] | None:
        """The labels to count on, which must also admit any actions that were decided on."""
        matrix = self._cost_file
        if matrix and has_actions(matrix) and (self.labels or self.settings.decide):
            labels = self.labels.labels if self.labels else matrix.labels
            return list(dict.fromkeys([*labels, *matrix.actions]))
        return self.labels.labels if self.labels else None

    def scale_of_probabilities(self, truth: Column, proba: Column) -> Scale:
        priced = scales_of(self._cost_file)[0] if self._cost_file else None
        scale = self.labels or implied_scale(truth.dtype)
        if scale is None and priced and (priced.ordered or isinstance(proba.dtype, pl.Struct)):
            scale = priced
        scale = scale or scale_of_entries(proba, kind_of(truth.dtype, truth.name))
        if scale is None and proba.dtype.is_float() and truth.dtype.is_numeric():
            scale = Scale((0, 1))
        if scale is None:
            raise AggMetricsError("--proba needs --labels, in the order of the probabilities.")
        return scale

    def costs(self, table: CountTable, other: CountTable | None = None) -> CostMatrix | None:
        """The prices, for the labels of these counts and of any that they are compared with."""
        if self._cost_file or not self.priced:
            return self._cost_file
        if other is not None:
            table, _ = align([rollup(table, []), rollup(other, [])], "compare")
        if not table.scale.ordered:
            raise missing_scale("Pricing by --over and --under", table.scale.kind)
        return self.costs_on(grid_for(table).scale_of("ordinal") or Scale((0,)))

    def costs_on(self, scale: Scale) -> CostMatrix:
        """The prices, with their rows in that order."""
        if self._cost_file:
            matrix = check_costs(self._cost_file, scale)
            assert isinstance(matrix, CostMatrix)
            return matrix
        over, under = self.settings.over or 0, self.settings.under or 0
        return CostMatrix.asymmetric(scale.labels, over=over, under=under)

    @cached_property
    def _spelt(self) -> Scale:
        _, texts = next(rows_of(self.settings.labels or "", ","), (0, []))
        return as_scale(texts, "--labels")

    @cached_property
    def _cost_file(self) -> CostMatrix | None:
        s = self.settings
        return read_costs(s.costs, self.labels, s.decimal, self.scratch) if s.costs else None
