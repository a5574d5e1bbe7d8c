"""Each model's steps over and under, when its probabilities decide afresh at every ratio of prices.

A row is put above a threshold once the ratio passes the odds against its being so. Sums by the
first ratio of a grid at which that happens therefore give the steps at all of them, in one pass.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from .._definitions.arrays import Floats, Ints
from .._definitions.errors import AggMetricsError
from .._definitions.labels import missing_scale
from .._expressions.inputs.distributions import distribution
from .._expressions.inputs.encoding import encode
from .blocks import period_blocks, row_blocks, with_row_numbers
from .counting import Counter
from .row_terms import resolve, row_amounts
from .state import BLOCKS, ROWS, SEGMENT, STAKE, WEIGHT
from .summing import Grouping, Scan

_STEP, _STRIDE = 0.004, 16
"""The grid's step, as a logarithm, and at every how many ratios sums are kept by block too."""
_MOST_THRESHOLDS = 5_000
_POINT, _ABOVE, _BLOCK, _MODEL = "_point", "_above", "_block", "_model"


@dataclass(frozen=True)
class Steps:
    """Sums on the rows that every model answered. Arrays start with an axis for the segment.

    Attributes:
        ratios, stride: The grid, and at every how many of its points sums are kept by block.
        kinds: What lies whole in a block, for each way of dealing rows into them.
        weights: For each of those, by block.
        rows, skipped: The shared rows, and by model the labelled ones that it did not answer.
        left_out: The labelled rows that are not shared, in all.
        most: The most steps that a row of the mean stake can be off.
    """

    models: Sequence[str]
    segments: pl.DataFrame
    ratios: Floats
    stride: int
    kinds: Sequence[str]
    weights: Sequence[Floats]
    rows: Ints
    skipped: Ints
    left_out: int
    most: Floats
    _fine: pl.DataFrame
    _coarse: Sequence[pl.DataFrame]

    def totals(self, segment: int) -> Floats:
        """The mean steps by over or under, model and ratio."""
        sums = self._dense(self._fine, segment, _POINT, len(self.ratios) + 1).cumsum(2)
        steps = np.array([sums[0, :, :-1], sums[1, :, -1:] - sums[1, :, :-1]])
        means: Floats = steps / self.weights[0][segment].sum()
        return means

    def by_block(self, kind: int, segment: int, point: int) -> Floats:
        """The sums of steps by over or under, model and block, at one point of the coarser grid."""
        is_wrong = (pl.col(_POINT) <= point) != pl.col(_ABOVE)
        return self._dense(self._coarse[kind], segment, _BLOCK, BLOCKS, is_wrong)

    def _dense(
        self, sums: pl.DataFrame, segment: int, axis: str, size: int, *chosen: pl.Expr
    ) -> Floats:
        first, last = sums[SEGMENT].search_sorted(pl.Series([segment, segment + 1]))
        own = sums[first:last].filter(chosen or True)
        found = np.zeros((2, len(self.models), size))
        place = own.select(pl.col(_ABOVE, _MODEL, axis).cast(pl.Int64)).to_numpy().T
        np.add.at(found, tuple(place), own[STAKE].to_numpy())
        return found


