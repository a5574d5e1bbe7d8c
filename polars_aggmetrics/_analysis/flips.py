"""How predictions moved between two models, with no truth."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from .._counts.count_table import CountTable
from .._counts.scoring.cell_sums import LabelCountSums
from .._counts.scoring.cells import cells_in_blocks
from .._counts.scoring.grid import Grid, grid_for
from .._counts.scoring.long_tables import per_part
from .._counts.scoring.scorecard import cells_of
from .._definitions.arrays import Floats, ratio
from .._inference.means import design_effect, loss_terms
from .._inference.spread import with_student_tail
from .._inference.statistics import benjamini_hochberg, sign_test

_LEVEL = 0.95


def flips(table: CountTable) -> pl.DataFrame:
    """From counts that have the baseline as their truth and the candidate as their prediction."""
    grid = grid_for(table)
    grid.check_ordered("flips")
    cells = cells_of(table, grid)
    moved, squares = (
        LabelCountSums(replace(cells, weight=weight), grid).arrays("ordinal")
        for weight in (cells.weight, cells.weight_sq)
    )
    effect, freedom = _design_effects(table, grid, len(moved.fp))
    rows_per_weight = ratio(moved.fp + moved.fn, squares.fp + squares.fn) / effect
    p = sign_test(*(np.rint(side * rows_per_weight) for side in (moved.fp, moved.fn)))
    p = np.minimum(2 * with_student_tail(p / 2, freedom, _LEVEL), 1).T.ravel()
    segment = np.repeat(np.arange(cells.segments), len(moved.fp))
    parts = per_part(table, "ordinal", ())
    columns = parts.select(
        "above",
        table.sizes["n"][segment],
        up="fp",
        down="fn",
        p_value=p,
        q_value=benjamini_hochberg(p),
    )
    return table.keyed(columns, segment)


def _design_effects(table: CountTable, grid: Grid, thresholds: int) -> tuple[Floats, Floats]:
    """Of the net movement across each threshold, with their degrees of freedom."""
    effect = np.ones((thresholds, table.segments.height))
    freedom = effect * np.inf
    cells = cells_in_blocks(table, grid)
    before, after = grid.steps[cells.codes]
    for step in range(thresholds) if table.state.clustered else ():
        net = (after > step) * 1.0 - (before > step)
        terms = loss_terms(cells, net, 0, -effect[step], effect[step])
        effect[step], freedom[step], _ = design_effect(terms, _LEVEL)
    return effect, freedom
