"""Tail probabilities and false discovery control, for arrays."""

from __future__ import annotations

import numpy as np
import scipy

from .._definitions.arrays import Floats


def normal_tail(z: Floats) -> Floats:
    """P(Z > z)."""
    return np.asarray(scipy.special.ndtr(-z), np.float64)


def benjamini_hochberg(p: Floats) -> Floats:
    """The q-value of each test. NaN is no test."""
    q, tested = np.full(len(p), np.nan), ~np.isnan(p)
    if tested.any():
        q[tested] = scipy.stats.false_discovery_control(np.minimum(p[tested], 1))
    return q


def sign_test(up: Floats, down: Floats) -> Floats:
    """The two-sided p-value of whole counts under a fair coin: McNemar's exact test."""
    return np.minimum(2 * scipy.stats.binom.cdf(np.minimum(up, down), up + down, 0.5), 1)
