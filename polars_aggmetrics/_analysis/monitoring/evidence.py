"""Evidence that a series has turned worse, which may be looked at after every period.

It is an e-detector (Shin, Ramdas and Rinaldo, 2024) in the manner of Shiryaev and Roberts:

    evidence = (evidence + prior of a change now) * exp(rise * (score - margin) - rise ** 2 / 2)

The score is the normal score of a period's error against an autoregressive forecast, so the series'
own swings are allowed for. With no change, Ville's inequality bounds by `alpha` the chance that the
evidence ever reaches `1 / alpha`. The margin covers what the forecast does not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._definitions.arrays import Floats, Ints, Mask, ratio

_RISES = np.array([[0.5], [1.0], [2.0]])
"""In standard deviations."""
_PRIOR_HALF_LIFE = 90
"""After so many periods, half of the prior on the time of a change has been spent."""
_LARGEST_SCORE = 3.0
"""So that one freak period raises no alarm."""
_DELAY = 28
"""How long a period waits to join the history, which would else learn a break as usual."""
_MARGIN_PER_AUTOCORRELATION = 0.5
TWICE, TEN_TIMES = math.log(2), math.log(10)
_OWN_PART = 0.25
"""Of a departure from a control, how much must be the series' own and not the control's."""
_RECOVERED = 5.0
"""The log likelihood ratio at which an alarm ends."""
_MOST_EVIDENCE = 1e12


class Periods(NamedTuple):
    """The periods that can be judged, by series and then by time.

    Attributes:
        series: Numbered from 0.
        time: In usual steps.
        level: On a scale on which swings are about normal. Higher is worse.
        noise: The variance of that from sampling alone.
        own: The level before a control was taken off or, if there is none, the plain value.
        vetoed: Whether the period is known to be no worse than usual.
    """

    series: Ints
    time: Floats
    level: Floats
    noise: Floats
    own: Floats
    vetoed: Mask

    def take(self, chosen: Ints | Mask) -> Periods:
        return Periods._make(each[chosen] for each in self)


class Detector(NamedTuple):
    """How one signal is watched.

    Attributes:
        share: Its part of `alpha`, before the parts are scaled to add up to 1.
        margin: The rise in the score that is taken for nothing.
        controlled: Whether its levels have had a control taken off.
        gross: By how much a gross level is beyond every usual one. Two such periods in a row raise
            an alarm by themselves. Levels are logarithms or logits.
    """

    share: float
    margin: float
    controlled: bool = False
    gross: float = math.inf


class Verdicts(NamedTuple):
    """Per period: the `evidence`, NaN in the reference; whether an `alarm` stands; if so, the
    place of its first bad period as `onset`; and whether the period is `gross` by itself.
    """

    evidence: Floats
    alarm: Mask
    onset: Ints
    gross: Mask


class _History:
    """Per series, the sums of the periods that were taken as usual."""

    def __init__(self, periods: Periods, size: int) -> None:
        self._periods, self._sums = periods, np.zeros((10, size))
        self._last = np.zeros(size)
        self._last_time, self.highest = np.full((2, size), -np.inf)

    def learn(self, at: Ints, level: Floats) -> None:
        series, time, seen, noise, own, _ = self._periods.take(at)
        follows, last = time - self._last_time[series] < 1.5, self._last[series]
        pair = follows * np.array([level**0, level * last, level, last, level**2 + last**2])
        self._sums[:, series] += [level**0, level, level**2, noise, own, *pair]
        self._last[series], self._last_time[series] = level, time
        self.highest[series] = np.maximum(self.highest[series], seen)

    def usual(self, series: Ints) -> tuple[Floats, Floats]:
        """The mean and the standard deviation."""
        size, total, squares, noise = self._sums[:4, series]
        variance = np.maximum(squares - total**2 / size, 0) / (size - 1)
        return total / size, np.sqrt(np.maximum(variance, noise / size / 4) + 1e-18)

    def scores(self, at: Ints, mean: Floats, deviation: Floats, controlled: Mask) -> Floats:
        """Normal scores against the forecast and against the mean, and the autocorrelation."""
        periods = self._periods
        series, time, level, noise, own, vetoed = periods.take(at)
        sums = self._sums[:, series]
        size, _, _, usual_noise, usual_own, pairs, products, later, earlier, squares = sums
        shared = pairs * mean**2 - mean * (later + earlier)
        seen = ratio(products + shared, squares / 2 + shared).clip(-1, 0.95)
        gap = np.maximum(np.rint(time - periods.time[at - 1]), 1)
        # A short history understates the autocorrelation, by Marriott and Pope's (1954) bias.
        autocorrelation = (seen + (1 + 3 * seen) / size).clip(0, 0.95)
        carried = autocorrelation**gap
        before = ((periods.level[at - 1] - mean) / deviation).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        unexplained = (1 - 2 * carried * seen**gap + carried**2) * (size - 1) / (size - 2)
        forecast = np.array([mean + carried * before * deviation, mean])
        variance = deviation**2 * [unexplained * (1 + (1 + before**2) / size), 1 + 1 / size]
        variance = np.maximum(variance + np.maximum(noise - usual_noise / size, 0), noise)
        found = _normal_score((level - forecast) / np.sqrt(variance), size - 2)
        # A small period's level leans to the worse side even if it has no error.
        is_worse = own - usual_own / size > controlled * _OWN_PART * np.maximum(level - mean, 0)
        return np.array(
            [*np.minimum(found, _LARGEST_SCORE * (is_worse & ~vetoed)), autocorrelation]
        )


def _normal_score(t: Floats, freedom: Floats) -> Floats:
    """The normal deviate that has the tail of Student's t, by Wallace's (1959) approximation."""
    size = (8 * freedom + 1) / (8 * freedom + 3) * np.sqrt(freedom * np.log1p(t**2 / freedom))
    score: Floats = np.sign(t) * size
    return score


def watch(
    signals: Sequence[tuple[Periods, Detector]], reference: int, alpha: float
) -> list[Verdicts]:
    """All the signals and series divide one prior, so `alpha` bounds a false alarm in any."""
    lengths = [np.bincount(periods.series) for periods, _ in signals]
    total = sum(detector.share for _, detector in signals)
    detectors = [
        detector._replace(share=detector.share / total / max((own > reference).sum(), 1))
        for (_, detector), own in zip(signals, lengths, strict=True)
    ]
    per_series = np.repeat(np.array(detectors, np.float64), list(map(len, lengths)), 0).T
    every = Periods._make(map(np.concatenate, zip(*(each for each, _ in signals), strict=True)))
    length = np.concatenate(lengths)
    every = every._replace(series=np.repeat(np.arange(len(length)), length))
    found = _watch(every, length, per_series, reference, alpha)
    ends = np.cumsum([0, *(own.sum() for own in lengths)])
    pieces = (
        (first, Verdicts._make(x[first:last] for x in found)) for first, last in pairwise(ends)
    )
    return [own._replace(onset=np.maximum(own.onset - first, 0)) for first, own in pieces]


def _watch(
    periods: Periods, lengths: Ints, detectors: Floats, reference: int, alpha: float
) -> Verdicts:
    """Step by step, for all the series at once. `detectors` has a column for each."""
    share, least_margin, controlled, gross = detectors
    first, size = np.cumsum(lengths) - lengths, len(lengths)
    level = periods.level - periods.level[first[periods.series]]
    history = _History(periods._replace(level=level), size)
    found = Verdicts(level * np.nan, np.zeros(len(level), bool), periods.series * 0, level > np.inf)
    series = np.flatnonzero(lengths > reference)
    for place in range(reference if len(series) else 0):
        history.learn(first[series] + place, level[first[series] + place])

    mixture, alarm = np.zeros((len(_RISES), size)), np.zeros(size, bool)
    (rise, recovery), last_alarm = np.zeros((2, size)), np.full(size, -1)
    for step in range(lengths.max(initial=0) - reference):
        series = series[lengths[series] > reference + step]
        at = first[series] + reference + step
        mean, deviation = history.usual(series)
        score, plain_score, autocorrelation = history.scores(
            at, mean, deviation, controlled[series]
        )
        margin = least_margin[series] + _MARGIN_PER_AUTOCORRELATION * autocorrelation
        unspent, left = _PRIOR_HALF_LIFE / (_PRIOR_HALF_LIFE + step + np.arange(2))
        likelihood_ratio = np.exp(_RISES * (score - margin) - _RISES**2 / 2)
        mixture[:, series] = np.minimum(
            (mixture[:, series] + unspent - left) * likelihood_ratio, _MOST_EVIDENCE / share[series]
        )
        is_far = level[at] > history.highest[series] + gross[series]
        found.gross[at] = is_far & (plain_score >= _LARGEST_SCORE)

        # An alarm stands until the periods fit the usual level far better than the raised one.
        above = ((level[at] - mean) / deviation).clip(-1, _LARGEST_SCORE)
        stood, raised = alarm[series], rise[series].clip(0.5, 2)
        recovery[series] = stood * np.maximum(recovery[series] + raised * (raised / 2 - above), 0)
        rise[series] += ~stood * (above - rise[series]) / 4
        ended = recovery[series] >= _RECOVERED
        mixture[:, series[ended]] = 0
        gathered = mixture[:, series].mean(0)
        evidence = (gathered + left) * share[series]
        raises = (evidence >= 1 / alpha) | (found.gross[at] & found.gross[at - 1])
        alarm[series] = found.alarm[at] = (stood & ~ended) | raises
        found.evidence[at] = np.where(found.alarm[at], np.maximum(evidence, 1 / alpha), evidence)
        found.onset[at] = found.onset[at - 1]
        for own, now in zip(series[raises & ~stood], at[raises & ~stood], strict=True):
            quiet = np.append(~found.alarm[first[own] : now], True)
            bad = _bad_periods(level[first[own] : now + 1][quiet], step - last_alarm[own])
            found.onset[now] = now + 1 - bad

        last_alarm[series[found.alarm[at]]] = step
        if (is_quiet := (last_alarm[series] < step - _DELAY) & (gathered < 1)).any():
            reach, waited = _LARGEST_SCORE * 1.5 * deviation[is_quiet], at[is_quiet] - _DELAY
            centre = mean[is_quiet]
            history.learn(waited, level[waited].clip(centre - reach, centre + reach))
    return found


def _bad_periods(levels: Floats, most: int) -> int:
    """How many of the last levels are after the change, by Hinkley's (1970) least squares."""
    count = np.arange(1, min(most, len(levels) - 1) + 1)
    late = levels[::-1].cumsum()[: len(count)]
    gap = late / count - (levels.sum() - late) / (len(levels) - count)
    return int(count[(gap * np.sqrt(count * (len(levels) - count))).argmax()])
