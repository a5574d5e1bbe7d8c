"""Why the leading metric is as it is: the split of a change, slices, and the dearest rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

import polars_aggmetrics as am

from .._definitions.errors import AggMetricsError
from .._io.display import Segment, shown
from .._io.joining import is_before
from .._job.examples import dearest_rows
from .._job.explaining import Explanation
from .blocks import Answer, Cell, Section
from .study import Row, Study
from .words import Words, capital, moved, number

_CAUSES = {
    "segment_mix": "the mix of segments",
    "class_mix": "the mix of true classes",
    "model": "the model or its inputs",
}
_MOST_WITH_EXAMPLES = 12


@dataclass(frozen=True)
class Why:
    study: Study

    @cached_property
    def since(self) -> Any:
        """As asked, or else the onset of the largest alarm."""
        s, alarms = self.study.job.settings, self.study.alarms
        onset = (
            alarms[0].trend.since if alarms and alarms[0].trend and s.reference is None else None
        )
        return onset if s.since is None else s.since

    @cached_property
    def _explanation(self) -> Explanation | None:
        s = self.study.job.settings
        is_asked = s.feature or s.since is not None
        return Explanation(self.study.job, self.study.lead, self.since) if is_asked else None

    @cached_property
    def slices(self) -> list[Row]:
        why = self._explanation
        return why.slices().to_dicts() if why and self.study.job.settings.feature else []

    @cached_property
    def change(self) -> Row | None:
        """Not against a baseline, as that has the same traffic."""
        why = self._explanation
        return why.change().row(0, named=True) if why and len(why.counts) > 1 else None

    @property
    def _against(self) -> str:
        words = Words(self.study)
        if self.since is not None:
            return f"before {self.since if isinstance(self.since, str) else words.when(self.since)}"
        if self.study.job.reference:
            return "in the reference"
        return f"for {words.models[0]}" if self.study.comparison else "elsewhere"

    def answer(self) -> Answer | None:
        if self._explanation is None:
            return None
        study, words, reasons = self.study, Words(self.study), []
        question = "Why did it change?" if self.change else "Where does it lose most?"
        if change := self.change:
            real = [
                f"{number(change[term], study.lead)} is down to {cause}"
                for term, cause in _CAUSES.items()
                if change.get(term)
                and (change.get(f"{term}_low") or 0) * (change.get(f"{term}_high") or 0) >= 0
            ]
            reasons = [
                f"Against the rows {self._against}, {words.lead} went "
                f"{moved(change['reference'], change['current'], study.lead)}.",
                f"Of that, {' and '.join(real)}." if real else "No cause stands out from chance.",
            ]
        if not self.slices:
            reasons += ["No slice of the features stands out from chance."] * bool(
                study.job.settings.feature
            )
            return Answer(
                question, "open", "No slice stands out", reasons, "Try other columns as --feature."
            )
        first, step = (
            self.slices[0],
            "See “Why” below, and look into what the inputs of those rows have in common.",
        )
        value, rest = (number(first[name], study.lead) for name in ("value", "rest"))
        reasons.insert(0, f"There {words.lead} is {value}, against {rest} {self._against}.")
        return Answer(question, "open", f"Most of all where {shown(first['slice'])}", reasons, step)

    def section(self) -> Section | None:
        study, why = self.study, self._explanation
        if why is None or not (self.slices or self.change):
            return None
        note = "No row is in two slices. They were found on some rows, and priced on the others."
        section, excess = Section("Why", [note] * bool(self.slices)), "Loss beyond that"
        rows: list[dict[str, Cell | str]] = [
            {
                "Slice": shown(row["slice"]),
                capital(Words(study).lead): number(row["value"], study.lead),
                capital(self._against): number(row["rest"], study.lead),
                excess: Cell(
                    number(row["excess"]),
                    f"{number(row['excess_low'])} to {number(row['excess_high'])}",
                ),
                "Rows": f"{row['n']:,}",
            }
            for row in self.slices
        ]
        for row, examples in zip(
            rows,
            self._examples(
                [pl.sql_expr(x["where"]) & self._is_since(self.since) for x in self.slices]
            ),
            strict=False,
        ):
            row["Dearest rows"] = "; ".join(examples)
        section.table(rows, prose=["Dearest rows"])
        as_sql = [{"Slice": shown(row["slice"]), "Where": row["where"]} for row in self.slices]
        section.table(as_sql, "The slices as SQL", ["Where"])
        if self.change:
            section.chart(
                why.counts[0].plot.change(**why.options), "From then to now, cause by cause"
            )
        return section

    @cached_property
    def examples(self) -> dict[Segment, list[str]]:
        """Of the segments that have a finding; for an alarm, since its onset."""
        study, onsets = self.study, dict[Segment, Any]()
        if not study.job.settings.example:
            return {}
        onsets |= {each.segment: each.trend and each.trend.since for each in study.alarms}
        failing = [each.segment for each in study.findings if each.status == "fail"]
        for segment in [*(row["segment"] for row in [*study.regressions, *study.slices]), *failing]:
            onsets.setdefault(segment, None)
        chosen = {
            own: onsets[own]
            for own in list(onsets)[:_MOST_WITH_EXAMPLES]
            if study.time not in own.keys
        }
        chosen.setdefault(Segment(), None)
        conditions = [
            pl.all_horizontal(
                self._is_since(onset),
                *map(pl.Expr.eq_missing, map(pl.col, own.keys), map(pl.lit, own.values)),
            )
            for own, onset in chosen.items()
        ]
        return dict(zip(chosen, self._examples(conditions), strict=True))

    def _is_since(self, onset: Any) -> pl.Expr:
        time = str(self.study.job.settings.time)
        return (
            pl.lit(True)
            if onset is None
            else ~is_before(time, self._rows.collect_schema()[time], onset)
        )

    @cached_property
    def _rows(self) -> pl.LazyFrame:
        return self.study.job.scan()

    def _examples(self, conditions: list[pl.Expr]) -> list[list[str]]:
        study, name = self.study, self.study.job.settings.example
        if not name:
            return []
        if study.job.holds_counts or not study.predicts:
            raise AggMetricsError("`example` needs the logs, with a prediction in each row.")
        labels, costs = study.total.scale(costs=study.costs), study.costs
        if costs is None and labels:
            costs = am.StepCosts(over=1, under=1)
        found = dearest_rows(study.job, self._rows, name, conditions, costs, labels)
        return [
            [
                f"{shown(example)} (truly {shown(truth)}, predicted {shown(pred)}"
                + (")" if study.costs is None else f", cost {number(cost)})")
                for example, truth, pred, cost in each.rows()
            ]
            for each in found
        ]
