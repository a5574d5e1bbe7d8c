"""Checks of the arguments of a call."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, TypeVar

from .errors import AggMetricsError
from .wording import brief, nearest, preview

T = TypeVar("T")


def one_of(argument: str, value: T, allowed: Collection[T]) -> T:
    """`value`, provided that it is allowed."""
    if not any(type(value) is type(option) and value == option for option in allowed):
        raise AggMetricsError(
            f"`{argument}` must be one of {preview(allowed)}, got {value!r}."
            f"{nearest(value, allowed)}"
        )
    return value


def finite_number(argument: str, value: object, *, least: float = -math.inf) -> float:
    """`value` as a float, provided that it is a finite number of at least `least`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if math.isfinite(number := float(value)) and number >= least:
                return number
    bound = f" of at least {least:g}" if math.isfinite(least) else ""
    raise AggMetricsError(f"`{argument}` must be a finite number{bound}, got {brief(value)}.")


def whole_number(argument: str, value: object, *, least: int) -> int:
    """`value` as an int, provided that it is an integer of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise AggMetricsError(f"`{argument}` must be an integer of at least {least}, got {value!r}.")


def probability(argument: str, value: object) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < 1:
        return float(value)
    example = 0.95 if argument == "ci" else 0.05
    raise AggMetricsError(
        f"`{argument}` must lie between 0 and 1, such as {example}, got {value!r}."
    )


def check_columns(named: Iterable[str], known: Collection[str]) -> None:
    for name in sorted(named):
        if name not in known:
            raise AggMetricsError(
                f"There is no column {name!r}.{nearest(name, known)} The columns are "
                f"{preview(sorted(known))}."
            )


def listed(given: Any) -> list[Any]:
    """An argument that may be one thing or several, as a list. Text is one thing."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def repeated(values: Iterable[T]) -> list[T]:
    """The values that occur more than once."""
    from collections import Counter

    return [value for value, times in Counter(values).items() if times > 1]


def as_python(value: Any) -> Any:
    """A NumPy scalar as Python's own; anything else as it is."""
    is_scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0
    return value.item() if is_scalar else value
