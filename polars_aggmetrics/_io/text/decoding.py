"""Opening a file as text, whatever its encoding, line ends or gzip."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from ..._definitions.arguments import one_of
from ..._definitions.errors import AggMetricsError
from ..._definitions.wording import first_line

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_BLOCK, _AROUND, _HEADER = 1 << 20, 2048, 32


@dataclass(frozen=True)
class TextOptions:
    """What the user said about text files and workbooks; None for what is to be worked out."""

    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        one_of("decimal", self.decimal, (None, ".", ","))
        try:
            "".encode(self.encoding or "utf-8")
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise AggMetricsError(
                f"`encoding` must be a name such as 'utf-8' or 'cp1252', got {self.encoding!r}."
            ) from None


@contextmanager
def open_text(path: str, encoding: str | None, called: str | None = None) -> Iterator[TextIO]:
    """The text with plain line ends. A failure to read it names the file as `called`."""
    try:
        with _open_bytes(path) as file:
            encoding = encoding or _detected(file)
            file.seek(0)
            with io.TextIOWrapper(file, encoding) as text:
                yield text
    except UnicodeError as error:
        raise AggMetricsError(
            f"{called or path!r} is not all {encoding}: it mixes {(encoding or '').upper()} with "
            f"another encoding, or ends within a character. Name the right one with `encoding`."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise AggMetricsError(f"Cannot read {called or path!r} as text: {reason}") from error


def line_blocks(text: TextIO, size: int) -> Iterator[str]:
    """Whole lines, about that many characters at a time, without the marks of joined files."""
    while block := text.read(size):
        block += text.readline()
        if "\0" in block:
            raise OSError("it holds binary data, or is in an encoding that `encoding` must name")
        block = block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
        yield block if block.endswith("\n") else f"{block}\n"


def _open_bytes(path: str) -> BinaryIO:
    with Path(path).open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return cast("BinaryIO", gzip.open(path)) if packed else Path(path).open("rb")


def _detected(file: BinaryIO) -> str:
    if not (sample := _telling_sample(file)):
        return "utf-8"
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    return (found or "utf-8").lower()


def _telling_sample(file: BinaryIO) -> bytes:
    """The text up to the end of the first line that is not ASCII, however late that comes.

    Only that line is taken, so that a file which changes its encoding further on fails to decode.
    """
    block = file.read(_BLOCK)
    if b"\0" in block[:_AROUND]:  # wide characters, which a header shows better than digits do
        return block[: _HEADER if re.search(rb"[A-Za-z]", block[:_HEADER]) else _AROUND]
    while block.isascii() and (following := file.read(_BLOCK)):
        block = following
    block += file.read(_AROUND)
    if line := re.search(rb"[\x80-\xff][^\n]{0,%d}" % _AROUND, block):
        return block[max(line.start() - _AROUND, 0) : line.end()] + b"\n"
    return b""
