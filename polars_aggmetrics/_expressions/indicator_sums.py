"""The sums of rows that have a value for every part: multilabel indicators and soft labels."""

from __future__ import annotations

import polars as pl

from .._definitions.labels import Label, Scale
from .._definitions.parts import CELLS, Parts, binary_parts
from .._definitions.soft import soft_parts
from .._definitions.sums import PartsValue, Sums, Task, weighted_mean
from .checks import Weighting, guard_groups
from .indicators import CRISP, Reading, degrees, memberships
from .planning import Columns, let, sides_of
from .tallies import streamed


class IndicatorSums(Sums):
    """`Sums` of the columns `truth` and `pred`, over the entries that every side observes.

    Attributes:
        cells: Per prediction and part, each row's share of the four cells.
        scored: Whether a row has any observed entry.
    """

    def __init__(self, columns: Columns, scale: Scale, task: Task, reading: Reading) -> None:
        self.scale, self._soft = scale, reading.tnorm is not None
        truth_column, *predictions = sides = sides_of(columns)
        if reading.tnorm is not None:
            soft = [degrees(side, scale, task, reading) for side in sides]
            (true, _), *others = soft
            self.cells = [
                [soft_parts(t, p, reading.tnorm) for t, p in zip(true, predicted, strict=True)]
                for predicted, _ in others
            ]
            values, checks = (
                [[degree.yes for degree in each] for each, _ in soft],
                [c for _, c in soft],
            )
        else:
            crisp = [memberships(truth_column, scale, CRISP)]
            crisp += [memberships(side, scale, reading) for side in predictions]
            values, checks = [each for each, _ in crisp], [c for _, c in crisp]
            self.cells = [list(map(binary_parts, values[0], each)) for each in values[1:]]
        self._observed = [
            pl.all_horizontal(value.is_not_null() for value in part)
            for part in zip(*values, strict=True)
        ]
        self.scored = pl.any_horizontal(self._observed)
        self.weighting = Weighting(self.scored, columns.get("weight"))
        self.checks = [check for each in [*checks, self.weighting.checks] for check in each]

    def guarded(self, value: pl.Expr) -> pl.Expr:
        return guard_groups(value, self.checks)

    def parts(self, task: Task, only: Label | None = None) -> pl.Expr:
        chosen = self.cells[0]
        if only is not None:
            chosen = [chosen[self.scale.position(only, "`positive`")]]
        add = self.weighting.total if self._soft else self.weighting.count
        return streamed([dict(zip(CELLS, map(add, part), strict=True)) for part in chosen])

    def errors_of_both(self) -> pl.Expr:
        """A list with each label's `fp1, fn1, fp2, fn2`, for the two predictions."""
        return streamed(
            [
                {
                    f"{cell}{model}": self.weighting.count(getattr(cells[place], cell) & observed)
                    for model, cells in enumerate(self.cells, 1)
                    for cell in ("fp", "fn")
                }
                for place, observed in enumerate(self._observed)
            ]
        )

    def mean_over_rows(self, task: Task, value: PartsValue) -> pl.Expr:
        own = [
            pl.sum_horizontal(cell).cast(pl.Float64) for cell in zip(*self.cells[0], strict=True)
        ]
        return mean_of_rows(value, Parts(*own), self.scored, self.weighting)

    @property
    def exact(self) -> pl.Expr:
        """Whether a row has no wrong entry."""
        wrong = pl.any_horizontal((part.fp | part.fn).fill_null(False) for part in self.cells[0])
        return pl.when(self.scored).then(~wrong)

    def share_exact(self) -> pl.Expr:
        return weighted_mean(self.exact, self.weighting.weight)


def mean_of_rows(
    value: PartsValue, own: Parts[pl.Expr], scored: pl.Expr, weighting: Weighting
) -> pl.Expr:
    values = let(lambda tp, fp, fn, tn: value(Parts(tp, fp, fn, tn)), **own._asdict())
    return weighted_mean(pl.when(scored).then(values), weighting.weight)
