"""Hive partitions: `key=value` folders as columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from urllib.parse import unquote

import polars as pl

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions_of(folders: Iterable[str]) -> dict[str, str | None]:
    pairs = (folder.split("=") for folder in folders if folder.count("=") == 1)
    return {
        unquote(key): None if value in ("", _HIVE_NULL) else unquote(value) for key, value in pairs
    }


def typed_partition(texts: Sequence[str | None]) -> pl.Series:
    """One key's values as numbers, Booleans or times, if that keeps different texts apart."""
    text = pl.Series(texts, dtype=pl.String)
    floats = text.cast(pl.Float64, strict=False)
    for typed in (
        text.cast(pl.Int64, strict=False),
        floats.set(floats.cast(pl.String).ne_missing(text), None),  # 1.10 is a version
        text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None),
        text.str.to_date("%Y-%m-%d", strict=False),
        text.str.replace("T", " ").str.to_datetime(
            "%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False
        ),
    ):
        if typed.null_count() == text.null_count() and typed.n_unique() == text.n_unique():
            return typed
    return text
