"""What happens at each cut-off on a score."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

import polars as pl

from .._definitions.arguments import repeated
from .._definitions.costs import CostMatrix, Costs, check_costs, labelled_costs, scales_of
from .._definitions.errors import AggMetricsError
from .._definitions.labels import (
    BOOLEAN,
    Labels,
    Scale,
    as_label,
    implied_scale,
    kind_of,
    optional_scale,
)
from .._definitions.measures import Measure, sweep_fields
from .._definitions.parts import CELLS, ELEMENT, ListAxis, Parts
from .._definitions.rank_metrics import Layout
from .._definitions.structs import field, record
from .._definitions.sums import Tally
from .._definitions.wording import preview
from .decisions import TIE
from .inputs.checks import Check, Weighting, as_float, guard_groups
from .inputs.encoding import encode, encode_unlabelled, look_up, shared_kind
from .planning import Column, Columns, IntoExpr, planned
from .ranking import ScoredRows
from .sums.tallies import bucket, tallied
from .tables import part_fields

MOST_STREAMED_CUTOFFS = 32
_MOST_CUTOFFS = 10_000


class Sweep:
    """The arguments that `sweep` and `best_cutoff` share."""

    def __init__(
        self,
        cutoffs: Iterable[float] | None,
        costs: Costs | None,
        positive: Any,
        labels: Labels | None,
    ) -> None:
        self.cutoffs, self.declared = (
            None if cutoffs is None else checked_cutoffs(cutoffs),
            optional_scale(labels),
        )
        self.costs = None if costs is None else check_costs(costs, self.declared)
        self.positive = None if positive is None else as_label(positive, "positive")

    def planned(
        self,
        name: str,
        finish: Callable[[pl.Expr, Weighting], pl.Expr],
        score: pl.Expr,
        truth: IntoExpr,
        weight: IntoExpr | None,
        stake: IntoExpr | None,
    ) -> pl.Expr:
        """`finish` gets a list of struct `cutoff, tp, fp, fn, tn` and, with costs, `cost`."""
        if stake is not None and self.costs is None:
            raise AggMetricsError("`stake` multiplies costs, so it needs `costs`.")

        def build(columns: Columns) -> tuple[str, pl.Expr]:
            actual, prices, checks = self._actual(columns["truth"])
            value = as_float(columns["pred"], "score").fill_nan(None)
            scored = value.is_not_null() & actual.is_not_null()
            weighting = Weighting(scored, columns.get("weight"), columns.get("stake"))
            checks = [*checks, *weighting.checks]
            if self.cutoffs is not None:
                table = _on_grid(
                    self.cutoffs, value, columns["pred"].dtype, actual, weighting, prices
                )
                return name, guard_groups(finish(table, weighting), checks)
            from .ranking_kernels import sweep_of

            rows = ScoredRows(
                BOOLEAN,
                Layout(2, raw=True, shared=True),
                value,
                actual.cast(pl.Int8),
                weighting,
                checks,
            )
            names = ["cutoff", *CELLS, *(["cost"] if prices else [])]
            dtype = pl.List(pl.Struct(dict.fromkeys(names, pl.Float64)))
            stakes = [] if weighting.stake is None else [weighting.stake]
            kernel = partial(sweep_of, prices, name == "best_cutoff")
            return name, finish(rows.per_group(kernel, dtype, *stakes), weighting)

        return planned(build, {"pred": score, "truth": truth}, weight=weight, stake=stake)

    def _actual(self, truth: Column) -> tuple[pl.Expr, CutoffPrices | None, list[Check]]:
        """Whether each row is positive, the price of each cell, and the checks on the truth."""
        scale, positive, kind = (
            self.declared or implied_scale(truth.dtype),
            self.positive,
            kind_of(truth.dtype, truth.name),
        )
        matrix = None if self.costs is None else labelled_costs(self.costs, scale)
        if matrix is not None:
            scale = scales_of(matrix)[0]
        if scale is None and positive is not None:
            shared_kind([truth], positive)
            (encoded,) = encode_unlabelled([truth])
            return encoded.equals(positive), None, encoded.checks
        if positive is None and (kind == "text" if scale is None else len(scale) != 2):
            raise AggMetricsError(
                "A cut-off separates one class from the rest. Name it with `positive=`, or give "
                "two labels, the positive one last."
            )
        scale = scale or Scale((0, 1))
        if positive is None and not scale.ordered:
            raise AggMetricsError("These costs have no order of labels; name one as `positive=`.")
        place = 1 if positive is None else scale.position(positive, "`positive`")
        encoded = encode(truth, scale)
        return (
            encoded.code == place,
            None if matrix is None else _prices(matrix, place),
            encoded.checks,
        )


def _on_grid(
    cutoffs: Sequence[float],
    value: pl.Expr,
    dtype: pl.DataType,
    actual: pl.Expr,
    weighting: Weighting,
    prices: CutoffPrices | None,
) -> pl.Expr:
    """The list of counts at given cut-offs, which streams."""
    scored = value.is_not_null() & actual.is_not_null()
    key, places, size = _buckets(cutoffs, value, dtype)
    tallies = {"yes": Tally(key, scored & actual), "no": Tally(key, scored & ~actual)}
    if weighting.stake is not None:
        tallies |= {f"{k}_stake": v._replace(amount=weighting.stake) for k, v in tallies.items()}
    table = tallied(tallies, weighting, size, stream=size <= MOST_STREAMED_CUTOFFS + 1)
    axis = ListAxis()
    counts = _cells(axis, "")
    fields = counts._asdict()
    if prices is not None:
        fields["cost"] = prices(
            counts, counts if weighting.stake is None else _cells(axis, "_stake")
        )
    table = axis.prepare(table).list.eval(record(fields)).list.gather(places)
    cutoff = look_up(pl.Series(cutoffs), pl.int_range(pl.element().len()))
    return table.list.eval(pl.struct(cutoff.alias("cutoff"), pl.element().struct.unnest()))


def _buckets(
    cutoffs: Sequence[float], value: pl.Expr, dtype: pl.DataType
) -> tuple[pl.Expr, list[int], int]:
    """Each row's bucket, the last bucket below each cut-off, and the number of buckets."""
    if dtype.is_float():  # as `score >= 0.7` does, compare in the score's own precision
        cutoffs = pl.Series(cutoffs).cast(dtype).to_list()
    # Clipped, an infinite score or cut-off is just beyond all others.
    cutoffs = [min(max(cutoff, -_HUGE), _HUGE) for cutoff in cutoffs]
    edges = sorted(set(cutoffs))
    key = bucket(value.clip(-_HUGE, _HUGE), edges, left_closed=True)
    return key, [bisect.bisect_left(edges, cutoff) for cutoff in cutoffs], len(edges) + 1


