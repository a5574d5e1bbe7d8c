"""Probabilities, label sets and cut-offs, against peers looped over segments.

Every side starts from the same Parquet file.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn import metrics as sk

import polars_aggmetrics as am

from .data import Data
from .harness import agree, alone, race, report, timed
from .workload import per_segment

CUTOFFS = np.arange(100) / 100
OURS = {
    "ranked": lambda: am.ranked_probability_score("pred", "truth"),
    "indicators": lambda: am.f1("pred", "truth", task="multilabel"),
    "sets": lambda: am.f1("pred", "truth", task="multilabel", labels=range(20)),
    "sweep": lambda: am.sweep("pred", "truth", CUTOFFS, ["precision", "recall"]),
}


def ours(kind: str, path: str, copies: int = 1) -> pl.Series:
    return per_segment([path] * copies, OURS[kind]()).sort("seg")[:, 1]


def looped(path: str, score: Callable[[np.ndarray, np.ndarray], Any]) -> list[Any]:
    segments = sorted(pl.read_parquet(path).partition_by("seg", as_dict=True).items())
    return [score(rows["truth"].to_numpy(), rows["pred"].to_numpy()) for _, rows in segments]


def ranked_with_numpy(y: np.ndarray, proba: np.ndarray) -> float:
    return ((proba.cumsum(1)[:, :-1] - (y[:, None] <= np.arange(5))) ** 2).mean()


def run(data: Data) -> None:
    rng, rows = np.random.default_rng(0), data.size(5_000_000)
    segment = rng.integers(0, data.size(1_000), rows)

    def written(kind: str, truth: Any, pred: Any) -> str:
        path = str(data.folder / f"{kind}.parquet")
        pl.DataFrame({"seg": segment, "truth": truth, "pred": pred}).write_parquet(path)
        return path

    path = written("ranked", rng.integers(0, 6, rows), rng.dirichlet(np.ones(6), rows))
    took = race(3, ours=lambda: ours("ranked", path), numpy=lambda: looped(path, ranked_with_numpy))
    report("ranked probability score", took["numpy"] / took["ours"], "x faster than NumPy")
    agree("NumPy", ours("ranked", path), looped(path, ranked_with_numpy))
    _memory("ranked", path)

    tags = rng.random((rows, 20), np.float32) < 0.15
    sides = [pl.Series(tags), pl.Series(tags ^ (rng.random((rows, 20), np.float32) < 0.05))]
    paths = {"indicators": written("indicators", *sides)}
    as_sets = pl.element().arg_true().cast(pl.Int8)
    paths["sets"] = written("sets", *(side.arr.to_list().list.eval(as_sets) for side in sides))
    seconds, theirs = timed(
        lambda: looped(paths["indicators"], lambda y, p: sk.f1_score(y, p, average="macro"))
    )
    for kind, file in paths.items():
        took = race(3, ours=lambda kind=kind, file=file: ours(kind, file))
        report(f"20-label macro F1, {kind}", seconds / took["ours"], "x faster than sklearn")
        agree("scikit-learn", ours(kind, file), theirs)
        _memory(kind, file)
    _eager_sets(pl.read_parquet(paths["sets"], n_rows=rows // 10))

    score = rng.random(rows)
    path = written("sweep", rng.random(rows) < score, score)
    took = race(
        3, ours=lambda: ours("sweep", path), sklearn=lambda: looped(path, sk.precision_recall_curve)
    )
    report("100-point sweep", took["sklearn"] / took["ours"], "x faster than sklearn")
    curves = looped(path, sk.precision_recall_curve)
    at_cutoffs = [precision[np.searchsorted(edges, CUTOFFS)] for precision, _, edges in curves]
    agree("scikit-learn", ours("sweep", path).explode().struct["precision"], np.ravel(at_cutoffs))


def _eager_sets(frame: pl.DataFrame) -> None:
    for kind, weight in (("plain", None), ("weighted", "seg")):
        f1 = am.f1("pred", "truth", task="multilabel", labels=range(20), weight=weight)
        took = race(
            1,
            lazy=lambda f1=f1: frame.lazy().group_by("seg").agg(f1).collect(),
            eager=lambda f1=f1: frame.group_by("seg").agg(f1),
        )
        report(f"20-label macro F1, {kind} sets, eager", took["eager"] / took["lazy"], "x lazy")


def _memory(kind: str, path: str) -> None:
    (_, once), (_, fourfold) = (alone(ours, kind, path, copies) for copies in (2, 8))
    report(f"{kind}: 40M rows ({fourfold:.0f} MB)", fourfold / once, "x the peak of 10M")
