"""The stored form of counts: plain Parquet with a description in its metadata.

Every version that was ever released must stay readable. The manual describes the format.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import as_scale, found_scale
from .atomic import replacing
from .counting import as_labels
from .paths import PathLike, Paths, StorageOptions, is_url, list_files, reading
from .pooling import merge
from .table import (
    CROSS,
    LABEL,
    PRED,
    ROWS,
    STAKE,
    STAKE_SQ,
    TRUTH,
    WEIGHT,
    WEIGHT_SQ,
    CountTable,
    seen_scale,
)

METADATA_KEY = "polars_aggmetrics"
VERSION = 1


def write(table: CountTable, path: PathLike, storage_options: StorageOptions) -> None:
    description = {
        "format": "counts",
        "version": VERSION,
        "task": "multilabel" if table.multilabel else "multiclass",
        "keys": table.keys,
        "labels": table.scale.labels,
        "declared": table.declared,
        "weighted": table.weighted,
        "staked": table.staked,
        "window": table.window,
    }
    metadata = {METADATA_KEY: json.dumps(description)}
    frame = table.in_order()
    if is_url(url := os.fspath(path)):  # an object store shows an object only once it is whole
        frame.write_parquet(url, metadata=metadata, storage_options=storage_options)
        return
    with replacing(path) as draft:
        frame.write_parquet(draft, metadata=metadata)


def read(paths: Paths, storage_options: StorageOptions) -> CountTable:
    files = list_files(paths, storage_options)
    tables = [_read_file(path, storage_options) for path in files]
    try:
        return merge(tables)
    except AggMetricsError:
        for path, table in zip(files[1:], tables[1:], strict=True):
            try:
                merge([tables[0], table])
            except AggMetricsError as error:
                raise AggMetricsError(f"{path!r} does not go with {files[0]!r}. {error}") from None
        raise


def description_of(path: str, storage_options: StorageOptions = None) -> str | None:
    """The file's description, if it is one of ours."""
    with reading(path):
        if is_url(path):
            return pl.read_parquet_metadata(path, storage_options=storage_options).get(METADATA_KEY)
        with Path(path).open("rb") as file:  # by name, `[` would be read as a glob
            return pl.read_parquet_metadata(file).get(METADATA_KEY)


def _read_file(path: str, storage_options: StorageOptions) -> CountTable:
    text = description_of(path, storage_options)
    if text is None:
        raise AggMetricsError(
            f"{path!r} is Parquet but not stored counts: it has no {METADATA_KEY!r} metadata. "
            "Count a prediction log with `am.count`, or a table of counts with `Counts.from_frame`."
        )
    with reading(path):
        frame = pl.read_parquet(
            path, glob=False, hive_partitioning=False, storage_options=storage_options
        )
    try:
        description = json.loads(text)
        version = description["version"]
        if description["format"] == "counts" and version == VERSION:
            return _checked(frame, description)
    except (ValueError, KeyError, TypeError) as error:
        raise AggMetricsError(f"{path!r} holds damaged counts ({error}).") from error
    raise AggMetricsError(
        f"{path!r} is in version {version} of the {description['format']!r} format; this release "
        f"reads counts up to version {VERSION}. Upgrade polars_aggmetrics."
    )


def _checked(frame: pl.DataFrame, description: dict[str, Any]) -> CountTable:
    keys, labels, declared = (
        tuple(description["keys"]),
        description["labels"],
        description["declared"],
    )
    sums = [ROWS]
    sums += [WEIGHT, WEIGHT_SQ] if description["weighted"] else []
    sums += [STAKE, STAKE_SQ, CROSS] if description["staked"] else []
    label = [LABEL] if description.get("task") == "multilabel" else []
    expected = [*keys, *label, TRUTH, PRED, *sums]
    if sorted(frame.columns) != sorted(expected):
        raise ValueError(f"its columns are {frame.columns}, not {expected}")
    for name in sums:
        values = frame[name]
        if values.dtype != (pl.Int64 if name == ROWS else pl.Float64):
            raise ValueError(f"{name} has dtype {values.dtype}")
        if values.has_nulls() or (values < 0).any():
            raise ValueError(f"{name} has null or negative values")
    scale = as_scale(labels) if declared else found_scale(labels)
    table = CountTable(frame.select(expected), keys, scale, declared, description["window"])
    sides = table.label_columns
    frame = as_labels(table.frame, {name: name for name in sides}, scale if declared else None)
    if strays := set(seen_scale(frame, sides, "the file").labels) - set(scale.labels):
        raise ValueError(f"its labels lack {sorted(strays)}")
    return table.with_cells(frame, keys)
