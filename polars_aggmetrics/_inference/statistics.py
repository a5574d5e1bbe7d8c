"""Tail probabilities and false discovery control, for arrays.

They do without `scipy.stats`, which takes longer to import than a small comparison takes to run.
"""

from __future__ import annotations

import numpy as np
import scipy

from .._definitions.arrays import Floats


def normal_tail(z: Floats) -> Floats:
    """P(Z > z)."""
    return np.asarray(scipy.special.ndtr(-z), np.float64)


def binomial_cdf(successes: Floats, trials: Floats, chance: Floats | float) -> Floats:
    """P(X <= successes). The counts need not be whole."""
    tail = scipy.special.betainc(trials - successes, successes + 1, 1 - chance)
    return np.asarray(tail, np.float64)


def benjamini_hochberg(p: Floats) -> Floats:
    """The q-value of each test. NaN is no test."""
    q, tests = np.full(len(p), np.nan), np.count_nonzero(~np.isnan(p))
    falling = np.argsort(p)[:tests][::-1]
    q[falling] = np.minimum.accumulate(p[falling] * tests / np.arange(tests, 0, -1)).clip(max=1)
    return q


def sign_test(up: Floats, down: Floats) -> Floats:
    """The two-sided p-value of whole counts under a fair coin: McNemar's exact test."""
    tail = binomial_cdf(np.minimum(up, down), up + down, 0.5)
    return np.where(up == down, 1, np.minimum(2 * tail, 1))
