"""ROC AUC, average precision and the calibration error of a curve, and their averages."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from .arrays import Floats, Mask, ratio
from .averaging import Undefined
from .curves import Curve, Entries, Runs, bin_of, sides_of_question
from .rank_metrics import ECE_BINS, Question, RankKind, RankMetric, Score


class Formula(ABC):
    """A curve's `value` per group; NaN where it is undefined."""

    value: Floats

    def __init__(self, curve: Curve) -> None:
        self.curve, (self.positives, self.negatives) = curve, curve.sizes()

    @abstractmethod
    def slopes(self) -> tuple[Floats, Floats]:
        """Per run, how the value moves with a unit more of positive weight, and of negative."""

    @abstractmethod
    def binning_error(self) -> Floats:
        """The most by which the value can differ from that of the rows themselves."""

    def rows_that_count(self) -> Floats:
        """The weight among which one more row would have its greatest effect."""
        return np.minimum(self.positives, self.negatives)

    def _if_both(self, total: Floats) -> Floats:
        return np.where((self.positives > 0) & (self.negatives > 0), total, np.nan)


class RocAuc(Formula):
    def __init__(self, curve: Curve) -> None:
        super().__init__(curve)
        runs, yes, no = curve
        self._beaten = runs.up_to(no) - no / 2
        self.value = self._per_pair(runs.total(yes * self._beaten))

    def slopes(self) -> tuple[Floats, Floats]:
        runs, yes, _ = self.curve
        value, positives, negatives = map(
            runs.per_run, (self.value, self.positives, self.negatives)
        )
        beating = runs.from_top(yes) - yes / 2
        return (self._beaten / negatives - value) / positives, (
            beating / positives - value
        ) / negatives

    def binning_error(self) -> Floats:
        runs, yes, no = self.curve
        return self._per_pair(runs.total(yes * no * (runs.mixed is not None and runs.mixed))) / 2

    def _per_pair(self, total: Floats) -> Floats:
        return self._if_both(total / self.positives / self.negatives)


class AveragePrecision(Formula):
    def __init__(self, curve: Curve) -> None:
        super().__init__(curve)
        runs, yes, no = curve
        self._hits, self._flagged = hits, flagged = runs.from_top(yes), runs.from_top(yes + no)
        if (
            runs.mixed is not None
        ):  # within a bin, the average positive has half of the rest above it
            later = np.maximum(yes - runs.per_run(self._lightest()), 0) / 2 * runs.mixed
            hits, flagged = hits - later, flagged - later - no / 2 * runs.mixed
        self._precision = ratio(hits, flagged)
        self.value = self._if_both(runs.total(yes * self._precision) / self.positives)

    def slopes(self) -> tuple[Floats, Floats]:
        runs, yes, _ = self.curve
        value, positives, precision = (
            runs.per_run(self.value),
            runs.per_run(self.positives),
            self._precision,
        )
        share = ratio(yes, self._flagged)
        gain, loss = runs.up_to(share * (1 - precision)), runs.up_to(share * precision)
        return (precision - value + gain) / positives, -loss / positives

    def binning_error(self) -> Floats:
        runs, yes, no = self.curve
        best, worst = (
            ratio(self._hits, self._flagged - no),
            ratio(self._hits - yes, self._flagged - yes),
        )
        gap = np.maximum(
            best - self._precision, self._precision - np.where(self._flagged > yes, worst, 1)
        )
        return self._if_both(
            runs.total(yes * gap * (runs.mixed is not None and runs.mixed)) / self.positives
        )

    def rows_that_count(self) -> Floats:
        return self.positives

    def _lightest(self) -> Floats:
        """Per group, the weight of one row: that of its lightest bin."""
        runs, yes, _ = self.curve
        least = np.full(runs.groups, np.inf)
        np.minimum.at(least, runs.group, np.where(yes > 0, yes, np.inf))
        return least


class CalibrationError(Formula):
    def __init__(self, curve: Curve) -> None:
        super().__init__(curve)
        self._count, expected, happened = reliability(curve, ECE_BINS)
        self._surplus, self._weight = happened - expected, self.positives + self.negatives
        self.value = abs(self._surplus).sum(1) / self._weight

    def slopes(self) -> tuple[Floats, Floats]:
        runs = self.curve.runs
        sign = np.where(self._surplus < 0, -1, 1)[runs.group, bin_of(runs.score, ECE_BINS)]
        value, weight = runs.per_run(self.value), runs.per_run(self._weight)
        return (sign * (1 - runs.score) - value) / weight, (-sign * runs.score - value) / weight

    def binning_error(self) -> Floats:
        return np.full(len(self.value), np.nan)

    def rows_that_count(self) -> Floats:
        return self._weight

    def by_chance(self, row_weight: Floats) -> Floats:
        """What a calibrated model would score on average, with rows of that weight."""
        runs, yes, no = self.curve
        place = runs.group * ECE_BINS + bin_of(runs.score, ECE_BINS)
        variance = np.bincount(place, (yes + no) * runs.score * (1 - runs.score), self._count.size)
        spread = np.sqrt(variance.reshape(self._count.shape) * row_weight[:, None] * 2 / math.pi)
        found: Floats = spread.sum(1) / self._weight
        return found


