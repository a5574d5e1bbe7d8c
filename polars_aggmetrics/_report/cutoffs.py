"""For a score with no decisions: its curves, and where to cut it."""

from __future__ import annotations

import polars as pl

from .._io.display import shown
from .blocks import Answer, Section
from .commands import fitting
from .study import Row, Study
from .words import number

_MOST_CURVES = 12


def has_cutoffs(study: Study) -> bool:
    size = len(study.total.labels)
    return bool(
        not study.predicts
        and study.binned
        and 1 < size <= _MOST_CURVES
        and (study.ordered or size == 2)
    )


def _best(study: Study) -> list[Row]:
    """Per threshold: the cheapest or, with no prices, that of the greatest informedness."""
    assert study.binned
    rows = study.binned.sweep(measures=["recall", "precision", "informedness"], costs=study.costs)
    merit = pl.col("informedness") if study.costs is None else -pl.col("cost")
    rows = rows.filter(merit == (merit.max().over("above") if "above" in rows else merit.max()))
    return (
        rows.unique("above", maintain_order=True) if "above" in rows else rows.head(1)
    ).to_dicts()


def cutoff_answer(study: Study) -> Answer | None:
    if not has_cutoffs(study) or not (best := _best(study)):
        return None
    goal = "best separates the classes" if study.costs is None else "costs least"
    reason = f"That {goal} on these rows, so its figures flatter it a little."
    if len(best) == 1:
        caught, right = (number(best[0][name], name) for name in ("recall", "precision"))
        reason = (
            f"It catches {caught} of the positives, and {right} of its flags are right. {reason}"
        )
    verdict = "At " + ", ".join(f"{row['cutoff']:.4g}" for row in best)
    step, command = (
        fitting(study)
        if study.costs is not None
        else ("Give the prices of errors, to get the cut-off that costs least.", None)
    )
    return Answer("Where should the score be cut?", "open", verdict, [reason], step, (), command)


def cutoffs(study: Study) -> Section:
    assert study.binned
    section = Section("Cut-offs", ["A row is flagged if its score is at least the cut-off."])
    section.table(
        [
            {
                "Flags": f"above {shown(row['above'])}"
                if "above" in row
                else shown(study.total.labels[-1]),
                "Cut-off": f"{row['cutoff']:.6g}",
                "Share caught": number(row["recall"], "recall"),
                "Flags that were right": number(row["precision"], "precision"),
            }
            for row in _best(study)
        ]
    )
    plot = study.binned.plot
    section.chart(plot.roc(), "What is caught, against false flags")
    section.chart(plot.precision_recall(), "Flags that are right, against what is caught")
    if study.costs is not None:
        section.chart(plot.cost_curve(study.costs), "Cost per row at each cut-off")
    return section
