"""Which model is cheapest at each ratio of the price of a step under to that of a step over.

    cost = steps over + ratio * steps under

With fixed decisions each model is a line, and the stretches are their lower envelope.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from .._counts.count_table import CountTable
from .._counts.scoring.scorecard import Scorecard
from .._counts.state import MODEL_KEY, SEGMENT
from .._counts.steps import Steps
from .._definitions.arguments import probability, whole_number
from .._definitions.arrays import Floats, ratio
from .._definitions.costs import StepCosts
from .._definitions.errors import AggMetricsError
from .._definitions.wording import brief
from .._inference.many_models import Blocks, Contest
from .coverage import STRAY_SHARE
from .leaderboard import Entrants, handicaps_of

_TESTED_PER_STRETCH = 5
_SCHEMA = {
    "ratio_from": pl.Float64(),
    "ratio_to": pl.Float64(),
    MODEL_KEY: pl.String(),
    "contenders": pl.List(pl.String),
    "dominated": pl.List(pl.String),
}


@dataclass(frozen=True)
class Lines:
    """One segment's models with their decisions held fixed. Steps are means per row.

    Attributes:
        steps, handicaps: By over or under, and model.
        blocks: With changes by over or under, model and block.
    """

    models: Sequence[str]
    steps: Floats
    handicaps: Floats
    blocks: Sequence[Blocks]
    rows: float

    def contenders(self, at: float, level: float, seed: int) -> list[str]:
        prices = np.array([1, at]) if at <= 1 else np.array([1 / at, 1])
        blocks = [
            each._replace(changes=np.tensordot(prices, each.changes, 1)) for each in self.blocks
        ]
        contest = Contest(
            prices @ self.steps, prices @ self.handicaps, blocks, self.rows, level, seed
        )
        return [
            self.models[at]
            for at in contest.losses.argsort(kind="stable")
            if contest.contenders[at]
        ]

    def envelope(self, low: float, high: float) -> Iterator[tuple[float, float, int]]:
        over, under = self.steps
        model = int(np.lexsort((under, (over + low * under).round(12)))[0])
        while True:
            with np.errstate(divide="ignore", invalid="ignore"):
                meets = np.where(
                    under < under[model] - 1e-12,
                    (over - over[model]) / (under[model] - under),
                    np.inf,
                )
            following = int(np.lexsort((under, meets))[0])
            end = min(float(meets[following]), high)
            if end > low:
                yield low, end, model
            if end >= high:
                return
            low, model = max(low, end), following

    def dominated_by(self, model: int) -> list[str]:
        """The models that take no fewer steps either way, and so cost more at any prices."""
        gaps = self.steps - (self.steps + self.handicaps)[:, [model]]
        beaten = (gaps.min(0) >= -1e-12) & (gaps.max(0) > 1e-12)
        return [name for name, is_beaten in zip(self.models, beaten, strict=True) if is_beaten]


def checked_ratios(ratios: Any, *, finite: bool = False) -> tuple[float, float]:
    try:
        low, high = map(float, ratios)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 <= low < high or (finite and not high <= 1e6 * low):
        reach = "at most a million times apart" if finite else "from 0 to infinity"
        raise AggMetricsError(f"`ratios` must be two rising numbers, {reach}, got {brief(ratios)}.")
    return low, high


def lines_of(table: CountTable) -> Iterator[tuple[int, Lines]]:
    """For each segment that has shared rows: a place of it in the table, and its lines."""
    entrants = Entrants(table)
    table.check_classes("`break_even`")
    cards = [
        Scorecard.of(entrants.shared, ["mean_cost"], StepCosts(over=over, under=1 - over))
        for over in (1, 0)
    ]
    entrants.warn_of_skipped_rows()
    steps = np.array([card.estimates[0] for card in cards])
    handicaps = np.array([handicaps_of(entrants, card, 1) for card in cards])
    blocks = [
        over._replace(changes=np.concatenate([over.changes, under.changes]))
        for over, under in zip(*map(entrants.blocks, cards), strict=True)
    ]
    rows = entrants.shared.sizes["n"]
    for places in filter(lambda places: np.isfinite(steps[:, places]).all(), entrants.groups):
        first = int(places[0])
        own = [Blocks(each.changes[:, places], each.occupied[first], each.of) for each in blocks]
        names = table.segments[MODEL_KEY][places].to_list()
        yield first, Lines(names, steps[:, places], handicaps[:, places], own, rows[first])


def of_fixed_decisions(table: CountTable, ratios: Any, ci: float, seed: int) -> pl.DataFrame:
    (low, high), options = (
        checked_ratios(ratios),
        (probability("ci", ci), whole_number("seed", seed, least=0)),
    )
    rows, places = [], []
    for place, lines in lines_of(table):
        for start, end, model in lines.envelope(low, high):
            angles = np.linspace(math.atan(start), math.atan(end), 2 * _TESTED_PER_STRETCH + 1)[
                1::2
            ]
            near = (name for at in np.tan(angles) for name in lines.contenders(at, *options))
            cheapest = lines.models[model]
            rows.append(
                (
                    start,
                    end,
                    cheapest,
                    list(dict.fromkeys([cheapest, *near])),
                    lines.dominated_by(model),
                )
            )
            places.append(place)
    return _keyed(table.segments.drop(SEGMENT, MODEL_KEY), rows, places)


def of_fresh_decisions(steps: Steps, ci: float, seed: int) -> pl.DataFrame:
    """On the grid of ratios. A stretch ends halfway to the first ratio at which it is lost."""
    grid, options = steps.ratios, (probability("ci", ci), whole_number("seed", seed, least=0))
    edges = [grid[0], *np.sqrt(grid[1:] * grid[:-1]), grid[-1]]
    rows, places = [], []
    for place in np.flatnonzero(steps.weights[0].sum(1) > 0).tolist():
        over, under = steps.totals(place)
        costs = (over + grid * under).round(9)
        cheapest = costs.argmin(0)
        for first, last in pairwise([0, *np.flatnonzero(np.diff(cheapest)) + 1, len(grid)]):
            model = int(cheapest[first])
            tested = np.linspace(first, last - 1, 2 * _TESTED_PER_STRETCH + 1)[1::2]
            near = (
                name
                for at in np.unique(np.rint(tested / steps.stride).astype(np.int64))
                for name in _held_at(steps, place, at).contenders(grid[at * steps.stride], *options)
            )
            beaten = (costs >= costs[model]).all(1) & (costs > costs[model]).any(1)
            dominated = [name for name, own in zip(steps.models, beaten, strict=True) if own]
            name = steps.models[model]
            rows.append(
                (edges[first], edges[last], name, list(dict.fromkeys([name, *near])), dominated)
            )
            places.append(place)
    return _keyed(steps.segments, rows, places)


def _held_at(steps: Steps, segment: int, point: int) -> Lines:
    """With the decisions of one ratio of the coarser grid."""
    blocks, means = [], np.zeros(0)
    for kind, (of, weights) in enumerate(zip(steps.kinds, steps.weights, strict=True)):
        sums, weight = steps.by_block(kind, segment, point), weights[segment]
        whole = sums.sum(2, keepdims=True)
        means = whole / weight.sum()
        blocks.append(Blocks(ratio(whole - sums, weight.sum() - weight) - means, weight > 0, of))
    skipped, rows = steps.skipped[segment], steps.rows[segment]
    share = ratio(skipped, skipped + rows)
    handicaps = np.where(share > STRAY_SHARE, share, 0) * (steps.most[segment] - means[..., 0])
    return Lines(steps.models, means[..., 0], handicaps, blocks, rows)


def _keyed(segments: pl.DataFrame, rows: Sequence[Any], places: Sequence[int]) -> pl.DataFrame:
    if clash := set(segments.columns) & set(_SCHEMA):
        raise AggMetricsError(f"The key {clash.pop()!r} has the name of a column of this result.")
    keys = segments[list(places)] if segments.width else ()
    return pl.DataFrame([*keys, *pl.DataFrame(rows, _SCHEMA, orient="row")])
