"""The sums of rows that have a value for every part: multilabel indicators and soft labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl

from ..._definitions.labels import Label, Scale
from ..._definitions.parts import CELLS, Parts, binary_parts
from ..._definitions.soft import soft_parts
from ..._definitions.structs import field, let, record
from ..._definitions.sums import PartsValue, Sums, Task, weighted_mean
from ..inputs.checks import Weighting, guard_groups
from ..inputs.indicators import CRISP, Members, Membership, degrees, memberships, spread
from ..planning import Columns, sides_of
from .tallies import confusions, streamed_sums, sum_by_position

RowCells: TypeAlias = Sequence[Parts[pl.Expr]]
"""Per part, a row's share of the four cells."""


class IndicatorRowSums(Sums):
    """`Sums` of the columns `truth` and `pred`, over the entries that every side observes.

    Attributes:
        sides: The truth and each prediction.
        scored: Whether a row has any observed entry.
    """

    def __init__(self, columns: Columns, scale: Scale, task: Task, membership: Membership) -> None:
        self.scale = scale
        self._soft: RowCells | None = None
        truth, *predictions = sides_of(columns)
        if membership.tnorm is None:
            self.sides = [memberships(truth, scale, CRISP)]
            self.sides += [memberships(side, scale, membership) for side in predictions]
        else:
            soft = [degrees(side, scale, task, membership) for side in (truth, *predictions)]
            self.sides = [Members.of([d.yes for d in each], checks) for each, checks in soft]
            pairs = zip(soft[0][0], soft[1][0], strict=True)
            self._soft = [soft_parts(t, p, membership.tnorm) for t, p in pairs]
        known = zip(*(side.known for side in self.sides), strict=True)
        self.scored = pl.any_horizontal(map(pl.all_horizontal, known))
        self.weighting = Weighting(self.scored, columns.get("weight"))
        self.checks = [check for side in self.sides for check in side.checks]
        self.checks += self.weighting.checks

    def guarded(self, value: pl.Expr) -> pl.Expr:
        return guard_groups(value, self.checks)

    def parts(self, task: Task, only: Label | None = None) -> pl.Expr:
        chosen = slice(None)
        if only is not None:
            place = self.scale.position(only, "`positive`")
            chosen = slice(place, place + 1)
        if self._soft is None:
            truth, pred = (side.values[chosen] for side in self.sides[:2])
            return confusions(list(zip(truth, pred, strict=True)), self.weighting)
        sums = (map(self.weighting.total, part) for part in self._soft[chosen])
        return streamed_sums([dict(zip(CELLS, each, strict=True)) for each in sums])

    def errors_of_both(self) -> pl.Expr:
        """A list with each label's `fp1, fn1, fp2, fn2`, for the two predictions."""
        truth, *models = self.sides
        names = [f"{cell}{model}" for model in (1, 2) for cell in ("fp", "fn")]
        lists = []
        for model, (own, other) in enumerate(zip(models, models[::-1], strict=True), 1):
            true = (pl.when(k).then(v) for k, v in zip(other.known, truth.values, strict=True))
            counts = confusions(list(zip(true, own.values, strict=True)), self.weighting)
            errors = dict.fromkeys(names, pl.lit(0.0))
            errors |= {f"{cell}{model}": field(cell) for cell in ("fp", "fn")}
            lists.append(counts.list.eval(record({"position": field("position"), **errors})))
        return sum_by_position(pl.concat_list(lists), names)

    def mean_over_rows(self, task: Task, value: PartsValue) -> pl.Expr:
        def summed(cells: RowCells) -> pl.Expr:
            sums = (pl.sum_horizontal(cell).cast(pl.Float64) for cell in zip(*cells, strict=True))
            return record(Parts(*sums)._asdict())

        return mean_of_rows(value, self._row_by_row(summed), self.scored, self.weighting)

    def share_exact(self) -> pl.Expr:
        return weighted_mean(self._row_by_row(is_exact), self.weighting.weight)

    def _row_by_row(self, body: Callable[[RowCells], pl.Expr]) -> pl.Expr:
        if self._soft is not None:
            return body(self._soft)
        truth, pred = (side.whole for side in self.sides[:2])
        return let(lambda t, p: body(row_cells(t, p, len(self.scale))), t=truth, p=pred)


def row_cells(truth: pl.Expr, pred: pl.Expr, size: int) -> RowCells:
    """The cells of two sides' `Members.whole`."""
    return list(map(binary_parts, spread(truth, size), spread(pred, size)))


def is_exact(cells: RowCells) -> pl.Expr:
    """Whether a row has no wrong entry; null if it has no observed one."""
    return ~pl.max_horizontal(part.fp | part.fn for part in cells)


def mean_of_rows(value: PartsValue, own: pl.Expr, scored: pl.Expr, weighting: Weighting) -> pl.Expr:
    """The mean of a function of `own`, a Struct of each row's four counts."""
    values = let(lambda own: value(Parts(*map(own.struct.field, CELLS))), own=own)
    return weighted_mean(pl.when(scored).then(values), weighting.weight)
