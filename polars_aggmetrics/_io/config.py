"""Config and rule files: TOML, checked against a schema."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar, cast

import msgspec

from .._definitions.errors import AggMetricsError
from .._definitions.wording import first_line, nearest
from .paths import PathLike, located
from .text.decoding import open_text

T = TypeVar("T")


def read_toml(path: PathLike) -> dict[str, Any]:
    with open_text(located(path), None) as file:
        text = file.read()
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise AggMetricsError(
            f"{os.fspath(path)!r} is not valid TOML: {first_line(error)}"
        ) from None


def validated(table: Any, schema: type[T]) -> T:
    """A table as a dataclass. An unknown key or a value of another type is refused."""
    known = [each.name for each in fields(cast("Any", schema))]
    for key in table if isinstance(table, Mapping) else ():
        if key not in known:
            raise AggMetricsError(
                f"the key {key!r} is unknown.{nearest(key, known) or f' The keys are {known}.'}"
            )
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        for term, words in _TYPES_IN_WORDS.items():
            problem = re.sub(rf"\b{term}\b", words, problem)
        problem = problem.replace(" | null", "").replace(" | ", " or ").replace("`", "")
        raise AggMetricsError(
            f"`{place} has a wrong value. {problem}." if place else f"{problem}."
        ) from None


_TYPES_IN_WORDS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}
