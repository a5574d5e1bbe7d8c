"""The gate's rules, read and checked. A key that is not understood is an error, never skipped."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeAlias

from ..._analysis.findings import CODES
from ..._analysis.statistics import probability
from ..._definitions.errors import AggMetricsError, finite_number, nearest, one_of, whole_number
from ..reading.toml_files import read_toml

RuleSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]
_ON_A_METRIC = ("min", "max", "not_worse_by")
_DEMANDS = (*_ON_A_METRIC, "min_rows", "min_coverage", "no_diagnostics")


@dataclass(frozen=True)
class Rule:
    """One `[[rule]]` table. The manual describes its keys."""

    name: str | None = None
    metric: Any = None
    by: Sequence[str] = ()
    each_segment: bool = False
    where: Mapping[str, Any] = field(default_factory=dict)
    min: float | None = None
    max: float | None = None
    not_worse_by: float | None = None
    min_rows: int | None = None
    min_coverage: float | None = None
    no_diagnostics: Sequence[str] = ()


@dataclass(frozen=True)
class Rules:
    rules: Sequence[Rule]
    ci: float

    @property
    def keys(self) -> list[str]:
        """The segment keys that the rules name."""
        return list(dict.fromkeys(key for rule in self.rules for key in (*rule.by, *rule.where)))


def read_rules(source: RuleSource, also: Collection[str] = ()) -> Rules:
    """From a TOML file, its parsed form, or a list of rules. `also` are keys of a shared file."""
    document: Any = read_toml(Path(source)) if isinstance(source, str | os.PathLike) else source
    if not isinstance(document, Mapping):
        document = {"rule": document}
    _check_keys(
        document,
        ["rule", "ci", *also, *(["metrics", "candidate"] if also else [])],
        "The rules have",
    )
    tables = document.get("rule")
    if (
        not isinstance(tables, list | tuple)
        or not tables
        or not all(isinstance(t, Mapping) for t in tables)
    ):
        raise AggMetricsError("A gate needs at least one [[rule]] table.")
    rules = []
    for number, table in enumerate(tables, 1):
        try:
            rules.append(_rule(table))
        except AggMetricsError as error:
            raise AggMetricsError(f"Rule {number}: {error}") from None
    return Rules(rules, probability("ci", document.get("ci", 0.95)))


def _check_keys(table: Mapping[str, Any], known: Collection[str], who: str) -> None:
    for key in table:
        if key not in known:
            advice = nearest(key, known) or f" The keys are {list(known)}."
            raise AggMetricsError(f"{who} the unknown key {key!r}.{advice}")


def _rule(table: Mapping[str, Any]) -> Rule:
    _check_keys(table, [each.name for each in fields(Rule)], "it has")
    given = {key: value for key, value in table.items() if value is not None}
    for key in ("by", "no_diagnostics"):
        names = given.get(key, [])
        given[key] = names = [names] if isinstance(names, str) else names
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise AggMetricsError(f"`{key}` must be a name or a list of names, got {names!r}.")
    for code in given["no_diagnostics"]:
        one_of("no_diagnostics", code, CODES)
    for key in given.keys() & {*_ON_A_METRIC, "min_coverage"}:
        given[key] = finite_number(
            key, given[key], **({} if key in ("min", "max") else {"least": 0})
        )
    if "min_rows" in given:
        whole_number("min_rows", given["min_rows"], least=1)
    rule = Rule(**given)
    on_a_metric = any(key in given for key in _ON_A_METRIC)
    one_of("each_segment", rule.each_segment, (False, True))
    for wrong, message in (
        (
            not any(getattr(rule, key) not in (None, [], ()) for key in _DEMANDS),
            f"it demands nothing; add one of {list(_DEMANDS)}.",
        ),
        (on_a_metric and rule.metric is None, "a bound needs a `metric`."),
        (
            rule.metric is not None and not (on_a_metric or rule.no_diagnostics),
            "its `metric` has no bound.",
        ),
        (not isinstance(rule.where, Mapping), '`where` must be a table like { region = "north" }.'),
        ((rule.min_coverage or 0) > 1, "`min_coverage` is a share from 0 to 1."),
        (
            rule.min is not None and rule.max is not None and rule.min > rule.max,
            "`min` is above `max`.",
        ),
    ):
        if wrong:
            raise AggMetricsError(message)
    return rule
