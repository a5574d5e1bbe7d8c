"""Run the named suites, or all of them: `python -m benchmarks [SUITE ...] [--scale 0.1]`."""

import argparse
import importlib
import os
import platform

import polars as pl

from .data import Data

SUITES = [
    "expressions",
    "counts",
    "analysis",
    "coverage",
    "verdicts",
    "models",
    "why",
    "labels",
    "scores",
    "policies",
    "weekly",
    "alarms",
    "job",
    "page",
    "predictions",
    "command",
    "growth",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
parser.add_argument("--scale", type=float, default=1, help="a factor on the sizes, for a quick try")
parser.add_argument("--seed", type=int, default=0, help="for the simulations' regimes and logs")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"unknown suite {unknown.pop()!r}")

print(f"Polars {pl.__version__}, Python {platform.python_version()}, {os.cpu_count()} cores")
with Data(arguments.scale, arguments.seed) as data:
    for suite in arguments.suites or SUITES:
        print(f"\n## {suite}")
        importlib.import_module(f"benchmarks.{suite}").run(data)