FORMULAS: dict[RankKind, type[Formula]] = {
    "roc_auc": RocAuc,
    "concordance": RocAuc,
    "average_precision": AveragePrecision,
    "ece": CalibrationError,
}


def reliability(curve: Curve, bins: int) -> tuple[Floats, Floats, Floats]:
    """Per group and bin of probabilities: the weight, the positives expected, and those seen."""
    runs, yes, no = curve
    place = runs.group * bins + bin_of(runs.score, bins)
    count, expected, happened = (
        np.bincount(place, each, runs.groups * bins).astype(np.float64).reshape(-1, bins)
        for each in (yes + no, (yes + no) * runs.score, yes)
    )
    return count, expected, happened


def recalibrated(curve: Curve) -> Floats:
    """Per run, the isotonic regression of the outcome on the score."""
    runs, yes, no = curve
    if not len(yes):
        return yes
    # A step of 2 between groups keeps them from being pooled with each other.
    firsts = scipy.optimize.isotonic_regression(
        yes / (yes + no) + 2 * runs.group, weights=yes + no
    ).blocks
    shares = np.add.reduceat(yes, firsts[:-1]) / np.add.reduceat(yes + no, firsts[:-1])
    return np.repeat(shares, np.diff(firsts))


def brier_parts(curve: Curve) -> Floats:
    """Per group: miscalibration, discrimination and uncertainty."""
    (runs, yes, no), (positives, negatives) = curve, curve.sizes()

    def brier(forecast: Floats) -> Floats:
        return runs.total(yes * (1 - forecast) ** 2 + no * forecast**2) / (positives + negatives)

    repaired, uncertainty = (
        brier(recalibrated(curve)),
        positives * negatives / (positives + negatives) ** 2,
    )
    return np.maximum([brier(runs.score) - repaired, uncertainty - repaired, uncertainty], 0)


class Answer(NamedTuple):
    """A question's formula, the entries that were positive and negative, and their parts."""

    formula: Formula
    sides: tuple[Mask, Mask]
    scores: tuple[Score, ...]


def answers(
    metric: RankMetric,
    questions: Sequence[Question],
    entries_of: Callable[[Score], Entries],
    groups: int,
) -> Iterator[Answer]:
    """One for each question or, for a micro average, one for all of them together."""
    formula = FORMULAS[metric.kind]
    if metric.average == "micro" and questions:
        each = [entries_of(question.score) for question in questions]
        positive = np.concatenate(
            [sides_of_question(q, own.truth)[0] for q, own in zip(questions, each, strict=True)]
        )
        columns: Any = (
            None if arrays[0] is None else np.concatenate(arrays)
            for arrays in zip(*each, strict=True)
        )
        pooled = Entries(*columns)
        curve = Curve.of(Runs(pooled, groups), positive, ~positive, pooled.weight)
        yield Answer(formula(curve), (positive, ~positive), tuple(q.score for q in questions))
        return
    for score, alike in itertools.groupby(questions, lambda question: question.score):
        runs = Runs(entries_of(score), groups)
        for question in alike:
            sides = sides_of_question(question, runs.entries.truth)
            yield Answer(formula(Curve.of(runs, *sides, runs.entries.weight)), sides, (score,))


def importance(metric: RankMetric, formula: Formula) -> tuple[Floats, Floats, Floats]:
    """A question's weight in the average, and how that grows with its positives and negatives."""
    ones, positives, negatives = 1.0 - np.isnan(formula.value), formula.positives, formula.negatives
    if metric.kind == "concordance":
        return positives * negatives, negatives, positives
    if metric.average == "weighted":
        return positives * ones, ones, 0 * ones
    return ones, 0 * ones, 0 * ones


def average_of(
    metric: RankMetric,
    found: Iterable[Answer],
    groups: int,
    undefined: Undefined,
    read: Callable[[Formula], Floats] = lambda formula: formula.value,
) -> Floats:
    """The metric per group or, with another way to `read` a formula, that averaged alike."""
    total, weight, missing = np.zeros((3, groups))
    with np.errstate(invalid="ignore", divide="ignore"):
        for formula, _, _ in found:
            own, defined = importance(metric, formula)[0], ~np.isnan(formula.value)
            total += np.where(defined, own * read(formula), 0)
            weight += own
            if metric.kind != "concordance":
                has_rows = formula.positives + formula.negatives > 0
                missing += ~defined * (
                    formula.positives if metric.average == "weighted" else has_rows
                )
        if undefined in ("zero", "one"):
            return (total + missing * (undefined == "one")) / (weight + missing)
        return np.where((missing > 0) & (undefined == "null"), np.nan, total / weight)
