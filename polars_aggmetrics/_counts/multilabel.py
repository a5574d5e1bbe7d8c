"""Multilabel counts: four cells per segment and label.

Cells without a label describe whole rows: exactly right (true, true), not so (true, false), and
unscored (null, null).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import Label, Scale, found_scale, limit_classes, missing_scale
from .._definitions.parts import Parts
from .._definitions.sums import PartsValue, Sums, Task
from .._expressions.encoding import encode, encode_unlabelled, named
from .._expressions.indicator_sums import IndicatorSums, is_exact, row_cells
from .._expressions.indicators import Reading, as_list, element_of, is_label_set, scale_of_sides
from .._expressions.planning import Column
from .arrays import Floats
from .cell_sums import Workspace, part_position
from .counting import Request, resolve, row_amounts, summed
from .sources import Source, key_names
from .table import LABEL, PRED, ROWS, SEGMENT, TRUTH, WEIGHT, CountTable

_ANSWERS = Parts((True, True), (False, True), (True, False), (False, False))


def count_label_sets(source: Source, request: Request) -> CountTable:
    if request.stake is not None:
        raise AggMetricsError("`stake` multiplies costs, and multilabel counts have none.")
    with source.querying():
        keys = key_names(source.frame, request.keys)
        truth, pred = sides = [resolve(source.frame, expr) for expr in request.sides.values()]
        declared = request.labels or scale_of_sides(sides)
        scale = declared or _seen_labels(source.frame, sides)
        # Where no set has a label, one that never occurs still lets the rows be counted.
        counted = scale or Scale(("",) if _holds_text(sides) else (0,))
        reading = Reading(request.threshold)
        rows = IndicatorSums({"truth": truth, "pred": pred}, counted, "multilabel", reading)
        parts = row_cells(pl.col(TRUTH), pl.col(PRED), len(counted))
        exact = is_exact(parts)
        cells: dict[tuple[int | None, bool | None, bool | None], pl.Expr] = {
            (None, True, True): exact,
            (None, True, False): ~exact,
            (None, None, None): exact.is_null(),
        }
        for place, part in enumerate(parts[: len(scale)]):
            cells |= {(place, *answer): cell for answer, cell in zip(_ANSWERS, part, strict=True)}
        amounts, checks = row_amounts(source.frame, request, rows.scored)
        read = {name: side.whole for name, side in zip((TRUTH, PRED), rows.sides, strict=True)}
        terms = {
            f"{name}{number}": pl.when(cell).then(pl.col(name))
            for number, cell in enumerate(cells.values())
            for name in amounts
        }
        wide = summed(source.frame, request.keys, read | amounts, terms, [*rows.checks, *checks])
    labels = scale.series().cast(pl.String) if scale.kind == "text" else scale.series()
    long = pl.concat(
        wide.select(
            *keys,
            pl.lit(None if place is None else labels[place], labels.dtype).alias(LABEL),
            pl.lit(true, pl.Boolean).alias(TRUTH),
            pl.lit(predicted, pl.Boolean).alias(PRED),
            *(pl.col(f"{name}{number}").alias(name) for name in amounts),
        )
        for number, (place, true, predicted) in enumerate(cells)
    )
    return CountTable(long.filter(pl.col(ROWS) > 0).rechunk(), keys, scale, declared is not None)


def _holds_text(sides: list[Column]) -> bool:
    return any(element_of(side).dtype in (pl.String, pl.Categorical) for side in sides)


def _seen_labels(frame: pl.LazyFrame, sides: list[Column]) -> Scale:
    """A pass of its own, which `labels=` saves."""
    if not all(map(is_label_set, sides)):
        raise missing_scale("Counting indicators", None)
    elements = encode_unlabelled([element_of(side) for side in sides])
    seen = pl.concat(
        frame.select(as_list(side).list.eval(element.code).explode().alias(LABEL))
        for side, element in zip(sides, elements, strict=True)
    )
    values = seen.drop_nulls().unique().collect(engine="streaming")[LABEL]
    limit_classes(len(values), named(sides))
    return found_scale(values)


@dataclass(frozen=True)
class LabelSetSums(Sums):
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
        dense[tuple(column.to_numpy() for column in place)] = frame[
            WEIGHT if table.weighted else ROWS
        ].to_numpy()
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
