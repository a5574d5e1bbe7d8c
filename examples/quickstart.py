"""Score a model that grades the cut of diamonds, by colour, with each stone's price at stake."""

from pathlib import Path

import polars as pl

import polars_aggmetrics as am

CUTS = ["Fair", "Good", "Very Good", "Premium", "Ideal"]

# Suppose each grade too high costs 6% of the price in refunds, and each too low 2% in discounts.
costs = am.CostMatrix.asymmetric(CUTS, over=0.06, under=0.02)

stones = pl.scan_parquet(Path(__file__).parent / "data" / "diamond_predictions.parquet")
stones = stones.with_columns(
    likeliest=pl.col("proba").agg.argmax(CUTS), cheapest=pl.col("proba").agg.decide(costs)
)

likeliest = pl.col("likeliest")
scorecard = stones.group_by("color").agg(
    stones=likeliest.agg.n_scored("cut"),
    accuracy=likeliest.agg.accuracy("cut"),
    mae=likeliest.agg.mae("cut"),
    macro_f1=likeliest.agg.f1("cut"),
    ordinal_recall=likeliest.agg.recall("cut", task="ordinal"),
    cost_per_stone=likeliest.agg.mean_cost("cut", costs, stake="price"),
)
bills = (
    stones.group_by("color")
    .agg(pl.col("likeliest", "cheapest").agg.cost("cut", costs, stake="price"))
    .with_columns(saved=pl.col("likeliest_cost") - pl.col("cheapest_cost"))
    .sort("color")
    .collect()
)

with pl.Config(
    tbl_formatting="ASCII_MARKDOWN",
    tbl_hide_column_data_types=True,
    tbl_hide_dataframe_shape=True,
    tbl_cell_numeric_alignment="RIGHT",
    thousands_separator=",",
    tbl_width_chars=100,
):
    with pl.Config(float_precision=3):
        print("Predicting the likeliest grade:", scorecard.sort("color").collect(), sep="\n\n")
    with pl.Config(float_precision=0):
        print("\nIn dollars, against the grade of least expected cost:", bills, sep="\n\n")

saved, before = bills["saved"].sum(), bills["likeliest_cost"].sum()
print(f"\nDeciding by least expected cost saves ${saved:,.0f} ({saved / before:.0%}).")
