"""The delete-a-group jackknife (Kott, 2001), the one correction for clusters.

    variance = (blocks - 1) / blocks * sum((metric without a block - metric) ** 2)

Its degrees of freedom are Satterthwaite's.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._counts.scoring.cells import Cells
from .._counts.state import BLOCKS
from .._definitions.arrays import Floats, Ints, Mask, ratio
from .spread import student_factor


class DesignEffect(NamedTuple):
    """Per segment, the factor that clusters put on a variance.

    Attributes:
        factor: It allows for being an estimate, at one confidence level.
        freedom: The degrees of freedom of that estimate.
        clusters: About how many there are; infinite for independent rows.
    """

    factor: Floats
    freedom: Floats
    clusters: Floats

    @classmethod
    def none(cls, segments: int) -> DesignEffect:
        return cls(np.ones(segments), np.full(segments, np.inf), np.full(segments, np.inf))

    def combined(self, segments: Ints, other: DesignEffect) -> DesignEffect:
        """With another way in which the rows of some segments cluster."""
        factor, freedom, clusters = (each.copy() for each in self)
        factor[segments] += other.factor - 1
        freedom[segments] = np.minimum(freedom[segments], other.freedom)
        clusters[segments] = np.minimum(clusters[segments], other.clusters)
        return DesignEffect(factor, freedom, clusters)


class Jackknife(NamedTuple):
    """A metric's variance per segment, from leaving out each block in turn.

    Attributes:
        variance: Without what the rows of no entity add.
        freedom: Its degrees of freedom, which are fewer when a few blocks decide it.
        blocks: How many blocks have rows.
    """

    variance: Floats
    freedom: Floats
    blocks: Floats

    @classmethod
    def of(cls, changes: Floats, occupied: Mask) -> Jackknife:
        """Both have a row per segment and a column per block."""
        blocks = occupied.sum(1).astype(np.float64)
        squares = np.where(occupied & np.isfinite(changes), changes, 0) ** 2
        total = squares.sum(1)
        # Normal changes have a kurtosis of 3, and so keep their degrees of freedom.
        deciding = 3 * ratio(np.ones(len(total)), (ratio(squares, total[:, None]) ** 2).sum(1))
        freedom = np.minimum(blocks - 1, np.where(total > 0, deciding, np.inf))
        return cls(total * ratio(blocks - 1, blocks), np.maximum(freedom, 1), blocks)

    def effect(
        self, independent: Floats, loose: Floats, rows: Floats, loose_rows: Floats, level: float
    ) -> DesignEffect:
        """The design effect.

        Args:
            independent: The variance if all rows were independent.
            loose: The part of it that comes from rows of no entity.
            rows, loose_rows: The effective number of all rows, and of those.
            level: The confidence level, at which the effect allows for being an estimate.
        """
        widened = self.variance * student_factor(self.freedom, level) ** 2
        effect = ratio(widened + loose, independent)
        # Where all rows agree, or one block has them all, only the entities can be counted.
        with np.errstate(divide="ignore"):
            entities = -BLOCKS * np.log1p(-self.blocks / BLOCKS)
        blind = (independent <= 1e-28) | (self.blocks < 2)
        effect = np.where(blind, ratio(rows, entities + loose_rows), effect)
        with np.errstate(all="ignore"):
            freedom = self.freedom * (1 + loose / widened) ** 2
        known = (effect > 1) & np.isfinite(freedom) & ~blind
        clusters = np.where(self.blocks > 0, entities + loose_rows, np.inf)
        return DesignEffect(np.maximum(effect, 1), np.where(known, freedom, np.inf), clusters)


def by_block(segments: int, segment: Ints, block: Ints, values: Floats) -> Floats:
    """Sums with a row per segment and a column per block; the last column is for no block."""
    place = segment * (BLOCKS + 1) + block % (BLOCKS + 1)
    sums = np.bincount(place, values, segments * (BLOCKS + 1))
    return sums.astype(np.float64, copy=False).reshape(segments, BLOCKS + 1)


def loose_rows(cells: Cells) -> Floats:
    """The effective number of each segment's rows that have no entity."""
    return cells.take(cells.block < 0).effective_rows()
