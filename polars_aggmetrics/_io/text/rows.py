"""Which lines below a header are rows: not blank ones, repeated headers or closing totals."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

import polars as pl

from ..._definitions.errors import warn
from ..wanted import NUMBERS, Wanted
from .values import MISSING, as_numbers

TOTAL_WORDS = r"(?:grand |sub)?(?:totals?|totale|totaal|sum|summe|somme|gesamt|ergebnis)"
_TOTAL = re.compile(rf"{TOTAL_WORDS}\s*:?", re.IGNORECASE)
_PROBED_ROWS = 100


class RowFilter:
    """Takes the records of one table in order, and keeps the wanted cells of its rows.

    Args:
        header: The header's cells.
        places: Where the wanted columns are.
        wanted: What they hold.
        path: The file, for messages.

    Attributes:
        telling: The columns that tell a row from a total: the labels, or else the numbers.
    """

    def __init__(
        self, header: Sequence[str], places: Mapping[str, int], wanted: Wanted, path: str
    ) -> None:
        self.header, self.places, self.path = header, places, path
        telling = set(wanted.having("label")) & set(places) or wanted.having(*NUMBERS)
        self.telling = {name: places[name] for name in telling if name in places}
        self._kept: list[list[str]] = []
        self._maybe_total: Sequence[str] | None = None
        self._words_in_rows: set[str] = set()
        self._rows, self._sums = 0, dict.fromkeys(self.telling, 0.0)
        self._waiting: list[pl.DataFrame] = []

    def add(self, cells: Sequence[str]) -> None:
        """One record, with at least as many cells as the header."""
        first = next((text for cell in cells if (text := cell.strip())), None)
        if first is None:
            return
        if (
            self.places
            and all(cells[at].strip() == self.header[at] for at in self.places.values())
            and (
                len(self.places) > 1
                or [cell.strip() for cell in cells[: len(self.header)]] == self.header
            )
        ):
            self.end_table()
            return
        self._keep_the_held_row()
        if _TOTAL.fullmatch(first) and first not in self._words_in_rows:
            self._maybe_total = cells
        else:
            self._keep(cells)

    def add_rows(self, rows: pl.DataFrame) -> None:
        """Records that are known to be rows, as their wanted cells."""
        self._keep_the_held_row()
        self._flush()
        self._tally(rows)

    def end_table(self) -> None:
        """A last row that begins with "Total" is one, unless its values say otherwise."""
        self._flush()
        if (cells := self._maybe_total) is not None:
            values = {name: cells[at].strip() for name, at in self.telling.items()}
            unscored = any(text in MISSING or _TOTAL.fullmatch(text) for text in values.values())
            numbers = as_numbers(list(values.values()), ",") | as_numbers(
                list(values.values()), "."
            )
            if unscored or all(
                any(
                    math.isclose(float(numbers.get(text, math.nan)), total, rel_tol=1e-3)
                    for total in (self._sums[name], self._rows)
                )
                for name, text in values.items()
            ):
                warn(f"Left out a closing total row of {self.path!r}.")
                self._maybe_total = None
            self._keep_the_held_row()
            self._flush()
        self._rows, self._sums = 0, dict.fromkeys(self.telling, 0.0)

    def take(self) -> list[pl.DataFrame]:
        """The rows that were kept since the last call."""
        self._flush()
        taken, self._waiting = self._waiting, []
        return taken

    def _keep(self, cells: Sequence[str]) -> None:
        self._kept.append([cells[at] for at in self.places.values()])

    def _keep_the_held_row(self) -> None:
        if self._maybe_total is not None:
            self._words_in_rows.add(next(filter(None, map(str.strip, self._maybe_total))))
            self._keep(self._maybe_total)
            self._maybe_total = None

    def _flush(self) -> None:
        if self._kept and self.places:
            columns = dict(zip(self.places, zip(*self._kept, strict=True), strict=True))
            self._tally(pl.DataFrame(columns, dict.fromkeys(self.places, pl.String)))
        self._kept = []

    def _tally(self, rows: pl.DataFrame) -> None:
        self._rows += rows.height
        for name in self.telling:
            if rows[name].head(_PROBED_ROWS).str.contains(r"^\s*-?[\d.,]").any():
                self._sums[name] += _sum(rows[name])
        self._waiting.append(rows)


def _sum(cells: pl.Series) -> float:
    """Of those that are numbers, with either decimal mark."""
    numbers = cells.cast(pl.Float64, strict=False)
    others = cells.filter(numbers.is_null()).str.replace(",", ".", literal=True)
    return float(numbers.append(others.cast(pl.Float64, strict=False)).drop_nans().sum())
