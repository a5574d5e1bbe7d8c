"""Cost matrices from files: a labelled grid, or a long table `truth, pred, cost`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ..._counts.paths import PARQUET_SUFFIXES, reading
from ..._definitions.costs import CostMatrix
from ..._definitions.errors import AggMetricsError, preview, repeated
from ..._definitions.labels import Label, Scale
from . import values
from .decoding import as_utf8
from .delimited import SEPARATORS, plain, rows_of

_LONG = ["truth", "pred", "cost"]
Entry = tuple[str, str, str]


def read_costs(path: Path, labels: Scale | None, decimal: str | None, scratch: Path) -> CostMatrix:
    """Prices are matched by label. Only a grid whose rows and columns agree gives an order."""
    try:
        rows, separator = _rows(path, scratch)
        entries, order = _long(rows) or _grid(rows)
        evidence = values.evidence_of([text for entry in entries for text in entry])
        mark = decimal or values.decimal_mark([evidence], separator, str(path))
        return _matrix(entries, order, mark, labels)
    except AggMetricsError as error:
        raise AggMetricsError(f"In the cost file {str(path)!r}: {error}") from None


def _rows(path: Path, scratch: Path) -> tuple[list[list[str]], str]:
    if path.suffix and path.suffix.lower() in PARQUET_SUFFIXES:
        with reading(str(path)):
            text = pl.read_parquet(path).write_csv()
    else:
        text = as_utf8(str(path), scratch).read_text(encoding="utf-8")
    tables = {each: [row for _, row in rows_of(text, each) if any(row)] for each in SEPARATORS}
    # With decimal commas, a comma splits the rows of numbers but not the header as well.
    separator = max(
        reversed(SEPARATORS), key=lambda each: sum(len(row) > 2 for row in tables[each])
    )
    rows = tables[separator]
    width = max(map(len, rows), default=0)
    padded = [row + [""] * (width - len(row)) for row in rows]
    used = [place for place in range(width) if any(row[place] for row in padded)]
    return [[row[place] for place in used] for row in padded], separator


def _long(rows: Sequence[list[str]]) -> tuple[list[Entry], None] | None:
    for number, row in enumerate(rows):
        header = [plain(cell) for cell in row]
        if set(_LONG) <= set(header):
            truth, pred, cost = map(header.index, _LONG)
            body = rows[number + 1 :]
            if any(
                cell and not name for each in body for cell, name in zip(each, header, strict=True)
            ):
                raise AggMetricsError("a row has more cells than the header.")
            return [(r[truth], r[pred], r[cost]) for r in body if r[pred] or r[cost]], None
    return None


def _grid(rows: Sequence[list[str]]) -> tuple[list[Entry], tuple[list[str], list[str]]]:
    table = [row for row in rows if sum(map(bool, row)) > 1]
    if table and not table[0][-1] and all(table[0][:-1]):  # a header without its corner
        table[0] = ["", *table[0][:-1]]
    table = _labels_first(table)
    start = next((number for number, row in enumerate(table) if all(row[1:])), len(table))
    if len(table) - start < 3:
        raise AggMetricsError(
            "expected a grid with predictions along the top and truths down the side, or the "
            "columns truth, pred and cost."
        )
    (corner, *preds), *body = table[start:]
    entries = [(r[0], pred, cost) for r in body for pred, cost in zip(preds, r[1:], strict=True)]
    if values.as_numbers([corner], ".") or values.as_numbers([corner], ","):
        raise AggMetricsError("its first row and first column must be the labels.")
    if plain(corner).startswith("pred") and not any(mark in corner for mark in "→>"):
        raise AggMetricsError(
            f"its corner says {corner!r}, but rows must be the truth and columns the prediction."
        )
    return entries, ([row[0] for row in body], preds)


def _labels_first(table: list[list[str]]) -> list[list[str]]:
    """With the truths in the first column, wherever they stood, and without columns of remarks."""
    columns = list(zip(*table, strict=True))
    if len(table) < 3:
        return table
    truths = next((c for c in columns if plain(c[0]) == "truth"), columns[0])
    priced = [
        c for c in columns if c is not truths and any(re.search(r"\d", cell) for cell in c[1:])
    ]
    return [list(row) for row in zip(truths, *priced, strict=True)]


def _matrix(
    entries: Sequence[Entry],
    order: tuple[list[str], list[str]] | None,
    mark: str,
    labels: Scale | None,
) -> CostMatrix:
    declared = labels.labels if labels else None
    meanings = values.label_meanings((e[0] for e in entries), mark, declared, "The truth")
    classes = list(dict.fromkeys(meanings[e[0]] for e in entries if e[0] in meanings))
    meanings |= values.label_meanings(
        (e[1] for e in entries), mark, declared or classes, "The prediction"
    )
    prices = values.as_numbers([cost for _, _, cost in entries], mark)
    pairs: list[tuple[Label, Label, float]] = []
    for truth, pred, cost in entries:
        if truth not in meanings or pred not in meanings:
            raise AggMetricsError(f"the cost {cost!r} has no truth or no prediction beside it.")
        if cost in prices:
            pairs.append((meanings[truth], meanings[pred], float(prices[cost])))
        elif cost not in (*values.MISSING, "-") or meanings[truth] != meanings[pred]:
            raise AggMetricsError(
                f"the cost of truth {truth!r} predicted as {pred!r} is {cost!r}, not a number."
            )
    if twice := repeated(pair[:2] for pair in pairs):
        raise AggMetricsError(f"the pairs {preview(twice)} are priced more than once.")
    table = pl.DataFrame(
        [pl.Series(name, column, strict=False) for name, *column in zip(_LONG, *pairs, strict=True)]
    )
    in_order = order and [meanings[text] for text in order[0]] == [
        meanings[text] for text in order[1]
    ]
    is_text = bool(classes) and isinstance(classes[0], str)
    return CostMatrix.from_frame(table, classes if in_order and is_text else None)
