"""The segments, ranked by evidence and then by what is at stake."""

from __future__ import annotations

from collections.abc import Iterator

from .blocks import MOST_ROWS, Cell, Section
from .study import Row, Study
from .words import Words, capital, change, number, some

_SHOWN, _FEW_ROWS = 10, 30


def segments(study: Study) -> Section:
    words, ranked = Words(study), _ranked(study)
    section = Section("Segments", list(_notes(study, words, ranked)))
    rows = [_row(study, words, row) for row in ranked[:MOST_ROWS]]
    section.table(rows[:_SHOWN], prose=["Finding"])
    rest = f"The next {len(rows) - _SHOWN} of {len(ranked):,} segments"
    fold = rest if len(ranked) > MOST_ROWS else f"The other {len(rows) - _SHOWN}"
    section.table(rows[_SHOWN:], fold, ["Finding"])
    return section


def _per_stake(study: Study) -> bool:
    return study.lead == "mean_cost" and study.job.views.state.staked


def _ranked(study: Study) -> list[Row]:
    lead = study.lead
    rows = study.scores(study.keys, [lead, *["cost_per_stake"] * _per_stake(study)])
    regressed, lagging = (
        {row["segment"] for row in own} for own in (study.regressions, study.slices)
    )
    alarmed = {each.segment for each in study.alarms}
    for row in rows:
        segment, gap = row["segment"], (row[lead] or 0) - (study.overall[lead] or 0)
        row |= {"regressed": segment in regressed, "alarmed": segment in alarmed}
        row |= {"lagging": segment in lagging, "excess": gap * row["n"] * study.worse}
        row["unanswered"] = not row["n"] and row["no_prediction"] > row["no_truth"]

    def urgency(row: Row) -> tuple[object, ...]:
        is_named = row["regressed"] or row["alarmed"] or row["unanswered"]
        return (
            is_named,
            row["n"] >= _FEW_ROWS or row["unanswered"],
            row["lagging"],
            row["n"] > 0,
            row["excess"],
        )

    return sorted(rows, key=urgency, reverse=True)


def _notes(study: Study, words: Words, ranked: list[Row]) -> Iterator[str]:
    if not study.slices:
        yield f"No segment's {words.lead} is worse than the rest by more than chance would explain."
    else:
        worst, *others = study.slices
        value, rest = (number(worst[name], study.lead) for name in ("value", "rest"))
        also = f" Also worse than the rest: {some([row['segment'].name for row in others])}."
        yield (
            f"It loses most in {worst['segment'].name}, where {words.lead} is {value} against "
            f"{rest} elsewhere.{also * bool(others)}"
        )
    if known := [row for row in ranked if row.get("cost_per_stake") is not None]:
        row = max(known, key=lambda row: row["cost_per_stake_low"])
        yield (
            f"Large stakes raise the cost per row however good the grading. Per unit of stake, "
            f"the segment most surely graded badly is {row['segment'].name}, at "
            f"{number(row['cost_per_stake'])}."
        )


def _row(study: Study, words: Words, row: Row) -> dict[str, Cell | str]:
    cells: dict[str, Cell | str] = {
        "Segment": row["segment"].name,
        capital(words.lead): estimate(row, study.lead),
    }
    if _per_stake(study):
        cells["Per unit of stake"] = estimate(row, "cost_per_stake")
    missing = {"with no prediction": row["no_prediction"], "not yet labelled": row["no_truth"]}
    cells["Rows"] = Cell(
        f"{row['n']:,}", ", ".join(f"{n:,} {why}" for why, n in missing.items() if n)
    )
    if study.lead == "mean_cost" and not study.job.views.state.weighted:
        cells["Cost above average"] = number(row["excess"]) if row["excess"] > 0 else ""
    if study.changes:
        cells[f"Against {words.models[0]}"] = _against(study, study.changes[row["segment"]])
    findings = {
        "alarm": row["alarmed"],
        "worse than the rest": row["lagging"],
        "no predictions": row["unanswered"],
        "few rows": row["n"] < _FEW_ROWS and not row["unanswered"],
    }
    said = ", ".join(word for word, holds in findings.items() if holds)
    cells["Finding"] = Cell(said, alert=row["alarmed"] or row["unanswered"])
    return cells


def _against(study: Study, row: Row) -> Cell:
    before, after = row["baseline"], row["candidate"]
    if before is None or after is None:
        return Cell("not compared")
    if before == after:
        return Cell("same")
    moved = change(before, after) or f"was {number(before, study.lead)}"
    return Cell(moved, verdict(row), row["verdict"] == "worse")


def verdict(row: Row) -> str:
    real = {"better": "really better", "worse": "really worse"}
    return real.get(row["verdict"], "could be chance")


def estimate(row: Row, metric: str) -> Cell:
    low, high = (number(row[f"{metric}_{end}"], metric) for end in ("low", "high"))
    return Cell(number(row[metric], metric), "" if row[metric] is None else f"{low} to {high}")
