"""The wanted fields of JSON lines, or of one JSON array of objects, in their own types."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from ..._definitions.errors import AggMetricsError
from ..wanted import Wanted
from .headers import names_of, places_in
from .typed_cells import typed_column

_NOT_JSON = re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)')
"""Python writes these bare words. Strings are matched too, to pass over what is in them."""


def is_json(path: str, start: str) -> bool:
    named = path.endswith((".ndjson", ".jsonl"))
    return named or bool(re.match(r'\s*(\[\s*)?\{\s*["}]', start))


class JsonFile:
    """One file, read once. `columns` is complete only after `batches`: a field may come late."""

    separator = ","

    def __init__(self, path: str, first: str, blocks: Iterator[str], wanted: Wanted) -> None:
        self.path, self._wanted = path, wanted
        self._is_array = first.lstrip().startswith("[")
        self._blocks: Iterable[str] = chain([first], blocks)
        if self._is_array:
            self._blocks = ["".join(self._blocks)]
        self.columns: list[str] = []
        self.dialect = "a JSON array" if self._is_array else "JSON lines"

    def batches(self) -> Iterator[pl.DataFrame]:
        keys: dict[str, None] = {}
        for block in self._blocks:
            if "NaN" in block or "Infinity" in block:
                block = _NOT_JSON.sub(_as_json, block)
            if not self._wanted.roles or not keys.keys() >= self._wanted.roles.keys():
                for fields in self._decoded(block, dict[str, msgspec.Raw]):
                    keys |= dict.fromkeys(fields)
            header = list(keys)
            places = places_in(header, self._wanted, self.path)
            self.columns = names_of(header, places)
            chosen = {f"field_{at}": header[at] for at in places.values()}
            record = msgspec.defstruct("Row", [(name, Any, None) for name in chosen], rename=chosen)
            rows = self._decoded(block, record)
            columns = [
                self._column(name, [getattr(row, f"field_{at}") for row in rows])
                for name, at in places.items()
            ]
            yield pl.DataFrame(columns, height=len(rows))

    def _decoded(self, block: str, row: Any) -> list[Any]:
        try:
            if self._is_array:
                return msgspec.json.decode(block, type=list[row])
            return msgspec.json.Decoder(row).decode_lines(block)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise AggMetricsError(f"Cannot read {self.path!r} as {self.dialect}: {error}") from None

    def _column(self, name: str, values: list[Any]) -> pl.Series:
        role = self._wanted.roles[name]
        if role == "label" and any(isinstance(value, list | dict) for value in values):
            raise AggMetricsError(
                f"In {self.path!r}, {name!r} holds a list or an object where one label is needed. "
                "Write one JSON object per row or, for sets of labels, give `task='multilabel'`."
            )
        return typed_column(name, values, role, self.path)


def _as_json(match: re.Match[str]) -> str:
    if not match[1]:
        return match[0]
    return "null" if match[1] == "NaN" else f'"{match[1]}"'
