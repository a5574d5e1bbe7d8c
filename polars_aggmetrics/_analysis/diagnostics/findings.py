"""The diagnostic codes, and one finding."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

SEVERITY = pl.Enum(["info", "warning"])
CODES = {
    "too_few_rows": "warning",
    "too_few_clusters": "warning",
    "low_coverage": "warning",
    "uneven_coverage": "warning",
    "no_chance": "warning",
    "labels_not_random": "warning",
    "no_shared_labels": "warning",
    "never_predicted": "warning",
    "no_better_than_constant": "warning",
    "coarse_bins": "warning",
    "undefined_parts": "info",
    "micro_is_accuracy": "info",
    "micro_outside_parts": "warning",
    "inflated_floor": "warning",
    "constant_optimum": "warning",
    "wrong_direction": "warning",
}
"""Each code with its severity, in the order in which a segment's findings are listed."""


class Diagnostic(NamedTuple):
    segment: int
    code: str
    message: str
    value: float
