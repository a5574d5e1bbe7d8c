"""The candidate's dominance over the baseline, per segment of paired cells."""

from __future__ import annotations

import numpy as np
import polars as pl

from .._counts.scoring.cell_sums import LabelCountSums
from .._counts.scoring.cells import Cells
from .._counts.scoring.scorecard import BATCH, Scorecard
from .._counts.state import SEGMENT
from .._definitions.dominance import DOMINANCE, error_tally, verdict
from .._definitions.sums import Rows


def multiclass_dominance(cells: Cells) -> pl.Series:
    truth, baseline, candidate = cells.codes
    rows = pl.DataFrame({SEGMENT: cells.segment, "truth": truth, "weight": cells.weight})
    tally = error_tally(Rows(pl.col("truth"), pl.col("pred")))
    errors = [
        rows.with_columns(pred=pred).select(
            SEGMENT, tally.key, (tally.condition * pl.col("weight")).alias(model)
        )
        for model, pred in (("mine", candidate), ("other", baseline))
    ]
    return _per_segment(cells, pl.concat(errors, how="diagonal").group_by(SEGMENT, "truth").sum())


def ordinal_dominance(card: Scorecard, cells: Cells) -> pl.Series:
    errors = []
    for segments, batch in cells.batches(card.parts_per_segment, BATCH):
        sides = (LabelCountSums(batch, card.grid, model).arrays("ordinal") for model in (2, 1))
        mine, other = (np.vstack([side.fp, side.fn, np.zeros(batch.segments)]) for side in sides)
        segment = np.indices(mine.shape)[1].ravel() + segments.start
        errors.append(
            pl.DataFrame({SEGMENT: segment, "mine": mine.ravel(), "other": other.ravel()})
        )
    return _per_segment(cells, pl.concat(errors)) if errors else pl.Series(dtype=DOMINANCE)


def _per_segment(cells: Cells, errors: pl.DataFrame) -> pl.Series:
    found = errors.filter(pl.col(SEGMENT).is_in(np.unique(cells.segment).tolist())).group_by(
        SEGMENT
    )
    judged = found.agg(dominance=verdict((pl.col("mine"), pl.col("other"))))
    every = pl.DataFrame({SEGMENT: np.arange(cells.segments)})
    return every.join(judged, SEGMENT, "left", maintain_order="left")["dominance"]
