"""The low end of `max_mae`, by Bonferroni's correction over the classes.

    low end = greatest over the classes of (Beta quantile of the class's mean, at tail / classes)

The worst of many small classes is mostly the unluckiest, which resampling understates.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from .._counts.scoring.scorecard import Scorecard
from .._definitions.arrays import ratio
from .means import ADVERSE_ROWS
from .spread import Curve, Spread


def with_low_end_by_class(card: Scorecard, spread: Spread) -> Spread:
    cells, steps, tail = card.cells, card.grid.steps, (1 - spread.level) / 2
    if not len(cells):
        return spread
    truth, pred = steps[cells.codes]
    groups, group = np.unique(cells.segment * len(steps) + cells.codes[0], return_inverse=True)
    segment, own = np.divmod(groups, len(steps))
    weight, first, second = (
        np.bincount(group, cells.weight * abs(truth - pred) ** k) for k in range(3)
    )
    per_row = ratio(spread.rows, cells.effective_rows())[segment]
    rows = ratio(weight**2, np.bincount(group, cells.weight_sq)) * per_row
    farthest = np.maximum(steps[own], steps[-1] - steps[own]).clip(1)
    kept = rows / (rows + ADVERSE_ROWS)  # a pseudo-row at distance 0 takes the rest
    mean, square = kept * first / weight / farthest, kept * second / weight / farthest**2
    size = ratio(mean * (1 - mean), (square - mean**2) / (rows + ADVERSE_ROWS + 1)) - 1
    share = tail / np.bincount(segment)[segment]
    ends = np.nan_to_num(scipy.special.betaincinv(mean * size, (1 - mean) * size, share)) * farthest
    low = np.zeros(cells.segments)
    np.maximum.at(low, segment, ends)
    error = (spread.estimate - low) / -scipy.special.ndtri(tail)
    by_class = Curve(spread.estimate, error**2, 0 * error)
    return replace(spread, low=Curve(*np.where(low < spread.ends()[0], by_class, spread.low)))
