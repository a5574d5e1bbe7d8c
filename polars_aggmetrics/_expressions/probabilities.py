"""Scores of predicted probabilities."""

from __future__ import annotations

from functools import partial
from typing import Literal

import polars as pl

from .._definitions.arguments import one_of, whole_number
from .._definitions.costs import Costs, matrix_on, scales_of
from .._definitions.errors import AggMetricsError
from .._definitions.labels import (
    Labels,
    Scale,
    optional_scale,
)
from .._definitions.probabilities import Forecast, ProbabilityMetric
from .._definitions.structs import field, let
from .._definitions.sums import Tally, weighted_mean
from .decisions import Prices, stakes_of
from .inputs.checks import Weighting, guard_groups
from .inputs.distributions import distribution, scale_of_probabilities
from .inputs.encoding import decode, encode
from .kernels import by_kernel
from .planning import Columns, IntoExpr, nan_to_null, planned
from .sums.tallies import bucket, tallied

_MOST_STREAMED_BINS = 120
_MOST_BINS = 1_000


class RowForecast(Forecast):
    """The `Forecast` of the columns `pred` and `truth`, with the checks on them."""

    def __init__(self, columns: Columns, declared: Scale | None, name: str) -> None:
        proba, truth = columns["pred"], columns["truth"]
        self.single = proba.dtype.is_float()
        self.scale = scale_of_probabilities(proba, truth, declared, name)
        self.given, encoded = distribution(proba, self.scale), encode(truth, self.scale)
        self.array, self.truth = self.given.array, encoded.code
        self.scored = self.given.present & encoded.present
        self.weighting = Weighting(self.scored, columns.get("weight"))
        self.checks = [*self.given.checks, *encoded.checks, *self.weighting.checks]

    def mass(self, places: range) -> pl.Expr:
        return self.given.mass(places)


def loss_value(
    columns: Columns, declared: Scale | None, metric: ProbabilityMetric
) -> tuple[str, pl.Expr]:
    forecast = RowForecast(columns, declared, metric.name)
    losses = pl.when(forecast.scored).then(metric.row_loss(forecast))
    mean = weighted_mean(losses, forecast.weighting.weight)
    return metric.name, guard_groups(nan_to_null(mean), forecast.checks)


def mean_loss(
    metric: ProbabilityMetric,
    proba: pl.Expr,
    truth: IntoExpr,
    labels: Labels | None,
    weight: IntoExpr | None,
) -> pl.Expr:
    build = partial(loss_value, declared=optional_scale(labels), metric=metric)
    return planned(build, {"pred": proba, "truth": truth}, weight=weight)


def expected_cost(
    proba: pl.Expr,
    costs: Costs,
    labels: Labels | None,
    weight: IntoExpr | None,
    stake: IntoExpr | None,
) -> pl.Expr:
    matrix = matrix_on(costs, optional_scale(labels))

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        given = distribution(columns["pred"], scales_of(matrix)[0])
        weighting = Weighting(given.present, columns.get("weight"), columns.get("stake"))
        prices = Prices.of(matrix, columns)
        least = by_kernel(
            given, lambda *each: prices.expected(*each).min(0), pl.Float64(), *stakes_of(columns)
        )
        mean = weighted_mean(least, weighting.weight)
        return "expected_cost", guard_groups(nan_to_null(mean), weighting.checks)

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
    check_calibration_bins(bins)

    def bin_of(edges: list[float], chance: pl.Expr, scored: pl.Expr) -> pl.Expr:
        # A streaming group-by shares a key between its sums only if the key is narrow.
        narrow = pl.Int8 if bins <= _MOST_STREAMED_BINS else pl.Int16
        return (
            pl.when(scored)
            .then(bucket(chance, edges, left_closed=False))
            .cast(narrow, wrap_numerical=True)
        )

    def build(columns: Columns) -> tuple[str, pl.Expr]:
        forecast = RowForecast(columns, declared, "calibration")
        given, size = forecast.given, len(forecast.scale)
        if ordinal:
            thresholds = forecast.scale.thresholds("The ordinal task")
            parts = {k: (given.mass(range(k + 1, size)), forecast.truth > k) for k in thresholds}
        else:
            first = 1 if forecast.single else 0
            parts = {k: (given.columns[k], forecast.truth == k) for k in range(first, size)}
        edges = bin_edges(bins, columns["pred"].dtype)
        tables, stream = [], len(parts) * bins <= _MOST_STREAMED_BINS
        counted = pl.lit(True) if stream else forecast.scored
        for place, (chance, happened) in parts.items():
            key = let(partial(bin_of, edges), chance=chance, scored=forecast.scored)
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


def check_calibration_bins(bins: int) -> None:
    if whole_number("bins", bins, least=1) > _MOST_BINS:
        raise AggMetricsError(f"`bins` must be at most {_MOST_BINS:,}, got {bins:,}.")


def _bin(label: pl.Expr, bins: int, weighting: Weighting) -> pl.Expr:
    count, forecast, happened = map(field, ("count", "expected", "happened"))
    return pl.struct(
        label,
        low=field("position") / bins,
        high=(field("position") + 1) / bins,
        count=count.cast(weighting.count_dtype),
        predicted=(forecast / count).fill_nan(None),
        observed=(happened / count).fill_nan(None),
        ece=((forecast - happened).abs().sum() / count.sum()).fill_nan(None),
    )


def bin_edges(bins: int, dtype: pl.DataType) -> list[float]:
    """The inner edges, rounded to the probabilities' own precision."""
    leaves = (
        [each.dtype for each in dtype.fields]
        if isinstance(dtype, pl.Struct)
        else [getattr(dtype, "inner", dtype)]
    )
    edges = pl.Series([place * (1 / bins) for place in range(1, bins)], dtype=pl.Float64)
    narrowest = pl.Float32 if pl.Float32 in leaves else pl.Float64
    return edges.cast(narrowest).cast(pl.Float64).to_list()
