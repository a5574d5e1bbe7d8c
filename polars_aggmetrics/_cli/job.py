"""From a command's settings to its counts, through the public API."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

import polars_aggmetrics as am

from .._definitions.errors import AggMetricsError, warn
from .._io.paths import located
from .._io.spelling import alike_spellings, check_spelling, spelled_labels
from .settings import Settings


@dataclass(frozen=True)
class Job:
    """One command's inputs."""

    settings: Settings

    def __post_init__(self) -> None:
        s = self.settings
        for wrong, message in (
            ((s.over is None) != (s.under is None), "--over and --under go together."),
            (s.costs and s.over is not None, "Give either --costs, or --over and --under."),
            (s.every and not s.time, "--every needs --time."),
            (s.baseline and s.reference, "Give either --baseline or --reference."),
            (s.ci is not None and not 0 < s.ci < 1, f"--ci must lie between 0 and 1, got {s.ci}."),
            (not s.inputs, "Name the logs to read: files, folders or globs."),
        ):
            if wrong:
                raise AggMetricsError(message)
        for name in s.metric or ():  # an unknown name is refused before a long scan
            am.metric_info(name)

    @cached_property
    def log(self) -> am.Log:
        s = self.settings
        options = s.given("decimal", "encoding", "verbose")
        log = am.Log(s.inputs or [], skip=[s.costs] if s.costs else [], **options)
        read = [Path(located(path)) for path in (*log.files, s.costs, s.rules, s.config) if path]
        for target in filter(None, (s.output, s.junit)):
            place = Path(located(target))
            if place.is_file() and any(path.exists() and place.samefile(path) for path in read):
                raise AggMetricsError(f"{target!r} is an input; write to another file.")
        return log

    @cached_property
    def labels(self) -> Sequence[Any] | None:
        return None if self.settings.labels is None else spelled_labels(self.settings.labels)

    @cached_property
    def costs(self) -> am.CostMatrix | am.StepCosts | None:
        s = self.settings
        if s.costs:
            return am.read_costs(s.costs, self.labels, **s.given("decimal", "encoding"))
        return None if s.over is None else am.StepCosts(**s.given("over", "under"))

    @property
    def keys(self) -> list[str]:
        s = self.settings
        return [] if s.total else list(dict.fromkeys([*(s.by or []), *filter(None, [s.time])]))

    def reference(self) -> Job | None:
        s = self.settings
        return Job(replace(s, inputs=s.reference, reference=None)) if s.reference else None

    def count(
        self, also_by: Sequence[str] = (), metrics: Sequence[Any] = (), *, keep_scores: bool = False
    ) -> am.Counts:
        """The counts, which hold the --baseline too if there is one."""
        keys = list(dict.fromkeys([*self.keys, *also_by]))
        if self.log.holds_counts:
            return self._stored(keys)
        counts = self._count(self._with_period(keys), **self._predictions(metrics, keep_scores))
        _check_spellings(
            counts, declared=self.labels is not None or isinstance(self.costs, am.CostMatrix)
        )
        return counts

    def _predictions(self, metrics: Sequence[Any], keep_scores: bool) -> dict[str, Any]:
        """The keywords of `am.count` for the models' columns, with bins only if needed."""
        s = self.settings
        needs = {am.metric_info(name).needs for name in (*metrics, *(s.metric or ()))} - {
            "confusion"
        }
        columns = s.given("pred", "score", "baseline", "decide") | {"proba": self._proba or None}
        if needs and s.baseline and not (s.proba or s.score):  # --candidate holds the scores
            columns["proba" if "probabilities" in needs else "score"] = columns.pop("pred", None)
        if s.baseline and "pred" not in columns and (needs or s.score):
            columns["baseline_scores"] = columns.pop("baseline")
        if s.bins is not None or not (needs or s.score or keep_scores):
            columns["bins"] = s.bins or None
        return columns

    def count_decisions(self, counts: am.Counts) -> am.Counts | None:
        """In total, the predictions as the baseline of the cheapest decisions."""
        if self.log.holds_counts or not self._proba or self.costs is None:
            return None
        if isinstance(self.costs, am.CostMatrix) and self.costs.actions != self.costs.labels:
            return None
        proba = pl.col(self._proba[0]) if len(self._proba) == 1 else pl.struct(self._proba)
        return self._count(
            [],
            baseline=self.settings.pred or am.argmax(proba, counts.labels),
            decide=True,
            proba=proba,
            bins=None,
        )

    @property
    def _proba(self) -> list[str]:
        return [name.strip() for given in self.settings.proba or [] for name in given.split(",")]

    def _with_period(self, keys: Sequence[str]) -> list[str | pl.Expr]:
        s = self.settings
        return [am.period(key, s.every) if key == s.time else key for key in keys]

    def _count(self, keys: Sequence[str | pl.Expr], **predictions: Any) -> am.Counts:
        s = self.settings
        if not s.truth or not (s.pred or s.proba or s.score):
            raise AggMetricsError("Name the columns with --truth, and --pred, --proba or --score.")
        return am.count(
            self.log,
            truth=s.truth,
            by=keys,
            labels=self.labels,
            costs=self.costs,
            **predictions,
            **s.given("weight", "stake", "cluster", "count", "task", "threshold"),
        )

    def _stored(self, keys: Sequence[str]) -> am.Counts:
        s = self.settings
        counts = am.Counts.read_parquet(self.log)
        if s.decide or (s.baseline and "with a baseline" not in counts.traits):
            raise AggMetricsError(
                "Stored counts hold one model's predictions, so --baseline and --decide need the "
                "logs. To compare two files of counts, use --reference."
            )
        for flag, asked, trait in (
            ("--weight", s.weight, "weighted"),
            ("--stake", s.stake, "with stakes"),
            ("--cluster", s.cluster, "clustered"),
            ("--task multilabel", s.task == "multilabel", "multilabel"),
        ):
            if asked and trait not in counts.traits:
                raise AggMetricsError(
                    f"These counts were stored without {flag}; count the logs again."
                )
        if s.labels is not None:  # stored text stays text, even where it spells numbers
            is_text = any(isinstance(label, str) for label in counts.labels)
            counts = counts.with_labels(spelled_labels(s.labels, as_text=is_text))
        if not (s.by or s.total):
            keys = list(dict.fromkeys([*counts.keys, *keys]))
        return counts.rollup(self._with_period(keys) if s.every else keys)


def _check_spellings(counts: am.Counts, *, declared: bool) -> None:
    """`High` beside `high` is more often a slip than two things."""
    if not declared and alike_spellings(counts.labels) and counts.scale() is None:
        check_spelling(counts.labels, "The data")
    for keys in counts.segments().select(counts.keys):
        if keys.dtype == pl.String and (pair := alike_spellings(keys.unique(maintain_order=True))):
            warn(f"{pair[0]!r} and {pair[1]!r} are separate segments of {keys.name!r}.")
