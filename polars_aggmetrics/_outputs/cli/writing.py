"""Results as a readable table, CSV, JSON or Parquet."""

from __future__ import annotations

import io
import sys
from pathlib import Path

import polars as pl

from ..._counts.atomic import replacing
from ..._counts.dtypes import is_text
from ..._definitions.errors import AggMetricsError, one_of
from ..display import displayed

FORMATS = ("table", "csv", "json", "parquet")
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def format_for(given: str | None, output: Path | None) -> str:
    """As given, else by the output's suffix, else a table."""
    suffix = output.suffix.lower().lstrip(".") if output else ""
    form = one_of("--format", given or (suffix if suffix in FORMATS else "table"), FORMATS)
    if form == "parquet" and output is None and sys.stdout.isatty():
        raise AggMetricsError("Parquet is not for a terminal; name a file with --output.")
    return form


def write_table(frame: pl.DataFrame, form: str, output: Path | None) -> None:
    if form == "parquet":
        frame.write_parquet(buffer := io.BytesIO())
        content = buffer.getvalue()
    elif form == "table":
        content = _readable(frame, terminal=output is None and sys.stdout.isatty()).encode()
    else:
        content = (
            _inert(frame).write_csv() if form == "csv" else frame.write_json() + "\n"
        ).encode()
    write_bytes(content, output)


def write_bytes(content: bytes, output: Path | None) -> None:
    if output is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    with replacing(output) as draft:
        draft.write_bytes(content)


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe keeps a spreadsheet from running text as a formula."""

    def quoted(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.String).str.replace(_FORMULA, "'${0}")

    names = pl.select(quoted(pl.lit(pl.Series(frame.columns)))).to_series()
    return frame.select(
        (quoted(pl.nth(place)) if is_text(dtype) else pl.nth(place)).alias(name)
        for place, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True))
    )


def _readable(frame: pl.DataFrame, *, terminal: bool) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = displayed(frame)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, numeric in zip(shown.header, shown.numeric, strict=True):
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in shown.rows:
        table.add_row(*map(Text, row))
    console = Console(width=None if terminal else 10_000, force_terminal=terminal)
    with console.capture() as captured:
        console.print(table)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
