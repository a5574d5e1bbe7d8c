"""From a way to find the cheapest rule under any prices, to the best rule for a goal.

A metric that is no mean is taken by its slopes, again and again; for a ratio such as kappa, that
ends at the exact optimum. A constraint adds its own slopes to the prices, as much as it takes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._definitions.arrays import Floats, ratio
from .._definitions.metrics import Metric, direction
from .methods import Fit, Solver
from .problem import Confusion
from .rules import DecisionRule

_ROUNDS, _HALVINGS, _WIDEST_POWER = 12, 18, 22.0


class Found(NamedTuple):
    """A rule, and what it leaves unmet, in words."""

    rule: DecisionRule
    unmet: str | None = None


def search(solver: Solver) -> Found:
    problem = solver.problem
    if problem.is_linear and not problem.constraints:
        return Found(solver.rule(problem.prices))
    return _Search(solver).run()


class _Search:
    def __init__(self, solver: Solver) -> None:
        self._solver, self._problem = solver, solver.problem
        constraints = self._problem.constraints
        self._signs = np.array([each.sign for each in constraints]).reshape(-1, 1)
        self._bounds = np.array([each.bound for each in constraints]).reshape(-1, 1)
        self._sign = -direction(self._problem.goal, "A policy")
        self._nearest = np.full(len(constraints), -np.inf)
        self._best = solver.fit(self._problem.prices)
        self._standing = (np.inf, np.inf)
        self._consider(self._best)

    def run(self) -> Found:
        problem, weights = self._problem, np.zeros(len(self._signs))
        last = self._best
        for _ in range(_ROUNDS):
            before, slopes = self._standing, problem.slopes(last.confusion)
            prices = (
                problem.prices
                if problem.is_linear
                else np.array([0 * slopes[0], self._sign * slopes[0]])
            )
            gradients = -self._signs[:, :, None] * slopes[1:]
            if len(weights) != 1:  # else `_meet` starts from that
                last = self._fit(prices, gradients, weights)[0]
            for at in range(len(weights)):
                last = self._meet(at, prices, gradients, weights)
            if self._standing >= before and (self._standing[0] == 0 or len(weights) < 2):
                break
        for _ in range(_ROUNDS if problem.constraints or not _is_ratio(problem.goal) else 0):
            if not self._polish():
                break
        return Found(self._best.rule, None if self._standing[0] == 0 else self._unmet())

    def _meet(self, at: int, prices: Floats, gradients: Floats, weights: Floats) -> Fit:
        """Give one constraint the least weight at which it is met."""
        weights[at] = 0
        fit, slack = self._fit(prices, gradients, weights)
        if slack[at] >= 0:
            return fit
        mean_stake = ratio(
            fit.confusion[1].sum(keepdims=True), fit.confusion[0].sum(keepdims=True)
        ).item()
        unit = (
            float(np.ptp(prices[0] * mean_stake + prices[1])) / (float(np.ptp(gradients[at])) or 1)
            or 1
        )
        low, high, halvings = -_WIDEST_POWER, _WIDEST_POWER, _HALVINGS
        known, known_slack = fit.confusion[0], slack[at]
        while halvings:
            # A metric takes long to work out, and no longer for many rules. So the halving runs
            # ahead on the constraint's slopes, and is kept as far as those have told the truth.
            ahead, (lower, upper) = [], (low, high)
            for _ in range(halvings):
                weights[at] = unit * 2 ** (middle := (lower + upper) / 2)
                fit = self._solved(prices, gradients, weights)
                moved = (gradients[at] * (fit.confusion[0] - known)).sum() / known.sum()
                ahead.append((middle, fit, is_short := known_slack - moved < 0))
                lower, upper = (middle, upper) if is_short else (lower, middle)
            fits = [fit for _, fit, _ in ahead]
            slacks = self._consider_all(fits.__getitem__, np.array([x.confusion for x in fits]))[at]
            for (middle, fit, seemed_short), own in zip(ahead, slacks, strict=True):
                # A metric such as precision is undefined once the weight has pushed every row out.
                low, high = (middle, high) if own < 0 else (low, middle)
                halvings -= 1
                if np.isfinite(own):
                    known, known_slack = fit.confusion[0], own
                if (own < 0) != seemed_short:
                    break
        weights[at] = unit * 2**high
        return self._solved(prices, gradients, weights)

    def _fit(self, prices: Floats, gradients: Floats, weights: Floats) -> tuple[Fit, Floats]:
        fit = self._solved(prices, gradients, weights)
        return fit, self._consider(fit)

    def _solved(self, prices: Floats, gradients: Floats, weights: Floats) -> Fit:
        fixed = prices[1] + np.tensordot(weights, gradients, 1)
        return self._solver.fit(np.array([prices[0], fixed]))

    def _consider(self, fit: Fit) -> Floats:
        return self._consider_all(lambda _: fit, fit.confusion)[:, 0]

    def _consider_all(self, fit_at: Callable[[int], Fit], confusions: Confusion) -> Floats:
        """Keep the best so far: the nearest to the constraints, and then the cheapest."""
        values = self._problem.values(confusions)
        slack = self._signs * (values[1:] - self._bounds) + 1e-12
        self._nearest = np.fmax(self._nearest, np.fmax.reduce(slack, 1, initial=-np.inf))
        shortfall = np.nan_to_num(-slack, nan=1e9).clip(0).sum(0)
        loss = np.nan_to_num(self._sign * values[0], nan=1e300)
        at = int(np.lexsort((loss, shortfall))[0])
        if (shortfall[at], loss[at] + 1e-13 * abs(loss[at])) < self._standing:
            self._best, self._standing = fit_at(at), (shortfall[at], loss[at])
        found: Floats = slack
        return found

    def _polish(self) -> bool:
        """Weights reach only the rules on the convex hull, so move each cut by itself too."""
        before = self._standing
        for fit_at, confusions in self._solver.neighbours(self._best):
            self._consider_all(fit_at, confusions)
        return self._standing < before

    def _unmet(self) -> str:
        constraints = self._problem.constraints
        for each, slack in zip(constraints, self._nearest, strict=True):
            if not np.isfinite(slack):
                return f"{each} cannot be met: the metric is undefined on these rows."
            if slack < 0:
                return (
                    f"{each} cannot be met; the nearest reachable value is "
                    f"{each.bound + each.sign * slack:.4g}."
                )
        values = self._problem.values(self._best.confusion)[1:, 0]
        reached = ", ".join(
            f"{each.metric.name} = {value:.4g}"
            for each, value in zip(constraints, values, strict=True)
        )
        return (
            f"{' and '.join(map(str, constraints))} cannot be met together; the nearest reachable "
            f"is {reached}."
        )


def _is_ratio(goal: Metric) -> bool:
    return goal.loss is not None or goal.name in ("cohen_kappa", "linear_kappa", "quadratic_kappa")
