"""What happens at each cut-off on a score."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import polars as pl

from .._definitions.arguments import repeated
from .._definitions.costs import CostMatrix, Costs, check_costs, labelled_costs, scales_of
from .._definitions.errors import AggMetricsError
from .._definitions.labels import (
    Labels,
    Scale,
    as_label,
    implied_scale,
    kind_of,
    optional_scale,
)
from .._definitions.measures import Measure, as_measure_fields
from .._definitions.parts import ELEMENT, ListAxis, Parts
from .._definitions.structs import field, record
from .._definitions.sums import Tally
from .._definitions.wording import preview
from .decisions import TIE
from .inputs.checks import Check, Weighting, as_float, guard_groups
from .inputs.encoding import encode, encode_unlabelled, look_up, shared_kind
from .planning import Column, Columns, IntoExpr, planned
from .sums.tallies import bucket, tallied
from .tables import part_fields

MOST_STREAMED_CUTOFFS = 32
_MOST_CUTOFFS = 10_000


class Sweep:
    """The arguments that `sweep` and `best_cutoff` share."""

    def __init__(
        self, cutoffs: Iterable[float], costs: Costs | None, positive: Any, labels: Labels | None
    ) -> None:
        self.cutoffs, self.declared = _checked(cutoffs), optional_scale(labels)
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
            key, places, size = self._buckets(value, columns["pred"].dtype)
            tallies = {"yes": Tally(key, scored & actual), "no": Tally(key, scored & ~actual)}
            if weighting.stake is not None:
                tallies |= {
                    f"{k}_stake": v._replace(amount=weighting.stake) for k, v in tallies.items()
                }
            table = tallied(tallies, weighting, size, stream=size <= MOST_STREAMED_CUTOFFS + 1)
            axis = ListAxis()
            fields = _cells(axis, "")._asdict()
            if prices is not None:
                staked = _cells(axis, "_stake") if weighting.stake is not None else Parts(**fields)
                fields["cost"] = pl.sum_horizontal(map(pl.Expr.mul, staked, prices))
            table = axis.prepare(table).list.eval(record(fields)).list.gather(places)
            cutoff = look_up(pl.Series(self.cutoffs), pl.int_range(pl.element().len()))
            table = table.list.eval(pl.struct(cutoff.alias("cutoff"), pl.element().struct.unnest()))
            return name, guard_groups(finish(table, weighting), [*checks, *weighting.checks])

        return planned(build, {"pred": score, "truth": truth}, weight=weight, stake=stake)

    def _actual(self, truth: Column) -> tuple[pl.Expr, Parts[float] | None, list[Check]]:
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

    def _buckets(self, value: pl.Expr, dtype: pl.DataType) -> tuple[pl.Expr, list[int], int]:
        """Each row's bucket, the last bucket below each cut-off, and the number of buckets."""
        cutoffs = self.cutoffs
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


def _prices(matrix: CostMatrix, positive: int) -> Parts[float]:
    table, negative = matrix.to_numpy(), 1 - positive
    if table.shape != (2, 2):
        raise AggMetricsError(f"A cut-off needs a 2 x 2 cost matrix, got {table.shape}.")
    cells = ((positive, positive), (negative, positive), (positive, negative), (negative, negative))
    return Parts(*(float(table[cell]) for cell in cells))


def _checked(cutoffs: Iterable[Any]) -> Sequence[float]:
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
    fields = as_measure_fields(measures)
    cost = [] if arguments.costs is None else [field("cost")]

    def finish(table: pl.Expr, weighting: Weighting) -> pl.Expr:
        shown = part_fields(weighting.count_dtype, fields)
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
