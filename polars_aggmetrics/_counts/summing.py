"""One streaming pass that checks the rows and fills any number of tables of sums."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Protocol

import polars as pl

from .._expressions.inputs.checks import Check
from .._io.sources import Source
from .dense import DenseTables, is_whole_number

ONE_ROW = pl.lit(1, pl.Int64)
"""A sum of Int64 ones counts past 2^32 rows, where `pl.len()` gives up."""


class Grouping(NamedTuple):
    """A table to fill: the sums of some columns by some others."""

    keys: Sequence[str]
    sums: Sequence[str]


class Reader(Protocol):
    """Other work that shares the pass."""

    @property
    def columns(self) -> Sequence[str]: ...

    def add(self, batch: pl.DataFrame) -> None: ...


@dataclass
class Scan:
    """The columns of a pass.

    Attributes:
        keys: Expressions that have their own names.
        columns: Like those, worked out on the frame as given: `w / w.sum()` must mean the whole
            table and not a cell, and a selector must not pick up a column of ours.
        terms: Worked out from the `columns`.
        checks: What no row may fail.
        exploded: A key of lists, for each entry of which a row counts once.
    """

    keys: Sequence[pl.Expr]
    columns: dict[str, pl.Expr] = field(default_factory=dict)
    terms: dict[str, pl.Expr] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    exploded: str | None = None

    def run(
        self, source: Source, groupings: Sequence[Grouping], readers: Sequence[Reader] = ()
    ) -> list[pl.DataFrame]:
        """A table per grouping, provided that no row fails a check."""
        checks = {f"_offender_{place}": check for place, check in enumerate(self.checks)}
        offenders = {name: check.offender for name, check in checks.items()}
        rows = source.frame.with_columns(*self.keys, **self.columns, **offenders)
        used = _distinct(name for each in groupings for name in (*each.keys, *each.sums))
        used = _distinct([*used, *(name for reader in readers for name in reader.columns)])
        rows = rows.with_columns(**self.terms).select(*used, *checks)
        if self.exploded:
            rows = rows.explode(self.exploded)
        schema, (keys, sums) = rows.collect_schema(), groupings[0]
        fits_an_array = all(is_whole_number(schema[key]) for key in keys) and keys
        if len(groupings) > 1 or readers or (fits_an_array and len(sums) <= _MOST_DENSE_SUMS):
            return self._in_batches(rows, groupings, readers, checks)
        totals = [*(pl.col(name).sum() for name in sums), *(pl.col(name).max() for name in checks)]
        query = rows.group_by(keys).agg(totals) if keys else rows.select(totals)
        found = query.collect(engine="streaming")
        for name, check in checks.items():
            check.enforce(found[name])
        return [found.drop(checks)]

    def _in_batches(
        self,
        rows: pl.LazyFrame,
        groupings: Sequence[Grouping],
        readers: Sequence[Reader],
        checks: Mapping[str, Check],
    ) -> list[pl.DataFrame]:
        """Polars would hold a high-cardinality group-by's rows, and hash them for every table."""
        ones = [name for name, expr in self.columns.items() if expr is ONE_ROW]
        tables = DenseTables(rows.collect_schema(), groupings, ones)
        rows = tables.narrowed(rows)
        nothing = pl.DataFrame(schema=rows.collect_schema())  # an empty log has no batch
        for batch in chain([nothing], rows.collect_batches(maintain_order=False)):
            for name, check in checks.items():
                check.enforce(batch[name])
            tables.add(batch)
            for reader in readers:
                reader.add(batch)
        return tables.frames()


_MOST_DENSE_SUMS = 8
"""With more sums to a key, Polars' threads beat the saving on hashing it."""


def summed(
    source: Source,
    keys: Sequence[pl.Expr],
    columns: Mapping[str, pl.Expr],
    terms: Mapping[str, pl.Expr],
    checks: Sequence[Check],
    exploded: str | None = None,
) -> pl.DataFrame:
    """One table: the sums by keys of terms made from those columns."""
    names = source.frame.select(keys).collect_schema().names()
    scan = Scan(keys, dict(columns), dict(terms), list(checks), exploded)
    return scan.run(source, [Grouping(names, list(terms))])[0]


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
