"""The command line against the same work from Python, and the time to import the package."""

import os
import re
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import polars as pl

import polars_aggmetrics as am

from .data import Data, copies_of
from .harness import agree, alone, race, report
from .workload import EIGHT

SCRIPT = f"""
import sys, polars_aggmetrics as am
counts = am.count(sys.argv[1], truth="truth", pred="pred", by="seg", labels=range(6))
costs = am.CostMatrix.asymmetric(range(6), over=3, under=1)
print(counts.score({EIGHT}, costs=costs).write_csv(), end="")
"""
FLAGS = "--truth truth --pred pred --by seg --labels 0,1,2,3,4,5 --over 3 --under 1 --format csv"


def arguments(source: object) -> list[str]:
    return ["score", str(source), *FLAGS.split(), *(f"--metric={name}" for name in EIGHT)]


def python(*words: str) -> subprocess.CompletedProcess[bytes]:
    cached = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.run([sys.executable, *words], capture_output=True, check=True, env=cached)


def in_process(source: Path) -> None:
    from polars_aggmetrics._cli.commands import app

    app([*arguments(source), "--output", os.devnull], standalone_mode=False)


def run(data: Data) -> None:
    folder = copies_of(data.log(), data.folder / "parquet", 10)
    jobs = {
        "python": lambda: python("-c", SCRIPT, str(folder)).stdout,
        "command": lambda: python("-m", "polars_aggmetrics", *arguments(folder)).stdout,
    }
    took = race(5, **jobs)
    report("score, 100M rows", took["command"] / took["python"], "x Python")
    agree("Python", *(pl.read_csv(job()) for job in jobs.values()))
    report("score, 100M rows", alone(in_process, folder)[1], "MB peak")

    pl.scan_parquet(data.log()).sink_csv(text := data.folder / "log.csv")
    for number in (1, 4):
        seconds, peak = alone(
            in_process, copies_of(str(text), data.folder / f"csv{number}", number)
        )
        report(f"score, {number}0M rows of CSV ({seconds:.0f} s)", peak, "MB peak")

    rows = pl.scan_parquet(data.log()).head(data.size(5_000_000))
    for form, sink, scan in (
        ("csv", rows.sink_csv, pl.scan_csv),
        ("jsonl", rows.sink_ndjson, pl.scan_ndjson),
    ):
        sink(path := data.folder / f"clean.{form}")
        took = race(
            5,
            polars=scan(path).group_by("seg", "truth", "pred").len().collect,
            ours=partial(am.count, path, truth="truth", pred="pred", by="seg"),
        )
        report(f"count 5M rows of {form}", took["ours"] / took["polars"], "x Polars' group-by")
    rows.head(1_000).sink_csv(text)
    took = race(
        imports=lambda: python("-c", "import polars, numpy"),
        command=lambda: python("-m", "polars_aggmetrics", *arguments(text)),
    )
    report("score, 1,000 rows", took["command"] / took["imports"], "x Polars and NumPy's import")

    ratios = []
    for _ in range(9):
        times = python("-X", "importtime", "-c", "import polars, polars_aggmetrics").stderr.decode()
        theirs, ours = (
            int(t) for t in re.findall(r"(\d+) \| polars(?:_aggmetrics)?$", times, re.M)
        )
        ratios.append(ours / theirs)
    report("import", statistics.median(ratios), "x Polars' import")
