"""Frames and comparisons that many tests share."""

import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import polars_aggmetrics as am

ROOT = Path(__file__).resolve().parents[1]
MODES = ["eager", "lazy", "eager_group", "lazy_group", "over", "dynamic", "rolling"]
AVERAGES = ["macro", "weighted", "micro", "exemplar"]
CONVENTIONS = ["exclude", "zero", "one", "null"]
MEASURES = [
    *["recall", "specificity", "fnr", "fpr", "precision", "npv", "fdr", "for", "f1", "f2", "f0.5"],
    *["jaccard", "label_accuracy", "error_rate", "balanced_accuracy", "gmean", "informedness"],
    *["markedness", "mcc", "kappa", "fowlkes_mallows"],
]
P = pl.col("p")


def evaluate(mode, frame, expr):
    """The value of one aggregate, or a list of values for a list of them."""
    many = isinstance(expr, list)
    named = [each.alias(f"out{i}") for i, each in enumerate(expr if many else [expr])]
    keyed = frame.with_columns(_key=pl.lit(0, pl.Int64))
    if mode == "eager":
        out = frame.select(named)
    elif mode == "lazy":
        out = frame.lazy().select(named).collect()
    elif mode == "eager_group":
        out = keyed.group_by("_key").agg(named)
    elif mode == "lazy_group":
        out = keyed.lazy().group_by("_key").agg(named).collect()
    elif mode == "over":
        out = keyed.lazy().with_columns(each.over("_key") for each in named).collect()
    elif mode == "dynamic":
        out = keyed.lazy().group_by_dynamic("_key", every="1i").agg(named).collect()
    else:
        out = keyed.rolling("_key", period="1i").agg(named)
    assert out.height == (frame.height if mode in ("over", "rolling") else 1)
    values = [out[f"out{i}"].to_list()[-1] for i in range(len(named))]
    return values if many else values[0]


def close(expected, tolerance=1e-12):
    """Equal to within the tolerance. An oracle's NaN must be our null."""
    if isinstance(expected, list):
        return [close(each, tolerance) for each in expected]
    if expected is None or math.isnan(expected):
        return None
    return pytest.approx(float(expected), rel=tolerance, abs=tolerance)


def oracle(matrix, measure, average, undefined):
    value = matrix.compute(measure, average, convention=undefined.replace("null", "nan"))
    if average == "micro" and np.isnan(value):  # aggmetrics applies no convention here
        return {"zero": 0, "one": 1}.get(undefined)
    return value


def random_log(seed, rows=60, classes=4, segments=3):
    """Skewed classes, so that some are absent or never predicted."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 0.6)))
    guess = rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 0.6)))
    return pl.DataFrame(
        {
            "g": rng.integers(0, segments, rows),
            "y": truth,
            "p": np.where(rng.random(rows) < rng.random(), truth, guess),
            "w": rng.gamma(2, size=rows),
            "times": rng.integers(0, 4, rows),
            "s": rng.gamma(2, 10, size=rows),
        }
    )


def every_metric(labels, costs, **common):
    """One expression for each scalar method, by a name of its own."""
    agg, options = P.agg, {"labels": labels, **common}
    plain = ["accuracy", "mae", "mse", "within", "over_rate", "under_rate", "n_scored"]
    found = {name: getattr(agg, name)("y", **options) for name in [*plain, "matthews_corrcoef"]}
    found |= {name: getattr(agg, name)("y", costs, **options) for name in ["cost", "mean_cost"]}
    found["macro_mae"] = agg.mae("y", average="macro", **options)
    for weighting in [None, "linear", "quadratic"]:
        found[f"{weighting}_kappa"] = agg.cohen_kappa("y", weighting=weighting, **options)
    for task in ["multiclass", "ordinal"] if labels is not None else ["multiclass"]:
        for average in AVERAGES:
            for name in ["f1", "specificity", "gmean"]:
                found[f"{task}_{average}_{name}"] = agg.measure(
                    "y", name, average=average, task=task, **options
                )
    return found


def count(frame, **options):
    return am.count(pl.DataFrame(frame), truth="y", pred="p", **options)


GRADES = ["low", "medium", "high"]


def graded_log(rows=3000):
    """Two models. The new one is cheaper overall, but never says "high" in the south."""
    rng, names = np.random.default_rng(0), pl.Series(GRADES)
    grade = rng.choice(3, rows, p=[0.5, 0.35, 0.15])
    region = rng.choice(["north", "south", "NA"], rows, p=[0.5, 0.2, 0.3])
    old, new = (np.where(rng.random(rows) < s, grade, rng.integers(0, 3, rows)) for s in (0.6, 0.9))
    new = np.where(region == "south", np.minimum(new, 1), new)
    proba = (np.eye(3)[new] * 0.5 + rng.dirichlet(np.ones(3), rows) * 0.5).round(3)
    columns = {"grade": names[grade], "old": names[old], "pred": names[new], "region": region}
    return pl.DataFrame(
        {**columns, "price": rng.gamma(2, 5, rows).round(2), "proba": proba}
    ).with_columns(day=pl.date(2026, 1, 5) + pl.duration(days=pl.int_range(rows) % 28))


ORDERED = ["mae", "macro_mae", "mse", "within_1", "over_rate", "under_rate"]
ORDERED += ["linear_kappa", "quadratic_kappa", "ordinal_macro_f1", "recall[>a]"]
