"""Counts as series through time, and which of their periods still wait for labels."""

from __future__ import annotations

from dataclasses import replace

import polars as pl
from scipy import special

from ..._counts.count_table import CountTable
from ..._counts.state import BLOCK, ROWS, SEGMENT, TRUTH
from ..._definitions.errors import AggMetricsError

_FAR_SHORT, _JUST_SHORT = 0.9, 0.98
"""Of the usual labelled share: too little in any period, and too little in the latest ones."""
_CHANCE = 0.001


def check_time(table: CountTable, key: str) -> None:
    table.check_keys([key])
    dtype = table.frame.schema[key]
    if not (dtype.is_numeric() or isinstance(dtype, pl.Date | pl.Datetime)):
        raise AggMetricsError(
            f"A trend needs a date, time or number as its key; {key!r} is {dtype}. Text becomes a "
            f"date with `am.period`."
        )


def without_lone_clusters(table: CountTable) -> CountTable:
    """A day that is its own cluster has no other to be resampled with, so its rows stand alone."""
    if not table.state.clustered or table.multilabel:
        return table
    block = pl.when(pl.col(BLOCK).n_unique().over(table.keys) > 1).then(BLOCK)
    return replace(table, frame=table.frame.with_columns(block))


def timeline(table: CountTable, key: str) -> pl.DataFrame:
    """A row per segment of the table, by series and then by time.

    The columns are `SEGMENT`, the `series`, the `time` in usual steps, the `labelled` share, the
    `usual` one, and whether labels are `arriving`.
    """
    others = [name for name in table.keys if name != key]
    sizes = (
        table.numbered.filter(table.whole_rows)
        .group_by(SEGMENT)
        .agg(rows=pl.sum(ROWS), known=pl.col(ROWS).filter(pl.col(TRUTH).is_not_null()).sum())
    )
    time = pl.col(key).to_physical().cast(pl.Float64).fill_nan(None)
    periods = (
        table.segments.sort(*others, key, nulls_last=True)
        .select(pl.col(SEGMENT), series=pl.struct(others).rle_id() if others else 0, time=time)
        .join(sizes, SEGMENT, "left", maintain_order="left")
    )
    pooled = periods.group_by("time").agg(pl.sum("rows", "known"), series=0).sort("time")
    pooled = _with_arrivals(pooled.drop_nulls("time"))
    step = pooled["time"].diff().quantile(0.5, "lower") or 1

    # A small segment cannot show by itself that it is short, when the whole period can.
    late = pl.col("time").is_in(pooled.filter("still_arriving")["time"].implode())
    has_gaps = pl.col("known") < pl.col("rows")
    return _with_arrivals(periods).with_columns(
        time=pl.col("time") / step,
        arriving=(pl.col("arriving") | (late & has_gaps)).fill_null(False),
    )


def _with_arrivals(periods: pl.DataFrame) -> pl.DataFrame:
    """Some rows never get a label, so a period is held against what is usual for its series."""
    share = pl.col("known") / pl.col("rows")
    periods = periods.with_columns(
        labelled=share, usual=share.fill_nan(None).quantile(0.75, "higher").over("series")
    )
    known, rows, usual = (periods[name].to_numpy() for name in ("known", "rows", "usual"))
    far, just = (
        pl.lit(pl.Series(special.betainc(rows - known, known + 1, 1 - part * usual) < _CHANCE))
        for part in (_FAR_SHORT, _JUST_SHORT)
    )
    # A period with no time stands last, and must not end the run of the latest ones.
    in_run = (pl.col("just") | pl.col("time").is_null()).cast(pl.Int8)
    latest = in_run.cum_min(reverse=True).over("series") == 1
    return periods.with_columns(far=far, just=just).with_columns(
        still_arriving=latest, arriving=latest | pl.col("far")
    )
