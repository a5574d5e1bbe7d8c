"""Many Parquet files as one table, though their schemas drifted."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from .._definitions.errors import AggMetricsError
from .dtypes import common_dtype
from .paths import READ_ERRORS, StorageOptions, first_line, partitions, reading

Schema = Mapping[str, pl.DataType]


@dataclass(frozen=True)
class ParquetFiles:
    """Files, each with its own schema, and the columns that they are read as.

    Attributes:
        files: Each path with its schema.
        hive: The columns that come from `key=value` folders.
        schema: The wanted columns, in dtypes that hold every file's values.
    """

    files: Sequence[tuple[str, Schema]]
    hive: Schema
    schema: Schema
    storage_options: StorageOptions

    def scan(self) -> pl.LazyFrame:
        alike: dict[tuple[tuple[str, pl.DataType], ...], list[str]] = {}
        for path, schema in self.files:
            alike.setdefault(tuple(schema.items()), []).append(path)
        scans = [self._scan(paths, dict(schema)) for schema, paths in alike.items()]
        return scans[0] if len(scans) == 1 else pl.concat(scans)

    def name_the_unreadable(self) -> None:
        """After a scan has failed, raise for the first file that cannot be read by itself."""
        for path, schema in self.files:
            with reading(path):
                for _ in self._scan([path], schema).collect_batches():
                    pass

    def _scan(self, paths: list[str], own: Schema) -> pl.LazyFrame:
        scan = pl.scan_parquet(
            paths,
            glob=False,
            hive_partitioning=bool(self.hive),
            hive_schema=dict(self.hive) or None,
            storage_options=self.storage_options,
        )
        return scan.with_columns(conformed({**own, **self.hive}, self.schema)).select(*self.schema)


def conformed(own: Schema, schema: Schema) -> list[pl.Expr]:
    """The columns of `schema` from a table that has `own`; those that it lacks are null."""
    columns = []
    for name, dtype in schema.items():
        # Only a column that is missing throughout can have a dtype that does not fit.
        usable = name in own and common_dtype([own[name], dtype]) is not None
        columns.append((pl.col(name) if usable else pl.lit(None)).cast(dtype).alias(name))
    return columns


def open_parquet(
    paths: Sequence[str], wanted: Collection[str] | None, storage_options: StorageOptions
) -> ParquetFiles:
    """Read every footer and settle one schema for the wanted columns (None: all of them)."""

    def scan(path: str | list[str], *, hive: bool = False) -> pl.LazyFrame:
        return pl.scan_parquet(
            path, glob=False, hive_partitioning=hive, storage_options=storage_options
        )

    schemas: dict[str, dict[str, pl.DataType]] = {}
    for path in dict.fromkeys(paths):
        with reading(path):
            schemas[path] = dict(scan(path).collect_schema())
    hive: dict[str, pl.DataType] = {}
    if any(
        key not in own and (wanted is None or key in wanted)
        for path, own in schemas.items()
        for key in partitions(path)
    ):
        try:
            partitioned = scan(list(schemas), hive=True).collect_schema()
            hive = {key: partitioned[key] for path in schemas for key in partitions(path)}
        except (*READ_ERRORS, KeyError) as error:
            raise AggMetricsError(
                f"The files do not share one layout of key=value folders ({first_line(error)})."
            ) from error

    schema = {}
    for name in dict.fromkeys(name for own in [*schemas.values(), hive] for name in own):
        if wanted is not None and name not in wanted:
            continue
        dtypes = {path: own[name] for path, own in schemas.items() if name in own}
        if name not in hive and common_dtype(dtypes.values()) is None:
            # A writer that saw only nulls had to guess the dtype.
            for path in list(dtypes):
                with reading(path):
                    values = (
                        pl.col(name).fill_nan(None) if dtypes[path].is_float() else pl.col(name)
                    )
                    if scan(path).select(values.is_null().all()).collect().item():
                        del dtypes[path]
        schema[name] = hive[name] if name in hive else one_dtype(name, dtypes)
    return ParquetFiles([(path, schemas[path]) for path in paths], hive, schema, storage_options)


def one_dtype(column: str, dtypes: Mapping[str, pl.DataType]) -> pl.DataType:
    """The common dtype of a column, given its dtype in each place."""
    if (dtype := common_dtype(dtypes.values())) is not None:
        return dtype
    example = {dtype: place for place, dtype in reversed(list(dtypes.items()))}
    where = " and ".join(f"{dtype} in {place!r}" for dtype, place in example.items())
    raise AggMetricsError(f"Column {column!r} is {where}; no one dtype holds both.")
