"""Delta and Iceberg tables: telling their folders, and scanning their current rows."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl

from ..._definitions.arguments import repeated
from ..._definitions.errors import AggMetricsError
from ..._definitions.extras import require
from ..._definitions.wording import first_line
from ..paths import StorageOptions, is_url
from ..stores import store_of

TableFormat: TypeAlias = Literal["Delta", "Iceberg"]


class TableFinder:
    """Tells which table a file lies in, and looks at each folder only once."""

    def __init__(self, storage_options: StorageOptions) -> None:
        self._storage_options = storage_options
        self._around: dict[str, tuple[str, TableFormat] | None] = {}

    def around(self, path: str) -> tuple[str, TableFormat] | None:
        folder, slash, _ = path.rpartition("/")
        if not slash or folder.endswith(":/"):
            return None
        if folder not in self._around:
            self._around[folder] = self.around(folder) or self._at(folder)
        return self._around[folder]

    def _at(self, folder: str) -> tuple[str, TableFormat] | None:
        store = store_of(folder, self._storage_options)
        if store.names_in(folder, "_delta_log"):
            return folder, "Delta"
        if any(name.endswith(".metadata.json") for name in store.names_in(folder, "metadata")):
            return folder, "Iceberg"
        if not is_url(folder) and store.names_in(folder, ".hoodie"):
            raise AggMetricsError(
                f"{folder!r} is a Hudi table, whose files also hold replaced rows. Read it with "
                "Hudi's own library and pass the frame."
            )
        return None


@dataclass(frozen=True)
class Snapshot:
    """A table as it was when it was opened, so that every pass and worker reads the same rows.

    Attributes:
        location: The folder of a Delta table, or the metadata file of an Iceberg table.
        version: The version of a Delta table.
        partition_column: A column by whose values the work can be split, if there is one.
    """

    location: str
    version: int | None
    partition_column: str | None

    def scan(self, storage_options: StorageOptions) -> pl.LazyFrame:
        if self.version is None:
            return pl.scan_iceberg(self.location, storage_options=storage_options)
        return pl.scan_delta(self.location, version=self.version, storage_options=storage_options)


def current_snapshot(path: str, form: str, storage_options: StorageOptions) -> Snapshot:
    library = (
        require("deltalake", "delta") if form == "Delta" else require("pyiceberg.table", "iceberg")
    )
    try:
        if form == "Delta":
            table = library.DeltaTable(path, storage_options=storage_options)
            return Snapshot(
                path, table.version(), next(iter(table.metadata().partition_columns), None)
            )
        location = _latest_metadata(path, storage_options)
        options = storage_options or {}
        properties = {_ICEBERG_PROPERTIES.get(key, key): value for key, value in options.items()}
        table = library.StaticTable.from_metadata(location, properties)
        plain = [each for each in table.spec().fields if str(each.transform) == "identity"]
        return Snapshot(
            location, None, table.schema().find_column_name(plain[0].source_id) if plain else None
        )
    except Exception as error:  # neither library has one base class for its errors
        raise AggMetricsError(f"Cannot read {path!r} as {form}: {first_line(error)}") from error


_ICEBERG_PROPERTIES = {
    "aws_endpoint_url": "s3.endpoint",
    "aws_access_key_id": "s3.access-key-id",
    "aws_secret_access_key": "s3.secret-access-key",
    "aws_session_token": "s3.session-token",
    "aws_region": "s3.region",
}


def _latest_metadata(path: str, storage_options: StorageOptions) -> str:
    """Without the catalogue, the current metadata file is the one with the highest number."""
    if path.endswith(".metadata.json"):
        return path
    names = store_of(path, storage_options).names_in(path, "metadata")
    numbered = sorted(
        (int(match[1]), name)
        for name in names
        if (match := re.fullmatch(r"v?(\d+)\b.*\.?metadata\.json", name))
    )
    twice = repeated(number for number, _ in numbered)
    # Two with the top number are a failed commit, and two with 0 a table that was made anew.
    if not numbered or {0, numbered[-1][0]} & set(twice):
        raise AggMetricsError(
            "only its catalogue knows which metadata file is current. Name that file, or pass "
            "`pl.scan_iceberg(catalog.load_table(...))`."
        )
    return f"{path}/metadata/{numbered[-1][1]}"
