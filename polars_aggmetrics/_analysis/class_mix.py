"""Taking the mix of true classes out of a comparison."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from .._counts.aligning import side_by_side
from .._counts.count_table import CountTable
from .._counts.scoring.cells import Cells, joined
from .._counts.scoring.scorecard import Scorecard, nullable
from .._counts.state import ROWS, SCORED, TRUTH, WEIGHT, WEIGHT_SQ
from .._definitions.arguments import finite_number, one_of
from .._definitions.arrays import Floats
from .._definitions.costs import Costs
from .._definitions.errors import AggMetricsError
from .._definitions.labels import Label, as_label
from .._definitions.names import MetricSpec
from .._definitions.wording import preview

Prior: TypeAlias = Mapping[Any, float] | Literal["uniform", "pooled"]


def under_prior(table: CountTable, prior: Prior) -> CountTable:
    """Each segment keeps its total weight, shared among the true classes as the prior says."""
    table.check_single_label("under_prior")
    frame, state = table.frame, replace(table.state, weighted=True)
    if not table.state.weighted:
        rows = (pl.col(ROWS) * SCORED).cast(pl.Float64)
        frame = frame.with_columns(rows.alias(WEIGHT), rows.alias(WEIGHT_SQ))
    weight = pl.col(WEIGHT).fill_nan(0) * SCORED
    pooled = frame.group_by(TRUTH).agg(weight.sum()).filter(pl.col(WEIGHT) > 0)
    shares = _shares(table, prior, dict(pooled.rows()))
    needed = sum(share > 0 for share in shares.values())

    share = pl.lit(0.0)
    if shares and not pooled.is_empty():
        labels = pl.Series(list(shares), dtype=frame.schema[TRUTH], strict=False)
        share = pl.col(TRUTH).replace_strict(labels, list(shares.values()), default=0.0)
    segment = [pl.col(key) for key in table.keys] or [pl.lit(0)]
    of_segment, of_class = weight.sum().over(segment), weight.sum().over(*segment, TRUTH)
    present = pl.col(TRUTH).filter((weight > 0) & (share > 0)).n_unique().over(segment)
    factor = (
        pl.when((present < needed) & (of_segment > 0))
        .then(math.nan)
        .when(of_class > 0)
        .then(share * of_segment / of_class)
        .otherwise(0.0)
    )
    reweighted = frame.with_columns(
        pl.col(each.name) * factor**each.weight_power for each in state.sums if each.weight_power
    )
    return replace(table, state=state).with_cells(reweighted, table.keys)


def _shares(table: CountTable, prior: Prior, pooled: Mapping[Label, float]) -> dict[Label, float]:
    # A label that was only ever seen as a prediction is not a true class.
    classes = [label for label in table.scale.labels if table.declared or label in pooled]
    if isinstance(prior, Mapping):
        given = {}
        for label, share in prior.items():
            place = table.scale.position(as_label(label, "prior"), "`prior`")
            given[table.scale.labels[place]] = finite_number(f"prior[{label!r}]", share, least=0)
        if missing := [label for label in classes if label not in given]:
            raise AggMetricsError(
                f"`prior` has no share for {preview(missing)}. Give 0 to leave a class out."
            )
        if not any(given.values()):
            raise AggMetricsError("`prior` must give some class a share above 0.")
    elif one_of("prior", prior, ("uniform", "pooled")) == "uniform":
        given = dict.fromkeys(classes, 1.0)
    else:
        given = dict(pooled)
    total = math.fsum(given.values())
    return {label: share / total for label, share in given.items()}


def explain_change(
    current: CountTable, reference: CountTable, metric: MetricSpec, costs: Costs | None
) -> pl.DataFrame:
    current.check_single_label("explain_change")
    current, reference = side_by_side(current, reference, "compare")
    now = Scorecard.of(current, [metric], costs)
    then = replace(now, table=reference)
    size = len(now.grid.scale)
    before, after = then.estimates[0], now.estimates[0]
    new_mix = now.of_cells(_with_mix(then.cells, now.cells, size))[0]
    new_model = now.of_cells(_with_mix(now.cells, then.cells, size))[0]
    columns = {
        "reference": before,
        "current": after,
        "change": after - before,
        "class_mix": (new_mix - before + after - new_model) / 2,
        "model": (new_model - before + after - new_mix) / 2,
    }
    return current.keyed(pl.DataFrame([nullable(name, values) for name, values in columns.items()]))


def _with_mix(model: Cells, mix: Cells, size: int) -> Cells:
    """How `model` treats each true class, with as much of each class as `mix` has.

    Of a class that `model` never met, nothing says that it would be treated differently.
    """
    keys = [cells.segment * size + cells.codes[0] for cells in (model, mix)]
    classes, index = np.unique(np.concatenate(keys), return_inverse=True)
    of_model, of_mix = np.split(index, [len(model)])
    has: Floats = np.bincount(of_model, model.weight, len(classes)).astype(np.float64)
    wants = np.bincount(of_mix, mix.weight, len(classes))
    rescaled = model.scaled(wants[of_model] / has[of_model])
    return joined(rescaled.take(rescaled.weight > 0), mix.take(has[of_mix] == 0))
