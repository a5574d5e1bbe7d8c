"""Comparing many models at once, from the jackknife's changes per block.

    t[i, j] = (loss[i] - loss[j]) / standard error of that paired difference

Normal draws with the jackknife's covariance give the largest t that chance allows. Over all pairs,
that is Tukey's method, from which the ranks' intervals follow (Mogstad and others, 2024). Over one
model's pairs, it is Gupta's (1965) subset selection, which keeps the best model. The leader's luck
is taken out by data fission (Leiner and others, 2025): choose on `loss + noise`, and price on
`loss - noise`, which is independent of that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from .._definitions.arrays import Floats, Ints, Mask, ratio
from .design_effects import FEWEST_PERIODS
from .jackknife import Jackknife

_DRAWS = 1_000
"""Each serves twice, with either sign."""
_FISSION = 0.5
"""The noise of the choice, in standard errors. With more, it would often pick another model."""
_CAUTION, _OPTIMISM = 0.7, 1.08
"""The covariance is an estimate, and a model that was lucky also shows less spread than it has. So
only that share of the allowed errors is spent, and the luck is taken to be so many times larger."""
_TIE = 1e-12


class Blocks(NamedTuple):
    """One way of dealing a segment's rows into blocks.

    Attributes:
        changes: By model and block, how the loss moves without that block.
        occupied: Which blocks have rows.
        of: What lies whole in a block: a "row", a "cluster" or a "period".
    """

    changes: Floats
    occupied: Mask
    of: str


@dataclass(frozen=True)
class Contest:
    """Models on the same rows. Lower losses are better.

    Attributes:
        handicap: How much higher each loss could be, for the rows that its model skipped.
        rows: How many rows they share.
    """

    losses: Floats
    handicap: Floats
    blocks: Sequence[Blocks]
    rows: float
    level: float
    seed: int

    @cached_property
    def gaps(self) -> Floats:
        """How much worse the row's model is than the column's."""
        gaps: Floats = np.subtract.outer(self.losses, self.losses)
        return np.where(abs(gaps) <= _TIE * abs(self.losses).max(), 0, gaps)

    @property
    def ranks(self) -> Ints:
        ranks: Ints = 1 + (self.gaps > 0).sum(1)
        return ranks

    @cached_property
    def contenders(self) -> Mask:
        reach = self._reach(np.quantile(self._largest_t, self._quantile(1), axis=1)[:, None])
        return np.asarray((self.gaps - self.handicap <= reach).all(1))

    def behind(self) -> Floats:
        """Each model's gap to the best other one, and its interval."""
        every = np.array([self.gaps, *self._ends])
        found: Floats = np.where(np.eye(len(self.losses), dtype=bool), -np.inf, every).max(2)
        return np.where(len(self.losses) > 1, found, np.nan)

    def rank_ends(self) -> tuple[Ints, Ints]:
        low, high = self._ends
        return 1 + np.count_nonzero(low > 0, 1), 1 + np.count_nonzero(high > 0, 1)

    def expected(self) -> float:
        """The true loss of whichever model leads, on average."""
        chosen = (self.losses[:, None] + _FISSION * self._draws).argmin(0)
        noise = self._draws[chosen, np.arange(len(chosen))]
        priced = self.losses[chosen] - _OPTIMISM * noise / _FISSION
        return float(
            np.clip(priced.mean(), self.losses.min(), self.losses.max() + 4 * self._draws.std())
        )

    def _quantile(self, maxima: int) -> float:
        """For a t that is the largest over so many axes of models."""
        return 1 - (1 - self.level) * (_CAUTION**maxima if len(self.losses) > 2 else 1)

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        reach = self._reach(np.quantile(self._largest_t.max(0), self._quantile(2)))
        return self.gaps - reach - self.handicap, self.gaps + reach + self.handicap[:, None]

    def _reach(self, critical: Floats) -> Floats:
        """Each pair's standard error times a normal critical value, made Student's."""
        errors, freedom = self._errors
        if min(each.occupied.sum() for each in self._used) < 2:
            return np.where(np.eye(len(errors), dtype=bool), 0, np.inf)
        levels, place = np.unique(np.rint(freedom), return_inverse=True)
        tails = scipy.special.ndtr(np.reshape(critical, (-1, 1)))
        table = np.broadcast_to(scipy.special.stdtrit(levels, tails), (len(errors), len(levels)))
        reach: Floats = errors * np.take_along_axis(table, place.reshape(errors.shape), 1)
        return reach

    @cached_property
    def _used(self) -> list[Blocks]:
        """Periods, if they are enough, stand in for rows. Beside clusters, their variances add."""
        enough = [b for b in self.blocks if b.of != "period" or b.occupied.sum() >= FEWEST_PERIODS]
        return [each for each in enough if each.of != "row"] or enough

    @cached_property
    def _changes(self) -> Floats:
        """Scaled so that their products are the covariance."""
        pieces = []
        for changes, occupied, _ in self._used:
            own, size = np.nan_to_num(changes[:, occupied]), max(occupied.sum(), 1)
            pieces.append((own - own.sum(1, keepdims=True) / size) * np.sqrt((size - 1) / size))
        return np.hstack(pieces)

    @cached_property
    def _errors(self) -> tuple[Floats, Floats]:
        """Of each pair's gap, with their degrees of freedom."""
        changes, size = self._changes, len(self.losses)
        errors, freedom = np.zeros((2, size, size))
        for model, own in enumerate(changes):
            differences = own - changes
            errors[model] = np.linalg.norm(differences, axis=1)
            freedom[model] = Jackknife.of(differences, differences == differences).freedom
        errors[errors <= _TIE * abs(changes).max(initial=0)] = 0
        # Blocks that all agree show no spread, but a few of them are still no proof.
        fewest = min(
            each.occupied.sum() if not each.occupied.all() else self.rows for each in self._used
        )
        return np.maximum(errors, abs(self.gaps) / np.sqrt(max(fewest, 1))), freedom

    @cached_property
    def _draws(self) -> Floats:
        noise = np.random.default_rng(self.seed).standard_normal((self._changes.shape[1], _DRAWS))
        draws = self._changes @ noise
        return np.hstack([draws, -draws])

    @cached_property
    def _largest_t(self) -> Floats:
        """By model and draw, the largest t against any other."""
        per_error = ratio(np.ones(1), self._errors[0]).astype(np.float32)
        draws = self._draws.astype(np.float32)
        each = zip(draws, per_error, strict=True)
        return np.array(
            [((own - draws) * scale[:, None]).max(0) for own, scale in each], np.float64
        )