_HUGE = 1e308


def _cells(axis: ListAxis, suffix: str) -> Parts[pl.Expr]:
    yes, no = field(f"yes{suffix}"), field(f"no{suffix}")
    return Parts(axis.beyond(yes), axis.beyond(no), axis.up_to(yes), axis.up_to(no))


@dataclass(frozen=True)
class CutoffPrices:
    """Called with the four counts, as weights and as stakes, it gives their cost."""

    per_stake: Parts[float]
    fixed: Parts[float]

    @classmethod
    def of(cls, matrix: CostMatrix, negative: int, positive: int) -> CutoffPrices:
        cells = (
            (positive, positive),
            (negative, positive),
            (positive, negative),
            (negative, negative),
        )
        tables = matrix.to_numpy(), matrix.fixed
        return cls(*(Parts(*(float(table[cell]) for cell in cells)) for table in tables))

    def __call__(self, weights: Parts[Any], stakes: Parts[Any]) -> Any:
        terms = zip((*stakes, *weights), (*self.per_stake, *self.fixed), strict=True)
        return sum((amount * price for amount, price in terms if price), stakes.tp * 0.0)


def _prices(matrix: CostMatrix, positive: int) -> CutoffPrices:
    if (shape := matrix.to_numpy().shape) != (2, 2):
        raise AggMetricsError(f"A cut-off needs a 2 x 2 cost matrix, got {shape}.")
    return CutoffPrices.of(matrix, 1 - positive, positive)


def checked_cutoffs(cutoffs: Iterable[Any]) -> Sequence[float]:
    given = list(islice(cutoffs, _MOST_CUTOFFS + 1)) if isinstance(cutoffs, Iterable) else []
    if not 0 < len(given) <= _MOST_CUTOFFS or not all(
        isinstance(cutoff, Real) and not math.isnan(cutoff) for cutoff in given
    ):
        raise AggMetricsError(
            f"`cutoffs` must be a sequence of 1 to {_MOST_CUTOFFS:,} numbers, got "
            f"{preview(given) if given else repr(cutoffs)}."
        )
    if twice := repeated(given):
        raise AggMetricsError(f"`cutoffs` repeats {preview(twice)}.")
    return [float(cutoff) for cutoff in given]


def sweep(
    arguments: Sweep,
    measures: str | Measure | Iterable[str | Measure],
    score: pl.Expr,
    truth: IntoExpr,
    weight: IntoExpr | None,
    stake: IntoExpr | None,
) -> pl.Expr:
    fields = sweep_fields(measures)
    cost = [] if arguments.costs is None else [field("cost")]

    def finish(table: pl.Expr, weighting: Weighting) -> pl.Expr:
        shown = part_fields(weighting.count_dtype, {})
        shown += [
            make(field("cutoff"), ELEMENT).fill_nan(None).alias(name)
            for name, make in fields.items()
        ]
        return table.list.eval(pl.struct(field("cutoff"), *shown, *cost))

    return arguments.planned("sweep", finish, score, truth, weight, stake)


def best_cutoff(
    arguments: Sweep,
    score: pl.Expr,
    truth: IntoExpr,
    weight: IntoExpr | None,
    stake: IntoExpr | None,
) -> pl.Expr:
    if arguments.costs is None:
        raise AggMetricsError("`best_cutoff` needs `costs`, a 2 x 2 matrix.")
    least = field("cost").min()
    cheapest = (field("cost") <= least + least.abs() * TIE) & (pl.sum_horizontal(ELEMENT) > 0)
    best = field("cutoff").filter(cheapest).min()
    return arguments.planned(
        "best_cutoff", lambda table, _: table.list.agg(best), score, truth, weight, stake
    )
