"""How predictions moved between two models, with no truth."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from .._counts.count_table import CountTable
from .._counts.scoring.cell_sums import LabelCountSums
from .._counts.scoring.cells import cells_of
from .._counts.scoring.grid import grid_for
from .._counts.scoring.long_tables import per_part
from .statistics import benjamini_hochberg, ratio, sign_test


def flips(table: CountTable) -> pl.DataFrame:
    """From counts that have the baseline as their truth and the candidate as their prediction."""
    grid = grid_for(table)
    grid.check_ordered("flips")
    cells = cells_of(table, grid)
    moved, squares = (
        LabelCountSums(replace(cells, weight=weight), grid).arrays("ordinal")
        for weight in (cells.weight, cells.weight_sq)
    )
    rows_per_weight = ratio(moved.fp + moved.fn, squares.fp + squares.fn)
    p = sign_test(*(np.rint(side * rows_per_weight).T.ravel() for side in (moved.fp, moved.fn)))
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
