"""Evidence that a series has turned worse, which may be looked at after every period.

Each period is forecast from the earlier ones, so that the series' own swings are allowed for. The
forecast's error becomes a normal score, and a gambler bets on a rise that starts at any period. The
winnings are an e-process: with no change, they ever reach `1 / alpha` with a chance of `alpha`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._definitions.arrays import Floats, Ints, Mask, ratio

_RISES = np.array([[0.5], [1.0], [2.0]])
"""The rises that are bet on, in standard deviations."""
_HALF_SPENT = 90
"""After so many periods, half of the stake has been placed."""
_LARGEST_SCORE = 3.0
"""So that one freak period raises no alarm."""
_DELAY = 7
"""How long a period waits to join the history, which would else learn a break as usual."""
_RECOVERED = 5.0
"""The log likelihood ratio at which an alarm ends."""
_MOST_EVIDENCE = 1e12


class Periods(NamedTuple):
    """Complete periods, by series and then by time.

    Attributes:
        series: Numbered from 0.
        time: In usual steps.
        level: The value, on a scale on which swings are about normal. Higher is worse.
        noise: The variance of that from sampling alone.
        plain: The value as it is. Higher is worse.
    """

    series: Ints
    time: Floats
    level: Floats
    noise: Floats
    plain: Floats

    def take(self, chosen: Ints | Mask) -> Periods:
        return Periods._make(each[chosen] for each in self)


class _History:
    """Per series, the sums of the periods that were taken as usual."""

    def __init__(self, periods: Periods, size: int) -> None:
        self._periods, self._sums = periods, np.zeros((10, size))
        self._last = np.zeros(size)
        self._last_time = np.full(size, -np.inf)

    def learn(self, at: Ints, level: Floats) -> None:
        series, time, _, noise, plain = self._periods.take(at)
        follows, last = time - self._last_time[series] < 1.5, self._last[series]
        pair = follows * np.array([level**0, level * last, level, last, level**2 + last**2])
        self._sums[:, series] += [level**0, level, level**2, noise, plain, *pair]
        self._last[series], self._last_time[series] = level, time

    def usual(self, series: Ints) -> tuple[Floats, Floats]:
        """The mean and the standard deviation."""
        size, total, squares, noise = self._sums[:4, series]
        variance = np.maximum(squares - total**2 / size, 0) / (size - 1)
        return total / size, np.sqrt(np.maximum(variance, noise / size / 4) + 1e-18)

    def scores(self, at: Ints) -> Floats:
        """Normal scores for the errors of these periods' forecasts."""
        periods = self._periods
        series, time, level, noise, plain = periods.take(at)
        size, _, _, usual_noise, usual_plain, pairs, products, later, earlier, squares = self._sums[
            :, series
        ]
        mean, deviation = self.usual(series)
        shared = pairs * mean**2 - mean * (later + earlier)
        seen = ratio(products + shared, squares / 2 + shared).clip(-1, 0.95)
        # A short history understates how much of one period carries over to the next.
        gap = np.maximum(np.rint(time - periods.time[at - 1]), 1)
        carried = (seen + (1 + 3 * seen) / size).clip(0, 0.95) ** gap
        before = ((periods.level[at - 1] - mean) / deviation).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        unexplained = (1 - 2 * carried * seen**gap + carried**2) * (size - 1) / (size - 2)
        variance = deviation**2 * unexplained * (1 + (1 + before**2) / size)
        variance = np.maximum(variance + np.maximum(noise - usual_noise / size, 0), noise)
        error = (level - mean - carried * before * deviation) / np.sqrt(variance)
        scores = np.minimum(-special.ndtri(special.stdtr(size - 2, -error)), _LARGEST_SCORE)
        # The level of a small period is pulled towards the worse side even if it has no error.
        found: Floats = np.where(plain > usual_plain / size, scores, np.minimum(scores, 0))
        return found


def evidence(periods: Periods, reference: int, alpha: float) -> tuple[Floats, Mask]:
    """Each period's evidence, NaN in the reference, and whether an alarm stands.

    The series share one stake, so that `alpha` bounds the chance of a false alarm in any.
    """
    lengths = np.bincount(periods.series)
    first, size = np.cumsum(lengths) - lengths, len(lengths)
    level = periods.level - periods.level[np.minimum(first, len(periods.level) - 1)][periods.series]
    history = _History(periods._replace(level=level), size)
    found, alarms = np.full(len(level), np.nan), np.zeros(len(level), bool)
    series = np.flatnonzero(lengths > reference)
    if not (watched := len(series)):
        return found, alarms
    for place in range(reference):
        history.learn(first[series] + place, level[first[series] + place])

    bets, alarm, last_alarm = np.zeros((len(_RISES), size)), np.zeros(size, bool), np.full(size, -1)
    rise, recovery = np.zeros((2, size))
    for step in range(lengths.max() - reference):
        series = series[lengths[series] > reference + step]
        at = first[series] + reference + step
        mean, deviation = history.usual(series)
        unspent, left = _HALF_SPENT / (_HALF_SPENT + step + np.arange(2))
        winnings = np.exp(_RISES * history.scores(at) - _RISES**2 / 2)
        bets[:, series] = np.minimum(
            (bets[:, series] + unspent - left) * winnings, _MOST_EVIDENCE * watched
        )

        # An alarm stands until the periods fit the usual level far better than the raised one.
        above = ((level[at] - mean) / deviation).clip(-1, _LARGEST_SCORE)
        stood, raised = alarm[series], rise[series].clip(0.5, 2)
        recovery[series] = stood * np.maximum(recovery[series] + raised * (raised / 2 - above), 0)
        rise[series] += ~stood * (above - rise[series]) / 4
        ended = recovery[series] >= _RECOVERED
        bets[:, series[ended]] = 0
        wealth = (bets[:, series].mean(0) + left) / watched
        alarm[series] = alarms[at] = (stood & ~ended) | (wealth >= 1 / alpha)
        found[at] = np.where(alarms[at], np.maximum(wealth, 1 / alpha), wealth)

        last_alarm[series[alarms[at]]] = step
        usual = last_alarm[series] < step - _DELAY
        reach = _LARGEST_SCORE * 1.5 * deviation[usual]
        waited = at[usual] - _DELAY
        history.learn(waited, level[waited].clip(mean[usual] - reach, mean[usual] + reach))
    return found, alarms
