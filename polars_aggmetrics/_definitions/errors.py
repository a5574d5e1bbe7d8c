"""The package's exceptions, and the argument checks that share their wording."""

from __future__ import annotations

import importlib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

T = TypeVar("T")


class AggMetricsError(ValueError):
    """Bad input. The message names the argument or column, what arrived and what would work."""


class MissingExtraError(AggMetricsError, ImportError):
    """A feature's optional dependencies are not installed."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, from the `{extra}` extra. In a clone of polars_aggmetrics, "
            f'run: pip install ".[{extra}]"'
        ) from error


def nearest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known names most like `name`; empty when none is close."""
    import difflib

    spellings = {str(candidate).lower(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).lower(), spellings, n=3, cutoff=0.55)
    if not close:
        return ""
    return f" Did you mean {' or '.join(repr(spellings[match]) for match in close)}?"


def preview(values: Iterable[object], most: int = 12) -> str:
    """A list for a message, cut short when it is long."""
    items = list(values)
    shown = ", ".join(repr(item) for item in items[:most])
    return f"[{shown}]" if len(items) <= most else f"[{shown}, ... {len(items) - most:,} more]"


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
        number = float(value)
        if math.isfinite(number) and number >= least:
            return number
    bound = f" of at least {least:g}" if math.isfinite(least) else ""
    raise AggMetricsError(f"`{argument}` must be a finite number{bound}, got {value!r}.")


def whole_number(argument: str, value: object, *, least: int) -> int:
    """`value` as an int, provided that it is an integer of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise AggMetricsError(f"`{argument}` must be an integer of at least {least}, got {value!r}.")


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
