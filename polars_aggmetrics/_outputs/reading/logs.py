"""The inputs of a command as one source of rows, or as stored counts."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from ..._counts import storage
from ..._counts.parquet import conformed, one_dtype
from ..._counts.paths import PARQUET_SUFFIXES, is_url, list_files, reading
from ..._counts.sources import Source, open_source
from ..._definitions.errors import AggMetricsError, check_columns
from .decoding import as_utf8
from .delimited import scan_text
from .text_logs import Roles, typed

_ARROW_SUFFIXES = (".arrow", ".arrows", ".ipc", ".feather")
_TEXT_SUFFIXES = (".csv", ".tsv", ".ndjson", ".jsonl", ".gz")


def input_files(inputs: Sequence[str], scratch: Path, costs: Path | None) -> list[str]:
    """The files to read. The cost file is no log, even if it lies in their folder."""
    if not inputs:
        raise AggMetricsError("Name the logs to read: files, folders or globs.")
    files = []
    for given in inputs:
        if given == "-" or (
            Path(given).exists() and not Path(given).is_file() and not Path(given).is_dir()
        ):
            files.append(_saved(given, scratch))
            continue
        found = list_files(given, None, (*PARQUET_SUFFIXES, *_ARROW_SUFFIXES, *_TEXT_SUFFIXES))
        if costs and not Path(given).is_file():
            found = [path for path in found if path != str(costs.absolute())]
        files += found
    if not files:
        raise AggMetricsError(f"No logs found at {inputs[0]!r}.")
    return list(dict.fromkeys(files))


def _saved(stream: str, scratch: Path) -> str:
    """A pipe can be read only once, and text takes two passes."""
    copy = scratch / f"input {len(list(scratch.iterdir()))}"
    with (
        copy.open("wb") as out,
        sys.stdin.buffer if stream == "-" else Path(stream).open("rb") as pipe,
    ):
        shutil.copyfileobj(pipe, out)
    return str(copy)


def _format(path: str) -> Literal["parquet", "arrow", "text"]:
    suffix = Path(path).suffix.lower()
    if is_url(path) or (suffix and suffix in PARQUET_SUFFIXES):
        return "parquet"
    with reading(path, "a file"), Path(path).open("rb") as file:
        start = file.read(6)
    if start.startswith(b"PAR1"):
        return "parquet"
    return "arrow" if suffix in _ARROW_SUFFIXES or start == b"ARROW1" else "text"


def are_counts(files: Sequence[str]) -> bool:
    """Whether these are stored counts. Reading them then refuses any that is not."""
    return _format(files[0]) == "parquet" and storage.description_of(files[0]) is not None


def open_logs(files: Sequence[str], roles: Roles, scratch: Path) -> Source:
    forms = {path: _format(path) for path in files}
    frames: dict[str, pl.LazyFrame] = {}
    if parquet := [path for path in files if forms[path] == "parquet"]:
        labels = map(pl.col, roles.labels)
        source = open_source(parquet, map(pl.col, roles.wanted), in_every_file=labels)
        if len(parquet) == len(files):
            return source
        frames[parquet[0]] = source.frame
    frames |= {path: _arrow(path, roles.wanted) for path in files if forms[path] == "arrow"}
    texts = [scan_text(p, as_utf8(p, scratch), roles.wanted) for p in files if forms[p] == "text"]
    frames |= {table.path: frame for table, frame in zip(texts, typed(texts, roles), strict=True)}
    schemas = {path: frame.collect_schema() for path, frame in frames.items()}
    common = {
        name: one_dtype(name, {path: schema[name] for path, schema in schemas.items()})
        for name in roles.wanted
    }
    alike = (
        frames[path].with_columns(conformed(own, common)).select(*common)
        for path, own in schemas.items()
    )
    return Source(pl.concat(alike), cheap_head=not texts)


def _arrow(path: str, wanted: Sequence[str]) -> pl.LazyFrame:
    with reading(path, "Arrow IPC"):
        with Path(path).open("rb") as file:
            seekable = file.read(6) == b"ARROW1"
        frame = pl.scan_ipc(path, glob=False) if seekable else pl.read_ipc_stream(path).lazy()
        check_columns(wanted, frame.collect_schema())
    return frame
