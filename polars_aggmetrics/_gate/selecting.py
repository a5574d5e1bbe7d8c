"""The segments that a rule's `where` chooses, matched by value."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from .._counts.count_table import CountTable
from .._counts.pooling import keep_numbered, rollup
from .._definitions.arguments import listed
from .rules import Rule


def selections(rule: Rule) -> Iterator[dict[str, Any]]:
    """One value per key. Each value of a list is judged by itself."""
    for values in itertools.product(*map(listed, rule.where.values())):
        yield dict(zip(rule.where, values, strict=True))


def narrowed(table: CountTable, where: Mapping[str, Any], keys: Sequence[str]) -> CountTable:
    table.check_keys(list(where))
    chosen = np.ones(table.segments.height, bool)
    for key, wanted in where.items():
        chosen &= np.array([_matches(value, wanted) for value in table.segments[key]], bool)
    if where:
        table = keep_numbered(table, np.flatnonzero(chosen).tolist())
    return rollup(table, keys)


def _matches(value: Any, wanted: Any) -> bool:
    if value is None:
        return wanted is None
    if isinstance(value, date) and isinstance(wanted, str):
        with suppress(ValueError):
            wanted = datetime.fromisoformat(wanted)
    if isinstance(wanted, date) and isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if isinstance(value, date) and isinstance(wanted, date):
        value, wanted = map(_as_time, (value, wanted))
        # A time without a zone is taken to be in the key's own, and a key without one in UTC.
        value = value if value.tzinfo else value.replace(tzinfo=UTC)
        return bool(value == (wanted if wanted.tzinfo else wanted.replace(tzinfo=value.tzinfo)))
    if isinstance(value, str) or isinstance(wanted, str):
        return _as_text(value) == _as_text(wanted)
    if isinstance(value, float | Decimal) and isinstance(wanted, float):
        return float(value) in (wanted, float(np.float32(wanted)))
    return bool(value == wanted)


def _as_time(day: date) -> datetime:
    return day if isinstance(day, datetime) else datetime(day.year, day.month, day.day)


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
