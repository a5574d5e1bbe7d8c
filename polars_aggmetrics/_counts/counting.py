"""The one way to count a source, for every call and every command."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from .._definitions.errors import warn
from .._expressions.inputs.checks import as_float
from .._io.log import open_source
from .._io.paths import StorageOptions
from .._io.sources import Source
from .blocks import with_row_numbers
from .count_table import Clustering, CountTable
from .models import as_one_table, with_offers
from .multilabel import count_label_sets
from .on_dask import count_on_dask
from .predicting import with_predictions
from .proxies import with_proxy
from .request import Request, key_names
from .row_terms import resolve
from .single_label import count_labels
from .state import BIN, HAS_CHANCE, HAS_SCORES, ROWS, SCORED
from .view import Kept, View

_SAMPLED_SCORES = 100_000


@dataclass(frozen=True)
class Counter:
    """An open source, and a request that is settled against its columns."""

    source: Source
    request: Request
    keys: tuple[str, ...]
    client: Any = None

    @classmethod
    def open(
        cls, source: Any, request: Request, storage_options: StorageOptions, client: Any
    ) -> Counter:
        opened = open_source(source, request.wanted, storage_options)
        with opened.querying():
            if request.state.models:
                request = with_offers(opened, request)
            if request.state.scores is not None:
                request = with_predictions(opened, request, request.state.scores)
            if request.proxy is not None:
                request = with_proxy(opened, request, request.proxy)
            return cls(opened, request, key_names(opened.frame, request.keys), client)

    def count(self, views: Sequence[View]) -> list[CountTable]:
        """A table per view, from one pass."""
        if self.client is None:
            tables = count_views(self.source, self.request, views)
        else:
            tables = count_on_dask(self.client, count_views, self.source, self.request, views)
        candidate = len(self.request.models) - 1
        own = [table for view, table in zip(views, tables, strict=True) if candidate in view.models]
        if own:
            self._tell(min(own, key=lambda table: (not table.state.scores, table.frame.height)))
        return tables

    def count_whole(self) -> CountTable:
        state, whole = self.request.state, View.whole(self.keys, self.request.state)
        if not state.models:
            return self.count([whole])[0]
        return self.count_models(whole.scores)

    def count_models(self, scores: Kept) -> CountTable:
        """Every model's own counts under the key `model`, with any periods as clusters."""
        size, whole = len(self.request.models), View.whole(self.keys, self.request.state)
        kinds: list[Any] = [whole.blocks, *["period"] * (self.request.period is not None)]
        scores = scores if self.request.state.predicts else whole.scores
        views = [View(self.keys, (at,), kind, scores) for kind in kinds for at in range(size)]
        tables = self.count(views)
        main, *of_periods = (
            as_one_table(tables[at : at + size]) for at in range(0, len(views), size)
        )
        return replace(main, clusterings=tuple(Clustering((each,), True) for each in of_periods))

    def with_score_ranges(self, rows: int) -> Counter:
        """With one more key, `BIN`: the least score of each row's tenth of the scores."""
        assert self.request.candidate.scores is not None
        score = as_float(resolve(self.source.frame, self.request.candidate.scores), "score")
        sample = self.source.frame.select(score.gather_every(rows // _SAMPLED_SCORES + 1))
        with self.source.querying():
            seen = sample.collect(engine="streaming").to_series().drop_nulls().drop_nans().sort()
        key = pl.lit(seen.min(), pl.Float64)
        for start in seen.gather_every(len(seen) // 10 + 1):
            key = pl.when(score >= start).then(start).otherwise(key)
        key = pl.when(score.is_not_nan()).then(key)
        request = replace(self.request, keys=[*self.request.keys, key.alias(BIN)])
        return replace(self, request=request, keys=(*self.keys, BIN))

    def _tell(self, table: CountTable) -> None:
        rows = table.frame.lazy().filter(table.whole_rows)
        sizes = rows.select(pl.col(ROWS).filter(SCORED).sum(), all=pl.sum(ROWS))
        scored, every = sizes.collect().row(0)
        self.source.note(f"counted {scored:,} scored and {every - scored:,} unscored rows")
        if table.state.propensity and (
            barred := table.frame.filter(~pl.col(HAS_CHANCE))[ROWS].sum()
        ):
            warn(f"{barred:,} rows had no chance of a label. The estimates are for the others.")
        is_given = table.state.scores and self.request.candidate.scores is not None
        if is_given and (bare := table.frame.filter(SCORED, ~pl.col(HAS_SCORES))[ROWS].sum()):
            warn(f"{bare:,} rows have a prediction but no score. Metrics of scores leave them out.")


def count_source(
    source: Any, request: Request, storage_options: StorageOptions = None, client: Any = None
) -> CountTable:
    return Counter.open(source, request, storage_options, client).count_whole()


def count_views(source: Source, request: Request, views: Sequence[View]) -> list[CountTable]:
    if request.state.has_row_blocks:
        source, request = with_row_numbers(source, request)
    with source.querying():
        if request.state.kind == "multilabel":
            return [count_label_sets(source, request)]
        return count_labels(source, request, views)


def count_rows(source: Source, request: Request) -> CountTable:
    """Of a source that is open, and a request whose models all have their decisions."""
    whole = View.whole(key_names(source.frame, request.keys), request.state)
    return count_views(source, request, [whole])[0]
