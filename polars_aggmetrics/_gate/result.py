"""What a gate found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias
from xml.etree import ElementTree

import polars as pl

from .._io.atomic import replacing
from .._io.paths import PathLike

Status: TypeAlias = Literal["pass", "fail", "inconclusive"]
CheckStatus: TypeAlias = Literal[Status, "warn", "skipped"]
"""The last two decide nothing."""
_EXIT_CODES: dict[Status, int] = {"fail": 1, "inconclusive": 3, "pass": 0}


class Outcome(NamedTuple):
    rule: str
    segment: str
    status: CheckStatus
    detail: str
    value: float | None = None
    low: float | None = None
    high: float | None = None


class GateResult:
    """The verdict of `am.gate`. It is true only if the gate passed, so `assert result` works."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = tuple(outcomes)

    @property
    def status(self) -> Status:
        """`"fail"` if any check failed, else `"inconclusive"` if any was, else `"pass"`."""
        found = (status for status in _EXIT_CODES if self._with(status))
        return next(found, "pass" if self._with("warn") else "inconclusive")

    @property
    def exit_code(self) -> int:
        """0 for pass, 1 for fail and 3 for inconclusive."""
        return _EXIT_CODES[self.status]

    @property
    def checks(self) -> pl.DataFrame:
        """A row per demand and segment: `rule, segment, status, detail, value, low, high`."""
        dtypes = [pl.String] * 4 + [pl.Float64] * 3
        schema = dict(zip(Outcome._fields, dtypes, strict=True))
        return pl.DataFrame([tuple(each) for each in self._outcomes], schema, orient="row")

    @property
    def summary(self) -> str:
        """The status and the number of checks that had each."""
        others: list[CheckStatus] = ["warn", "skipped"]
        shown = [*_EXIT_CODES, *filter(self._with, others)]
        counts = ", ".join(f"{len(self._with(status)):,} {status}" for status in shown)
        return f"{self.status.upper()}: {counts}"

    def write_junit(self, path: PathLike) -> None:
        """Write JUnit XML. An inconclusive check is an error, as a skipped one would look green."""
        totals = {"tests": len(self._outcomes), "failures": len(self._with("fail"))}
        totals |= {"errors": len(self._with("inconclusive"))}
        totals |= {"skipped": len(self._with("skipped")) + len(self._with("warn"))}
        attributes = {"name": "polars-aggmetrics gate", **{k: str(v) for k, v in totals.items()}}
        root = ElementTree.Element("testsuites", attributes)
        suite = ElementTree.SubElement(root, "testsuite", attributes)
        for each in self._outcomes:
            # Jenkins splits a class name at its last dot, and GitLab shows only an element's body.
            rule = each.rule.replace(".", "\N{ONE DOT LEADER}")
            case = ElementTree.SubElement(suite, "testcase", classname=rule, name=each.segment)
            if each.status != "pass":
                tag = {"fail": "failure", "inconclusive": "error"}.get(each.status, "skipped")
                reason = ElementTree.SubElement(case, tag, type=each.status, message=each.detail)
                reason.text = f"{each.rule} ({each.segment}): {each.detail}"
        ElementTree.indent(root)
        with replacing(path) as draft:
            ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)

    def __bool__(self) -> bool:
        return self.status == "pass"

    def __repr__(self) -> str:
        open_ = [*self._with("fail"), *self._with("inconclusive"), *self._with("warn")]
        lines = [f"  {o.status}: {o.rule} ({o.segment}): {o.detail}" for o in open_[:20]]
        return "\n".join([self.summary, *lines, *(["  ..."] * (len(open_) > 20))])

    def _with(self, status: CheckStatus) -> list[Outcome]:
        return [each for each in self._outcomes if each.status == status]
