"""Tail probabilities and false discovery control, for arrays."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np
import polars as pl

from .._counts.arrays import Floats
from .._definitions.errors import AggMetricsError

_MOST_EXACT_TRIALS = 100_000


def probability(argument: str, value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < 1:
        return float(value)
    example = 0.95 if argument == "ci" else 0.05
    raise AggMetricsError(
        f"`{argument}` must lie between 0 and 1, such as {example}, got {value!r}."
    )


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and 0 where the bottom is not positive."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def normal_tail(z: Floats) -> Floats:
    """P(Z > z)."""
    flat = pl.select(pl.lit(pl.Series(z.ravel() / math.sqrt(2))).erfc() / 2).to_series()
    return flat.to_numpy().reshape(z.shape).copy()


def benjamini_hochberg(p: Floats) -> Floats:
    """The q-value of each test. NaN is no test."""
    order = np.argsort(p, kind="stable")[: int((~np.isnan(p)).sum())]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q


def sign_test(up: Floats, down: Floats) -> Floats:
    """The two-sided p-value of whole counts under a fair coin: McNemar's exact test."""
    trials, fewer = up + down, np.minimum(up, down)
    tail = normal_tail(ratio(trials - 2 * fewer - 1, np.sqrt(trials)))
    exact = trials <= _MOST_EXACT_TRIALS
    n, k = trials[exact], fewer[exact]
    log_factorial = np.vectorize(lambda x: math.lgamma(x + 1), otypes=[float])
    term = np.exp(log_factorial(n) - log_factorial(k) - log_factorial(n - k) - n * math.log(2))
    total = np.zeros(len(n))
    while (term > total * 1e-16).any():
        total += term
        term, k = term * k / (n - k + 1), k - 1
    tail[exact] = total
    return np.minimum(2 * tail, 1)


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
