"""Labels and keys as people type them."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable

from .._definitions.arguments import repeated
from .._definitions.errors import AggMetricsError
from .._definitions.labels import Label, read_label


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
            "spaces. Say which labels there are with `labels`."
        )


def spelled_labels(text: str, *, as_text: bool = False) -> list[Label]:
    """Labels separated by commas: numbers or Booleans if each spells a different one, else text."""
    texts = [cell.strip() for cell in next(csv.reader([text], skipinitialspace=True), [])]
    numbers = [read_label(each, "numbers") for each in texts]
    finite = all(
        isinstance(each, int) or (isinstance(each, float) and math.isfinite(each))
        for each in numbers
    )
    if as_text or not finite or repeated(numbers) or "_" in text:
        return list(texts)
    return [
        int(each) if isinstance(each, float) and each.is_integer() else each for each in numbers
    ]
