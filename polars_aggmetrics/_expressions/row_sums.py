"""The sums of raw single-label rows, as aggregate expressions."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import polars as pl

from .._definitions.costs import CostMatrix, scales_of
from .._definitions.labels import (
    Kind,
    Label,
    Scale,
    kind_of,
    kind_of_label,
    missing_scale,
    same_kind,
)
from .._definitions.parts import (
    ELEMENT,
    ListAxis,
    binary_parts,
    class_parts,
    field,
    threshold_parts,
)
from .._definitions.sums import (
    LabelSums,
    Loss,
    Rows,
    Tally,
    Task,
    class_tallies,
    distance_tally,
    lower_tally,
    weighted_mean,
)
from .checks import Weighting, guard_groups, limit_list
from .encoding import Encoded, encode, encode_unlabelled, look_up, pair_code
from .planning import Columns
from .tallies import MOST_STREAMED_CLASSES, distinct_rows, held, streamed

HELD_ROWS = Rows(field("0"), field("1"))
"""Truth and prediction inside the list that `distinct_rows` gives."""


class RowSums(LabelSums):
    """`LabelSums` of the columns `truth` and `pred`, on the rows where `other` is scored too.

    Args:
        columns: The inputs, by argument name.
        scale: The labels; None when the values are their own.
        ordered: The metric, if it reads distances between classes.
        costs: Prices, whose rows are `scale`.
    """

    def __init__(
        self,
        columns: Columns,
        scale: Scale | None,
        *,
        ordered: str | None = None,
        costs: CostMatrix | None = None,
    ) -> None:
        self.scale = scale
        inputs = [columns[name] for name in ("truth", "pred", "other") if name in columns]
        self.where = " and ".join(f"column {column.name!r}" for column in inputs)
        self.kind: Kind | None = None
        cost = None
        if costs is not None:
            labels, actions = scales_of(costs)
            called = "labels" if actions is labels else "actions"
            self.sides = [encode(inputs[0], labels), encode(inputs[1], actions, called)]
            prices = pl.Series(costs.to_numpy().ravel())
            truth, pred = (side.code for side in self.sides)
            cost = look_up(prices, pair_code(truth, pred, len(actions), len(prices)))
        else:
            self.kind = same_kind(
                *((f"column {c.name!r}", kind_of(c.dtype, c.name)) for c in inputs)
            )
            if scale is not None:
                self.sides = [encode(column, scale) for column in inputs]
            elif ordered and self.kind == "text":
                raise missing_scale(ordered, self.kind)
            else:
                self.sides = encode_unlabelled(inputs, subtracted=ordered is not None)
        self.rows = Rows(self.sides[0].code, self.sides[1].code, cost)
        self.scored = pl.all_horizontal(side.present for side in self.sides)
        self.weighting = Weighting(self.scored, columns.get("weight"), columns.get("stake"))
        self.checks = [check for side in self.sides for check in side.checks]
        self.checks += self.weighting.checks

    def guarded(self, value: pl.Expr) -> pl.Expr:
        return guard_groups(value, self.checks)

    def staked(self, values: pl.Expr) -> pl.Expr:
        return values if self.weighting.stake is None else values * self.weighting.stake

    def total(self, loss: Loss, *, staked: bool = False) -> pl.Expr:
        values = loss(self.rows)
        return self.weighting.total(self.staked(values) if staked else values)

    def mean(self, loss: Loss, *, staked: bool = False) -> pl.Expr:
        values = loss(self.rows)
        return weighted_mean(self.staked(values) if staked else values, self.weighting.weight)

    def mean_of_table(self, loss: Loss) -> pl.Expr:
        if not self.streams:
            return self.mean(loss)
        size = len(self.scale or ())
        table = pl.int_ranges(0, size * size).list.eval(
            loss(Rows(pl.element() // size, pl.element() % size))
        )
        code = pair_code(self.rows.truth, self.rows.pred, size, size * size)
        return weighted_mean(table.list.get(code, null_on_oob=True), self.weighting.weight)

    def parts(self, task: Task, only: Label | None = None) -> pl.Expr:
        if task != "ordinal":
            if only is not None:
                return self._one_class(only)
            return self._per_class().list.eval(as_class_parts())
        if self.scale is None:
            raise missing_scale("The ordinal task", self.kind)
        every = self._per_class(lower=lower_tally).list.eval(as_threshold_parts())
        if only is None:
            return every.list.head(len(self.scale) - 1)
        return every.list.slice(self.scale.positions[only], 1)

    def distances(self) -> pl.Expr:
        return self._per_class(distance=distance_tally).list.eval(as_class_parts("distance"))

    @property
    def streams(self) -> bool:
        return self.scale is not None and len(self.scale) <= MOST_STREAMED_CLASSES

    def distinct_rows(self) -> pl.Expr:
        radix = None if self.scale is None else len(self.scale)
        return distinct_rows([side.code for side in self.sides], radix, self.weighting.weight)

    def streamed_classes(
        self, pred: Encoded, **extra: Callable[[Rows], Tally]
    ) -> list[dict[str, pl.Expr]]:
        """Per class, the `class_tallies` and any others as streaming aggregates."""
        assert self.scale is not None
        truth = self.sides[0]
        tallies = {name: make(Rows(truth.code, pred.code)) for name, make in extra.items()}
        classes = []
        for position, label in enumerate(self.scale.labels):
            cells = binary_parts(truth.equals(label), pred.equals(label))
            sums = {name: self.count(getattr(cells, name)) for name in ("tp", "fp", "fn")}
            for name, (key, amount) in tallies.items():
                if name == "distance":
                    sums[name] = self.weighting.total(pl.when(key == position).then(amount))
                else:
                    sums[name] = self.count((key == position) & amount)
            classes.append(sums)
        return classes

    def count(self, condition: pl.Expr) -> pl.Expr:
        """The weight of the scored rows where a condition on truth and one prediction holds."""
        return self.weighting.count(condition & self.scored if len(self.sides) > 2 else condition)

    def _per_class(self, **extra: Callable[[Rows], Tally]) -> pl.Expr:
        if self.scale is None or not self.streams:
            tallies = class_tallies(HELD_ROWS) | {k: make(HELD_ROWS) for k, make in extra.items()}
            if self.scale is None:
                return limit_list(held(self.distinct_rows(), tallies, None), self.where)
            return held(self.distinct_rows(), tallies, len(self.scale))
        return streamed(self.streamed_classes(self.sides[1], **extra))

    def _one_class(self, label: Label) -> pl.Expr:
        if self.scale is not None:
            self.scale.position(label, "`positive`")
        same_kind((self.where, self.kind), (f"`positive={label!r}`", kind_of_label(label)))
        if self.scale is None and isinstance(label, float) and not label.is_integer():
            raise missing_scale(f"`positive={label!r}`", self.kind)
        cells = binary_parts(*(side.equals(label) for side in self.sides[:2]))
        return streamed([{name: self.count(cell) for name, cell in cells._asdict().items()}])


@lru_cache
def as_class_parts(*kept: str) -> pl.Expr:
    """Inside a list of `class_tallies`: each class's four counts."""
    parts = class_parts(ListAxis(), ELEMENT.tp, ELEMENT.fp, ELEMENT.fn)
    return pl.struct(field("position"), *map(field, kept), **parts._asdict())


@lru_cache
def as_threshold_parts() -> pl.Expr:
    """Inside a list of `class_tallies` and `lower`: the counts of "above this class"."""
    parts = threshold_parts(ListAxis(), ELEMENT.tp, ELEMENT.fp, ELEMENT.fn, field("lower"))
    return pl.struct(field("position"), **parts._asdict())
