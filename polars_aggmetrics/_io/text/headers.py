"""Finding the header of a table, and the wanted columns in it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..._definitions.errors import AggMetricsError
from ..wanted import Wanted

SEPARATORS = ",;\t|"
MOST_TITLE_ROWS = 50


class Header(NamedTuple):
    """A header's cells, the number of lines or rows up to its end, and the file's separator."""

    cells: list[str]
    line: int
    separator: str = ","


def plain(name: str) -> str:
    """A header without its letter case and spacing."""
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def cells_reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)


def rows_of(text: str, separator: str) -> Iterator[Header]:
    """Each row of a short text, as it would be if it were the header."""
    reader = cells_reader(io.StringIO(text), separator)
    with suppress(csv.Error):
        for row in reader:
            yield Header([cell.strip() for cell in row], reader.line_num, separator)


def find_header(rows: Iterable[Header], wanted: Collection[str]) -> Header:
    """The first row that names most of what is wanted, else the first widest row."""
    names = set(map(plain, wanted))

    def merit(row: Header) -> tuple[int, bool, int, int]:
        named = len(names & set(map(plain, row.cells)))
        by_spaces = row.separator == " "  # as R writes, but as any title is too
        whole = not by_spaces or named == len(names)
        filled = sum(map(bool, row.cells))
        unnamed = next((place for place, cell in enumerate(row.cells) if cell), 0)  # pandas' index
        return named * whole, not by_spaces, filled + unnamed * (unnamed <= filled), -row.line

    return max(rows, key=merit, default=Header([], 0))


def places_in(header: Sequence[str], wanted: Wanted, path: str) -> dict[str, int]:
    """Where each wanted column is, for those that are there."""
    places, loose = {}, list(map(plain, header))
    for name in wanted.roles:
        exact = [place for place, cell in enumerate(header) if cell == name]
        found = exact or [place for place, cell in enumerate(loose) if cell == plain(name)]
        if len(found) > 1:
            raise AggMetricsError(f"{path!r} has {len(found)} columns called {name!r}; rename one.")
        if found:
            places[name] = found[0]
    return places


def names_of(header: Sequence[str], places: Mapping[str, int]) -> list[str]:
    """A file's columns, with the wanted ones under the names that they were asked by."""
    taken = set(places.values())
    return [*places, *(cell for at, cell in enumerate(header) if cell and at not in taken)]
