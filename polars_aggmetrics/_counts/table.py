"""Pickles of counts from release 0.1 call this name, with no state."""

from typing import Any

import polars as pl

from . import count_table
from .state import LABEL, STAKE, WEIGHT, State


def CountTable(frame: pl.DataFrame, *rest: Any) -> count_table.CountTable:
    kind: Any = "multilabel" if LABEL in frame else "single-label"
    return count_table.CountTable(State(kind, WEIGHT in frame, STAKE in frame), frame, *rest)
