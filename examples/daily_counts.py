"""Keep one small file of counts per day, and score a month from those alone.

The diamonds stand in for a month of logs: each stone is dealt to a day of March.
"""

import tempfile
from pathlib import Path

import polars as pl

import polars_aggmetrics as am

CUTS = ["Fair", "Good", "Very Good", "Premium", "Ideal"]
costs = am.CostMatrix.asymmetric(CUTS, over=0.06, under=0.02)

month = pl.read_parquet(Path(__file__).parent / "data" / "diamond_predictions.parquet")
month = month.with_columns(
    day=pl.date(2026, 3, pl.int_range(pl.len()) % 31 + 1), pred=am.argmax("proba", CUTS)
)

with tempfile.TemporaryDirectory() as folder:
    # The nightly job: read the day's log once, and keep only its counts.
    for (day,), log in month.group_by("day"):
        counts = am.count(log, truth="cut", pred="pred", by=["day", "color"], stake="price")
        counts.write_parquet(Path(folder, f"{day}.parquet"))

    # Any time later, without the logs.
    march = am.Counts.read_parquet(f"{folder}/2026-03-*.parquet")

metrics = ["accuracy", "quadratic_kappa", "mean_cost"]
print(march.rollup())
print("\nThe month by colour", march.rollup("color").score(metrics, costs=costs), sep="\n")
weeks = march.rollup("day").rolling("day", "7d").score(metrics, costs=costs)
print("\nThe last trailing weeks", weeks.tail(3), sep="\n")
