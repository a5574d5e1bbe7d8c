"""A log's views: the questions say which are needed, one pass fills them, and each is made once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, get_args

import polars as pl

from .blocks import period_blocks
from .count_table import Clustering, CountTable, check_keys
from .counting import Counter
from .pooling import one_model
from .state import BASELINE, BLOCK, MODEL_KEY, PRED, ROWS, State
from .view import Blocks, Kept, View

About: TypeAlias = Literal["candidate", "pair", "alone", "both", "cells"]
_KEPT = get_args(Kept)


class Question(NamedTuple):
    """What a table will be asked.

    Attributes:
        keys: Its segment keys.
        about: The `candidate`, or the `pair` of it and its baseline, with their clusters. The rest
            take rows as independent, and so serve keys that are too fine to be dealt into blocks:
            the candidate `alone`, `both` models by themselves, or the `cells` of the pair.
        scores: What it needs of probabilities or scores.
    """

    keys: tuple[str, ...]
    about: About = "candidate"
    scores: Kept = "nothing"


class Views:
    """The counts of one log.

    Attributes:
        state: That of the whole counts.
        keys: The keys that may be asked for.
        time: The key that is the time, if one is.
        by_period: Whether periods are clusters in a table that spans them.
    """

    def __init__(
        self, source: Counter | CountTable, time: str | None = None, *, by_period: bool = False
    ) -> None:
        self.keys, self.time, self.by_period = source.keys, time, by_period
        self._tables: dict[View, CountTable] = {}
        self._expected: dict[View, None] = {}
        self._counter = source if isinstance(source, Counter) else None
        self.state: State = source.request.state if isinstance(source, Counter) else source.state
        self._whole = View.whole(self.keys, self.state)
        if isinstance(source, CountTable):
            self._tables[self._whole] = source
            self.by_period = by_period and time is not None and not _days_are_clusters(source, time)
        elif source.source.rereadable and self.state.scores:  # they are checked, if never asked for
            self.expect([Question((), "alone", "presence")])
        elif not source.source.rereadable or self.state.kind == "multilabel":
            self._expected[self._whole] = None  # with these, no second pass is ever needed
            self.by_period = by_period and (time is not None or self.state.kind != "multilabel")
            if self.by_period and self.state.kind != "multilabel":
                self._expected[self._whole._replace(blocks="period")] = None

    def expect(self, questions: Iterable[Question]) -> None:
        """Have the next pass fill what these need."""
        for question in questions:
            main, clusterings, baseline = self._views(question)
            views = [main, *(view for own in clusterings for view in own), *baseline]
            self._expected |= dict.fromkeys(views)

    def table(self, question: Question) -> CountTable:
        self.expect([question])
        main, clusterings, baseline = self._views(question)
        table = self._table(main)
        if not clusterings and not baseline:
            return table
        complete = replace(
            table,
            clusterings=tuple(
                Clustering(tuple(map(self._table, own)), own[0].blocks == "period")
                for own in clusterings
            ),
            baseline=self._table(*baseline) if baseline else None,
        )
        vars(complete).update(segments=table.segments, numbered=table.numbered)
        return complete

    def times(self, named: str | None) -> tuple[str, ...]:
        """The key that was named as the time or, if it is none, those whose dtype says so."""
        if named in self.keys:
            return (str(named),)
        return tuple(key for key in self.keys if self.schema[key] in (pl.Date, pl.Datetime))

    @cached_property
    def schema(self) -> pl.Schema:
        """With the dtypes of the keys."""
        if self._counter is None:
            return self.whole().frame.schema
        return self._counter.source.frame.select(self._counter.request.keys).collect_schema()

    @cached_property
    def by_score(self) -> Views | None:
        """For a log that has a score and no decisions, with ranges of it as one more key, `BIN`."""
        if self._counter is None or self.state.predicts or not self._counter.source.rereadable:
            return None
        rows = self.table(Question((), "alone")).frame[ROWS].sum()
        return Views(self._counter.with_score_ranges(int(rows)), self.time)

    def check_keys(self, names: Sequence[str]) -> None:
        check_keys(names, self.keys)

    def whole(self) -> CountTable:
        return self._table(self._whole)

    def _views(self, question: Question) -> tuple[View, list[list[View]], list[View]]:
        """The table itself, those of each clustering, and the baseline's."""
        state, models = self.state, self._whole.models
        keys = tuple(dict.fromkeys([*question.keys, *[MODEL_KEY] * bool(state.models)]))
        scores = question.scores if state.scores else "nothing"
        if scores == "nothing" and not state.predicts:
            scores = "presence"
        is_pair = question.about in ("pair", "cells")
        main = View(keys, models if is_pair else models[-1:], None, scores)
        if question.about in ("alone", "both", "cells"):
            has_baseline = question.about == "both" and state.paired
            own = scores if state.paired_scores else "nothing"
            return main, [], [View(keys, (0,), None, own)] * has_baseline
        kinds: list[Blocks] = ["cluster"] if state.clustered else []
        if kinds and (state.kind == "multilabel" or main.state(state).in_blocks):
            main = main._replace(blocks=kinds.pop())
        if self.by_period and not (self.time in keys and self._time_is_period):
            kinds.append("period")
        apart = (
            [(model,) for model in main.models]
            if scores == "nothing" and not state.sampled
            else [main.models]
        )
        return main, [[View(keys, own, kind, scores) for own in apart] for kind in kinds], []

    def _table(self, view: View) -> CountTable:
        if view not in self._tables:
            if not any(self._serves(known, view) for known in self._tables):
                self._count([*self._expected, view])
            sources = [known for known in self._tables if self._serves(known, view)]
            smallest = min(sources, key=lambda known: self._tables[known].frame.height)
            self._tables[view] = self._derived(smallest, view)
        return self._tables[view]

    def _count(self, wanted: Sequence[View]) -> None:
        if self._counter is None:
            raise AssertionError("stored counts serve every question that their keys do")
        lacking = [
            view
            for view in dict.fromkeys(wanted)
            if not any(self._serves(known, view) for known in self._tables)
        ]
        needed = [
            view
            for place, view in enumerate(lacking)
            if not any(
                self._serves(other, view) and (at < place or not self._serves(view, other))
                for at, other in enumerate(lacking)
                if at != place
            )
        ]
        self._tables |= zip(needed, self._counter.count(needed), strict=True)
        self._expected.clear()

    def _serves(self, known: View, view: View) -> bool:
        in_periods = view.blocks == "period" and self.time in known.keys and self._time_is_period
        return (
            set(view.keys) <= set(known.keys)
            and set(view.models) <= set(known.models)
            and (view.blocks in (None, known.blocks) or in_periods)
            and _KEPT.index(view.scores) <= _KEPT.index(known.scores)
        )

    @property
    def _time_is_period(self) -> bool:
        """Whether the periods that are clusters are those of the key, and not its days."""
        if self._counter is None or self.state.kind == "multilabel":
            return True
        request = self._counter.request
        return any(key is request.period for key in request.keys)

    def _derived(self, known: View, view: View) -> CountTable:
        table = self._tables[known]
        if known == view:
            return table
        if set(view.keys) < set(known.keys) and table.window not in view.keys:
            table.check_disjoint("rolling them up over it")
        state = replace(view.state(self.state), kind=table.state.kind)
        if known.models == view.models:
            state = replace(state, among_others=table.state.among_others)
        if view.blocks == "period" != known.blocks and self.time is not None:
            block = period_blocks(pl.col(self.time)).alias(BLOCK)
            table = table.changed(lambda frame: frame.with_columns(block))
        if view.models == known.models:
            return replace(table, state=state).pooled(view.keys)
        return one_model(table, PRED if view.models == (1,) else BASELINE, state, view.keys)


def _days_are_clusters(table: CountTable, time: str) -> bool:
    """Stored counts do not name their clusters, but days show by lying whole in one block."""
    if not table.state.clustered:
        return False
    blocks = table.frame.group_by(time).agg(pl.n_unique(BLOCK)).sort(time)
    days = blocks[time].to_physical().diff().min() if blocks[time].dtype == pl.Date else None
    return bool((blocks[BLOCK] <= (days or 1)).all())
