"""Pseudo-counts, as in the intervals of Jeffreys and of Agresti and Coull.

    low end = metric(counts + errors)        high end = metric(counts + hits)

They stand for rows of a kind that was not seen. Between two models, such a pseudo-row is the one's
error and the other's hit.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._counts.scoring.cells import SUMS, Cells, joined
from .._counts.scoring.count_sums import CountSums, Draws
from .._counts.scoring.scorecard import Scorecard
from .._definitions.arrays import Floats, ratio
from .._definitions.metrics import MeasureMetric, Metric
from .._definitions.parts import Parts
from .._definitions.sums import Task
from .means import ADVERSE_ROWS, OPPOSITE_ROWS

RARE_PART_ROWS = 0.5
"""What an average adds for a class that has no rows, which so brings its whole range."""
FADE = 4.0
"""With each so many rows of its own, a class keeps a share 1/e of that."""
PAIRED_FADE = 1.0
"""Two models on the same rows share most of the bias of a rare class."""
_CORNER_ROWS = 0.5

Amount: TypeAlias = Callable[[Floats], Floats]
"""Turns numbers of pseudo-rows into replicates of them, along a new first axis."""


class Style(NamedTuple):
    """Metrics that get the same pseudo-counts.

    One that has no better direction follows how many rows are positive, not how many are right.
    Its pseudo-rows are negatives for one end, and positives for the other.
    """

    average: str
    task: Task
    directed: bool = True

    @classmethod
    def of(cls, metric: Metric) -> Style:
        task: Task = "ordinal" if metric.by_thresholds else "multiclass"
        average = getattr(metric, "average", None)
        directed = metric.greater_is_better is not None
        if isinstance(metric, MeasureMetric) and average is None:
            return cls("one part", task, directed)
        if average in (None, "exemplar"):
            return cls("priced" if metric.priced else "whole rows", "multiclass")
        return cls(str(average), task, directed)

    @property
    def by_parts(self) -> bool:
        return self.average not in ("priced", "whole rows")


def sums_with_pseudo_counts(
    card: Scorecard, style: Style, cells: Cells, draws: Draws, amount: Amount
) -> list[list[CountSums]]:
    """Each model's sums, first with the last model's errors and then with its hits."""
    if not style.by_parts:
        return [_with_corners(card, style, cells, draws, amount, wrong) for wrong in (True, False)]
    unit = cells.heavy_row()

    def rows(shape: Floats) -> Floats:
        each = amount(shape) * unit
        return each.swapaxes(0, 1).reshape(len(shape), len(each) * cells.segments)

    shape = _rows_per_part(card, style, cells)
    adverse = [rows(shape), rows(shape)]
    if style.task == "ordinal" and style.average != "one part":  # one row can cross every threshold
        adverse = [each + rows(np.full((1, cells.segments), ADVERSE_ROWS / 2)) for each in adverse]
    nothing = np.zeros((1, 1))
    opposite = (
        [rows(np.full_like(shape, OPPOSITE_ROWS)) for _ in range(2)]
        if style.average == "one part"
        else [nothing, nothing]
    )
    errors = Parts(opposite[0], adverse[1], adverse[0], opposite[1])
    if style.average == "worst":  # the worst of many classes is partly the unluckiest
        adverse = [each + rows(shape * np.log(max(len(shape), 1))) for each in adverse]
    hits = Parts(adverse[0], opposite[1], opposite[0], adverse[1])
    if not style.directed:
        errors = Parts(opposite[0], nothing, nothing, adverse[0])
        hits = Parts(adverse[0], nothing, nothing, opposite[0])
    plain = [card.sums(cells, model, draws) for model in card.models]
    return [
        [sums.with_pseudo_counts(style.task, own if sums is plain[-1] else other) for sums in plain]
        for own, other in ((errors, hits), (hits, errors))
    ]


def _rows_per_part(card: Scorecard, style: Style, cells: Cells) -> Floats:
    """How many positive pseudo-rows each part of each segment gets, and as many negative ones."""
    seen = [card.sums(cells, model).arrays(style.task) for model in card.models]
    true = seen[0].tp + seen[0].fn
    if style.average in ("one part", "worst"):
        return np.full(true.shape, ADVERSE_ROWS)
    by_size = ADVERSE_ROWS * ratio(true + 1e-300, (true + 1e-300).sum(0))
    if style.average == "micro":
        return by_size
    margins = [each for tp, fp, fn, tn in seen for each in (tp + fn, tp + fp, tn + fp, tn + fn)]
    unit = ratio(cells.total(cells.weight_sq), cells.total(cells.weight))
    fewest = ratio(np.min(margins, 0), unit)
    rare = RARE_PART_ROWS * np.exp(-fewest / (FADE if len(seen) == 1 else PAIRED_FADE))
    if style.average == "weighted":
        return np.minimum(rare * (true > 0) + by_size, ADVERSE_ROWS)
    # One more pseudo-row is shared out, mostly to the parts that make the average uncertain.
    variance = np.maximum(fewest, 2 * FADE) ** -2
    return np.minimum(rare + ADVERSE_ROWS * ratio(variance, variance.sum(0)), ADVERSE_ROWS)


def _with_corners(
    card: Scorecard, style: Style, cells: Cells, draws: Draws, amount: Amount, wrong: bool
) -> list[CountSums]:
    """With pseudo-rows at the ends of the scale, or at the least and the greatest price."""
    prices, top = card.grid.prices, max(len(card.grid.scale) - 1, 1)
    truth, right, mistaken = np.array([[0, top], [0, top], [top, 0]])
    if style.average == "priced" and prices is not None:
        truth = np.argwhere(prices == np.nanmax(prices))[:1, 0]
        right, mistaken = np.nanargmin(prices[truth], 1), np.nanargmax(prices[truth], 1)
    segment, each = np.repeat(np.arange(cells.segments), len(truth)), len(truth)
    truth, right, mistaken = np.tile([truth, right, mistaken], cells.segments)
    if not card.guarded and style.average != "priced":
        seen = cells.greatest(abs(cells.codes[1:] - cells.codes[0]).max(0) * 1.0)[segment]
        steps = np.where(seen > 0, seen, top).astype(np.int64)
        mistaken = truth + np.sign(mistaken - truth) * steps
    preds = [right, mistaken] if wrong else [mistaken, right]
    codes, none = np.array([truth, *preds[-len(card.preds) :]]), np.zeros(len(segment))
    corners = Cells(cells.segments, segment, codes, segment * 0 - 1, *[none] * len(SUMS))
    order = np.argsort(np.concatenate([cells.segment, segment]), kind="stable")
    rows = amount(none + 2 * _CORNER_ROWS / each)
    units = cells.heavy_row(), cells.heavy_row() * cells.high_stake()
    weight, stake = (
        np.hstack([own, rows * unit[segment]])[:, order]
        for own, unit in zip(draws, units, strict=True)
    )
    return [card.sums(joined(cells, corners), model, (weight, stake)) for model in card.models]
