"""Whether one model is better than another: on the same rows, or on separate traffic."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from .._counts.aligning import side_by_side
from .._counts.count_table import CountTable
from .._counts.scoring.cells import cells_of, joined
from .._counts.scoring.scorecard import Scorecard, nullable
from .._counts.state import BASELINE, PRED, ROWS, SEGMENT, TRUTH
from .._definitions.arrays import Floats
from .._definitions.costs import Costs
from .._definitions.dominance import DOMINANCE
from .._definitions.errors import AggMetricsError
from .._definitions.names import MetricSpecs
from .dominance import multiclass_dominance, ordinal_dominance
from .resampling import Resampler
from .statistics import benjamini_hochberg, normal_tail, ratio

VERDICT = pl.Enum(["better", "worse", "inconclusive"])


@dataclass(frozen=True)
class _Sides:
    """What either form of comparison has found; arrays have a row per metric."""

    baseline: Floats
    candidate: Floats
    differences: Iterable[tuple[slice, Floats]]
    effective_rows: Floats
    sizes: pl.DataFrame
    dominance: list[pl.Series]


def paired(
    table: CountTable, metrics: MetricSpecs | None, costs: Costs | None, level: float, seed: int
) -> pl.DataFrame:
    """Compare the columns `BASELINE` and `PRED` of counts that have both."""
    if not table.state.paired:
        raise AggMetricsError(
            "These counts hold one model. Count with `baseline=`, or pass `other` counts."
        )
    card = Scorecard.of(table, metrics, costs)
    resampler = Resampler(card, level, seed)
    cells = cells_of(table, card.grid, (BASELINE, PRED))

    def differences() -> Iterator[tuple[slice, Floats]]:
        for segments, batch in resampler.batches(cells):
            baseline, candidate = resampler.draw(batch)
            yield segments, candidate - baseline

    ordinal = [metric.by_thresholds for metric in card.metrics]
    dominance = {
        each: ordinal_dominance(card, cells) if each else multiclass_dominance(cells)
        for each in set(ordinal)
    }
    sides = _Sides(
        card.of_cells(cells, 1),
        card.of_cells(cells, 2),
        differences(),
        cells.effective_rows(),
        _paired_sizes(table),
        [dominance[each] for each in ordinal],
    )
    return _judged(resampler, sides)


def unpaired(
    baseline: CountTable,
    candidate: CountTable,
    metrics: MetricSpecs | None,
    costs: Costs | None,
    level: float,
    seed: int,
) -> pl.DataFrame:
    baseline, candidate = side_by_side(baseline, candidate, "compare")
    first = Scorecard.of(baseline, metrics, costs)
    comparable = [metric for metric in first.metrics if not metric.is_total]
    if metrics is not None and len(comparable) < len(first.metrics):
        raise AggMetricsError(
            "The total `cost` of separate traffic follows its volume; compare mean_cost instead."
        )
    first = replace(first, metrics=comparable)
    second = replace(first, table=candidate)
    resampler = Resampler(first, level, seed)

    def differences() -> Iterator[tuple[slice, Floats]]:
        for segments, _ in resampler.batches(joined(first.cells, second.cells)):
            before, after = (
                resampler.draw(card.cells.span(segments))[0] for card in (first, second)
            )
            yield segments, after - before

    rows = baseline.sizes["n"], candidate.sizes["n"]
    sides = _Sides(
        first.estimates,
        second.estimates,
        differences(),
        first.cells.effective_rows() + second.cells.effective_rows(),
        pl.DataFrame(
            {"n": rows[0] + rows[1], "n_baseline_only": rows[0], "n_candidate_only": rows[1]}
        ),
        [pl.repeat(None, len(rows[0]), dtype=DOMINANCE, eager=True)] * len(comparable),
    )
    return _judged(resampler, sides)


def _judged(resampler: Resampler, sides: _Sides) -> pl.DataFrame:
    card = resampler.card
    if not card.metrics:
        raise AggMetricsError("`metrics` is empty; name at least one to compare.")
    difference = sides.candidate - sides.baseline
    low, high, p = np.empty((3, *difference.shape))
    for segments, replicates in sides.differences:
        estimate = difference[:, segments]
        low[:, segments], high[:, segments] = resampler.interval(replicates, estimate)
        p[:, segments] = _p_value(replicates, estimate, sides.effective_rows[segments])
    q = np.array([benjamini_hochberg(row) for row in p])
    gain = difference * [[1 if metric.greater_is_better else -1] for metric in card.metrics]
    real = (q <= 1 - resampler.level) & ((low > 0) | (high < 0))
    verdicts = np.where(real, np.where(gain > 0, 0, 1), 2)

    segment, place = np.indices(difference.T.shape).reshape(2, -1)
    numbers = {"baseline": sides.baseline, "candidate": sides.candidate, "difference": difference}
    numbers |= {"low": low, "high": high, "p_value": p, "q_value": q}
    sizes = sides.sizes[segment]
    columns = [
        pl.Series("metric", [metric.name for metric in card.metrics])[place],
        sizes["n"],
        *(nullable(name, values.T.ravel()) for name, values in numbers.items()),
        pl.Series("verdict", VERDICT.categories, VERDICT)[verdicts.T.ravel()],
        pl.concat(sides.dominance).alias("dominance")[place * difference.shape[1] + segment],
        *sizes.drop("n"),
    ]
    return card.table.keyed(pl.DataFrame(columns), segment)


def _p_value(replicates: Floats, difference: Floats, rows: Floats) -> Floats:
    """The larger of a score test's p-value and the share of replicates across zero.

    The first has no floor at one over the number of resamples, which would hide a real difference
    among many segments. The second guards against skew in small ones.
    """
    defined = np.isfinite(replicates)
    count = defined.sum(-1)
    mean = ratio(np.where(defined, replicates, 0).sum(-1), count)
    variance = ratio((np.where(defined, replicates - mean[..., None], 0) ** 2).sum(-1), count)
    # The variance under "no difference", as in McNemar's test.
    z = ratio(abs(difference), np.sqrt(variance + ratio(difference**2, rows)))
    across = ratio((replicates * np.sign(difference)[..., None] <= 0).sum(-1), count)
    p = np.minimum(2 * np.maximum(normal_tail(z), across), 1)
    return np.where(np.isnan(difference), np.nan, p)


def _paired_sizes(table: CountTable) -> pl.DataFrame:
    truth, baseline, candidate = (pl.col(name).is_not_null() for name in (TRUTH, BASELINE, PRED))
    kinds = {
        "n": baseline & candidate,
        "n_baseline_only": baseline & ~candidate,
        "n_candidate_only": candidate & ~baseline,
    }
    sums = table.numbered.group_by(SEGMENT).agg(
        (pl.col(ROWS) * (truth & kind)).sum().alias(name) for name, kind in kinds.items()
    )
    every = table.segments.select(SEGMENT).join(sums, SEGMENT, "left", maintain_order="left")
    return every.drop(SEGMENT).fill_null(0)
