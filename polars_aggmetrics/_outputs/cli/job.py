"""From a command's settings to its counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from ..._analysis.statistics import probability
from ..._counts import pooling, storage
from ..._counts.counting import Request, count_rows, resolve
from ..._counts.sources import Source
from ..._counts.table import CountTable
from ..._definitions.costs import CostMatrix, has_actions
from ..._definitions.errors import AggMetricsError
from ..._definitions.labels import Scale, kind_of
from ..._definitions.names import check_names
from ..._expressions import decisions
from ..reading import values
from ..reading.delimited import TextTable
from ..reading.logs import are_counts, input_files, open_logs
from ..reading.text_logs import Roles, typed
from .periods import period
from .scheme import Scheme
from .settings import Settings


@dataclass
class Job:
    """One command's inputs. `scratch` is a folder for copies of files that need decoding."""

    settings: Settings
    scratch: Path
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        s = self.settings
        for wrong, message in (
            ((s.over is None) != (s.under is None), "--over and --under go together."),
            (s.costs and s.over is not None, "Give either --costs, or --over and --under."),
            (s.decide and not s.proba, "--decide needs --proba."),
            (s.decide and not self.scheme.priced, "--decide needs --costs, or --over and --under."),
            (s.every and not s.time, "--every needs --time."),
            (s.baseline and s.reference, "Give either --baseline or --reference."),
            (s.decimal not in (None, ".", ","), "--decimal must be . or ,"),
        ):
            if wrong:
                raise AggMetricsError(message)
        check_names(s.metric or [])
        if s.ci is not None:
            probability("ci", s.ci)

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme(self.settings, self.scratch)

    @cached_property
    def files(self) -> list[str]:
        s = self.settings
        files = input_files(s.inputs or [], self.scratch, s.costs)
        for target in (s.output, s.junit):
            read = [*map(Path, files), *filter(None, [s.costs, s.rules, s.config])]
            if target and target.exists() and any(p.exists() and target.samefile(p) for p in read):
                raise AggMetricsError(f"{str(target)!r} is an input; write to another file.")
        return files

    @cached_property
    def stored(self) -> bool:
        return are_counts(self.files)

    @cached_property
    def keys(self) -> list[str]:
        s = self.settings
        return [] if s.total else list(dict.fromkeys([*(s.by or []), *filter(None, [s.time])]))

    def by_also(self, keys: Sequence[str]) -> Job:
        """The same job with more keys. Stored counts that were not narrowed have them already."""
        s = self.settings
        if self.stored and not s.by:
            return self
        return self._with(replace(s, by=[*(s.by or []), *keys]))

    def _with(self, settings: Settings) -> Job:
        job = Job(settings, self.scratch, self.warnings)
        vars(job)["files"] = self.files  # stdin cannot be read again
        return job

    def reference(self) -> Job | None:
        s = self.settings
        if not s.reference:
            return None
        return Job(replace(s, inputs=s.reference, reference=None), self.scratch, self.warnings)

    def count(self, *, paired: bool = False) -> CountTable:
        """The counts, which with `paired` hold the --baseline too if there is one."""
        s = self.settings
        if self.stored:
            return self._read_counts()
        if not s.truth or not (s.pred or s.proba):
            raise AggMetricsError("Name the columns with --truth, and --pred or --proba.")
        baseline = pl.col(s.baseline) if paired and s.baseline else None
        return self._count(self.keys, self._prediction(decide=bool(s.decide)), baseline)

    def _read_counts(self) -> CountTable:
        s = self.settings
        if s.baseline or s.decide:
            raise AggMetricsError(
                "Stored counts hold one model's predictions, so --baseline and --decide need the "
                "logs. To compare two files of counts, use --reference."
            )
        table = storage.read(self.files, None)
        for flag, asked, has in (
            ("weight", s.weight, table.weighted),
            ("stake", s.stake, table.staked),
        ):
            if asked and not has:
                raise AggMetricsError(
                    f"These counts were stored without --{flag}; count the logs again."
                )
        if labels := self.scheme.labels_like(table.scale):
            table = pooling.with_labels(table, labels)
        if s.by or s.total:
            table = pooling.rollup(table, self.keys)
        if s.time and not s.total:
            table.check_keys([s.time])
            if s.every:
                table = pooling.rekeyed(table, period(s.time, table.frame.schema[s.time], s.every))
        return table

    def count_decisions(self) -> CountTable | None:
        """In total, the predictions as baseline and the cheapest decisions as candidate."""
        if (
            self.stored
            or not self.settings.proba
            or not self.scheme.priced
            or has_actions(self._matrix())
        ):
            return None
        return self._count([], self._prediction(decide=True), self._prediction(decide=False))

    @cached_property
    def _proba(self) -> list[str]:
        return [name.strip() for given in self.settings.proba or [] for name in given.split(",")]

    @cached_property
    def _source(self) -> Source:
        s = self.settings
        roles = Roles(
            list(filter(None, [s.truth, s.pred, s.baseline])),
            list(filter(None, [s.weight, s.stake, *self._proba])),
            [key for key in self.keys if key != s.time],
            s.time,
            self.scheme.expected(),
            s.decimal,
        )
        source = open_logs(self.files, roles, self.scratch)
        schema = source.frame.collect_schema()
        as_text = [name for name in roles.labels if kind_of(schema[name], name) == "text"]
        if as_text and roles.declared and not isinstance(next(iter(roles.declared)), str):
            # Flags and cost files cannot say that their 3 is the text "3".
            table = TextTable(
                self.files[0], source.frame.cast(dict.fromkeys(as_text, pl.String)), ","
            )
            (frame,) = typed(
                [table], replace(roles, labels=as_text, numbers=[], keys=[], time=None)
            )
            return replace(source, frame=frame)
        return source

    def _probabilities(self) -> pl.Expr:
        return pl.col(self._proba[0]) if len(self._proba) == 1 else pl.struct(self._proba)

    def _scale_of_probabilities(self) -> Scale:
        columns = pl.col(self.settings.truth or ""), self._probabilities()
        return self.scheme.scale_of_probabilities(
            *(resolve(self._source.frame, c) for c in columns)
        )

    def _matrix(self) -> CostMatrix:
        return self.scheme.costs_on(self._scale_of_probabilities())

    def _prediction(self, *, decide: bool) -> pl.Expr:
        if decide:
            return decisions.decide(self._probabilities(), self._matrix(), None)
        if self.settings.pred:
            return pl.col(self.settings.pred)
        return decisions.argmax(self._probabilities(), self._scale_of_probabilities().labels)

    def _count(self, by: Sequence[str], pred: pl.Expr, baseline: pl.Expr | None) -> CountTable:
        s, source = self.settings, self._source
        schema = source.frame.collect_schema()
        keys = [period(key, schema[key], s.every) if key == s.time else pl.col(key) for key in by]
        columns = {"truth": pl.col(s.truth or ""), "baseline": baseline, "pred": pred}
        sides = {name: column for name, column in columns.items() if column is not None}
        request = Request.of(sides, keys, self.scheme.classes(), s.weight, s.stake)
        table = count_rows(source, request)
        if not table.declared:
            values.check_spelling(table.scale.labels, "The data")
        for key in table.keys:
            if pair := values.alike_spellings(table.segments[key].unique(maintain_order=True)):
                self.warnings.append(
                    f"{pair[0]!r} and {pair[1]!r} are separate segments of {key!r}."
                )
        return table
