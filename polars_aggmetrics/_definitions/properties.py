"""What a measure's formula implies, worked out by evaluating it."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from .measures import MEASURES, Measure, apply, as_measure
from .parts import CELLS, Parts

_SAMPLES = np.random.default_rng(0).uniform(1, 100, (200, 4))


def evaluate(measure: Measure, counts: ArrayLike) -> NDArray[np.float64]:
    """The measure of each row of `tp, fp, fn, tn`."""
    frame = pl.DataFrame(np.asarray(counts, np.float64), CELLS, orient="row")
    value = apply(measure, Parts(*map(pl.col, CELLS)))
    return frame.with_columns(value=value)["value"].to_numpy()


@dataclass(frozen=True)
class Properties:
    """Facts about a formula.

    Attributes:
        low, high: The range.
        decomposable: Micro equals macro weighted by the parts' denominators, which holds exactly
            for a ratio of two linear forms of the counts.
        skew_invariant: Rescaling the actual positives, or the negatives, changes nothing.
        micro_is_accuracy: Pooled over single-label classes, it is the accuracy.
        best_constant: The constant answer that reaches the best value, if one does.
        rises_with_errors: Whether turning hits into errors always raises it (True), always lowers
            it (False), or does neither (None).
    """

    low: float
    high: float
    decomposable: bool
    skew_invariant: bool
    micro_is_accuracy: bool
    best_constant: bool | None
    rises_with_errors: bool | None


@lru_cache(maxsize=256)
def properties(measure: Measure) -> Properties:
    values = evaluate(measure, _SAMPLES)
    low, high = _range(measure)

    def is_always(counts: ArrayLike, expected: ArrayLike) -> bool:
        found = evaluate(measure, counts)
        return bool(np.allclose(found, expected, rtol=1e-9, atol=1e-12, equal_nan=True))

    best = {True: high, False: low, None: math.inf}[measure.greater_is_better]
    constants = {True: _SAMPLES * [1, 1, 0, 0], False: _SAMPLES * [0, 0, 1, 1]}
    hits = np.array([0.1, 0.5, 0.8])
    worse = evaluate(measure, _SAMPLES + np.array([-0.5, 0.5, 0.5, -0.5])) - values
    signs = set(np.sign(worse[np.isfinite(worse)]))
    return Properties(
        low,
        high,
        _is_linear_ratio(values),
        all(is_always(_SAMPLES * skew, values) for skew in ([7, 1, 7, 1], [1, 7, 1, 7])),
        is_always(np.column_stack([hits, 1 - hits, 1 - hits, 3 + hits]), hits),
        next((answer for answer, counts in constants.items() if is_always(counts, best)), None),
        signs == {1} if signs in ({1}, {-1}) else None,
    )


def all_wrong(measure: Measure, classes: int) -> float:
    """The pooled value of a single-label model that is never right."""
    return float(evaluate(measure, [[0, 1, 1, classes - 2]])[0])


def _range(measure: Measure) -> tuple[float, float]:
    """An extreme that keeps moving as the counts grow is unbounded."""
    extremes = []
    for large in (1e14, 1e28):
        values = evaluate(measure, list(itertools.product([0, 1, 2, 3, 10, large], repeat=4)))
        values = values[~np.isnan(values)]
        extremes.append((values.min(initial=math.inf), values.max(initial=-math.inf)))
    low, high = (
        round(float(far), 6) + 0.0
        if np.isclose(near, far, atol=1e-3)
        else math.copysign(math.inf, far)
        for near, far in zip(*extremes, strict=True)
    )
    return low, high


def _is_linear_ratio(values: NDArray[np.float64]) -> bool:
    """f = a.x / b.x means that a.x - f * b.x vanishes for some a and b."""
    known = np.isfinite(values)
    if known.sum() < 20:
        return False
    scaled = values[known, None] / (np.abs(values[known]).max() or 1)
    system = np.hstack([_SAMPLES[known], scaled * _SAMPLES[known]])
    singular = np.linalg.svd(system, compute_uv=False)
    return bool(singular[-1] < 1e-10 * singular[0])


def measures(*custom: str | Measure) -> pl.DataFrame:
    """The built-in measures, followed by any of your own, with what their formulas imply.

    The columns are `name`, `aliases`, `greater_is_better`, the range `low` to `high`,
    `decomposable` (micro equals macro weighted by each part's denominator) and `skew_invariant`
    (the value does not depend on how common the class is).

    Examples:
        >>> odds = am.Measure("odds", lambda tp, fp, fn, tn: tp * tn / (fp * fn))
        >>> am.measures(odds).row(-1)
        ('odds', [], True, 0.0, inf, False, True)
    """
    flags = dict.fromkeys(["decomposable", "skew_invariant"], pl.Boolean)
    implied = {"low": pl.Float64, "high": pl.Float64, **flags}
    stated = {"name": pl.String, "aliases": pl.List(pl.String), "greater_is_better": pl.Boolean}
    rows = [
        [
            m.name,
            list(m.aliases),
            m.greater_is_better,
            *(getattr(properties(m), k) for k in implied),
        ]
        for m in [*MEASURES, *map(as_measure, custom)]
    ]
    schema: dict[str, Any] = {**stated, **implied}
    return pl.DataFrame(rows, schema, orient="row")
