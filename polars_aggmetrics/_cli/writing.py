"""Results as a readable table, CSV, JSON or Parquet."""

from __future__ import annotations

import io
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import polars as pl

from .._definitions.errors import AggMetricsError
from .._io.atomic import open_descriptor, replacing
from .._io.display import displayed, printable
from .errors import tell

FORMATS = ("table", "csv", "json", "parquet")
_NEGATIVE_NUMBER = r"^-[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$"
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def format_for(given: str | None, output: str | None, otherwise: str = "table") -> str:
    """As given, else by the output's suffix."""
    suffix = Path(output).suffix.lower().lstrip(".") if output else ""
    form = given or (suffix if suffix in FORMATS else otherwise)
    if form not in FORMATS:
        raise AggMetricsError(f"--format must be one of {list(FORMATS)}, got {form!r}.")
    if form == "parquet" and output is None and is_terminal(sys.stdout):
        raise AggMetricsError("Parquet is not for a terminal; name a file with --output.")
    return form


def write_table(frame: pl.DataFrame, form: str, output: str | None) -> None:
    if form == "parquet":
        frame.write_parquet(buffer := io.BytesIO())
        content = buffer.getvalue()
    elif form == "table":
        content = _readable(frame, terminal=output is None and is_terminal(sys.stdout)).encode()
    else:
        content = (
            _inert(frame.lazy()).collect().write_csv()
            if form == "csv"
            else frame.write_json() + "\n"
        ).encode()
    write_bytes(content, output)


def write_rows(rows: pl.LazyFrame, form: str, output: str | None) -> None:
    """Like `write_table`, for more rows than fit in memory if they go to CSV or Parquet."""
    if form not in ("csv", "parquet"):
        write_table(rows.collect(), form, output)
        return
    sink = rows.sink_parquet if form == "parquet" else _inert(rows).sink_csv
    if output is not None:
        with replacing(output) as draft:
            sink(draft)
        return
    with tempfile.TemporaryDirectory() as folder:  # so that bad input leaves no half result
        sink(draft := Path(folder) / "rows")
        with draft.open("rb") as file:
            while block := file.read(2**20):
                write_bytes(block, None)


def write_bytes(content: bytes, output: str | None) -> None:
    """All of it, or an error."""
    if output is not None:
        with replacing(output) as draft:
            draft.write_bytes(content)
        return
    if sys.stdout is None or sys.stdout.closed:
        raise AggMetricsError("Cannot write the result: stdout is closed.")
    try:
        sys.stdout.flush()
        # An unbuffered stream may take only a part, and say so just by what it returns.
        rest = memoryview(content)
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) or 0 :]
        sys.stdout.buffer.flush()
    except OSError as error:
        with suppress(OSError):  # or Python would try again on leaving, and change the exit code
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise AggMetricsError(f"Cannot write the result: {error.strerror}") from error


def say(line: str, *, beside: str | None = None) -> None:
    """A line on stdout; on stderr if the file that it is about went to stdout itself."""
    if beside is not None and open_descriptor(beside) is not None:
        tell(line)
    else:
        write_bytes(f"{printable(line)}\n".encode(errors="backslashreplace"), None)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def _inert(rows: pl.LazyFrame) -> pl.LazyFrame:
    """An apostrophe keeps a spreadsheet from running text as a formula."""

    def quoted(text: pl.Expr) -> pl.Expr:
        return (
            pl.when(text.str.contains(_NEGATIVE_NUMBER))
            .then(text)
            .otherwise(text.str.replace(_FORMULA, "'${0}"))
        )

    def cells(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        if dtype.is_nested():
            return pl.struct(v=column).struct.json_encode().str.slice(5).str.strip_suffix("}")
        is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
        return quoted(column.cast(pl.String)) if is_text else column

    schema = rows.collect_schema()
    names = pl.select(quoted(pl.lit(pl.Series(schema.names())))).to_series()
    return rows.select(
        cells(pl.nth(place), dtype).alias(name)
        for place, (name, dtype) in enumerate(zip(names, schema.dtypes(), strict=True))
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
    console = Console(
        file=io.StringIO(), width=None if terminal else 10_000, force_terminal=terminal
    )
    with console.capture() as captured:
        console.print(table)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
