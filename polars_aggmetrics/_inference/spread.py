"""What intervals, p-values and the gate's verdicts are all read from.

Each end is a quantile of a Pearson III distribution, matched to three cumulants of the estimate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from .._definitions.arrays import Floats, ratio

_NO_SKEW = 1e-4


class Curve(NamedTuple):
    """A Pearson III distribution, which is a shifted gamma, by its first three cumulants."""

    mean: Floats
    variance: Floats
    third: Floats

    def mirrored(self) -> Curve:
        return Curve(-self.mean, self.variance, -self.third)

    def plus(self, other: Curve) -> Curve:
        return Curve(*map(np.add, self, other))

    def top(self, tail: float) -> Floats:
        """The value above which that much lies."""
        return self.mean + np.sqrt(self.variance) * standard_top(self._skew, tail)

    def above(self, value: Floats | float) -> Floats:
        """How much lies at or above a value."""
        skew = self._skew
        with np.errstate(all="ignore"):
            z = (value - self.mean) / np.sqrt(self.variance)
        z = np.where(value == self.mean, np.where(self.variance > 0, 0, -np.inf), z)
        shape = 4 / skew**2
        at = np.maximum(shape + 2 * z / skew, 0)
        return np.where(
            skew > 0, scipy.special.gammaincc(shape, at), scipy.special.gammainc(shape, at)
        )

    @property
    def _skew(self) -> Floats:
        skew = ratio(self.third, self.variance**1.5).clip(-4, 4)
        return np.where(abs(skew) > _NO_SKEW, skew, _NO_SKEW)


def standard_top(skew: Floats, tail: float) -> Floats:
    """`Curve.top` in standard deviations."""
    skew = np.where(abs(skew) > _NO_SKEW, skew, _NO_SKEW)
    shape = 4 / skew**2
    found: Floats = (
        (scipy.special.gammainccinv(shape, np.where(skew > 0, tail, 1 - tail)) - shape) * skew / 2
    )
    return found


@dataclass(frozen=True)
class Spread:
    """One metric's uncertainty, per segment.

    Each end has its own curve, which allows for rows of a kind that was not seen and that would
    move the value towards that end.

    Attributes:
        estimate: The value.
        low, high: The curves from which the two ends are read.
        rows: How many independent rows the segment is worth.
        freedom: The degrees of freedom of the variance, which clusters make finite. The curves
            already allow for that at the `level`.
        clusters: About how many there are; infinite for independent rows.
        level: The confidence level.
        bounds: The values that the metric can take.
        is_difference: Whether it is one value less another.
    """

    estimate: Floats
    low: Curve
    high: Curve
    rows: Floats
    freedom: Floats
    clusters: Floats
    level: float
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_difference: bool = False

    def ends(self) -> tuple[Floats, Floats]:
        """The interval, which always reaches the estimate."""
        tail = (1 - self.level) / 2
        low = np.maximum(-self.low.mirrored().top(tail), self.bounds[0])
        high = np.minimum(self.high.top(tail), self.bounds[1])
        return np.minimum(low, self.estimate), np.maximum(high, self.estimate)

    def p_at_least(self, value: Floats | float) -> Floats:
        """The one-sided p-value of "the truth is at least this"."""
        return self._p_value(self.high, value, value - self.estimate)

    def p_at_most(self, value: Floats | float) -> Floats:
        return self._p_value(self.low.mirrored(), -value, self.estimate - value)

    def minus(self, other: Spread) -> Spread:
        """The difference from a value that other rows gave."""
        with np.errstate(all="ignore"):  # Welch and Satterthwaite
            mine, theirs = (each.low.variance + each.high.variance for each in (self, other))
            freedom = (mine + theirs) ** 2 / (mine**2 / self.freedom + theirs**2 / other.freedom)
        return Spread(
            self.estimate - other.estimate,
            self.low.plus(other.high.mirrored()),
            self.high.plus(other.low.mirrored()),
            self.rows + other.rows,
            np.where(np.isnan(freedom), np.inf, freedom),
            np.minimum(self.clusters, other.clusters),
            self.level,
            (self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]),
            is_difference=True,
        )

    def times(self, factor: Floats) -> Spread:
        low, high = (
            Curve(curve.mean * factor, curve.variance * factor**2, curve.third * factor**3)
            for curve in (self.low, self.high)
        )
        return replace(self, estimate=self.estimate * factor, low=low, high=high)

    def _p_value(self, curve: Curve, value: Floats | float, gap: Floats) -> Floats:
        p = curve.above(value)
        if self.is_difference:
            # Far out, a curve's short tail is too thin. A score test, as McNemar's, is not.
            variance = curve.variance + ratio(np.where(np.isfinite(gap), gap, 0) ** 2, self.rows)
            p = np.maximum(p, Curve(curve.mean, variance, 0 * variance).above(value))
        p = with_student_tail(p, self.freedom, self.level)
        return np.where(gap > 0, p, np.where(np.isnan(gap), np.nan, np.maximum(p, 0.5)))


def student_factor(freedom: Floats, level: float) -> Floats:
    """How much wider than the normal interval Student's is."""
    at = (1 + level) / 2
    factor: Floats = scipy.special.stdtrit(np.minimum(freedom, 1e9), at) / scipy.special.ndtri(at)
    return factor


def with_student_tail(p: Floats, freedom: Floats, level: float) -> Floats:
    """A p-value that allowed for Student's t at that level only, now allowing for it everywhere."""
    t = scipy.special.ndtri(np.maximum(p, 1e-300)) * student_factor(freedom, level)
    return np.where(
        np.isfinite(freedom), np.maximum(p, scipy.special.stdtr(np.minimum(freedom, 1e9), t)), p
    )
