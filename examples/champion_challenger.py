"""Should a challenger replace the champion? Intervals, comparison, slices, change, diagnostics.

The champion predicts each diamond's likeliest cut. The challenger decides by least expected cost,
but a simulated bug keeps it from ever saying "Ideal" for stones of colour J.
"""

from pathlib import Path

import polars as pl

import polars_aggmetrics as am

CUTS = ["Fair", "Good", "Very Good", "Premium", "Ideal"]
costs = am.CostMatrix.asymmetric(CUTS, over=0.06, under=0.02)

cheapest = am.decide("proba", costs)
bugged = (pl.col("color") == "J") & (cheapest == "Ideal")
stones = pl.read_parquet(Path(__file__).parent / "data" / "diamond_predictions.parquet")
stones = stones.with_columns(
    champion=am.argmax("proba", CUTS),
    challenger=pl.when(bugged).then(pl.lit("Good", pl.Enum(CUTS))).otherwise(cheapest),
)
models = {"baseline": "champion", "candidate": "challenger"}


def challenger_counts(rows: pl.DataFrame) -> am.Counts:
    return am.count(rows, truth="cut", pred="challenger", by=["color", "clarity"], stake="price")


def show(title: str, table: pl.DataFrame) -> None:
    options = {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True}
    with pl.Config(float_precision=3, fmt_str_lengths=200, tbl_width_chars=120, **options):
        print(f"\n{title}\n{table}")


counts = challenger_counts(stones)
by_colour = counts.rollup("color")
show("1. How sure is each cost?", by_colour.score("mean_cost", costs=costs, ci=0.95))

paired = am.compare(
    stones, truth="cut", **models, metrics=["mean_cost"], by="color", costs=costs, stake="price"
)
show("2. Is it cheaper?", paired.select("color", "difference", "low", "high", "verdict"))
show("   What moved, before any truth is in?", am.flips(stones, **models))

show("3. Where are its grades worst?", counts.slices("mae").drop("color", "clarity").head(3))

show("4. At the same mix of cuts", by_colour.under_prior("pooled").score("accuracy"))
dear, cheap = (
    challenger_counts(stones.filter(price)).rollup()
    for price in (pl.col("price") >= 5000, pl.col("price") < 5000)
)
show("   Why does accuracy differ on dear stones?", dear.explain_change(cheap, "accuracy"))

show("5. What should we doubt?", by_colour.diagnose(costs=costs).select("color", "code", "message"))
