"""From a command's settings to counts and costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from ..._analysis.statistics import probability
from ..._counts import pooling, storage
from ..._counts.cells import grid_for
from ..._counts.counting import Request, count_rows, resolve
from ..._counts.sources import Source
from ..._counts.table import CountTable
from ..._definitions.costs import CostMatrix, check_costs, has_actions, scales_of
from ..._definitions.errors import AggMetricsError
from ..._definitions.labels import Scale, as_scale, implied_scale, kind_of, missing_scale
from ..._definitions.names import check_names
from ..._expressions import decisions
from ..._expressions.distributions import scale_of_entries
from ..reading import values
from ..reading.cost_files import read_costs
from ..reading.delimited import TextTable, rows_of
from ..reading.logs import are_counts, input_files, open_logs
from ..reading.text_logs import Roles, typed
from .periods import period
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
            (s.decide and not self.priced, "--decide needs --costs, or --over and --under."),
            (s.every and not s.time, "--every needs --time."),
            (s.baseline and s.reference, "Give either --baseline or --reference."),
            (s.decimal not in (None, ".", ","), "--decimal must be . or ,"),
        ):
            if wrong:
                raise AggMetricsError(message)
        check_names(s.metric or [])
        if s.ci is not None:
            probability("ci", s.ci)

    @property
    def priced(self) -> bool:
        return self.settings.costs is not None or self.settings.over is not None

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
        if self._labels:
            labels = (
                self._spelt if table.scale.kind == "text" and table.scale.labels else self._labels
            )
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
        if self.stored or not self.settings.proba or not self.priced or has_actions(self._matrix()):
            return None
        return self._count([], self._prediction(decide=True), self._prediction(decide=False))

    def costs(self, table: CountTable, other: CountTable | None = None) -> CostMatrix | None:
        """The prices, for the labels of these counts and of any that they are compared with."""
        if self._cost_file or not self.priced:
            return self._cost_file
        if other is not None:
            table = pooling.align([pooling.rollup(each, []) for each in (table, other)], "compare")[
                0
            ]
        if not table.scale.ordered:
            raise missing_scale("Pricing by --over and --under", table.scale.kind)
        return self._by_steps(grid_for(table).scale_of("ordinal") or Scale((0,)))

    def _by_steps(self, scale: Scale) -> CostMatrix:
        over, under = self.settings.over or 0, self.settings.under or 0
        return CostMatrix.asymmetric(scale.labels, over=over, under=under)

    @cached_property
    def _spelt(self) -> Scale:
        _, texts = next(rows_of(self.settings.labels or "", ","), (0, []))
        return as_scale(texts, "--labels")

    @cached_property
    def _labels(self) -> Scale | None:
        if self.settings.labels is None:
            return None
        texts = [str(label) for label in self._spelt.labels]
        try:
            meanings = values.label_meanings(texts, ".", None, "--labels")
        except AggMetricsError:  # they are declared, so any mix of spellings is just text
            return self._spelt
        return (
            as_scale([meanings[t] for t in texts], "--labels")
            if len(meanings) == len(texts)
            else self._spelt
        )

    @cached_property
    def _cost_file(self) -> CostMatrix | None:
        s = self.settings
        return read_costs(s.costs, self._labels, s.decimal, self.scratch) if s.costs else None

    @cached_property
    def _proba(self) -> list[str]:
        return [name.strip() for given in self.settings.proba or [] for name in given.split(",")]

    @cached_property
    def _source(self) -> Source:
        s, matrix = self.settings, self._cost_file
        priced = list(dict.fromkeys([*matrix.labels, *matrix.actions])) if matrix else None
        roles = Roles(
            list(filter(None, [s.truth, s.pred, s.baseline])),
            list(filter(None, [s.weight, s.stake, *self._proba])),
            [key for key in self.keys if key != s.time],
            s.time,
            self._labels.labels
            if self._labels and not (matrix and has_actions(matrix))
            else priced,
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
        frame = self._source.frame
        truth, proba = (
            resolve(frame, pl.col(self.settings.truth or "")),
            resolve(frame, self._probabilities()),
        )
        priced = scales_of(self._cost_file)[0] if self._cost_file else None
        scale = self._labels or implied_scale(truth.dtype)
        if scale is None and priced and (priced.ordered or isinstance(proba.dtype, pl.Struct)):
            scale = priced
        scale = scale or scale_of_entries(proba, kind_of(truth.dtype, truth.name))
        if scale is None and proba.dtype.is_float() and truth.dtype.is_numeric():
            scale = Scale((0, 1))
        if scale is None:
            raise AggMetricsError("--proba needs --labels, in the order of the probabilities.")
        return scale

    def _matrix(self) -> CostMatrix:
        scale = self._scale_of_probabilities()
        matrix = check_costs(self._cost_file, scale) if self._cost_file else self._by_steps(scale)
        assert isinstance(matrix, CostMatrix)
        return matrix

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
        request = Request.of(sides, keys, self._classes(), s.weight, s.stake)
        table = count_rows(source, request)
        if not table.declared:
            values.check_spelling(table.scale.labels, "The data")
        for key in table.keys:
            if pair := values.alike_spellings(table.segments[key].unique(maintain_order=True)):
                self.warnings.append(
                    f"{pair[0]!r} and {pair[1]!r} are separate segments of {key!r}."
                )
        return table

    def _classes(self) -> Sequence[object] | None:
        """The declared labels, which must also admit any actions that were decided on."""
        matrix = self._cost_file
        if matrix and has_actions(matrix) and (self._labels or self.settings.decide):
            labels = self._labels.labels if self._labels else matrix.labels
            return list(dict.fromkeys([*labels, *matrix.actions]))
        return self._labels.labels if self._labels else None
