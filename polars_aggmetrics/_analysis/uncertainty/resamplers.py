"""Ways to make replicates of some cells' weights and stakes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ..._counts.scoring.cells import Cells
from ..._counts.scoring.count_sums import Draws
from ..._counts.state import BLOCKS
from ..._definitions.arrays import Floats, ratio
from .clusters import by_block

MOST_NUDGES = 256
NUDGE = 1e-4


class Resampler(Protocol):
    """Gives `rounds` replicates of its `cells`, some at a time."""

    @property
    def cells(self) -> Cells: ...

    @property
    def rounds(self) -> int: ...

    def replicates(self, rounds: range) -> Draws: ...


@dataclass(frozen=True)
class RowDraws:
    """The Bayesian bootstrap of independent rows, whose cost does not depend on their number.

    A cell's weight is drawn from the gamma distribution that has the mean and variance of the sum
    of its rows' weights. Without weights that is a Dirichlet draw on the counts.
    """

    cells: Cells
    rounds: int
    rng: np.random.Generator

    def replicates(self, rounds: range) -> Draws:
        cells = self.cells
        unit = ratio(cells.weight_sq, cells.weight)
        weight = self.gamma(ratio(cells.weight, unit), len(rounds)) * unit
        if np.array_equal(cells.stake, cells.weight):
            return weight, weight
        # The stake per unit of weight varies too, by what the weight does not explain.
        unexplained = ratio(cells.stake_sq, cells.stake**2) - ratio(unit, cells.weight)
        shape = 1 / np.maximum(unexplained, 1e-6)
        return weight, weight * (cells.stake / cells.weight) * self.gamma(
            shape, len(rounds)
        ) / shape

    def gamma(self, shape: Floats, rounds: int) -> Floats:
        # The generator takes another path at shapes 0 and 1. Rounding keeps the order in which
        # weights were summed from choosing the path, and so from changing every later draw.
        return self.rng.standard_gamma(shape.round(7), (rounds, *shape.shape))


@dataclass(frozen=True)
class Nudges:
    """Each replicate raises one cell of every segment by `NUDGE` standard deviations.

    Past `MOST_NUDGES` cells, a replicate moves several, up or down by a fixed pattern of signs.
    """

    cells: Cells

    @cached_property
    def rounds(self) -> int:
        return min(int(self.cells.places().max(initial=0)) + 1, MOST_NUDGES)

    def replicates(self, rounds: range) -> Draws:
        cells, place = self.cells, self.cells.places()
        signs = np.random.default_rng(0).choice([-1, 1], int(place.max(initial=0)) + 1)
        signs[:MOST_NUDGES] = 1
        step = (place % self.rounds == np.array(rounds)[:, None]) * (NUDGE * signs[place])
        return cells.weight + step * np.sqrt(cells.weight_sq), cells.stake + step * np.sqrt(
            cells.stake_sq
        )


@dataclass(frozen=True)
class BlocksLeftOut:
    """Each replicate lacks one block."""

    in_blocks: Cells
    rounds: int = BLOCKS

    @cached_property
    def cells(self) -> Cells:
        return self.in_blocks.pooled()

    def replicates(self, rounds: range) -> Draws:
        weight, stake = (rest[rounds.start : rounds.stop] for rest in self._rests)
        return weight, stake

    @cached_property
    def _rests(self) -> list[Floats]:
        given = self.in_blocks
        sums = (
            by_block(len(self.cells), given.ranks(), given.block, each)
            for each in (given.weight, given.stake)
        )
        return [(each.sum(1, keepdims=True) - each[:, :-1]).T for each in sums]
