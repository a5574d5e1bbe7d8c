"""Which files a path, folder, glob or URL stands for."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl

from .._definitions.errors import AggMetricsError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]
StorageOptions: TypeAlias = dict[str, Any] | None

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq", "")
READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def is_url(path: str) -> bool:
    return "://" in path


def is_paths(source: object) -> bool:
    many = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(path, str | os.PathLike) for path in many)


def partitions(path: str) -> dict[str, str]:
    """The hive partitions that a file lies in: its `key=value` folders."""
    folders = (part.split("=") for part in Path(path).parent.parts if part.count("=") == 1)
    return {key: unquote(value) for key, value in folders}


def list_files(
    paths: Paths, storage_options: StorageOptions, suffixes: Collection[str] = PARQUET_SUFFIXES
) -> list[str]:
    """The files, in order. A folder stands for those below it that have one of the suffixes."""
    if not is_paths(paths) or paths in ([], ()):
        raise AggMetricsError(f"Expected a path, folder or glob, or a list of them, got {paths!r}.")
    files = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        found = _remote(path, storage_options) if is_url(path) else _local(path, suffixes)
        if not found:
            kinds = ", ".join(f"*{suffix}" for suffix in suffixes if suffix)
            within = f" (looked for {kinds})" if Path(path).is_dir() else ""
            raise AggMetricsError(f"No files found at {path!r}{within}.")
        files += found
    return files


def _local(pattern: str, suffixes: Collection[str]) -> list[str]:
    path = Path(pattern).expanduser()
    if path.exists():
        matches = [path]
    else:
        found = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        matches = [match for match in found if not _is_bookkeeping(match)]
    files = {
        str(file.absolute())
        for match in matches
        for file in (_below(match, suffixes) if match.is_dir() else [match])
    }
    return sorted(files)


def _below(folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
    for entry in folder.iterdir():
        if _is_bookkeeping(entry):
            continue
        if entry.is_dir():
            yield from _below(entry, suffixes)
        elif entry.suffix.lower() in suffixes:
            yield entry


def _is_bookkeeping(path: Path) -> bool:
    """Such as `_SUCCESS`, `_temporary/` or a write in progress; but `_day=1` is a partition."""
    return path.name.startswith((".", "_")) and "=" not in path.name


def _remote(url: str, storage_options: StorageOptions) -> list[str]:
    options: dict[str, Any] = {"storage_options": storage_options, "hidden_file_prefix": ["_", "."]}
    with reading(url):
        try:
            # This lists without reading, so a damaged file can be named later. It is not public.
            from polars.io._expand_paths import _expand_paths as expand
        except ImportError:
            expand = _scanned_paths  # type: ignore[assignment]
        return sorted(expand(url, **options).collect().to_series())


def _scanned_paths(url: str, **options: Any) -> pl.LazyFrame:
    """A scan of no columns names its files too, provided that all of them can be read."""
    scan = pl.scan_parquet(
        url,
        schema={},
        extra_columns="ignore",
        hive_partitioning=False,
        include_file_paths="file",
        **options,
    )
    return scan.select("file").unique()


@contextmanager
def reading(path: str, form: str = "Parquet") -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    try:
        yield
    except READ_ERRORS as error:
        raise AggMetricsError(
            f"Cannot read {path!r} as {form}; is it truncated or of another format? "
            f"({first_line(error)})"
        ) from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
