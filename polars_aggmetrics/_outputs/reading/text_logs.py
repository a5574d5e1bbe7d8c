"""Typing the columns of text logs. One streaming pass learns what the cells hold."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from ..._counts.paths import reading
from ..._definitions.labels import Label, limit_classes
from . import values
from .delimited import TextTable


@dataclass(frozen=True)
class Roles:
    """What each wanted column is for, which decides how its text is read."""

    labels: Sequence[str]
    numbers: Sequence[str]
    keys: Sequence[str]
    time: str | None
    declared: Collection[Label] | None
    decimal: str | None

    @property
    def wanted(self) -> list[str]:
        time = [self.time] if self.time else []
        return list(dict.fromkeys([*self.labels, *self.numbers, *time, *self.keys]))


@dataclass(frozen=True)
class _Survey:
    distinct: dict[str, set[str]]
    mark: str
    lists: set[str]
    steps: bool


def typed(tables: Sequence[TextTable], roles: Roles) -> list[pl.LazyFrame]:
    """Each table with its columns typed. Keys are read alike in all of them."""
    surveys = [_survey(table, roles) for table in tables]
    where = f"Column {' or '.join(map(repr, roles.labels))}"

    seen = {key: {text for each in surveys for text in each.distinct[key]} for key in roles.keys}
    frames = []
    for table, survey in zip(tables, surveys, strict=True):
        own = {text for name in roles.labels for text in survey.distinct[name]}
        meanings = values.label_meanings(own, survey.mark, roles.declared, where)
        columns = {
            name: values.meant(pl.col(name), values.segment_meanings(seen[name], survey.mark))
            for name in roles.keys
        }
        if roles.time:
            time = pl.col(roles.time)
            steps = time.cast(pl.Int64, strict=False)
            columns[roles.time] = steps if survey.steps else values.times(time, roles.time)
        for name in roles.numbers:
            text = pl.col(name)
            listed = name in survey.lists
            columns[name] = (
                values.number_lists(text) if listed else values.numbers(text, survey.mark, name)
            )
        columns |= {name: values.meant(pl.col(name), meanings) for name in roles.labels}
        frames.append(
            table.frame.with_columns(value.alias(name) for name, value in columns.items())
        )
    return frames


def _survey(table: TextTable, roles: Roles) -> _Survey:
    named = list(dict.fromkeys([*roles.labels, *roles.keys]))
    time = pl.col(roles.time) if roles.time else pl.lit("", pl.String)
    questions = [pl.col(name).drop_nulls().unique().implode() for name in named]
    questions += [each for name in roles.numbers for each in values.decimal_evidence(pl.col(name))]
    questions += [pl.col(name).str.starts_with("[").any() for name in roles.numbers]
    questions += [(time.str.contains(r"^-?\d+$") | time.is_in(values.MISSING)).all()]
    numbered = [question.alias(str(place)) for place, question in enumerate(questions)]
    distinct: dict[str, set[str]] = {name: set() for name in named}
    evidence: list[list[str | None]] = []
    lists: set[str] = set()
    steps = True
    with reading(table.path, "a table"):
        # Batch by batch: as one query, the lists of distinct values would hold the whole file.
        for batch in table.frame.collect_batches():
            answers = iter(batch.select(numbered).row(0))
            for name in named:
                distinct[name].update(next(answers))
            evidence += [[next(answers) for _ in range(3)] for _ in roles.numbers]
            lists |= {name for name in roles.numbers if next(answers)}
            steps &= bool(next(answers))
            for name in roles.labels:
                limit_classes(len(distinct[name]), f"column {name!r}")
    labels = [text for name in roles.labels for text in distinct[name]]
    mark = roles.decimal or values.decimal_mark(
        [*evidence, values.evidence_of(labels)], table.separator, table.path
    )
    return _Survey(distinct, mark, lists, steps)
