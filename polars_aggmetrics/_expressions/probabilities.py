"""Scores of predicted probabilities."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Literal

import polars as pl

from .._definitions.costs import Costs, check_costs, labelled_costs, scales_of
from .._definitions.errors import AggMetricsError, one_of, whole_number
from .._definitions.labels import (
    Labels,
    Scale,
    implied_scale,
    kind_of,
    missing_scale,
    optional_scale,
)
from .._definitions.parts import field
from .._definitions.sums import Tally, weighted_mean
from .checks import Weighting, guard_groups
from .decisions import with_expected
from .distributions import distribution, scale_of_entries
from .encoding import decode, encode
from .planning import Columns, IntoExpr, let, nan_to_null, planned
from .tallies import bucket, tallied

_MOST_STREAMED_BINS = 120
_MOST_BINS = 1_000


class Forecast:
    """Probabilities beside the truth's position."""

    def __init__(self, columns: Columns, declared: Scale | None, name: str) -> None:
        proba, truth = columns["pred"], columns["truth"]
        kind = kind_of(truth.dtype, truth.name)
        self.single = proba.dtype.is_float()
        scale = declared or implied_scale(truth.dtype) or scale_of_entries(proba, kind)
        if scale is None and kind != "text" and (self.single or proba.dtype == pl.Null):
            scale = Scale((0, 1))
        if scale is None:
            raise missing_scale(name, kind)
        self.scale, self.given, encoded = scale, distribution(proba, scale), encode(truth, scale)
        self.truth, self.scored = encoded.code, self.given.present & encoded.present
        self.weighting = Weighting(self.scored, columns.get("weight"))
        self.checks = [*self.given.checks, *encoded.checks, *self.weighting.checks]

    @property
    def of_truth(self) -> pl.Expr:
        """The probability that was given to what happened."""
        return self.given.array.arr.get(self.truth, null_on_oob=True)


def log_loss(forecast: Forecast) -> pl.Expr:
    return -forecast.of_truth.clip(sys.float_info.epsilon, 1).log()


def brier(forecast: Forecast) -> pl.Expr:
    if forecast.single:
        return (1 - forecast.of_truth) ** 2
    squares = forecast.given.array.arr.eval(pl.element() ** 2).arr.sum()
    return (squares - 2 * forecast.of_truth + 1).clip(lower_bound=0)


def ranked_probability_score(forecast: Forecast) -> pl.Expr:
    thresholds = forecast.scale.thresholds("A ranked score")
    gaps = (forecast.given.mass(range(k + 1)) - (forecast.truth <= k) for k in thresholds)
    return pl.sum_horizontal(gap**2 for gap in gaps) / len(thresholds)


def in_top(k: int) -> Callable[[Forecast], pl.Expr]:
    most = whole_number("k", k, least=1)

    def hit(forecast: Forecast) -> pl.Expr:
        def ahead(own: pl.Expr, truth: pl.Expr, every: pl.Expr) -> pl.Expr:
            each = enumerate(every.arr.get(place) for place in range(len(forecast.scale)))
            return pl.sum_horizontal(
                (p > own) | ((p == own) & (truth > place)) for place, p in each
            )

        given = {"own": forecast.of_truth, "truth": forecast.truth, "every": forecast.given.array}
        return let(ahead, **given) < most

    return hit


def mean_loss(
    name: str,
    loss: Callable[[Forecast], pl.Expr],
    proba: pl.Expr,
    truth: IntoExpr,
    labels: Labels | None,
    weight: IntoExpr | None,
) -> pl.Expr:
    declared = optional_scale(labels)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        forecast = Forecast(columns, declared, name)
        mean = weighted_mean(
            pl.when(forecast.scored).then(loss(forecast)), forecast.weighting.weight
        )
        return name, guard_groups(nan_to_null(mean), forecast.checks)

    return planned(build, {"pred": proba, "truth": truth}, weight=weight)


def expected_cost(
    proba: pl.Expr,
    costs: Costs,
    labels: Labels | None,
    weight: IntoExpr | None,
    stake: IntoExpr | None,
) -> pl.Expr:
    matrix = labelled_costs(check_costs(costs, optional_scale(labels)), None)

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        given = distribution(columns["pred"], scales_of(matrix)[0])
        weighting = Weighting(given.present, columns.get("weight"), columns.get("stake"))
        least = pl.when(given.present).then(with_expected(given, matrix, pl.min_horizontal))
        mean = weighted_mean(weighting.staked(least), weighting.weight)
        return "expected_cost", guard_groups(nan_to_null(mean), [*given.checks, *weighting.checks])

    return planned(build, {"pred": proba}, weight=weight, stake=stake)


def calibration(
    proba: pl.Expr,
    truth: IntoExpr,
    bins: int,
    task: Literal["multiclass", "ordinal"],
    labels: Labels | None,
    weight: IntoExpr | None,
) -> pl.Expr:
    declared, ordinal = (
        optional_scale(labels),
        one_of("task", task, ("multiclass", "ordinal")) == "ordinal",
    )
    if whole_number("bins", bins, least=1) > _MOST_BINS:
        raise AggMetricsError(f"`bins` must be at most {_MOST_BINS:,}, got {bins:,}.")
    edges = [place * (1 / bins) for place in range(1, bins)]

    def bin_of(chance: pl.Expr, scored: pl.Expr) -> pl.Expr:
        # A streaming group-by shares a key between its sums only if the key is narrow.
        narrow = pl.Int8 if bins <= _MOST_STREAMED_BINS else pl.Int16
        return (
            pl.when(scored)
            .then(bucket(chance, edges, left_closed=False))
            .cast(narrow, wrap_numerical=True)
        )

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        forecast = Forecast(columns, declared, "calibration")
        given, size = forecast.given, len(forecast.scale)
        if ordinal:
            thresholds = forecast.scale.thresholds("The ordinal task")
            parts = {k: (given.mass(range(k + 1, size)), forecast.truth > k) for k in thresholds}
        else:
            first = 1 if forecast.single else 0
            parts = {k: (given.columns[k], forecast.truth == k) for k in range(first, size)}
        tables, stream = [], len(parts) * bins <= _MOST_STREAMED_BINS
        counted = pl.lit(True) if stream else forecast.scored
        for place, (chance, happened) in parts.items():
            key = let(bin_of, chance=chance, scored=forecast.scored)
            tallies = {
                "count": Tally(key, counted),
                "expected": Tally(key, counted, chance),
                "happened": Tally(key, counted & happened),
            }
            label = decode(forecast.scale, field("position") * 0 + place)
            shown = _bin(label.alias("above" if ordinal else "label"), bins, forecast.weighting)
            tables.append(
                tallied(tallies, forecast.weighting, bins, stream=stream).list.eval(shown)
            )
        return "calibration", guard_groups(pl.concat_list(tables), forecast.checks)

    return planned(build, {"pred": proba, "truth": truth}, weight=weight)


def _bin(label: pl.Expr, bins: int, weighting: Weighting) -> pl.Expr:
    count, expected, happened = map(field, ("count", "expected", "happened"))
    return pl.struct(
        label,
        low=field("position") / bins,
        high=(field("position") + 1) / bins,
        count=count.cast(weighting.count_dtype),
        predicted=(expected / count).fill_nan(None),
        observed=(happened / count).fill_nan(None),
        ece=((expected - happened).abs().sum() / count.sum()).fill_nan(None),
    )
