"""What text in a cell means: missing, a number, a label, a segment or a time."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

import polars as pl

from ..._definitions.errors import AggMetricsError, preview
from ..._definitions.labels import Label, Scale, read_label
from ..._expressions.checks import Check, guard_rows
from ..._expressions.encoding import INTERNED

MISSING = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "null", "NULL", "#N/A", "<NA>", "\\N"]


def _number_pattern(mark: str) -> str:
    thousands = rf"[{'.,'.replace(mark, '')} \u00a0\u202f']"
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+)"
    return rf"^[+-]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"


def trimmed(values: pl.Expr) -> pl.Expr:
    return values.str.strip_chars()


def _fits(values: pl.Expr, mark: str) -> pl.Expr:
    return values.str.replace("\u2212", "-", literal=True).str.contains(_number_pattern(mark))


def decimal_evidence(values: pl.Expr) -> list[pl.Expr]:
    """Aggregates: a number that needs a decimal point, one that needs a comma, an ambiguous one."""
    point, comma = _fits(values, "."), _fits(values, ",")
    kinds = (point & ~comma, comma & ~point, point & comma & values.str.contains("[.,]"))
    return [pl.when(kind).then(values).max() for kind in kinds]


def evidence_of(texts: Sequence[str]) -> tuple[str | None, ...]:
    found = decimal_evidence(pl.col("text"))
    frame = pl.DataFrame({"text": texts}, {"text": pl.String})
    return frame.select(each.alias(str(place)) for place, each in enumerate(found)).row(0)


def decimal_mark(evidence: Sequence[Sequence[str | None]], separator: str, path: str) -> str:
    """The one decimal mark of a file, from the `decimal_evidence` of its columns."""
    point, comma, either = (
        next(filter(None, (each[k] for each in evidence)), None) for k in range(3)
    )
    if point and comma:
        raise AggMetricsError(f"{path!r} mixes decimal marks, as in {point!r} and {comma!r}.")
    if comma or point or not either or ("." in either and separator != ";"):
        return "," if comma else "."
    raise AggMetricsError(
        f"{either!r} in {path!r} could have a decimal mark or a thousands separator. Say which "
        "mark is decimal with `--decimal ,` or `--decimal .`"
    )


def parsed(values: pl.Expr, mark: str) -> pl.Expr:
    """Float64, and null for what is not a number."""
    digits = values.str.replace("\u2212", "-", literal=True).str.replace_all(
        rf"[^\d{mark}eE+-]", ""
    )
    return pl.when(_fits(values, mark)).then(
        digits.str.replace(",", ".").cast(pl.Float64, strict=False)
    )


def _checked(result: pl.Expr, values: pl.Expr, column: str, expected: str) -> pl.Expr:
    offender = pl.when(result.is_null() & ~values.is_in(MISSING)).then(values).cast(INTERNED)
    return guard_rows(
        result, [Check(offender, lambda text: f"Column {column!r} holds {text!r}, {expected}.")]
    )


def numbers(values: pl.Expr, mark: str, column: str) -> pl.Expr:
    return _checked(parsed(values, mark), values, column, "which is not a number")


def number_lists(values: pl.Expr) -> pl.Expr:
    """From cells like `[0.2, 0.8]` or, as NumPy prints them, `[0.2 0.8]`."""
    entries = values.str.extract_all(r"[^\s,;\[\]]+").list.eval(pl.element().replace(MISSING, None))
    return pl.when(~values.is_in(MISSING)).then(entries).cast(pl.List(pl.Float64))


def times(values: pl.Expr, column: str) -> pl.Expr:
    """Year-first times and day.month.year. Those with an offset are taken to UTC."""
    text = (
        values.str.replace(r"^(\d{1,2})\.(\d{1,2})\.(\d{4})", "${3}-${2}-${1}")
        .str.replace(r"^(\d{4})[/.](\d{1,2})[/.](\d{1,2})", "${1}-${2}-${3}")
        .str.replace(r"(\d)T(\d)", "${1} ${2}")
        .str.replace(r" ?(Z|UTC)$", "+00:00")
    )
    formats = ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"]
    tries = [
        text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
        for form in [*formats, *(f"{form}%#z" for form in formats[1:])]
    ]
    result = pl.when(text.str.contains(r"^\d{4}-")).then(pl.coalesce(tries))
    expected = (
        "which is not a time that can be read in only one way; write it year first, as 2026-03-01"
    )
    return _checked(result, values, column, expected)


def as_numbers(texts: Sequence[str], mark: str) -> dict[str, Label]:
    """Those of the texts that are numbers, whole ones as integers."""
    values = pl.select(parsed(pl.lit(pl.Series(texts, dtype=pl.String)), mark)).to_series()
    return {
        text: int(text)
        if re.fullmatch(r"-?\d+", text)
        else int(value)
        if value.is_integer()
        else value
        for text, value in zip(texts, values, strict=True)
        if value is not None
    }


def label_meanings(
    texts: Iterable[str], mark: str, declared: Collection[Label] | None, where: str
) -> dict[str, Label]:
    """The label that each text stands for. Missing values are left out."""
    known = list(declared or ())
    found = sorted({text for text in texts if text not in MISSING or text in known})
    if known and isinstance(known[0], str):
        return {text: _declared_spelling(text, known) for text in found}
    truths = {t: read_label(t, "numbers") for t in found if t.lower() in ("true", "false")}
    numeric = as_numbers(found, mark) | truths
    words = [text for text in found if text not in numeric]
    if not words:
        return numeric
    if known:
        raise AggMetricsError(
            f"{where} holds {words[0]!r}, which is not among the labels {preview(known)}."
        )
    if numeric:
        raise AggMetricsError(
            f"{where} mixes numbers, such as {next(iter(numeric))!r}, with text, such as "
            f"{words[0]!r}. Leave a missing value empty or NA, or list every label with --labels."
        )
    check_spelling(found, where)
    return {text: text for text in found}


def _declared_spelling(text: str, known: Sequence[Label]) -> Label:
    alike = [label for label in known if str(label).casefold() == text.casefold()]
    return alike[0] if len(alike) == 1 else text


def alike_spellings(texts: Iterable[object]) -> tuple[str, str] | None:
    """Two texts that differ only in letter case or outer spaces."""
    seen: dict[str, str] = {}
    for text in texts:
        if (
            isinstance(text, str)
            and (other := seen.setdefault(text.strip().casefold(), text)) != text
        ):
            return other, text
    return None


def check_spelling(labels: Iterable[object], where: str) -> None:
    if pair := alike_spellings(labels):
        raise AggMetricsError(
            f"{where} has both {pair[0]!r} and {pair[1]!r}, which differ only in letter case or "
            "spaces. Say which labels there are with --labels."
        )


def segment_meanings(texts: Iterable[str], mark: str) -> dict[str, Label]:
    """Whole numbers if all are; else text, so that `007`, `1.10` and `NA` stay as written."""
    found = [text for text in texts if text]
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,17})([.,]0{1,2})?", text) for text in found):
        return {text: int(re.split("[.,]", text)[0]) for text in found}
    if mark == "," and all(re.fullmatch(r"-?\d+(,\d+)?", text) for text in found):
        return {text: text.replace(",", ".") for text in found}
    return {text: text for text in found}


def meant(values: pl.Expr, meanings: dict[str, Label]) -> pl.Expr:
    if not meanings:
        return pl.lit(None)
    scale = Scale(tuple(dict.fromkeys(meanings.values())))
    dtype = pl.String() if scale.kind == "text" else scale.dtype
    return values.replace_strict(
        list(meanings), pl.Series(list(meanings.values()), dtype=dtype, strict=False), default=None
    )
