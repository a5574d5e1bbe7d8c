"""Each row's chance of being sent for a label, by Neyman's (1934) allocation.

    chance = even share + rest * standard deviation of the row's loss / mean of those

No truth is known yet, so the loss is that under a guess: the truth lies near the proxy and the
prediction, and the nearer the more often those two agree. The even share guards against that guess.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from .._counts.scoring.cells import SUMS, Cells
from .._counts.scoring.scorecard import Scorecard
from .._counts.state import PRED, PROXY, ROWS
from .._definitions.arrays import Floats, Ints, ratio
from .._definitions.labels import limit_classes
from .._inference.sampling import losses_of

_EVEN_SHARE = 0.3
_OF_PROXY = 0.5
"""The proxy's part in the mean square by which it and the prediction differ."""
_USUAL_VARIANCE, _LEAST_VARIANCE, _BLUNDERS = 0.5, 0.1, 0.01


def chances(card: Scorecard, cells: pl.DataFrame, keys: Sequence[str], labels: int) -> pl.Series:
    """For cells with `ROWS`, the place `PRED` and a number `PROXY`. Segments get equally many."""
    rows = cells[ROWS].to_numpy().astype(np.float64)
    segment = (
        cells.select(pl.struct(keys).rank("dense") - 1).to_series().to_numpy() if keys else 0 * rows
    )
    segment = segment.astype(np.int64)
    sizes, spread = np.bincount(segment, rows).astype(np.float64), _spread(card, cells, rows)
    mean = (np.bincount(segment, rows * spread) / sizes)[segment]
    merit = _EVEN_SHARE + (1 - _EVEN_SHARE) * np.where(mean > 0, ratio(spread, mean), 1)
    ones = np.zeros(len(sizes), np.int64)
    shares = _capped(1 / sizes, sizes, ones, np.array([labels], np.float64))
    return pl.Series(_capped(merit, rows, segment, shares * sizes))


def _capped(merit: Floats, rows: Floats, group: Ints, totals: Floats) -> Floats:
    """Chances in proportion to merit, but at most 1, by which each group has its total."""
    certain = np.zeros(len(merit), bool)
    while True:
        left = totals - np.bincount(group, rows * certain)
        found = merit * ratio(left, np.bincount(group, rows * merit * ~certain))[group]
        if not (over := (found >= 1 - 1e-12) & ~certain).any():
            return np.where(certain, 1, found)
        certain |= over


def _spread(card: Scorecard, cells: pl.DataFrame, rows: Floats) -> Floats:
    """About its own mean if a proxy is there to foretell that, else about the mean of all."""
    size, has_proxy = len(card.grid.scale), card.table.state.proxy is not None
    limit_classes(size, "the labels", dense=True)
    pred, classes = cells[PRED].fill_null(0).to_numpy().astype(np.int64), np.arange(size)
    is_scored = cells[PRED].is_not_null().to_numpy()
    shares = np.bincount(pred, rows * is_scored, size).astype(np.float64) + 1
    distances = (
        np.subtract.outer(classes, classes) ** 2.0
        if card.grid.scale.ordered
        else 2 - 2 * np.eye(size)
    )
    guess = shares * _near(distances, _USUAL_VARIANCE)[pred]
    if cells[PROXY].count():
        is_said = cells[PROXY].is_not_null().to_numpy()
        places = (_places(cells[PROXY] * sign, rows, shares) for sign in (1, -1))
        apart, place = min(
            ((np.average(distances[each, pred], weights=rows * is_said), each) for each in places),
            key=lambda pair: pair[0],
        )
        if apart > 0:  # else the proxy is what is scored
            of_proxy, of_pred = (_near(distances, apart * x) for x in (_OF_PROXY, 1 - _OF_PROXY))
            guess = shares * of_pred[pred] * np.where(is_said[:, None], of_proxy[place], 1)
    guess /= guess.sum(1, keepdims=True)
    joint = np.array([np.bincount(pred, rows * each, size) for each in guess.T], np.float64)
    loss = _losses(card, joint)[:, pred].T
    mean = (guess * loss).sum(1, keepdims=True)
    centre = mean if has_proxy else np.average(mean[:, 0], weights=rows)
    found: Floats = np.sqrt((guess * (loss - centre) ** 2).sum(1))
    return found


def _near(distances: Floats, variance: float) -> Floats:
    """By answer and truth, how likely the answer is."""
    found: Floats = np.exp(-distances / (2 * max(variance, _LEAST_VARIANCE))) + _BLUNDERS
    return ratio(found, found.sum(0))


def _places(proxy: pl.Series, rows: Floats, shares: Floats) -> Ints:
    """The class that has the same rank among the predictions, as a proxy may be biased."""
    level = proxy.rank("dense").fill_null(0).to_numpy()
    mass = np.bincount(level, rows * (level > 0))
    middles = (mass.cumsum() - mass / 2) / mass.sum()
    places: Ints = np.searchsorted(shares.cumsum() / shares.sum(), middles)[level]
    return places.clip(0, len(shares) - 1)


def _losses(card: Scorecard, joint: Floats) -> Floats:
    """By truth and prediction, were the confusion like that."""
    codes, weight = np.indices(joint.shape).reshape(2, -1), joint.ravel() + 1e-9 * joint.sum()
    cells = Cells(1, 0 * codes[0], codes, 0 * codes[0] - 1, *[weight] * len(SUMS))
    price, fee = losses_of(card, cells)
    return np.nan_to_num(price + fee).reshape(joint.shape)
