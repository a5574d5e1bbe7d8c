"""Optional dependencies."""

from __future__ import annotations

import importlib
from typing import Any

from .errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, from the `{extra}` extra. In a clone of polars_aggmetrics, "
            f'run: pip install ".[{extra}]"'
        ) from error
