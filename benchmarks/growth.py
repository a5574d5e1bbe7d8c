"""Time and peak memory along each axis of a job, at a usual size and at ten times that."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_aggmetrics as am

from .data import Data
from .harness import alone, report

NAMES = {"truth": "y", "pred": "p"}


def _log(rows: int, classes: int, **keys: int) -> pl.DataFrame:
    rng, sizes = np.random.default_rng(0), {"y": classes, "p": classes, **keys}
    return pl.DataFrame({name: rng.integers(0, size, rows) for name, size in sizes.items()})


def columns(size: int, folder: Path) -> Callable[[], object]:
    _log(5, 2, **{f"unused_{k}": 9 for k in range(size)}).write_csv(folder / "log.csv")
    return partial(am.count, folder, **NAMES)


def files(size: int, folder: Path) -> Callable[[], object]:
    for number in range(size):
        (folder / f"{number}.csv").write_text("y,p\n0,1\n1,1\n")
    return partial(am.count, folder, **NAMES)


def labels(size: int, folder: Path) -> Callable[[], object]:
    row = pl.DataFrame({"y": [list(range(size))], "p": [[0]]})
    return partial(am.count, row, **NAMES, task="multilabel")


def window(size: int, folder: Path) -> Callable[[], object]:
    counts = am.count(_log(2_000_000, 5, store=100, day=365), **NAMES, by=["store", "day"])
    return partial(counts.rolling, "day", size)


def keys(size: int, folder: Path) -> Callable[[], object]:
    by = {f"key_{k}": 3 for k in range(size)}
    return partial(am.count(_log(2_000, 2, **by), **NAMES, by=list(by)).slices, "accuracy")


def metrics(size: int, folder: Path) -> Callable[[], object]:
    counts = am.count(_log(200_000, 1_000, seg=20), **NAMES, by="seg")
    return partial(counts.score, [f"recall[{k}]" for k in range(size)])


def run(data: Data) -> None:
    usual = {columns: 500, files: 300, labels: 1_000, window: 9, keys: 2, metrics: 100}
    for axis, size in usual.items():
        for scaled in (data.size(size), data.size(10 * size)):
            folder = data.folder / f"{axis.__name__}-{scaled}-{size}"
            folder.mkdir(exist_ok=True)
            seconds, peak = alone(axis, scaled, folder, prepares=True)
            report(f"{axis.__name__}: {scaled:,} ({seconds:.3f} s)", peak, "MB peak")
