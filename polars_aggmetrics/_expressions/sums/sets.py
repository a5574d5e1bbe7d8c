"""The sums of label sets whose labels are many or not known in advance. It holds rows in memory."""

from __future__ import annotations

import polars as pl

from ..._definitions.labels import Label, Scale
from ..._definitions.parts import ELEMENT, Parts, without_dust
from ..._definitions.structs import field, record
from ..._definitions.sums import PartsValue, Sums, Tally, Task, weighted_mean
from ..inputs.checks import Weighting, guard_groups, limit_list
from ..inputs.encoding import encode_unlabelled, named, shared_kind
from ..inputs.indicators import as_list, element_of, encode_elements, set_checks
from ..planning import Columns, sides_of
from .indicators import mean_of_rows
from .tallies import confusions, summed_in_memory


class SetRowSums(Sums):
    """`Sums` of Lists of labels. The work follows the labels that occur, not those that could."""

    def __init__(self, columns: Columns, scale: Scale | None) -> None:
        self.scale, sides = scale, sides_of(columns)
        self._elements = [element_of(side) for side in sides]
        self._where = named(sides)
        if scale is None:
            self._encoded = encode_unlabelled(self._elements)
        else:
            self._encoded = [encode_elements(side, scale) for side in sides]
        pairs = list(zip(sides, self._encoded, strict=True))
        self._sets = [as_list(side).list.eval(each.code).list.unique() for side, each in pairs]
        self.scored = pl.all_horizontal(side.expr.is_not_null() for side in sides)
        self.weighting = Weighting(self.scored, columns.get("weight"))
        self.checks = [check for side, each in pairs for check in set_checks(side, each, scale)]
        self.checks += self.weighting.checks

    def guarded(self, value: pl.Expr) -> pl.Expr:
        return guard_groups(value, self.checks)

    def parts(self, task: Task, only: Label | None = None) -> pl.Expr:
        if only is not None:
            return self._one_label(only)
        tallies = {name: self._tally(sets) for name, sets in self._cells(1).items()}
        # The scored weight rides along as an entry without a label.
        nothing = pl.when(~self.scored).then(self._sets[0].list.first())
        tallies["rows"] = Tally(nothing, self.scored, self.weighting.weight)
        tp, fp, fn, _ = ELEMENT
        rows = field("rows").sum()
        parts = pl.struct(field("position"), tp, fp, fn, tn=without_dust(rows - tp - fp - fn, rows))
        return self._summed_in_memory(tallies, parts)

    def errors_of_both(self) -> pl.Expr:
        """A list with each label's `fp1, fn1, fp2, fn2`, for the two predictions."""
        tallies = {
            f"{cell}{model}": self._tally(self._cells(model)[cell])
            for model in (1, 2)
            for cell in ("fp", "fn")
        }
        return self._summed_in_memory(tallies, pl.element())

    def mean_over_rows(self, task: Task, value: PartsValue) -> pl.Expr:
        tp, fp, fn = (sets.list.len().cast(pl.Float64) for sets in self._cells(1).values())
        if self.scale is not None:
            own = Parts(tp, fp, fn, len(self.scale) - tp - fp - fn)
            return mean_of_rows(value, record(own._asdict()), self.scored, self.weighting)
        # The number of labels is itself an aggregate, so the rows are scored inside a list.
        weight = pl.lit(1.0) if self.weighting.weight is None else self.weighting.weight
        labels = self._entries(self._sets[0].list.concat(self._sets[1])).n_unique()
        rows = pl.struct(tp=tp, fp=fp, fn=fn, tn=labels - tp - fp - fn, weight=weight)
        counted = rows.filter(self.scored).implode()
        return counted.list.agg(weighted_mean(value(ELEMENT), field("weight")))

    def share_exact(self) -> pl.Expr:
        differences = self._sets[0].list.set_symmetric_difference(self._sets[1])
        return weighted_mean(
            pl.when(self.scored).then(differences.list.len() == 0), self.weighting.weight
        )

    def _cells(self, model: int) -> dict[str, pl.Expr]:
        truth, pred = self._sets[0], self._sets[model]
        return {
            "tp": truth.list.set_intersection(pred),
            "fp": pred.list.set_difference(truth),
            "fn": truth.list.set_difference(pred),
        }

    def _entries(self, lists: pl.Expr) -> pl.Expr:
        """The entries of the rows that count, one after another."""
        weight = self.weighting.weight
        counted = lists.filter(
            self.scored if weight is None else self.scored & weight.is_not_null()
        )
        return counted.explode(empty_as_null=False, keep_nulls=False)

    def _tally(self, sets: pl.Expr) -> Tally:
        labels, weight = self._entries(sets), self.weighting.weight
        amount = None if weight is None else self._entries(weight.repeat_by(sets.list.len()))
        return Tally(labels, labels.is_not_null(), amount)

    def _summed_in_memory(self, tallies: dict[str, Tally], shown: pl.Expr) -> pl.Expr:
        listed = summed_in_memory(tallies, None, None if self.scale is None else len(self.scale))
        labelled = listed.list.eval(shown.filter(field("position").is_not_null()))
        return limit_list(labelled, self._where)

    def _one_label(self, label: Label) -> pl.Expr:
        shared_kind(self._elements, label)
        code = label if self.scale is None else self.scale.position(label, "`positive`")
        has = [sets.list.eval(pl.element() == pl.lit(code)).list.any() for sets in self._sets]
        return confusions([(has[0], has[1])], self.weighting)
