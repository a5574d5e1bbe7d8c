"""Rows in the order of their scores, for many groups at once. Rows and bins are alike here."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Ints, Mask
from .parts import Parts
from .rank_metrics import Question

Words: TypeAlias = NDArray[np.uint64]


class Entries(NamedTuple):
    """Rows, or bins of rows of one class.

    Attributes:
        group, score, truth: Of each entry.
        weight: Its weight; None for 1.
        mixed: Whether it stands for rows of different scores; None for no entry.
    """

    group: Ints
    score: Floats
    truth: NDArray[np.integer[Any]]
    weight: Floats | None = None
    mixed: Mask | None = None


def in_order(group: Ints, keys: Words) -> Ints:
    """What sorts by group and then by key.

    Sorting values is several times faster than `argsort`, so each entry's index rides in the last
    bits. Keys that differ only in the bits that this displaces are put right afterwards.
    """
    if len(keys) < 2:
        return np.arange(len(keys))
    index_bits, group_bits = (
        np.uint64(int(most).bit_length()) for most in (len(keys) - 1, group.max())
    )
    keys = keys - keys.min()
    room = 64 - int(index_bits + group_bits)
    packed = keys >> np.uint64(max(int(keys.max()).bit_length() - room, 0)) << index_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    if group_bits:
        packed |= group.astype(np.uint64) << (np.uint64(64) - group_bits)
    packed.sort()
    order: Ints = (packed & ((np.uint64(1) << index_bits) - np.uint64(1))).view(np.int64)
    packed >>= index_bits
    alike = np.flatnonzero(packed[1:] == packed[:-1])
    if (wrong := alike[keys[order[alike]] > keys[order[alike + 1]]]).size:
        runs = np.unique(packed[wrong])
        first, last = (np.searchsorted(packed, runs, side) for side in ("left", "right"))
        tied = np.repeat(last - np.cumsum(last - first), last - first)
        tied += np.arange(len(tied))
        order[tied] = order[tied][np.lexsort((keys[order[tied]], packed[tied]))]
    return order


def _sortable(scores: Floats) -> Words:
    bits = (scores + 0.0).view(np.int64)  # adding 0 turns -0 into 0
    return (bits ^ ((bits >> 63) | np.int64(-(2**63)))).view(np.uint64)


class Runs:
    """The distinct scores of each group, rising.

    Attributes:
        groups: How many groups there are.
        group, score, mixed: Of each run.
    """

    def __init__(self, entries: Entries, groups: int) -> None:
        self.entries, self.groups = entries, groups
        self._order = in_order(entries.group, _sortable(entries.score))
        group, score = entries.group[self._order], entries.score[self._order]
        self._is_first = np.ones(len(score), bool)
        self._is_first[1:] = (score[1:] != score[:-1]) | (group[1:] != group[:-1])
        self._firsts = None if self._is_first.all() else np.flatnonzero(self._is_first)
        firsts = slice(None) if self._firsts is None else self._firsts
        self.group, self.score = group[firsts], score[firsts]
        self.mixed = None if entries.mixed is None else entries.mixed[self._order[firsts]]
        self._bounds = np.searchsorted(self.group, np.arange(groups + 1))

    def summed(self, values: NDArray[Any]) -> Floats:
        """Per run, from a value per entry."""
        ordered = values[self._order].astype(np.float64, copy=False)
        return ordered if self._firsts is None else np.add.reduceat(ordered, self._firsts)

    def first_of(self, values: Floats) -> Floats:
        """Per run, the value of one of its entries."""
        return values[self._order[self._is_first]]

    def per_entry(self, values: Floats) -> Floats:
        """Each entry's run's value."""
        found = np.empty(len(self._order))
        found[self._order] = values[self._is_first.cumsum() - 1]
        return found

    def total(self, values: Floats) -> Floats:
        """Per group, from a value per run."""
        sums, occupied = np.zeros(self.groups), np.flatnonzero(np.diff(self._bounds))
        if len(occupied):
            sums[occupied] = np.add.reduceat(values, self._bounds[occupied])
        return sums

    def per_run(self, values: Floats) -> Floats:
        """Each run's group's value."""
        return np.repeat(values, np.diff(self._bounds))

    def up_to(self, values: Floats) -> Floats:
        """The sum over each run and the lower ones of its group."""
        if self.entries.weight is None or self.groups == 1:
            return self._running(values)
        # In units of each group's own size, a heavy group leaves no dust in a light one.
        unit = self.per_run(2.0 ** np.frexp(self.total(abs(values)))[1])
        return self._running(values / unit) * unit

    def from_top(self, values: Floats) -> Floats:
        """The sum over each run and the higher ones of its group."""
        mirror = copy.copy(self)
        mirror._bounds = len(values) - self._bounds[::-1]
        return mirror.up_to(values[::-1])[::-1]

    def _running(self, values: Floats) -> Floats:
        running = np.zeros(len(values) + 1)
        np.cumsum(values, out=running[1:])
        return running[1:] - self.per_run(running[self._bounds[:-1]])


class Curve(NamedTuple):
    """The weight of the positive and of the negative rows in each run."""

    runs: Runs
    yes: Floats
    no: Floats

    @classmethod
    def of(cls, runs: Runs, positive: Mask, negative: Mask, weight: Floats | None) -> Curve:
        yes, no = (
            runs.summed(side if weight is None else side * weight) for side in (positive, negative)
        )
        return cls(runs, yes, no)

    def sizes(self) -> tuple[Floats, Floats]:
        return self.runs.total(self.yes), self.runs.total(self.no)

    def at_each_score(self) -> Parts[Floats]:
        """The four counts if each run's score were the cut-off."""
        runs, yes, no = self
        below = [
            np.where(np.diff(runs.group, prepend=-1) == 0, np.roll(runs.up_to(side), 1), 0)
            for side in (yes, no)
        ]
        return Parts(runs.from_top(yes), runs.from_top(no), *below)


def sides_of_question(question: Question, truth: NDArray[Any]) -> tuple[Mask, Mask]:
    def among(places: range) -> Mask:
        return (truth >= places.start) & (truth < places.stop)

    positive = among(question.positive)
    return positive, ~positive if question.negative is None else among(question.negative)


def bin_of(probabilities: Floats, bins: int) -> Ints:
    """Equal bins `(low, high]`. An edge in single precision is on the edge."""
    edges = np.arange(1, bins) * (1 / bins)
    place = np.searchsorted(edges, probabilities)
    rounded = np.append(np.nan, edges.astype(np.float32))
    found: Ints = place - (
        (probabilities == rounded[place]) & (probabilities > np.append(0, edges)[place])
    )
    return found
