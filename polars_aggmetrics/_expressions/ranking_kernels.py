"""The NumPy side of the exact metrics of scores, a cache-sized run of groups at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._definitions.arrays import Floats, Ints
from .._definitions.averaging import Undefined
from .._definitions.curves import Curve, Entries, Runs, sides_of_question
from .._definitions.labels import Scale, limit_classes
from .._definitions.parts import Parts
from .._definitions.rank_formulas import answers, average_of, brier_parts
from .._definitions.rank_metrics import Layout, Question, RankMetric, Score

_ROWS_AT_ONCE = 60_000


@dataclass(frozen=True)
class GroupRows:
    """The rows of some groups. Arrays of two dimensions have a column per class or label."""

    groups: int
    group: Ints
    layout: Layout
    scores: Floats
    truth: NDArray[Any]
    weight: Floats | None
    others: Sequence[Floats] = ()

    def entries(self, score: Score) -> Entries:
        return self.with_others(score)[0]

    def with_others(self, score: Score) -> tuple[Entries, list[Floats]]:
        """The rows that have that score, a truth and some weight."""
        values = (
            self.scores if self.scores.ndim == 1 else self.layout.scores(score.part, self.scores.T)
        )
        truth = self.truth if self.truth.ndim == 1 else self.truth[:, score.part]
        counted = ~np.isnan(values) & (truth >= 0)
        if self.weight is not None:
            counted &= self.weight > 0
        kept = slice(None) if counted.all() else counted
        weight = None if self.weight is None else self.weight[kept]
        values = -values[kept] if score.mirrored else values[kept]
        return Entries(self.group[kept], values, truth[kept], weight), [
            each[kept] for each in self.others
        ]


def by_group(
    kernel: Callable[[GroupRows], Any],
    dtype: pl.DataType,
    layout: Layout,
    weighted: bool,
    lists: Sequence[pl.Series],
) -> pl.Series:
    sizes = lists[0].list.len().fill_null(0).to_numpy().astype(np.int64)
    if not len(sizes):
        return pl.Series(dtype=dtype)
    firsts = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // _ROWS_AT_ONCE, prepend=-1))

    def of_some(bounds: tuple[int, int]) -> pl.Series:
        some = slice(*bounds)
        scores, truth, *others = (_flat(each[some]) for each in lists)
        group = np.repeat(np.arange(len(sizes[some])), sizes[some])
        weight = others.pop() if weighted else None
        with np.errstate(invalid="ignore", divide="ignore"):
            found = kernel(
                GroupRows(len(sizes[some]), group, layout, scores, truth, weight, others)
            )
        return pl.Series(found, nan_to_null=True).cast(dtype)

    spans = list(pairwise([*firsts.tolist(), len(sizes)]))
    if len(spans) == 1:
        return of_some(spans[0])
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return pl.concat(pool.map(of_some, spans))


def _flat(lists: pl.Series) -> NDArray[Any]:
    # Through Arrow, as other threads that wait for Polars' own could leave it with none free.
    values = lists.to_arrow().flatten()
    if (width := getattr(values.type, "list_size", None)) is None:
        found: NDArray[Any] = values.to_numpy(zero_copy_only=False)
        return found
    inner = values.values.slice(values.offset * width, len(values) * width)
    found = inner.to_numpy(zero_copy_only=False).reshape(-1, width)
    if values.null_count:
        found = np.where(values.is_null().to_numpy(zero_copy_only=False)[:, None], np.nan, found)
    return found


def metric_of(
    metric: RankMetric, questions: Sequence[Question] | None, undefined: Undefined, rows: GroupRows
) -> Floats:
    """With no `questions`, the truths are their own scale."""
    if questions is None:
        limit_classes(grades := int(rows.truth.max(initial=0)) + 1, "the truth")
        questions = metric.questions(Scale(tuple(range(grades))), rows.layout)
    if metric.average != "exemplar":
        return average_of(
            metric, answers(metric, questions, rows.entries, rows.groups), rows.groups, undefined
        )
    count = len(rows.group)
    by_row = replace(rows, groups=count, group=np.arange(count), weight=None)
    return mean_per_group(
        rows, metric_of(replace(metric, average="micro"), questions, undefined, by_row), undefined
    )


def mean_per_group(rows: GroupRows, values: Floats, undefined: Undefined = "exclude") -> Floats:
    """Of a value per row, which is NaN where it is undefined."""
    weight = np.ones(len(values)) if rows.weight is None else rows.weight
    kept = (weight > 0) & (~np.isnan(values) | (undefined == "null"))
    total, size = (
        np.bincount(rows.group[kept], each[kept], rows.groups) for each in (weight * values, weight)
    )
    return np.asarray(total / size, np.float64)


def brier_parts_of(
    questions: Sequence[Question], divisor: int, dtype: pl.Struct, rows: GroupRows
) -> pl.Series:
    total = np.zeros((3, rows.groups))
    for question in questions:
        entries = rows.entries(question.score)
        sides = sides_of_question(question, entries.truth)
        total += brier_parts(Curve.of(Runs(entries, rows.groups), *sides, entries.weight))
    return pl.DataFrame(list(total / divisor), dtype.to_schema(), nan_to_null=True).to_struct()


def sweep_of(
    price: Callable[[Parts[Any], Parts[Any]], Any] | None, with_nobody: bool, rows: GroupRows
) -> pl.Series:
    """Per group, a list with the counts at each distinct score."""
    import pyarrow as pa

    entries, stakes = rows.with_others(Score(0))
    runs, positive = Runs(entries, rows.groups), entries.truth == 1
    weights = [
        entries.weight,
        *(stake if entries.weight is None else stake * entries.weight for stake in stakes),
    ]
    counts = [Curve.of(runs, positive, ~positive, weight).at_each_score() for weight in weights]
    bounds, cutoff = np.searchsorted(runs.group, np.arange(rows.groups + 1)), runs.score
    if with_nobody:  # an infinite cut-off, which flags no row
        tops = bounds[1:][np.diff(bounds) > 0]
        tops = tops[cutoff[tops - 1] < np.inf]
        counts = [_with_nobody(each, tops) for each in counts]
        bounds, cutoff = (
            bounds + np.searchsorted(tops, bounds, "right"),
            np.insert(cutoff, tops, np.inf),
        )
    fields = {"cutoff": cutoff, **counts[0]._asdict()}
    if price is not None:
        fields["cost"] = price(counts[0], counts[-1])
    structs = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pl.Series(pa.LargeListArray.from_arrays(bounds, structs))


def _with_nobody(counts: Parts[Floats], tops: Any) -> Parts[Floats]:
    tp, fp, fn, tn = counts
    return Parts(
        np.insert(tp, tops, 0),
        np.insert(fp, tops, 0),
        np.insert(fn, tops, (tp + fn)[tops - 1]),
        np.insert(tn, tops, (fp + tn)[tops - 1]),
    )
