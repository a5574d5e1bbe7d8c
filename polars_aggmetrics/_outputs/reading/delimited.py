"""Finding the table in a CSV, TSV or NDJSON file, and scanning its cells as text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from ..._counts.paths import partitions, reading
from ..._definitions.errors import AggMetricsError, check_columns
from ..._expressions.checks import Check, guard_rows
from .values import trimmed

SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_SNIFFED = 1 << 20


@dataclass(frozen=True)
class TextTable:
    """A file's wanted columns as trimmed text, under the names that they were asked by."""

    path: str
    frame: pl.LazyFrame
    separator: str


def plain(name: str) -> str:
    """A header without its letter case and spacing."""
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def rows_of(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of lines up to its end."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error:
        return


def scan_text(path: str, file: Path, wanted: Collection[str]) -> TextTable:
    with file.open(encoding="utf-8", newline="") as opened:
        start = opened.read(_SNIFFED)
    if not start.strip():
        raise AggMetricsError(f"{path!r} is empty.")
    hive = partitions(path)
    with reading(path, "a table"):
        if path.endswith((".ndjson", ".jsonl")) or re.match(r'\s*(\[\s*)?\{\s*["}]', start):
            frame, separator = _json(path, file, wanted, hive, listed=start.lstrip()[0] == "["), ","
        else:
            frame, separator = _csv(path, file, start, wanted, hive)
    return TextTable(path, frame, separator)


def _matched(
    path: str, header: Sequence[str], wanted: Collection[str], hive: dict[str, str]
) -> dict[str, int]:
    """Where each wanted column is; those that come from the folder names are left out."""
    places = {}
    for name in wanted:
        exact = [place for place, cell in enumerate(header) if cell == name]
        found = exact or [place for place, cell in enumerate(header) if plain(cell) == plain(name)]
        if len(found) > 1:
            raise AggMetricsError(f"{path!r} has {len(found)} columns called {name!r}; rename one.")
        if found:
            places[name] = found[0]
        elif name not in hive:
            try:
                check_columns([name], [cell for cell in [*header, *hive] if cell])
            except AggMetricsError as error:
                raise AggMetricsError(f"In {path!r}: {error}") from None
    return places


def _selected(
    frame: pl.LazyFrame, columns: dict[str, pl.Expr], wanted: Collection[str], hive: dict[str, str]
) -> pl.LazyFrame:
    constants = (pl.lit(hive[name]).alias(name) for name in wanted if name not in columns)
    return frame.select(*(value.alias(name) for name, value in columns.items()), *constants)


def _csv(
    path: str, file: Path, start: str, wanted: Collection[str], hive: dict[str, str]
) -> tuple[pl.LazyFrame, str]:
    names = {plain(name) for name in wanted}
    candidates = [
        (separator, line, row)
        for separator in SEPARATORS
        for line, row in islice(rows_of(start, separator), _MOST_TITLE_ROWS)
    ]
    # The header is the first row that names most of what is wanted, else the first widest row.
    separator, lines, header = max(
        candidates,
        key=lambda each: (len(names & set(map(plain, each[2]))), sum(map(bool, each[2])), -each[1]),
        default=(",", 0, []),
    )
    places = _matched(path, header, wanted, hive)
    # Spare columns catch rows that are longer than the header, which a scan would cut quietly.
    fields = [str(place) for place in range(len(header) + 2)]
    frame = pl.scan_csv(
        file,
        has_header=False,
        separator=separator,
        skip_lines=lines,
        schema=dict.fromkeys(fields, pl.String),
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
    )
    cells = [trimmed(pl.col(field)).fill_null("") for field in fields]
    spare = pl.concat_str(cells[len(header) :])
    too_long = Check(
        pl.when(spare != "").then(spare),
        lambda extra: (
            f"A row of {path!r} has more cells than its header; the extra one is {extra!r}. Put "
            f"quotes around values that hold {separator!r}."
        ),
    )
    blank = pl.all_horizontal(cell == "" for cell in cells)
    header_again = pl.all_horizontal(cells[place] == header[place] for place in range(len(header)))
    kept = frame.filter(guard_rows(~blank & ~header_again, [too_long]))
    # A quote after a space does not open a quoted cell for the scan, so it is still there.
    columns = {
        name: trimmed(cells[place].str.replace(r'^"(.*)"$', "${1}"))
        for name, place in places.items()
    }
    return _selected(kept, columns, wanted, hive), separator


def _json(
    path: str, file: Path, wanted: Collection[str], hive: dict[str, str], *, listed: bool
) -> pl.LazyFrame:
    source: Path | bytes = file
    if listed:
        source = pl.read_json(file, infer_schema_length=None).write_ndjson().encode()
    keys = pl.scan_ndjson(source, infer_schema_length=None).collect_schema().names()
    places = _matched(path, keys, wanted, hive)
    frame = pl.scan_ndjson(source, schema={keys[place]: pl.String for place in places.values()})
    columns = {
        name: trimmed(pl.nth(list(dict.fromkeys(places.values())).index(place)))
        for name, place in places.items()
    }
    return _selected(frame, columns, wanted, hive)
