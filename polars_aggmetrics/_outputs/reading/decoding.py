"""Any text file or spreadsheet as a UTF-8 file with plain line ends, without holding it whole."""

from __future__ import annotations

import codecs
import gzip
import shutil
import uuid
import zlib
from pathlib import Path

import polars as pl

from ..._counts.paths import first_line
from ..._definitions.errors import AggMetricsError, require

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_CHUNK = 1 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def as_utf8(path: str, scratch: Path) -> Path:
    """The file itself if it needs no change, else a copy in `scratch`."""
    source, copy = Path(path), scratch / uuid.uuid4().hex
    try:
        if source.suffix.lower() in SPREADSHEETS:
            _first_sheet(source).write_csv(copy, include_header=False)
            return copy
        with source.open("rb") as file:
            start = file.read(4096)
        if start.startswith(b"\x1f\x8b"):
            with gzip.open(source) as packed, copy.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            return as_utf8(str(copy), scratch)
        encoding = _encoding(source, start)
        if encoding == "utf-8" and (b"\n" in start or b"\r" not in start) and b"\r\r" not in start:
            return source
        with (
            source.open(encoding=encoding) as text,
            copy.open("w", encoding="utf-8", newline="\n") as out,
        ):
            shutil.copyfileobj(text, out)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise AggMetricsError(f"Cannot read {path!r} as text: {reason}") from error
    return copy


def _encoding(path: Path, start: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    if even or odd:
        raise UnicodeError("it holds binary data")
    decoder, accented = codecs.getincrementaldecoder("utf-8")(), False
    with path.open("rb") as file:
        try:
            while chunk := file.read(_CHUNK):
                accented |= not decoder.decode(chunk).isascii()
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            before = error.object[: error.start]
            if accented or not before.isascii():
                raise UnicodeError(
                    "it mixes UTF-8 with another encoding, or is cut short"
                ) from None
            return "cp1252"
    return "utf-8"


def _first_sheet(path: Path) -> pl.DataFrame:
    fastexcel = require("fastexcel", "cli")
    try:
        book = fastexcel.read_excel(path)
        sheets = (
            book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names
        )
        filled = [(sheet.name, pl.DataFrame(sheet)) for sheet in sheets if sheet.height]
    except fastexcel.FastExcelError as error:
        raise AggMetricsError(
            f"Cannot read {str(path)!r} as a spreadsheet: {first_line(error)}"
        ) from error
    if not filled:
        raise AggMetricsError(f"{str(path)!r} is empty.")
    tables = [(name, sheet) for name, sheet in filled if min(sheet.shape) > 1] or filled
    if len(tables) > 1:
        raise AggMetricsError(
            f"{str(path)!r} has tables on the sheets {[name for name, _ in tables]}. Save the one "
            "that is meant as a file of its own."
        )
    return tables[0][1]
