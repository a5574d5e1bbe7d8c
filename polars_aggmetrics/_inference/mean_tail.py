"""The chance that the mean of some draws from a distribution is too high by so much.

It is exact by convolution, or else Chernoff's bound, `exp(-draws * rate(excess))`.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from .._definitions.arrays import Floats, Ints, ratio
from .statistics import normal_tail

_MOST_STEPS, _LONGEST_SUM = 4096, 1 << 17


class MeanTail:
    """For one distribution, given as values and their shares.

    The normal curve is far too light-tailed for a few rows with skewed costs.
    """

    def __init__(self, values: Floats, shares: Floats) -> None:
        distinct, index = np.unique(values - values @ shares, return_inverse=True)
        self._values, self._shares = distinct, np.bincount(index, shares).astype(np.float64)
        self._span = float(np.ptp(distinct)) if len(distinct) else 0.0

    def bound(self, excess: Floats, draws: Floats) -> Floats:
        """Chernoff's bound, or the likelihood-ratio tail with one worst row forgiven.

        The first holds at any size. The second is sharper for large samples, and still safe.
        """
        if self._span == 0:
            return np.ones(len(excess))
        forgiven = excess - ratio(np.array(self._span), draws)
        sharper = np.where(forgiven > 0, normal_tail(np.sqrt(2 * draws * self._rate(forgiven))), 1)
        return np.where(excess > 0, np.minimum(np.exp(-draws * self._rate(excess)), sharper), 1)

    def exact(self, excess: Floats, draws: Ints) -> Floats:
        """By convolution; 1 for more draws than that is quick for.

        Values that lie on no coarse lattice are rounded up to one, which errs on the safe side.
        """
        p = np.ones(len(excess))
        if self._span == 0:
            return p
        step, steps = self._lattice
        masses = np.bincount(steps, self._shares)
        wanted = (excess > 0) & (draws > 0) & (draws * int(steps[-1]) < _LONGEST_SUM)
        for count in np.unique(draws[wanted]):
            chosen, size = wanted & (draws == count), 1 << int(count * steps[-1]).bit_length()
            sums = np.fft.irfft(np.fft.rfft(masses, size) ** count, size)
            needed = np.ceil(count * (excess[chosen] - self._values[0]) / step - 1e-6).astype(int)
            tails = np.maximum(sums[::-1].cumsum()[::-1], 0) + 1e-12  # the transform's own error
            p[chosen] = tails[np.minimum(needed, size - 1)]
        return np.minimum(p, 1)

    @cached_property
    def _lattice(self) -> tuple[float, Ints]:
        """A step, and how many of them each value is above the least."""
        above = (self._values - self._values[0]) / self._span
        few = above[:64, None] * np.arange(1, _MOST_STEPS + 1)
        fitting = np.flatnonzero(abs(few - few.round()).max(0) < 1e-7)
        count = int(fitting[0]) + 1 if len(fitting) and len(above) <= 64 else 512
        return self._span / count, np.ceil(above * count - 1e-6).astype(np.int64)

    def _rate(self, mean: Floats) -> Floats:
        tilts, log_moments, tilted_means = self._tilted
        top = self._values[-1]
        mean = np.minimum(mean, top)
        best = np.searchsorted(tilted_means, mean).clip(max=len(tilts) - 1)
        found: Floats = np.maximum(tilts[best] * (mean - top) - log_moments[best], 0)
        return found

    @cached_property
    def _tilted(self) -> tuple[Floats, Floats, Floats]:
        tilts = np.geomspace(1e-7, 1e7, 700) / self._span
        log_moments, means = np.empty((2, len(tilts)))
        for place, tilt in enumerate(tilts):
            tilted = self._shares * np.exp(tilt * (self._values - self._values[-1]))
            log_moments[place], means[place] = (
                math.log(tilted.sum()),
                tilted @ self._values / tilted.sum(),
            )
        return tilts, log_moments, means
