"""Rows that are open for counting."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.labels import Scale
from .._definitions.wording import first_line
from .paths import READ_ERRORS
from .tables.files import TypedFile, any_time_zone


@dataclass(frozen=True)
class Source:
    """Rows to count.

    Attributes:
        frame: The rows.
        orders: The order of each column that came as ordered categories.
        cheap_head: Whether the first rows can be read without running a whole query.
        files: The typed files among which the rows are.
        only_files: Whether those hold all the rows, so that workers can share them out.
        note: Takes a line about how the rows are read.
    """

    frame: pl.LazyFrame
    orders: Mapping[str, Scale] = field(default_factory=dict)
    cheap_head: bool = True
    files: Sequence[TypedFile] = ()
    only_files: bool = False
    note: Callable[[str], None] = lambda line: None

    @contextmanager
    def querying(self) -> Iterator[None]:
        """Give a query's failure as our own error, naming the file if one is to blame."""
        try:
            with any_time_zone():
                yield
        except READ_ERRORS as error:
            for file in self.files:
                file.check_readable()
            raise AggMetricsError(f"The data could not be read: {first_line(error)}") from error
