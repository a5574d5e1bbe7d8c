"""The pass over a log that fills its histograms, a batch of rows at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from .._definitions.arrays import Floats, Ints
from .._definitions.errors import AggMetricsError
from .._definitions.labels import Scale
from .._definitions.rank_metrics import Layout
from .._expressions.inputs.checks import as_float
from .._expressions.inputs.distributions import distribution
from .._expressions.inputs.encoding import encode, without_nan
from .blocks import block_keys
from .count_table import CountTable
from .histograms.fitting import Bins, limit_bins, sum_columns
from .histograms.keys import codes_of, keys_of, top_bits
from .request import Request
from .state import (
    BASELINE,
    BIN,
    BLOCK,
    BLOCKS,
    CANDIDATE,
    HAS_SCORES,
    MODEL,
    PAIRED_BASELINE,
    PAIRED_CANDIDATE,
    PART,
    PRED,
    ROWS,
    SCORED,
    SEGMENT,
    TRUTH,
)
from .summing import resolve, row_amounts

_VALUES_AT_ONCE, _BINS_AT_ONCE, _MOST_SLOTS = 2_000_000, 30_000, 12_000_000
_ROWS_AT_ONCE = 50_000
"""Few enough to stay in the processor's cache."""


class Filler:
    """One part's histograms, one per segment.

    The first batch shows, for most segments, a grid that is already too fine for the budget. Rows
    within its range are counted on it directly. All other rows are sorted into bins.
    """

    def __init__(self, segments: int, kinds: int, budget: int, slots: int) -> None:
        self._segments, self._kinds, self._budget, self._slots = segments, kinds, budget, slots
        self._pieces: list[Bins] = []
        self._waiting = 0
        self._dense: Floats | None = None

    def add(self, segment: Ints, keys: Ints, kind: Ints, amounts: Sequence[Floats | None]) -> None:
        """An amount of None is 1 for each row."""
        if self._dense is None:
            self._dense = np.zeros((len(amounts), self._choose_grids(segment, keys) * self._kinds))
        for first in range(0, len(keys), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            own = [None if each is None else each[rows] for each in amounts]
            self._add(segment[rows].astype(np.int64), keys[rows], kind[rows].astype(np.int64), own)

    def _add(self, segment: Ints, keys: Ints, kind: Ints, amounts: Sequence[Floats | None]) -> None:
        assert self._dense is not None
        slot = (keys >> self._shift[segment]) - self._lowest[segment]
        outside = slot.view(np.uint64) >= self._width.view(np.uint64)[segment]
        place = (self._start[segment] + slot) * self._kinds + kind
        if outside.any():
            sums = [np.ones(outside.sum()) if each is None else each[outside] for each in amounts]
            self._sort_in(
                Bins(segment[outside], codes_of(keys[outside], 0), kind[outside], np.array(sums))
            )
            place, amounts = (
                place[~outside],
                [None if each is None else each[~outside] for each in amounts],
            )
        for totals, each in zip(self._dense, amounts, strict=True):
            np.add.at(totals, place, 1.0 if each is None else each)

    def bins(self) -> Bins:
        """They are fitted some segments at a time, which bounds the working memory."""
        loose = Bins.joined([self._on_grids(0, 0), *self._pieces])
        loose = loose.take(np.argsort(loose.histogram, kind="stable"))
        before = np.searchsorted(loose.histogram, np.arange(self._segments + 1))
        share = (self._start + before[:-1]) // _BINS_AT_ONCE
        edges = [0, *(np.flatnonzero(np.diff(share)) + 1), self._segments]
        fitted = [
            Bins.joined(
                [self._on_grids(first, last), loose.take(slice(before[first], before[last]))]
            ).fitted(self._budget)
            for first, last in itertools.pairwise(edges)
        ]
        return Bins.joined(fitted)

    def _on_grids(self, first: int, last: int) -> Bins:
        """What was counted directly, for the segments from `first` to before `last`."""
        assert self._dense is not None
        start, widths = int(self._width[:first].sum()), self._width[first:last]
        sums = self._dense[:, start * self._kinds : (start + int(widths.sum())) * self._kinds]
        place = np.flatnonzero(sums[0])
        slot, kind = np.divmod(place, self._kinds)
        segment = np.repeat(np.arange(first, last), widths)[slot]
        shift = self._shift[segment]
        keys = (start + slot - self._start[segment] + self._lowest[segment]) << shift
        return Bins(segment, codes_of(keys, shift), kind, sums[:, place])

    def _choose_grids(self, segment: Ints, keys: Ints) -> int:
        low, high = np.full(self._segments, 2**62), np.zeros(self._segments, np.int64)
        np.minimum.at(low, segment, keys)
        np.maximum.at(high, segment, keys)
        self._shift = top_bits(np.maximum(high - low, 0) // (4 * self._budget)) + 1
        self._lowest = low >> self._shift
        width = (high >> self._shift) - self._lowest + 1
        width *= np.bincount(segment, minlength=self._segments) > self._budget
        width *= width.cumsum() * self._kinds <= self._slots
        slot = (width.cumsum() - width - self._lowest)[segment] + (keys >> self._shift[segment])
        seen = np.zeros(width.sum(), bool)
        seen[slot[width[segment] > 0]] = True
        occupied = np.diff(np.append(0, seen.cumsum())[np.append(0, width.cumsum())])
        self._width = width * ((occupied > self._budget) | (self._shift == 0))
        self._start = self._width.cumsum() - self._width
        return int(self._width.sum())

    def _sort_in(self, rows: Bins) -> None:
        self._pieces.append(rows)
        self._waiting += len(rows.code)
        if self._waiting > max(len(self._pieces[0].code), self._slots // 12):
            self._pieces, self._waiting = [Bins.joined(self._pieces).fitted(self._budget)], 0


def with_histograms(table: CountTable, frame: pl.LazyFrame, request: Request) -> CountTable:
    """`table` holds the cells of the same rows, which were checked while those were counted."""
    state, scores = table.state, table.state.scores
    if scores is None or scores.bins is None:
        return table
    classes = request.labels if state.kind == "actions" or request.actions else table.scale
    assert classes is not None
    layout = scores.layout(len(classes))
    models = [CANDIDATE, PAIRED_BASELINE, PAIRED_CANDIDATE][: 3 if scores.paired else 1]
    wanted = list(itertools.product(models, layout.parts(ordered=classes.ordered)))
    cells = table.numbered.filter(SCORED, HAS_SCORES).group_by(SEGMENT, *state.bin_columns[3:])
    limit_bins(len(wanted) * int(cells.agg(pl.col(ROWS).sum().clip(0, scores.bins))[ROWS].sum()))

    blocks = BLOCKS + 1 if state.in_blocks else 1
    shape = (
        table.segments.height,
        max(len(classes), 1) * blocks,
        scores.bins,
        _MOST_SLOTS // len(wanted),
    )
    fillers = {each: Filler(*shape) for each in wanted}
    rows = _rows(table, frame, request, classes, blocks)
    batches = rows.collect_batches(
        chunk_size=_VALUES_AT_ONCE // math.isqrt(layout.size if not layout.shared else 1),
        maintain_order=False,
    )
    unseen = int(table.frame.filter(SCORED, HAS_SCORES)[ROWS].sum())
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        for batch in itertools.chain(batches, [pl.DataFrame(schema=rows.collect_schema())]):
            unseen -= int(batch[ROWS].sum()) if ROWS in batch else batch.height
            for model in models:
                own = batch if model == CANDIDATE else batch.drop_nulls(BASELINE)
                values = own[BASELINE if model == PAIRED_BASELINE else PRED].to_numpy().T
                segment, kind = own[SEGMENT].to_numpy(), own[TRUTH].to_numpy()
                amounts = [
                    own[s.name].cast(pl.Float64).to_numpy() if s.name in own else None
                    for s in state.bin_sums
                ]
                add = partial(_add, layout, values, segment, kind, amounts)
                list(
                    pool.map(
                        add, ((part, each) for (of, part), each in fillers.items() if of == model)
                    )
                )
        filled = list(pool.map(Filler.bins, fillers.values()))
    if unseen:
        raise AggMetricsError(
            "Counting scores takes two passes, and the source gave other rows the second time. "
            "Collect it or write it to a file first."
        )
    pieces = (
        _as_frame(table, bins, *which, classes, blocks)
        for which, bins in zip(fillers, filled, strict=True)
    )
    return replace(table, histograms=pl.concat(pieces))


def _add(
    layout: Layout,
    values: Any,
    segment: Ints,
    kind: Ints,
    amounts: Sequence[Floats | None],
    target: tuple[int, Filler],
) -> None:
    part, filler = target
    keys = values if layout.shared else keys_in_pieces(layout.scores(part, values))
    filler.add(segment, keys, kind, amounts)


def keys_in_pieces(scores: Floats) -> Ints:
    pieces = np.array_split(np.ascontiguousarray(scores), len(scores) // _ROWS_AT_ONCE + 1)
    return np.concatenate(list(map(keys_of, pieces)))


def _rows(
    table: CountTable, frame: pl.LazyFrame, request: Request, classes: Scale, blocks: int
) -> pl.LazyFrame:
    """The scored rows: their segment, kind, amounts, and scores or, for a single part, its keys.

    Polars queues dozens of batches ahead of NumPy, so the columns are as narrow as they can be.
    """
    state = table.state
    assert state.scores
    truth = resolve(frame, request.sides[TRUTH])
    kind = encode(truth, classes).code.cast(pl.Int64) if classes.labels else pl.lit(None, pl.Int64)
    for block in block_keys(frame, request):
        kind = kind * blocks + block.fill_null(-1) + 1
    scored = kind.is_not_null() & without_nan(resolve(frame, request.sides[PRED])).is_not_null()
    columns: dict[str, pl.Expr] = {TRUTH: pl.when(scored).then(kind).cast(pl.Int32)}
    for name, expr in request.scores.items():
        given = resolve(frame, expr)
        if state.scores.form == "score":
            value = as_float(given, "score").fill_nan(None)
        else:
            found = distribution(given, classes)
            value = pl.when(found.present).then(
                found.columns[1] if len(classes) == 2 else found.array
            )
        is_single = state.scores.layout(len(classes)).shared
        columns[name] = (
            value.map_batches(_as_keys, pl.Int64, is_elementwise=True) if is_single else value
        )
    amounts = row_amounts(frame, request, scored)[0]
    columns |= {
        s.name: amounts[s.name]
        for s in state.bin_sums
        if s.name != ROWS or request.repeats is not None
    }
    rows = (
        frame.with_columns(*request.keys, **columns)
        .select(*table.keys, *columns)
        .drop_nulls([TRUTH, PRED])
    )
    if not table.keys:
        return rows.with_columns(pl.lit(0, pl.Int32).alias(SEGMENT))
    segments = table.segments.lazy().cast({SEGMENT: pl.Int32})
    return rows.join(segments, table.keys, nulls_equal=True).drop(table.keys)


def _as_keys(scores: pl.Series) -> pl.Series:
    keys = pl.Series(keys_in_pieces(scores.fill_null(0).to_numpy()))
    return keys.set(scores.is_null(), None) if scores.has_nulls() else keys


def _as_frame(
    table: CountTable, bins: Bins, model: int, part: int, classes: Scale, blocks: int
) -> pl.DataFrame:
    truth, block = np.divmod(bins.kind, blocks)
    dtype = table.frame.schema[TRUTH]
    labels = pl.Series(
        TRUTH, [str(x) if dtype == pl.String else x for x in classes.labels], dtype, strict=False
    )
    columns = [
        *table.segments[bins.histogram].drop(SEGMENT),
        pl.Series(BIN, bins.code),
        labels.gather(truth),
    ]
    frame = pl.DataFrame([*columns, *sum_columns(bins, table.state)]).with_columns(
        pl.lit(model, pl.Int8).alias(MODEL),
        pl.lit(part, pl.Int16).alias(PART),
        pl.Series(BLOCK, block - 1, pl.Int8).replace(-1, None),
    )
    return frame.select(
        *table.keys, *table.state.bin_columns, *(s.name for s in table.state.bin_sums)
    )
