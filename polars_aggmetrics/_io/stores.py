"""Listing the local disk and object stores in the same terms. Paths are joined by slashes."""

from __future__ import annotations

import glob
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl

from .._definitions.errors import AggMetricsError
from .paths import StorageOptions, is_url, naming_the_file


class Store(Protocol):
    def is_file(self, path: str) -> bool:
        """Whether the path is known to be one file, whatever characters it has."""

    def below(self, folder: str) -> list[str]:
        """The files at any depth in a folder; none if it is not one."""

    def matches(self, pattern: str) -> list[str]:
        """The files or folders that fit a glob."""

    def names_in(self, folder: str, child: str) -> list[str]:
        """The names of the files in `folder/child`."""


def store_of(path: str, storage_options: StorageOptions) -> Store:
    return _ObjectStore(storage_options) if is_url(path) else _Disk()


def is_bookkeeping(name: str) -> bool:
    """Such as `_SUCCESS`, `_temporary` or a write in progress; but `_day=1` is a partition."""
    return name.startswith((".", "_")) and "=" not in name


class _Disk:
    def is_file(self, path: str) -> bool:
        return Path(path).is_file()

    def below(self, folder: str) -> list[str]:
        """A bookkeeping folder stands for its files, which can be many."""
        found, seen = [], set()
        waiting = [Path(folder)] if Path(folder).is_dir() else []
        while waiting:
            current = waiting.pop()
            if (real := current.resolve()) in seen:  # a link that leads back
                continue
            seen.add(real)
            with naming_the_file(str(current), "a folder"):
                entries = sorted(current.iterdir())
            for entry in entries:
                if entry.is_dir() and not is_bookkeeping(entry.name):
                    waiting.append(entry)
                else:
                    found.append(entry.as_posix())
        return found

    def matches(self, pattern: str) -> list[str]:
        return [Path(path).as_posix() for path in glob.glob(pattern, recursive=True)]  # noqa: PTH207

    def names_in(self, folder: str, child: str) -> list[str]:
        return [entry.name for entry in Path(folder or "/", child).glob("*")]


@dataclass(frozen=True)
class _ObjectStore:
    storage_options: StorageOptions

    def is_file(self, path: str) -> bool:
        return path.startswith(("http://", "https://"))  # which cannot be listed

    def below(self, folder: str) -> list[str]:
        return [] if re.search(r"[*?\[]", folder) else self.matches(f"{folder}/**/*")

    def matches(self, pattern: str) -> list[str]:
        with naming_the_file(pattern, "a location"):
            try:
                # This lists without reading, so a damaged file can be named later. It is private.
                from polars.io._expand_paths import _expand_paths
            except ImportError:
                listing = self._scanned_paths(pattern)
            else:
                listing = _expand_paths(pattern, storage_options=self.storage_options)
            return listing.collect().to_series().to_list()

    def names_in(self, folder: str, child: str) -> list[str]:
        with suppress(AggMetricsError):  # a reader may be allowed into the log's own folder only
            if not self.is_file(folder):
                return [path.rpartition("/")[2] for path in self.matches(f"{folder}/{child}/*")]
        return []

    def _scanned_paths(self, pattern: str) -> pl.LazyFrame:
        """A scan of no columns names its files too, provided that all are readable Parquet."""
        scan = pl.scan_parquet(
            pattern,
            schema={},
            extra_columns="ignore",
            hive_partitioning=False,
            include_file_paths="file",
            storage_options=self.storage_options,
        )
        return scan.select("file").unique()
