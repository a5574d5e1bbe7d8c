"""Which segments matter most."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from .._counts.scoring.scorecard import Scorecard


def worst_segments(card: Scorecard, most: int) -> Sequence[int]:
    """The segments that lose most against the pooled value of the first metric, by their size."""
    table, metric = card.table, card.metrics[0]
    if table.segments.height <= most:
        return range(table.segments.height)
    loss = pl.Series(card.estimates[0] * (-1 if metric.greater_is_better else 1), nan_to_null=True)
    frame = pl.DataFrame({"loss": loss, "n": table.sizes["n"]})
    rows = pl.lit(1) if metric.is_total else pl.col("n") * pl.col("loss").is_not_null()
    excess = (pl.col("loss") - (pl.col("loss") * rows).sum() / rows.sum()) * rows
    return (
        frame.select(excess.arg_sort(descending=True, nulls_last=True).head(most))
        .to_series()
        .to_list()
    )
