"""The segments, ranked by evidence and then by what is at stake."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

from .._io.display import shown
from .blocks import MOST_ROWS, Cell, Section
from .study import Study, named
from .words import Words, capital, change, number, some

_SHOWN, _FEW_ROWS = 10, 30


def segments(study: Study) -> Section:
    words, ranked = Words(study), _ranked(study)
    section = Section("Segments", list(_notes(study, words, ranked)))
    rows = [_row(study, words, row) for row in ranked.head(MOST_ROWS).to_dicts()]
    section.table(rows[:_SHOWN], prose=["Finding"])
    rest = f"The next {len(rows) - _SHOWN} of {ranked.height:,} segments"
    section.table(
        rows[_SHOWN:],
        rest if ranked.height > MOST_ROWS else f"The other {len(rows) - _SHOWN}",
        ["Finding"],
    )
    return section


def _per_stake(study: Study) -> bool:
    return study.lead == "mean_cost" and "with stakes" in study.counts.traits


def _ranked(study: Study) -> pl.DataFrame:
    lead, metrics = study.lead, [study.lead, *(["cost_per_stake"] if _per_stake(study) else [])]
    scores = named(study.segmented.score(metrics, **study.options), study.keys)
    if study.changes is not None:
        scores = scores.join(
            study.changes.select("segment", "baseline", "candidate", "verdict").unique("segment"),
            "segment",
            "left",
            maintain_order="left",
        )

    def among(names: list[str]) -> pl.Expr:
        return pl.col("segment").is_in(pl.Series(names, dtype=pl.String).implode())

    scores = scores.with_columns(
        regressed=among([row["segment"] for row in study.regressions]),
        alarmed=among([row["segment"] for row in study.alarms]),
        lagging=among(study.slices["slice"].to_list()),
        excess=(pl.col(lead) - study.overall[lead]) * pl.col("n") * study.worse,
    )
    order = (pl.col("regressed") | pl.col("alarmed"), pl.col("n") >= _FEW_ROWS, "lagging", "excess")
    return scores.sort(*order, descending=True, nulls_last=True, maintain_order=True)


def _notes(study: Study, words: Words, ranked: pl.DataFrame) -> Iterator[str]:
    if study.slices.is_empty():
        yield f"No segment's {words.lead} is worse than the rest by more than chance would explain."
    else:
        worst, *others = study.slices.to_dicts()
        value, rest = (number(worst[name], study.lead) for name in ("value", "rest"))
        also = (
            f" Also worse than the rest: {some([row['slice'] for row in others])}."
            if others
            else ""
        )
        yield (
            f"It loses most in {shown(worst['slice'])}, where {words.lead} is {value} against "
            f"{rest} elsewhere.{also}"
        )
    if _per_stake(study):
        for row in ranked.drop_nulls("cost_per_stake").top_k(1, by="cost_per_stake_low").to_dicts():
            yield (
                f"Large stakes raise the cost per row however good the grading. Per unit of stake, "
                f"the segment most surely graded badly is {row['segment']}, at "
                f"{number(row['cost_per_stake'])}."
            )


def _row(study: Study, words: Words, row: dict[str, Any]) -> dict[str, Cell | str]:
    cells: dict[str, Cell | str] = {
        "Segment": row["segment"],
        capital(words.lead): estimate(row, study.lead),
    }
    if _per_stake(study):
        cells["Per unit of stake"] = estimate(row, "cost_per_stake")
    cells["Rows"] = Cell(
        f"{row['n']:,}", f"{row['n_unscored']:,} not yet labelled" if row["n_unscored"] else ""
    )
    if study.lead == "mean_cost" and "weighted" not in study.counts.traits:
        cells["Cost above average"] = number(row["excess"]) if (row["excess"] or 0) > 0 else ""
    if study.changes is not None:
        real = {"better": "really better", "worse": "really worse"}.get(
            row["verdict"], "could be chance"
        )
        before, after = row["baseline"], row["candidate"]
        moved = (
            "same"
            if before == after
            else change(before, after) or f"was {number(before, study.lead)}"
        )
        cells[f"Against {words.models[0]}"] = Cell(
            moved, real * (before != after), row["regressed"]
        )
    findings = {
        "alarm": row["alarmed"],
        "worse than the rest": row["lagging"],
        "few rows": row["n"] < _FEW_ROWS,
    }
    cells["Finding"] = Cell(
        ", ".join(word for word, holds in findings.items() if holds), alert=row["alarmed"]
    )
    return cells


def estimate(row: dict[str, Any], metric: str) -> Cell:
    low, high = (number(row[f"{metric}_{end}"], metric) for end in ("low", "high"))
    return Cell(number(row[metric], metric), "" if row[metric] is None else f"{low} to {high}")
