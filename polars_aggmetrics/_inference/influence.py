"""The empirical influence function (Hampel, 1974), by finite differences.

    influence(cell) = (metric(sums + e * step(cell)) - metric(sums)) / e

It is the one derivative behind the delta method, the search for slices and the fitting of rules.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._counts.scoring.cells import Cells
from .._counts.scoring.count_sums import CountSums, Draws
from .._counts.scoring.scorecard import BATCH, Scorecard
from .._definitions.arrays import Floats
from .resamplers import Resampler

MOST_PERTURBATIONS = 256
_EPSILON = 1e-4


def influence(card: Scorecard, cells: Cells, step: Draws, most: int | None = None) -> Floats:
    """Indexed by metric, segment, and a cell's place in it. `step` is of weight and of stake.

    Past `most` cells, one place stands for several that move up or down by a fixed pattern of
    signs. That keeps the sum of squares about right.
    """
    return changes(card, _Perturbations(cells, step, most))[1] / _EPSILON


def influence_per_standard_error(card: Scorecard, cells: Cells) -> Floats:
    """The squares of a segment's add up to its variance, by the delta method."""
    step = np.sqrt(cells.weight_sq), np.sqrt(cells.stake_sq)
    return influence(card, cells, step, MOST_PERTURBATIONS)


def changes(card: Scorecard, resampler: Resampler) -> tuple[Floats, Floats]:
    """The estimates, and each replicate less them."""
    cells = resampler.cells
    estimate = replicated(card, cells, None)
    values = [
        replicated(card, cells, resampler.replicates(some)) for some in batches(card, resampler)
    ]
    with np.errstate(invalid="ignore"):
        return estimate[..., 0], np.concatenate(values, -1) - estimate


def replicated(card: Scorecard, cells: Cells, draws: Draws | None) -> Floats:
    """Indexed by metric, segment and replicate. Of two models, the candidate less the baseline."""
    return values_of(
        card, [card.sums(cells, model, draws) for model in card.models], cells.segments
    )


def values_of(card: Scorecard, of_models: Sequence[CountSums], segments: int) -> Floats:
    values = difference([card.of_sums(sums) for sums in of_models])
    return values.reshape(len(values), -1, segments).swapaxes(1, 2)


def difference(values: Sequence[Floats]) -> Floats:
    with np.errstate(invalid="ignore"):
        return values[0] if len(values) == 1 else values[1] - values[0]


def batches(card: Scorecard, resampler: Resampler) -> Iterator[range]:
    """Runs of replicates that are small enough to work out at once."""
    cells, every = resampler.cells, range(resampler.rounds)
    step = max(1, 2 * BATCH // (len(cells) + cells.segments * card.values_per_segment + 1))
    return (every[first : first + step] for first in every[::step])


@dataclass(frozen=True)
class _Perturbations:
    """Each replicate moves one cell of every segment."""

    cells: Cells
    step: Draws
    most: int | None

    @cached_property
    def rounds(self) -> int:
        places = int(self.cells.places().max(initial=0)) + 1
        return min(places, self.most or places)

    def replicates(self, rounds: range) -> Draws:
        cells, place = self.cells, self.cells.places()
        signs = np.random.default_rng(0).choice([-1, 1], int(place.max(initial=0)) + 1)
        signs[: self.rounds] = 1
        moved = (place % self.rounds == np.array(rounds)[:, None]) * (_EPSILON * signs[place])
        return cells.weight + moved * self.step[0], cells.stake + moved * self.step[1]
