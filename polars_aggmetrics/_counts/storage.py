"""The stored form of counts: plain Parquet with a description in its metadata.

Every version that was ever released must stay readable. The manual describes the format.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import as_scale, found_scale
from .._definitions.wording import first_line
from .._io.atomic import replacing
from .._io.config import validated
from .._io.descriptions import METADATA_KEY, description_of
from .._io.log import Log, as_log, parquet_files
from .._io.paths import (
    READ_ERRORS,
    PathLike,
    Paths,
    StorageOptions,
    is_url,
    located,
    naming_the_file,
)
from .count_table import (
    CountTable,
    seen_scale,
)
from .pooling import merge
from .single_label import as_labels
from .state import BIN, MODEL, MODEL_KEY, PART, State


def write(table: CountTable, path: PathLike, storage_options: StorageOptions) -> None:
    metadata = {METADATA_KEY: json.dumps(_description(table))}
    frame = table.in_order()
    if is_url(url := located(path)):  # an object store shows an object only once it is whole
        try:
            frame.write_parquet(url, metadata=metadata, storage_options=storage_options)
        except READ_ERRORS as error:
            raise AggMetricsError(f"Cannot write {url!r}: {first_line(error)}") from error
        return
    with replacing(path) as draft:
        frame.write_parquet(draft, metadata=metadata)


def _description(table: CountTable) -> dict[str, Any]:
    """In the oldest version that can hold the state, so that older releases read it."""
    state = table.state
    description = {
        "format": "counts",
        "version": 1,
        "task": "multilabel" if table.multilabel else "multiclass",
        "keys": table.keys,
        "labels": table.scale.labels,
        "declared": table.declared,
        "weighted": state.weighted,
        "staked": state.staked,
        "window": table.window,
    }
    if _state_in_version_1(description) == state:
        return description
    for name in ("task", "weighted", "staked"):
        del description[name]
    fields = msgspec.to_builtins(state)
    if state.models or state.sampled or (state.scores and state.scores.form == "confidence"):
        return description | {"version": 3, "state": fields}
    return description | {"version": 2, "state": {k: fields[k] for k in _STATE_IN_VERSION_2}}


_STATE_IN_VERSION_2 = ("kind", "weighted", "staked", "paired", "clustered", "scores")


def _state_in_version_1(description: Mapping[str, Any]) -> State:
    kind: Any = "multilabel" if description.get("task") == "multilabel" else "single-label"
    return State(kind, bool(description["weighted"]), bool(description["staked"]))


def _read_version_1(frame: pl.DataFrame, description: Mapping[str, Any]) -> CountTable:
    return _checked(_state_in_version_1(description), frame, description)


def _read_with_state(frame: pl.DataFrame, description: Mapping[str, Any]) -> CountTable:
    return _checked(validated(description["state"], State), frame, description)


_READERS = {1: _read_version_1, 2: _read_with_state, 3: _read_with_state}


def read(paths: Paths | Log, storage_options: StorageOptions) -> CountTable:
    files, storage_options = parquet_files(as_log(paths, storage_options))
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


def _read_file(path: str, storage_options: StorageOptions) -> CountTable:
    text = description_of(path, storage_options)
    if text is None:
        raise AggMetricsError(
            f"{path!r} is Parquet but not stored counts: it has no {METADATA_KEY!r} metadata. "
            "Count a prediction log with `am.count`, or a table of counts with `Counts.from_frame`."
        )
    with naming_the_file(path, "Parquet"):
        frame = pl.read_parquet(
            path, glob=False, hive_partitioning=False, storage_options=storage_options
        )
    try:
        description = json.loads(text)
        version = description["version"]
        if description["format"] == "counts" and version in _READERS:
            return _READERS[version](frame, description)
    except (ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise AggMetricsError(f"{path!r} holds damaged counts ({error}).") from error
    raise AggMetricsError(
        f"{path!r} is in version {version} of the {description['format']!r} format; this release "
        f"reads counts up to version {max(_READERS)}. Upgrade polars_aggmetrics."
    )


def _checked(state: State, frame: pl.DataFrame, description: Mapping[str, Any]) -> CountTable:
    keys, declared = tuple(description["keys"]), description["declared"]
    expected = [*keys, *state.cell_columns, *(each.name for each in state.sums)]
    histograms = None
    if state.scores and state.scores.bins and BIN in frame:
        of_bins = [*keys, *state.bin_columns, *(each.name for each in state.bin_sums)]
        histograms = frame.drop_nulls(BIN).select(of_bins)
        frame = frame.filter(pl.col(BIN).is_null()).drop(MODEL, PART, BIN)
        if histograms.select(
            pl.any_horizontal(pl.col(s.name).fill_null(-1) < 0 for s in state.bin_sums).any()
        ).item():
            raise ValueError("its histograms have null or negative values")
    if sorted(frame.columns) != sorted(expected):
        raise ValueError(f"its columns are {frame.columns}, not {expected}")
    for each in state.sums:
        values = frame[each.name]
        if values.dtype != each.dtype:
            raise ValueError(f"{each.name} has dtype {values.dtype}")
        if values.has_nulls() or (values < 0).any():
            raise ValueError(f"{each.name} has null or negative values")
    if state.models and not (MODEL_KEY in keys and frame[MODEL_KEY].is_in(state.models).all()):
        raise ValueError("its models are not those of its description")
    scale = as_scale(description["labels"]) if declared else found_scale(description["labels"])
    frame = as_labels(
        frame, {name: name for name in state.label_columns}, scale if declared else None
    )
    if strays := set(seen_scale(state, frame, "the file").labels) - set(scale.labels):
        raise ValueError(f"its labels lack {sorted(strays)}")
    return CountTable(
        state, frame, keys, scale, declared, description["window"], histograms
    ).pooled()
