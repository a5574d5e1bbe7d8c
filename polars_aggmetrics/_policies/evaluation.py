"""Pricing a policy on rows that it has not seen."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from .._analysis import comparison
from .._analysis.uncertainty.intervals import intervals
from .._counts.counting import count_rows
from .._counts.pooling import candidate_only, keep_numbered
from .._counts.request import Request
from .._counts.scoring.scorecard import Scorecard, nullable
from .._counts.state import BASELINE, PRED, TRUTH
from .._counts.summing import resolve
from .._definitions.arrays import Floats, Ints
from .._definitions.metrics import direction
from .._expressions.inputs.checks import as_float
from .._io.sources import Source
from .applying import decided, on_rows
from .evidence import row_blocks
from .fitting import Fitter

_OTHER = "_other_rule"


def evaluate(source: Source, request: Request, fitter: Fitter, seed: int) -> pl.DataFrame:
    """One more pass, in which each row is decided by the rule that was fitted without its fold."""
    problem, frame = fitter.problem, source.frame
    rules = [fitter.rule(frozenset([fold])).rule for fold in fitter.folds]

    def decisions(values: Floats, block: Ints, stake: Floats | None = None) -> Any:
        stake = None if stake is None else np.nan_to_num(stake).clip(0)  # scored rows were checked
        fitted, fold = np.empty(len(block), np.int16), fitter.evidence.fold_of[block]
        for number, rule in enumerate(rules):
            own = np.flatnonzero(fold == number)
            fitted[own] = rule(values.T[own].T, None if stake is None else stake[own])
        return np.array([fitter.default(values), fitter.plain(values, stake), fitted])

    inputs = [row_blocks(frame, request, seed)]
    if request.stake is not None:
        inputs.append(as_float(resolve(frame, request.stake), "stake"))
    three = on_rows(
        resolve(frame, request.scores[PRED]),
        problem.classes,
        problem.raw,
        decisions,
        pl.Array(pl.Int16, 3),
        *inputs,
    )
    default, plain, fitted = (
        decided(problem.actions, pl.col(_OTHER).arr.get(at)) for at in range(3)
    )
    counting = Request.of(
        request.sides[TRUTH],
        fitted,
        baseline=request.sides.get(PRED, default),
        by=plain.alias("plain"),
        labels=problem.classes.labels,
        weight=request.weight,
        stake=request.stake,
        cluster=request.cluster,
        costs=problem.costs,
    )
    table = count_rows(
        replace(source, frame=frame.with_columns(three.alias(_OTHER)), rereadable=False), counting
    )

    # Each rule is a segment, in which it is the candidate and the default is the baseline.
    dtype = table.frame.schema[PRED]
    columns = {
        "default": pl.col(BASELINE),
        "plain": pl.col("plain").cast(dtype),
        "fitted": pl.col(PRED),
    }
    stacked = pl.concat(
        table.frame.with_columns(each.alias(PRED), rule=at)
        for at, each in enumerate(columns.values())
    )
    by_rule = replace(table, frame=stacked).pooled(["rule"])
    alone = Scorecard.of(candidate_only(by_rule), [], problem.costs).only([problem.goal])
    (low,), (high,) = intervals(alone, 0.95, seed)
    same = 2 if problem.raw and PRED not in request.sides else 1  # so many are the default itself
    others = replace(alone, table=keep_numbered(by_rule, range(same, 3)))
    (change,) = comparison.paired(others, 0.95, seed).differences
    gain, *ends = (
        np.append(np.zeros(same), each * direction(problem.goal, "A policy") + 0.0)
        for each in (change.estimate, *change.ends())
    )
    numbers = {"value": alone.estimates[0], "low": low, "high": high, "gain": gain}
    numbers |= {"gain_low": np.min(ends, 0), "gain_high": np.max(ends, 0)}
    return pl.DataFrame(
        [pl.Series("rule", list(columns)), *(nullable(k, v) for k, v in numbers.items())]
    )
