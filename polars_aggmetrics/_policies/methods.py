"""The ways to fit a rule. Each can find the rule that is cheapest under any prices."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy

from .._counts.scoring.scorecard import BATCH
from .._definitions.arrays import Floats, Ints, Mask
from .evidence import Evidence, Histogram, Sample
from .problem import Confusion, Problem
from .rules import Calibration, DecisionRule, Method, as_table, parts_of

_MOST_LEVELS = 200
_SHARP_STEP = 3.0
"""Standard errors. Neighbouring levels of a smooth curve are seldom so far apart."""


class Fit(NamedTuple):
    """A rule, with its confusion on the rows that it was fitted to."""

    rule: DecisionRule
    confusion: Confusion


@dataclass(frozen=True)
class Training:
    """The folds of the evidence that a rule may see."""

    problem: Problem
    evidence: Evidence
    folds: Mask

    def histogram(self, whole: Histogram) -> Histogram:
        """With sums by weight or stake, bin and class, and no empty bins."""
        sums = np.tensordot(self.folds * 1.0, whole.sums, 1)
        occupied = np.flatnonzero(sums[0] @ np.ones(sums.shape[2]))
        return Histogram(whole.scores[occupied], sums.take(occupied, 1))

    @cached_property
    def sample(self) -> Sample:
        rows = self.evidence.sample
        return rows.take(self.folds[self.evidence.fold_of[rows.block]])


class Solver(ABC):
    def __init__(self, training: Training) -> None:
        self.training, self.problem = training, training.problem

    @abstractmethod
    def rule(self, prices: Floats) -> DecisionRule:
        """The cheapest, for prices per stake and fixed ones."""

    @abstractmethod
    def fit(self, prices: Floats) -> Fit:
        """`rule`, with its confusion."""

    def neighbours(self, fit: Fit) -> Iterator[tuple[Callable[[int], Fit], Confusion]]:
        """Stacks of rules near one, each with the way to get the rule at a place in it."""
        return iter(())


class Plain(Solver):
    """Trusts the probabilities."""

    def rule(self, prices: Floats) -> DecisionRule:
        return DecisionRule.plain(prices)

    def fit(self, prices: Floats) -> Fit:
        rule, rows = self.rule(prices), self.training.sample
        shape = prices.shape[1:]
        place = rows.truth * shape[1] + replace(rule, calibration=None)(self._chances, rows.stake)
        sums = [
            np.bincount(place, each, math.prod(shape))
            for each in (rows.weight, rows.weight * rows.stake)
        ]
        return Fit(rule, np.array(sums, np.float64).reshape(2, *shape))

    @cached_property
    def _chances(self) -> Floats:
        return self.training.sample.values


class Calibrated(Plain):
    """Repairs them first, by isotonic regression."""

    def rule(self, prices: Floats) -> DecisionRule:
        return replace(super().rule(prices), method="calibrate", calibration=self.calibration)

    @cached_property
    def calibration(self) -> Calibration:
        problem, evidence, size = self.problem, self.training.evidence, len(self.problem.classes)
        sides = parts_of(np.eye(size), ordinal=problem.ordinal)
        shared = self.training.histogram(evidence.grade) if problem.raw else None
        row_weight = float(evidence.sample.weight.mean())
        lines = []
        for part, positive in enumerate(sides):
            scores, sums = shared or self.training.histogram(evidence.parts[part])
            lines.append(_line(scores, sums[0] @ positive, sums[0].sum(1), row_weight, problem.raw))
        return Calibration(problem.ordinal, problem.raw, *map(as_table, zip(*lines, strict=True)))

    @cached_property
    def _chances(self) -> Floats:
        return self.calibration(self.training.sample.values)


def _line(
    scores: Floats, yes: Floats, weight: Floats, row_weight: float, raw: bool
) -> tuple[Floats, Floats]:
    """Knots through the levels of an isotonic regression."""
    if not len(scores):
        return np.array([0.0, 1.0]), np.array([0.0, 1.0])
    finite = scores[np.isfinite(scores)]
    scores = scores.clip(finite.min(), finite.max()) if len(finite) else np.zeros(len(scores))
    firsts = scipy.optimize.isotonic_regression(yes / weight, weights=weight).blocks[:-1]
    firsts = firsts[:: len(firsts) // _MOST_LEVELS + 1]
    total, happened, moment = (
        np.add.reduceat(each, firsts) for each in (weight, yes, weight * scores)
    )
    centre = moment / total
    # One pseudo-row per level keeps a few rows from making anything certain.
    expected = happened.sum() / total.sum() if raw else centre
    chance = scipy.optimize.isotonic_regression(
        (happened + row_weight * expected) / (total + row_weight), weights=total
    ).x
    spans = scores[firsts], centre, scores[np.append(firsts[1:], len(scores)) - 1]
    return _ramps(*spans, chance.clip(0, 1), total / row_weight)


def _ramps(
    first: Floats, centre: Floats, last: Floats, chance: Floats, rows: Floats
) -> tuple[Floats, Floats]:
    """From the centre of each level to the next, which is nearer a smooth truth than steps are.

    The further a step is beyond chance, the better its place is known, and the shorter its ramp.
    """
    pooled = (chance[1:] * rows[1:] + chance[:-1] * rows[:-1]) / (rows[1:] + rows[:-1])
    usual = _SHARP_STEP**2 * pooled * (1 - pooled) * (1 / rows[1:] + 1 / rows[:-1])
    flat = 1 - usual / np.maximum(np.diff(chance) ** 2, usual).clip(1e-300)
    starts = centre + np.append(0, flat) * (first - centre)
    ends = centre + np.append(flat, 0) * (last - centre)
    knots, places = np.unique(np.column_stack([starts, ends]), return_index=True)
    return knots, chance[places // 2]


class Cuts(Solver):
    """Cuts one score into predictions. The cheapest cuts are exact, by dynamic programming."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self._scores, sums = training.histogram(training.evidence.grade)
        self._below = np.zeros((len(sums), sums.shape[1] + 1, sums.shape[2]))
        np.cumsum(sums, 1, out=self._below[:, 1:])
        self._rising = list(self.problem.rising)

    def rule(self, prices: Floats) -> DecisionRule:
        return self.fit(prices).rule

    def fit(self, prices: Floats) -> Fit:
        per_stake, fixed = prices[:, :, self._rising].swapaxes(1, 2)
        if len(self._below) == 1:
            costs = (per_stake + fixed) @ self._below[0].T
        else:
            costs = per_stake @ self._below[1].T + fixed @ self._below[0].T
        # switching[k][i] is the least cost of the first i bins by predictions below k, less by k.
        best, switching = costs[0], []
        for own in costs[1:]:
            switching.append(best - own)
            best = own + np.minimum.accumulate(switching[-1])
        cuts = [len(self._scores)]
        for each in reversed(switching):
            cuts.append(int(each[: cuts[-1] + 1].argmin()))
        return self._at(np.array(cuts[:0:-1]))

    def neighbours(self, fit: Fit) -> Iterator[tuple[Callable[[int], Fit], Confusion]]:
        cuts = np.searchsorted(self._scores, fit.rule.cutoffs or ())
        bounds = [0, *cuts.tolist(), len(self._scores)]
        for at in range(len(cuts)):
            reach = BATCH // fit.confusion.size
            moved = np.arange(
                max(bounds[at], cuts[at] - reach), min(bounds[at + 2], cuts[at] + reach) + 1
            )
            each = np.tile(cuts, (len(moved), 1))
            each[:, at] = moved
            yield partial(self._chosen, each), self._confusions(each)

    def _chosen(self, each: Ints, place: int) -> Fit:
        return self._at(each[place])

    def _confusions(self, cuts: Ints) -> Confusion:
        bounds = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(0, len(self._scores)))
        sums = np.diff(self._below[:, bounds][[0, -1]], axis=2)[:, :, np.argsort(self._rising)]
        return sums.transpose(1, 0, 3, 2).clip(0)

    def _at(self, cuts: Ints) -> Fit:
        padded = np.concatenate([[-np.inf], self._scores, [np.inf]])
        lower, upper = padded[cuts], padded[cuts + 1]
        with np.errstate(invalid="ignore"):
            middle = lower / 2 + upper / 2
        cutoffs = np.where(cuts == 0, -np.inf, np.where(middle > lower, middle, upper))
        rule = DecisionRule("cuts", cutoffs=tuple(cutoffs.tolist()), rising=self.problem.rising)
        return Fit(rule, self._confusions(cuts[None])[0])


SOLVERS: dict[Method, type[Solver]] = {"plain": Plain, "calibrate": Calibrated, "cuts": Cuts}
