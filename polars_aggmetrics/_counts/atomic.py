"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._definitions.errors import AggMetricsError
from .paths import READ_ERRORS, PathLike, first_line


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden path to write to, which takes the place of `path` once it is complete."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        yield target  # a device or a pipe, which must not be replaced
        return
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise AggMetricsError(f"Cannot write {os.fspath(path)!r}: {reason}") from error
    finally:
        with suppress(OSError):
            draft.unlink()
