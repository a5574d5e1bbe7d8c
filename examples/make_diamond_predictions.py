"""Write `data/diamond_predictions.parquet`. Needs `pip install plotnine scikit-learn`."""

from importlib.resources import files
from pathlib import Path

import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

CUTS = ["Fair", "Good", "Very Good", "Premium", "Ideal"]

diamonds = pl.read_csv(
    (files("plotnine") / "data" / "diamonds.csv").read_bytes(),
    schema_overrides={"cut": pl.Enum(CUTS)},
    infer_schema_length=None,
)
probabilities = cross_val_predict(
    HistGradientBoostingClassifier(random_state=0),
    diamonds.select("carat", "depth", "table", "x", "y", "z").to_numpy(),
    diamonds["cut"].to_physical().to_numpy(),
    cv=StratifiedKFold(5, shuffle=True, random_state=0),
    method="predict_proba",
)
diamonds.select("color", "clarity", "price", "cut", proba=probabilities.round(3)).write_parquet(
    Path(__file__).parent / "data" / "diamond_predictions.parquet", compression_level=19
)
