"""The eight-metric scorecard as other tools compute it. Each gives one row per segment."""

from collections.abc import Callable, Sequence

import duckdb
import numpy as np
import polars as pl
from aggmetrics import IndicatorMatrix
from sklearn import metrics as sk

from .workload import costs_for

PRICES = costs_for(range(6)).to_numpy()
STEPS = abs(np.subtract.outer(np.arange(6), np.arange(6)))


def read_codes(path: str, labels: Sequence[object]) -> pl.DataFrame:
    frame = pl.read_parquet(path)
    if isinstance(labels[0], str):
        both = pl.col("truth", "pred")
        return frame.with_columns(both.cast(pl.Enum(labels)).to_physical().cast(pl.Int64))
    return frame


def looped(
    path: str, labels: Sequence[object], score: Callable[[np.ndarray, np.ndarray], list[float]]
) -> np.ndarray:
    segments = read_codes(path, labels).partition_by("seg", as_dict=True)
    return np.array(
        [
            score(rows["truth"].to_numpy(), rows["pred"].to_numpy())
            for _, rows in sorted(segments.items())
        ]
    )


def with_aggmetrics(y: np.ndarray, p: np.ndarray) -> list[float]:
    classes = IndicatorMatrix(y, p, "multiclass", n_classes=6)
    return [
        classes.accuracy(),
        classes.cost(STEPS) / len(y),
        classes.cost(PRICES) / len(y),
        *(classes.compute(name, "macro") for name in ("f1", "recall", "precision", "mcc")),
        IndicatorMatrix(y, p, "ordinal", n_classes=6).compute("recall", "macro"),
    ]


def with_sklearn(y: np.ndarray, p: np.ndarray) -> list[float]:
    precision, recall, f1, _ = sk.precision_recall_fscore_support(y, p, average="macro")
    return [
        sk.accuracy_score(y, p),
        sk.mean_absolute_error(y, p),
        (sk.confusion_matrix(y, p, labels=range(6)) * PRICES).sum() / len(y),
        f1,
        recall,
        precision,
        sklearn_macro_mcc(y, p),
        sklearn_ordinal_recall(y, p),
    ]


def sklearn_macro_mcc(y: np.ndarray, p: np.ndarray) -> float:
    return np.mean([sk.matthews_corrcoef(y == label, p == label) for label in range(6)])


def sklearn_ordinal_recall(y: np.ndarray, p: np.ndarray) -> float:
    return sk.recall_score(y[:, None] > np.arange(5), p[:, None] > np.arange(5), average="macro")


def duckdb_count(path: str) -> pl.DataFrame:
    query = "select seg, truth, pred, count(*) as n from read_parquet(?) group by all"
    return duckdb.sql(query, params=[path]).pl()


def with_duckdb(path: str, labels: Sequence[object]) -> np.ndarray:
    codes = pl.col("truth", "pred").replace_strict(list(labels), range(6))
    counted = duckdb_count(path).with_columns(codes)
    return _from_cells(counted, counted["n"].to_numpy())


def with_bincount(path: str, labels: Sequence[object]) -> np.ndarray:
    return _from_cells(read_codes(path, labels), None)


def _from_cells(frame: pl.DataFrame, counts: np.ndarray | None) -> np.ndarray:
    seg, y, p = (frame[name].to_numpy() for name in ("seg", "truth", "pred"))
    cells = np.bincount(seg * 36 + y * 6 + p, counts, (seg.max() + 1) * 36).reshape(-1, 6, 6) * 1.0
    n, true, predicted = cells.sum((1, 2)), cells.sum(2), cells.sum(1)
    tp, total = cells.diagonal(0, 1, 2), n[:, None]
    spread = true * predicted * (total - true) * (total - predicted)
    above = [cells[:, k:, k:].sum((1, 2)) / cells[:, k:].sum((1, 2)) for k in range(1, 6)]
    means = [(cells * loss).sum((1, 2)) / n for loss in (np.eye(6), STEPS, PRICES)]
    parts = [2 * tp / (true + predicted), tp / true, tp / predicted]
    parts.append((tp * total - true * predicted) / np.sqrt(spread))
    return np.column_stack([*means, *(part.mean(1) for part in parts), np.mean(above, 0)])
