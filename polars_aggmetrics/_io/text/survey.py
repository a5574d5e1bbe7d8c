"""Learning what the text in each wanted column holds, and typing it accordingly."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from ..._definitions.labels import Label, limit_classes
from ..wanted import Wanted
from . import values
from .values import DecimalEvidence

_DATE = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?\.\d\d?\.\d{4})"
_CODE = r"^-?(0[0-9]|[0-9]{19,}$)"
_KINDS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "integers": lambda text: text.str.contains(r"^-?[0-9]{1,18}$"),
    "numbers": lambda text: values.is_number(text, ".") | values.is_number(text, ","),
    "Booleans": lambda text: text.str.contains("(?i)^(true|false)$"),
    "dates": lambda text: text.str.contains(rf"^{_DATE}$"),
    "times": lambda text: text.str.contains(rf"^{_DATE}([T ]|$)"),
    "lists": lambda text: text.str.starts_with("["),
}
"""What a column with no set role may hold. It is read as the first kind that fits every cell."""


class Survey:
    """What has been seen in the text columns so far."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self._labels: dict[str, dict[str, set[str]]] = {}
        self._evidence: dict[str, dict[str, list[DecimalEvidence]]] = {}
        self.texts: dict[str, set[str]] = {name: set() for name in wanted.roles}
        self.kinds: dict[str, list[str]] = {}

    def add(self, rows: pl.DataFrame, file: str) -> None:
        """Look at some rows. The column `file` says where each is from."""
        for name, role in self.wanted.roles.items():
            if rows.schema.get(name) != pl.String:
                continue
            text = pl.col("text")
            cells = rows.lazy().select(file=file, text=name).drop_nulls().unique().collect()
            if role == "label set":
                cells = (
                    cells.with_columns(values.label_lists(text))
                    .explode("text")
                    .drop_nulls()
                    .unique()
                )
            if role in ("number", "id", "any", "unknown"):
                self._narrow_kinds(name, cells.filter(~text.is_in(values.MISSING)))
            else:
                self.texts[name].update(cells["text"])
            if role in ("label", "label set"):
                limit_classes(len(self.texts[name] - set(values.MISSING)), f"column {name!r}")
                for path, texts in cells.group_by("file").agg(text).rows():
                    self._labels.setdefault(path, {}).setdefault(name, set()).update(texts)
            if role not in ("key", "id"):
                for path, *found in (
                    cells.group_by("file").agg(**values.decimal_evidence(text)).rows()
                ):
                    self._evidence.setdefault(path, {}).setdefault(name, []).append(
                        DecimalEvidence(*found)
                    )

    def decimal_marks(self, separators: Mapping[str, str], stated: str | None) -> dict[str, str]:
        """Each file's decimal mark."""
        if stated:
            return dict.fromkeys(separators, stated)
        words = {
            name
            for name in self.wanted.having("any", "unknown")
            if "numbers" not in self.kinds.get(name, ())
        }
        evidence = {
            path: DecimalEvidence.of_all(
                each
                for name, found in self._evidence.get(path, {}).items()
                if name not in words
                for each in found
            )
            for path in separators
        }
        return values.decimal_marks(evidence, separators)

    def typing(self, paths: Iterable[str], mark: str) -> Typing:
        """How to read the files that have that decimal mark."""
        texts = {name: set[str]() for name in self.wanted.spellings}
        for path in paths:
            for name, seen in self._labels.get(path, {}).items():
                texts[name] |= seen
        meanings: dict[str, dict[str, Label]] = {}
        for scale in set(self.wanted.spellings.values()):
            # Columns of the same labels are read together: a 3 in one is the 3 in the other.
            names = [name for name, own in self.wanted.spellings.items() if own == scale]
            found = values.label_meanings(
                (text for name in names for text in texts[name]),
                mark,
                scale.labels if scale else None,
                f"Column {' or '.join(map(repr, names))}",
            )
            meanings |= dict.fromkeys(names, found)
        for name in self.wanted.having("key"):
            meanings[name] = values.segment_meanings(self.texts[name], mark)
        return Typing(self.wanted, self.kinds, meanings, mark)

    def _narrow_kinds(self, name: str, cells: pl.DataFrame) -> None:
        if cells.is_empty():
            return
        role = self.wanted.roles[name]
        at_first = {"number": ["lists"], "id": ["integers"]}.get(role, list(_KINDS))
        possible = self.kinds.get(name, at_first)
        if role in ("id", "unknown") and cells["text"].str.contains(_CODE).any():
            possible = [kind for kind in possible if kind not in ("integers", "numbers")]
        self.kinds[name] = [
            kind for kind in possible if cells.select(_KINDS[kind](pl.col("text")).all()).item()
        ]


@dataclass(frozen=True)
class Typing:
    """What each column's text stands for."""

    wanted: Wanted
    kinds: Mapping[str, Sequence[str]]
    meanings: Mapping[str, dict[str, Label]]
    mark: str

    def column(self, name: str, dtype: pl.DataType) -> pl.Expr:
        cells, role, spelling = (
            pl.col(name),
            self.wanted.roles[name],
            self.wanted.spellings.get(name),
        )
        if dtype != pl.String:
            # JSON has 3 where the labels say "3".
            as_text = spelling and spelling.kind == "text" and dtype.is_integer()
            return cells.cast(pl.String) if as_text else cells
        if role == "label set":
            typed = values.label_lists(cells).list.eval(
                values.with_meanings(pl.element(), self.meanings[name])
            )
        elif name in self.meanings:
            typed = values.with_meanings(cells, self.meanings[name])
        elif name not in self.kinds:
            typed = pl.lit(None)
        else:
            typed = self._of_kind(
                name, next(iter(self.kinds[name]), "numbers" if role == "number" else "text")
            )
        return typed.alias(name)

    def _of_kind(self, name: str, kind: str) -> pl.Expr:
        cells = pl.col(name)
        match kind:
            case "integers":
                return cells.cast(pl.Int64, strict=False)
            case "numbers":
                return values.numbers(cells, self.mark, name)
            case "Booleans":
                return pl.when(~cells.is_in(values.MISSING)).then(
                    cells.str.to_lowercase() == "true"
                )
            case "dates":
                return values.times(cells, name).dt.date()
            case "times":
                return values.times(cells, name)
            case "lists":
                return values.number_lists(cells, name)
        return pl.when(cells != "").then(cells)
