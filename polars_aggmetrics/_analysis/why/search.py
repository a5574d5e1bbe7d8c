"""The search for slices: subgroup discovery by greedy ascent, with sequential covering.

    quality = z ** 2 - sum over conditions of (2 log(choices) + margin)

z sets the slice's mean loss against that of all the rows. The penalty is the risk inflation
criterion (Foster and George, 1994), so a condition stays only if chance would not have given as
much. Each slice's rows are removed before the next is sought.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy

from ..._definitions.arrays import Floats, Ints, Mask, ratio
from .features import Feature, Numbers

Conditions: TypeAlias = Mapping[int, Mask]
"""For some of the features, by their place, the bins that a row must be in."""

_FEWEST_ROWS = 10
_MARGIN, _ROUNDING = 4, 4
"""In z squared: what a condition must gain beyond chance, and what a rounder cut may lose."""
_MOVED_SHARE = 0.012
"""The share of a slice's rows by which a cut may move for being rounder."""
_LEAST_Z, _LEAST_SHARE = 2.5, 0.08
"""A later slice needs that share of the first one's excess too."""
_COARSE_CUTS, _PASSES = 24, 2


class Losses(NamedTuple):
    """The rows that are searched.

    Attributes:
        weight, loss: A row's weight, of mean 1, and its loss times that.
        is_earlier: Whether it is of the reference, if there is one.
        is_relative: Whether the loss is a difference, so that only one above 0 is bad.
    """

    weight: Floats
    loss: Floats
    is_earlier: Mask | None
    is_relative: bool


class _Choice(NamedTuple):
    quality: float
    penalty: float
    feature: int
    bins: Mask


def search(features: Sequence[Feature], losses: Losses, depth: int) -> Iterator[Conditions]:
    rows, first = np.flatnonzero(losses.weight > 0), None
    while len(rows) > 2 * _FEWEST_ROWS:
        pool = _Pool(features, losses, rows)
        conditions, penalty = pool.best(depth)
        inside = pool.selected(conditions)
        z, excess = pool.standing(pool.sums(inside))
        is_minor = first is not None and (z**2 < penalty or excess < _LEAST_SHARE * first)
        if not conditions or z < _LEAST_Z * math.sqrt(1 - len(inside) / len(rows)) or is_minor:
            return
        yield conditions
        rows, first = np.setdiff1d(rows, inside, assume_unique=True), first or excess


