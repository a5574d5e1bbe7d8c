"""Ways to make replicates of some cells' weights and stakes.

They are the Bayesian bootstrap (Rubin, 1981) and the delete-a-group jackknife (Kott, 2001).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .._counts.scoring.cells import Cells
from .._counts.scoring.count_sums import Draws
from .._counts.state import BLOCKS
from .._definitions.arrays import Floats, ratio
from .jackknife import by_block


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
