"""Config and rule files."""

from __future__ import annotations

import tempfile
import tomllib
from pathlib import Path
from typing import Any

from ..._definitions.errors import AggMetricsError
from .decoding import as_utf8


def read_toml(path: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        text = as_utf8(str(path), Path(scratch)).read_text(encoding="utf-8")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise AggMetricsError(f"{str(path)!r} is not valid TOML: {error}") from None
