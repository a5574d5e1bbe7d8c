"""Costs at the reader's own prices. With the decisions held, a cost is linear in the two."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars_aggmetrics as am

from .._io.display import shown
from .blocks import Cell, Section
from .leaders import Leaders
from .study import Study
from .words import Words, as_steps, number

PRICED = "Cost per row at your prices"
_ONE_WAY = am.StepCosts(over=1, under=0), am.StepCosts(over=0, under=1)


def can_reprice(study: Study) -> bool:
    return study.predicts and study.ordered and as_steps(study.costs) is not None


def steps_of(study: Study, counts: am.Counts) -> Iterator[tuple[Any, Any]]:
    """Per segment, the steps over and under per row."""
    counts = counts.with_labels(study.total.labels) if counts.scale() is None else counts
    return zip(*(counts.score("mean_cost", costs=x)["mean_cost"] for x in _ONE_WAY), strict=True)


def priced(study: Study, steps: tuple[Any, Any]) -> Cell:
    prices = as_steps(study.costs)
    if prices is None or steps[0] is None:
        return Cell("undefined")
    return Cell(number(steps[0] * prices.over + steps[1] * prices.under), steps=steps)


def prices(study: Study, leaders: Leaders | None) -> Section:
    note = (
        "Change the two prices to see the costs move. The models here, and the segments below, are "
        "ranked afresh. Their decisions stay as they were, and no verdict is recomputed."
    )
    section, (old, new) = Section("Other prices", [note], "prices"), Words(study).models
    if leaders and leaders.has_steps:
        over, under = map(leaders.costs, _ONE_WAY)
        steps = {
            shown(row["model"]): (over[row["model"]], under[row["model"]]) for row in leaders.board
        }
    elif study.comparison and study.job.reference is None:
        pair = study.counts([], "pair").with_labels(study.total.scale() or ())
        both = [pair.compare(metrics="mean_cost", costs=x).row(0, named=True) for x in _ONE_WAY]
        steps = {
            name: (both[0][side], both[1][side])
            for name, side in ((new, "candidate"), (old, "baseline"))
        }
    else:
        jobs = zip((new, old), filter(None, (study.job, study.job.reference)), strict=False)
        steps = {name: next(steps_of(study, study.counts(job=job))) for name, job in jobs}
    section.table(
        [
            {
                "Model": name,
                PRICED: priced(study, own),
                "Steps too high per row": number(own[0]),
                "Steps too low per row": number(own[1]),
            }
            for name, own in steps.items()
        ]
    )
    return section