def count_steps(counter: Counter, low: float, high: float) -> Steps:
    source, request = with_row_numbers(counter.source, counter.request)
    frame, scale, keys = source.frame, request.labels, list(counter.keys)
    if scale is None or not scale.ordered:
        raise missing_scale("`break_even`", scale.kind if scale else None)
    thresholds = scale.thresholds("`break_even`")
    if len(thresholds) * len(request.models) > _MOST_THRESHOLDS:
        raise AggMetricsError(
            f"With `decide`, models times thresholds can be up to {_MOST_THRESHOLDS:,}."
        )
    size = math.ceil(math.log(high / low) / _STEP / _STRIDE) * _STRIDE + 1
    step = math.log(high / low) / (size - 1)

    truth = encode(resolve(frame, request.truth), scale)
    scan, answered = Scan(request.keys, checks=list(truth.checks)), []
    for at, model in enumerate(request.models):
        if model.scores is None:
            assert model.decision is not None
            said = encode(resolve(frame, model.decision), scale)
            points = [pl.when(said.code > k).then(0).otherwise(size) for k in thresholds]
            present, checks = said.present, said.checks
        else:
            given = distribution(resolve(frame, model.scores), scale)
            odds = (
                given.mass(range(k + 1)) / given.mass(range(k + 1, len(scale))) for k in thresholds
            )
            points = [((each / low).log() / step).floor().add(1).clip(0, size) for each in odds]
            present, checks = given.present, given.checks
        answered.append(present)
        scan.checks += checks
        scan.columns[f"_skipped:{at}"] = (truth.present & ~present).cast(pl.Int64)
        for k, point in enumerate(points):
            scan.columns[name := f"{_POINT}:{at}:{k}"] = point.cast(
                pl.Int16, strict=False
            ).fill_null(0)
            scan.terms[f"{name}:coarse"] = (pl.col(name) + _STRIDE - 1) // _STRIDE
    shared = truth.present & pl.all_horizontal(answered)
    amounts, checks = row_amounts(frame, request, truth.present, shared)
    rows = shared.cast(pl.Int64)
    weight = amounts.get(WEIGHT, rows).cast(pl.Float64)
    scan.checks += checks
    scan.columns |= {ROWS: rows, WEIGHT: weight, STAKE: amounts.get(STAKE, weight)}
    scan.columns |= {f"{_ABOVE}:{k}": (truth.code > k).fill_null(False) for k in thresholds}
    scan.columns["_left_out"] = (truth.present & ~shared).cast(pl.Int64)
    blocks = {"cluster" if request.state.clustered else "row": row_blocks(frame, request)}
    if request.period is not None:
        blocks["period"] = period_blocks(request.period).fill_null(BLOCKS - 1)
    scan.columns |= {f"{_BLOCK}:{kind}": block for kind, block in blocks.items()}

    pairs = [(at, k) for at in range(len(request.models)) for k in thresholds]
    skipped = [f"_skipped:{at}" for at in range(len(request.models))]
    groupings = [Grouping(keys, [ROWS, WEIGHT, STAKE, "_left_out", *skipped])]
    groupings += [
        Grouping([*keys, f"{_POINT}:{at}:{k}", f"{_ABOVE}:{k}"], [STAKE]) for at, k in pairs
    ]
    for kind in blocks:
        own = [*keys, f"{_BLOCK}:{kind}"]
        groupings.append(Grouping(own, [WEIGHT]))
        groupings += [
            Grouping([*own, f"{_POINT}:{at}:{k}:coarse", f"{_ABOVE}:{k}"], [STAKE])
            for at, k in pairs
        ]
    with source.querying():
        tables = iter(scan.run(source, groupings))
    totals = next(tables)
    totals = totals.sort(keys, nulls_last=True) if keys else totals
    numbers = totals.select(*keys, pl.int_range(pl.len()).alias(SEGMENT))

    def numbered(table: pl.DataFrame) -> pl.DataFrame:
        table = table.rename(
            {name: name.partition(":")[0] for name in table.columns if name not in keys}
        )
        return (
            table.join(numbers, keys, nulls_equal=True)
            if keys
            else table.with_columns(pl.lit(0).alias(SEGMENT))
        )

    def stacked() -> pl.DataFrame:
        each = (numbered(next(tables)).with_columns(pl.lit(at).alias(_MODEL)) for at, _ in pairs)
        return pl.concat(each).drop(keys).sort(SEGMENT)

    fine, weights, coarse = stacked(), [], []
    for _ in blocks:
        by_block, dense = numbered(next(tables)), np.zeros((totals.height, BLOCKS))
        dense[by_block[SEGMENT], by_block[_BLOCK]] = by_block[WEIGHT]
        weights.append(dense)
        coarse.append(stacked())
    return Steps(
        request.state.models,
        totals.select(keys),
        np.geomspace(low, high, size),
        _STRIDE,
        list(blocks),
        weights,
        totals[ROWS].to_numpy(),
        totals.select(skipped).to_numpy(),
        int(totals["_left_out"].sum()),
        (len(thresholds) * totals[STAKE] / totals[WEIGHT]).to_numpy(),
        fine,
        coarse,
    )