@dataclass(frozen=True)
class _Pool:
    """The rows that are in no slice yet. Sums are by weight or loss, side, and candidate."""

    features: Sequence[Feature]
    losses: Losses
    rows: Ints

    def best(self, depth: int) -> tuple[Conditions, float]:
        """Add conditions one by one, and then choose each again with the others held."""
        chosen: list[_Choice | None] = [None] * min(depth, len(self.features))
        for is_final in [False, *[True] * _PASSES]:
            before = list(chosen)
            for slot in range(len(chosen)):
                held = {c.feature: c.bins for at, c in enumerate(chosen) if c and at != slot}
                chosen[slot] = self._condition(held, must_pay=is_final and bool(held))
            if is_final and all(map(_is_same, before, chosen)):
                break
        kept = list(filter(None, chosen))
        return {c.feature: c.bins for c in kept}, sum(c.penalty for c in kept)

    def selected(self, conditions: Conditions) -> Ints:
        rows = self.rows
        for feature, bins in conditions.items():
            rows = rows[bins[self.features[feature].codes[rows]]]
        return rows

    def sums(self, rows: Ints) -> Floats:
        return self._by_bin(0 * rows, 1, *self._amounts(rows))

    def standing(self, sums: Floats) -> tuple[Floats, Floats]:
        """The z of each candidate, and its loss beyond the usual."""
        (gap, variance), usual = _gap(sums), _gap(self._whole)[0]
        gap = gap - (np.maximum(usual, 0) if self.losses.is_relative else usual)
        is_large = np.minimum(sums[0], self._whole[0] - sums[0]).min(0) >= _FEWEST_ROWS
        return ratio(gap, np.sqrt(variance * self._variance)) * is_large, gap * sums[0, 0]

    @cached_property
    def _whole(self) -> Floats:
        return self.sums(self.rows)

    @cached_property
    def _variance(self) -> float:
        return self._variance_in(self.rows)

    def _variance_in(self, rows: Ints) -> float:
        weight, loss, _ = self._amounts(rows)
        return float(np.mean((loss - weight * loss.sum() / weight.sum()) ** 2))

    def _amounts(self, rows: Ints) -> tuple[Floats, Floats, Mask | None]:
        weight, loss, is_earlier, _ = self.losses
        return weight[rows], loss[rows], None if is_earlier is None else is_earlier[rows]

    def _by_bin(
        self, codes: Ints, size: int, weight: Floats, loss: Floats, is_earlier: Mask | None
    ) -> Floats:
        sides, place = 1 + (is_earlier is not None), codes.astype(np.intp)
        if is_earlier is not None:
            place += size * is_earlier
        sums = [np.bincount(place, each, sides * size) for each in (weight, loss)]
        return np.reshape(np.array(sums, np.float64), (2, sides, size))

    def _quality(self, sums: Floats) -> Floats:
        z = self.standing(sums)[0]
        return z * abs(z)

    def _condition(self, held: Conditions, *, must_pay: bool) -> _Choice | None:
        rows = self.selected(held)
        if len(rows) < _FEWEST_ROWS or self._variance <= 1e-24:
            return None
        amounts, choices = self._amounts(rows), []
        noise = max(self._variance_in(rows) / self._variance, 1)
        for at, feature in enumerate(self.features):
            if at not in held:
                sums = self._by_bin(feature.codes[rows], feature.size, *amounts)
                if isinstance(feature, Numbers):
                    quality, penalty, bins = self._range(feature, sums, noise)
                else:
                    quality, penalty, bins = self._values(sums, noise)
                penalty += noise * (_MARGIN + 2 * math.log(len(self.features)))
                choices.append(_Choice(quality, penalty, at, bins))
        without = max(self._quality(self.sums(rows)).item(), 0)
        better = [c for c in choices if c.quality - c.penalty * must_pay > without + 1e-9]
        return max(better, key=lambda c: c.quality - c.penalty, default=None)

    def _range(self, feature: Numbers, sums: Floats, noise: float) -> tuple[float, float, Mask]:
        """Both ends on a coarse grid, then each on all the edges. Nulls go to either side."""
        size, nulls = feature.size - 1, sums[..., -1:]
        below = np.concatenate([0 * nulls, sums[..., :-1].cumsum(-1)], -1)
        per_end = noise * (2 * math.log(size) + _MARGIN / 2)
        roundness = np.array([np.inf, *feature.roundness, np.inf])

        def penalty(low: Ints, high: Ints, with_nulls: Ints) -> Floats:
            ends = ((low > 0) * 1.0 + (high < size)) * (low < high)
            return np.asarray(ends * per_end + with_nulls * noise * _MARGIN * (low < high))

        def gain(low: Ints, high: Ints, with_nulls: Ints) -> Floats:
            inside = below[..., high] - below[..., low] + nulls * with_nulls
            return np.where(
                low <= high, self._quality(inside) - penalty(low, high, with_nulls), -np.inf
            )

        coarse = np.unique([*range(0, size, math.ceil(size / _COARSE_CUTS)), size - 1, size])
        grid = np.reshape(np.meshgrid(coarse, coarse, range(1 + (nulls[0].sum() > 0))), (3, -1))
        best = grid[:, [gain(*grid).argmax()]]
        for end, is_last in ((0, False), (1, False), (0, True), (1, True)):
            tried = best.repeat(size + 1, 1)
            tried[end] = np.arange(size + 1)
            gains = gain(*tried)
            edge = gains.argmax()
            if is_last and 0 < edge < size:
                likelihood = np.exp((gains - gains[edge]) / (2 * noise)).cumsum()
                edge = likelihood.searchsorted(likelihood[-1] / 2)  # steadier than the mode
                rows = below[0].sum(0)
                moved = max(_MOVED_SHARE * np.ptp(rows[best[:2]]), _FEWEST_ROWS)
                near = (abs(rows - rows[edge]) <= moved) & (
                    gains >= gains[edge] - _ROUNDING * noise
                )
                edge = np.lexsort((gains, roundness, near))[-1]
            best = tried[:, [edge]]
        bins = np.zeros(feature.size, bool)
        bins[best[0, 0] : best[1, 0]], bins[-1] = True, best[2, 0]
        paid = penalty(*best).item()
        return gain(*best).item() + paid, paid, bins

    def _values(self, sums: Floats, noise: float) -> tuple[float, float, Mask]:
        """The worst values in turn, by their means shrunk towards that of all."""
        prior = sums.sum(-1, keepdims=True)
        shrunk = _gap(sums + ratio(prior, prior[0]) * _FEWEST_ROWS)[0]
        seen = sums[0].sum(0) > 0
        order = np.flatnonzero(seen)[np.argsort(-shrunk[seen], kind="stable")]
        taken, size = np.arange(1, len(order) + 1), len(order)
        penalties = (
            -2 * noise * (scipy.special.betaln(taken + 1, size - taken + 1) + np.log1p(size))
        )
        qualities = self._quality(sums[..., order].cumsum(-1))
        last = int((qualities - penalties).argmax())
        bins = np.zeros(len(seen), bool)
        bins[order[: last + 1]] = True
        if last > 1 and 3 * last > 2 * size:  # it is shorter to name the values that are left out
            bins[:-1] |= ~seen[:-1]
        return qualities[last], penalties[last], bins


def _gap(sums: Floats) -> tuple[Floats, Floats]:
    """The mean loss, less that of any earlier rows, and its variance in units of one row's."""
    means = ratio(sums[1], sums[0] * (sums[0] > 1e-9))
    return means[0] - means[1:].sum(0), ratio(np.ones(1), sums[0]).sum(0)


def _is_same(one: _Choice | None, other: _Choice | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.feature == other.feature and np.array_equal(one.bins, other.bins)
