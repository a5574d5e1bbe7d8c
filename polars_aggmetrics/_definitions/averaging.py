"""From a measure per part to one number per group."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Literal, TypeAlias

import polars as pl

from .errors import one_of
from .measures import Measure, apply, apply_in_list
from .parts import CELLS, ELEMENT, Parts, field, record
from .sums import Sums, Task, weighted_mean

Average: TypeAlias = Literal["macro", "weighted", "micro", "exemplar", "samples"]
Undefined: TypeAlias = Literal["exclude", "zero", "one", "null"]

AVERAGES: tuple[Average, ...] = ("macro", "weighted", "micro", "exemplar")
_FILL: dict[Undefined, float | None] = {"exclude": None, "zero": 0.0, "one": 1.0, "null": math.nan}


def as_average(average: Average) -> Average:
    return "exemplar" if average == "samples" else one_of("average", average, AVERAGES)


def as_undefined(undefined: Undefined) -> Undefined:
    return one_of("undefined", undefined, _FILL)


def averaged(
    sums: Sums, measure: Measure, task: Task, average: Average, undefined: Undefined
) -> pl.Expr:
    """The measure averaged over a task's parts; NaN or null where that is undefined."""
    if average == "exemplar":
        return sums.mean_over_rows(
            task, lambda parts: apply(measure, parts).fill_nan(_FILL[undefined])
        )
    if average == "micro":
        return pooled(sums.parts(task), measure, undefined)
    valued = sums.parts(task).list.eval(_valued(measure, average, undefined, sums.resampled))
    return valued.list.agg(_mean_of_valued(average, undefined))


def pooled(parts: pl.Expr, measure: Measure, undefined: Undefined) -> pl.Expr:
    """The measure of the counts summed over a list of parts."""
    summed = pl.concat_list(parts.list.agg(pl.struct(count.sum() for count in ELEMENT)))
    valued = summed.list.eval(_valued(measure, "macro", undefined, False))
    return valued.list.agg(_mean_of_valued("macro", undefined))


def observed_parts() -> Parts[pl.Expr]:
    """Inside a list of resampled parts: the counts as they were observed."""
    return Parts(*(field("observed").struct.field(cell) for cell in CELLS))


def _valued(measure: Measure, average: Average, undefined: Undefined, resampled: bool) -> pl.Expr:
    """Per part, the value and what its average needs besides."""
    value = apply_in_list(measure)
    if resampled:
        # A replicate must average over the same parts as the estimate that it stands for.
        defined = apply(measure, observed_parts()).is_not_nan()
        value = pl.when(defined).then(value).otherwise(math.nan)
    fields = {"value": value}
    if average == "weighted":
        fields["weight"] = ELEMENT.tp + ELEMENT.fn
    if undefined in ("zero", "one"):
        fields["size"] = pl.sum_horizontal(ELEMENT)
    return record(fields)


@lru_cache
def _mean_of_valued(average: Average, undefined: Undefined) -> pl.Expr:
    weight = field("weight") if average == "weighted" else None
    mean = weighted_mean(field("value").fill_nan(_FILL[undefined]), weight)
    # No convention gives a value to a group without rows.
    return pl.when(field("size").sum() > 0).then(mean) if undefined in ("zero", "one") else mean
