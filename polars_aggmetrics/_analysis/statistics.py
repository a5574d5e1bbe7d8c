"""Tail probabilities and false discovery control, for arrays."""

from __future__ import annotations

import math

import numpy as np

from .._definitions.arrays import Floats


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and 0 where the bottom is not positive."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def normal_tail(z: Floats) -> Floats:
    """P(Z > z)."""
    from scipy import special

    return np.asarray(special.ndtr(-z), np.float64)


def benjamini_hochberg(p: Floats) -> Floats:
    """The q-value of each test. NaN is no test."""
    from scipy import stats

    q, tested = np.full(len(p), np.nan), ~np.isnan(p)
    if tested.any():
        q[tested] = stats.false_discovery_control(np.minimum(p[tested], 1))
    return q


def sign_test(up: Floats, down: Floats) -> Floats:
    """The two-sided p-value of whole counts under a fair coin: McNemar's exact test."""
    from scipy import stats

    return np.minimum(2 * stats.binom.cdf(np.minimum(up, down), up + down, 0.5), 1)


def mean_tail(values: Floats, shares: Floats, excess: Floats, draws: Floats) -> Floats:
    """At most the chance that the mean of some draws from a distribution is `excess` too high.

    The normal curve is far too light-tailed for a few rows with skewed costs. Chernoff's bound
    holds at any size. For larger samples, the likelihood-ratio tail with one worst row forgiven
    is sharper and still errs on the safe side.
    """
    if not len(values):
        return np.ones(len(excess))
    values, index = np.unique((values - values @ shares).astype(np.float32), return_inverse=True)
    shares, span = np.bincount(index, shares).astype(np.float64), float(values[-1] - values[0])
    if span == 0:
        return np.ones(len(excess))
    centred = values.astype(np.float64)
    centred -= centred @ shares
    tilts = np.geomspace(1e-7, 1e7, 700) / span
    log_moments, tilted_means = np.empty((2, len(tilts)))
    for place, tilt in enumerate(tilts):
        tilted = shares * np.exp(tilt * (centred - centred[-1]))
        log_moments[place] = math.log(tilted.sum())
        tilted_means[place] = tilted @ centred / tilted.sum()

    def rate(mean: Floats) -> Floats:
        mean = np.minimum(mean, centred[-1])
        best = np.searchsorted(tilted_means, mean).clip(max=len(tilts) - 1)
        found: Floats = np.maximum(tilts[best] * (mean - centred[-1]) - log_moments[best], 0)
        return found

    forgiven = excess - ratio(np.array(span), draws)
    sharper = np.where(forgiven > 0, normal_tail(np.sqrt(2 * draws * rate(forgiven))), 1)
    return np.where(excess > 0, np.minimum(np.exp(-draws * rate(excess)), sharper), 1)
