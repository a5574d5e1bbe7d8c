"""Grade red wines with a random forest, and see what accuracy leaves out.

Data: P. Cortez, A. Cerdeira, F. Almeida, T. Matos and J. Reis (2009), Wine Quality, UCI Machine
Learning Repository, CC BY 4.0. Needs scikit-learn, and the `plot` extra for the charts.
"""

import argparse
import sys
import urllib.request
from pathlib import Path

import numpy as np
import polars as pl

import polars_aggmetrics as am

URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/wine-quality/winequality-red.csv"
GRADES = range(3, 9)
COSTS = am.CostMatrix.asymmetric(GRADES, over=3, under=1)
MODELS = ["argmax", "least_cost"]


def read_wines(path: Path | None) -> pl.DataFrame:
    try:
        if path is None:
            with urllib.request.urlopen(URL, timeout=30) as response:
                content = response.read()
        else:
            content = path.read_bytes()
    except OSError as error:
        sys.exit(
            f"Could not get the wine data ({error}).\nSave {URL} and pass its path:\n"
            "    python examples/wine_quality.py winequality-red.csv"
        )
    separator = ";" if b";" in content.partition(b"\n")[0] else ","
    wines = pl.read_csv(
        content, separator=separator, infer_schema_length=None, raise_if_empty=False
    )
    if not {"quality", "alcohol"} <= set(wines.columns):
        sys.exit(f"Expected the columns of {URL}, found {wines.columns}.")
    return wines


def predict(wines: pl.DataFrame) -> pl.DataFrame:
    """Out-of-fold probabilities for each grade."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    probabilities = cross_val_predict(
        RandomForestClassifier(300, random_state=0),
        wines.drop("quality").to_numpy(),
        wines["quality"].to_numpy(),
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
        method="predict_proba",
    )
    alcohol = pl.col("alcohol")
    strength = pl.when(alcohol < 10).then(pl.lit("light")).when(alcohol < 11.5)
    strength = strength.then(pl.lit("medium")).otherwise(pl.lit("strong"))
    return wines.select("quality", strength=strength, proba=probabilities)


def decide(predictions: pl.DataFrame) -> pl.DataFrame:
    proba = pl.col("proba")
    return predictions.with_columns(
        argmax=proba.agg.argmax(GRADES), least_cost=proba.agg.decide(COSTS)
    )


def analyse(wines: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Each step of the walk-through as a table, by its title."""
    both = wines.unpivot(MODELS, index=["quality", "strength"], variable_name="model")
    models, pred = both.group_by("model", maintain_order=True), pl.col("value").agg

    def parts(table: pl.Expr) -> pl.DataFrame:
        return models.agg(part=table).explode("part").unnest("part")

    classes = parts(pred.per_class("quality", ["recall"], labels=GRADES))
    thresholds = parts(pred.per_threshold("quality", ["recall"], labels=GRADES))
    return {
        "Accuracy": models.agg(accuracy=pred.accuracy("quality")),
        "How far off": models.agg(errors=pred.errors("quality")).unnest("errors"),
        "True and predicted per grade": classes.select(
            "model",
            "label",
            true=pl.col("tp") + pl.col("fn"),
            predicted=pl.col("tp") + pl.col("fp"),
        ).pivot("model", values="predicted"),
        "Recall per class": classes.pivot("model", index="label", values="recall"),
        "Recall per threshold": thresholds.pivot("model", index="above", values="recall"),
        "Macro recall": models.agg(
            multiclass=pred.recall("quality", labels=GRADES),
            ordinal=pred.recall("quality", task="ordinal", labels=GRADES),
        ),
        "Error rate, MAE and MSE are mean costs": models.agg(
            error_rate=pred.mean_cost("quality", am.CostMatrix.zero_one(GRADES)),
            mae=pred.mean_cost("quality", am.CostMatrix.absolute(GRADES)),
            mse=pred.mean_cost("quality", am.CostMatrix.squared(GRADES)),
        ),
        "Overrating at three times the price": models.agg(
            cost=pred.cost("quality", COSTS), mean_cost=pred.mean_cost("quality", COSTS)
        ),
        "Dominance of argmax": wines.select(
            am.dominance("argmax", "quality", "least_cost", task=task).alias(task)
            for task in ("multiclass", "ordinal")
        ),
        "Cost per segment": wines.group_by("strength")
        .agg(pl.col(MODELS).agg.cost("quality", COSTS))
        .sort("strength"),
    }


def repair(wines: pl.DataFrame) -> pl.DataFrame:
    """Held-out mean costs, for the probabilities as they are and as two common habits skew them."""
    chances = np.array(wines["proba"].to_list())
    counts = wines["quality"].value_counts().sort("quality")["count"]
    skews = {
        "as they are": chances,
        "overconfident": chances**3,
        "class-balanced": chances / counts.to_numpy(),
    }
    rows = []
    for skew, values in skews.items():
        log = wines.select("quality", proba=values / values.sum(1, keepdims=True))
        policy = am.fit_policy(log, truth="quality", proba="proba", costs=COSTS)
        cost = dict(policy.evaluation.select("rule", "value").rows())
        rows.append((skew, cost["default"], cost["plain"], cost["fitted"], policy.method))
    return pl.DataFrame(
        rows, ["probabilities", "argmax", "least_cost", "policy", "method"], orient="row"
    )


def draw(wines: pl.DataFrame, page: Path) -> None:
    """A row of charts for each way of deciding, in a page that needs no network."""
    rows = []
    for model in MODELS:
        plot = am.count(wines, truth="quality", pred=model, by="strength", labels=GRADES).plot
        charts = plot.grades() | plot.confusion() | plot.error_distance() | plot.thresholds()
        charts |= plot.segments("mean_cost", costs=COSTS)
        rows.append(
            charts.resolve_scale(color="independent", xOffset="independent").properties(title=model)
        )
    (rows[0] & rows[1]).save(page, inline=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", type=Path, help="winequality-red.csv; else downloaded")
    parser.add_argument("--charts", type=Path, default=Path("wine_charts.html"), help="their page")
    arguments = parser.parse_args()
    wines = decide(predict(read_wines(arguments.csv)))
    tables = analyse(wines) | {"A fitted policy repairs skewed probabilities": repair(wines)}
    with pl.Config(tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
        for title, table in tables.items():
            print(f"\n{title}\n{table}")
    try:
        draw(wines, arguments.charts)
        print(f"\nCharts: {arguments.charts}")
    except ImportError as error:
        print(f"\nNo charts. {error}")


if __name__ == "__main__":
    main()
