"""The commands. Each turns settings into calls of the public API."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import typer

import polars_aggmetrics as am

from .._definitions.errors import AggMetricsError, warn
from .errors import plain_errors, tell
from .job import Job
from .settings import ANNOTATIONS, settings_from
from .writing import format_for, is_terminal, say, write_bytes, write_table

app = typer.Typer(
    help="Score a classifier from its prediction logs. Bad input exits 2.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_COMMON = (
    "inputs truth pred proba score bins decide by weight stake cluster count task threshold time "
    "every "
    "total decimal "
    "encoding labels costs over under"
)


def command(options: str) -> Callable[[Callable[[Job], None]], None]:
    """Register a command that takes the common settings and these."""

    def register(body: Callable[[Job], None]) -> None:
        def run(**flags: Any) -> None:
            with plain_errors():
                body(Job(settings_from(flags)))

        names = f"{_COMMON} {options} output verbose config".split()
        run.__annotations__ = {name: ANNOTATIONS[name] for name in names}
        vars(run)["__signature__"] = inspect.Signature(
            [
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint
                )
                for name, hint in run.__annotations__.items()
            ]
        )
        app.command(body.__name__, help=body.__doc__)(run)

    return register


@contextmanager
def _working(job: Job) -> Iterator[None]:
    """Show progress while the block runs, on a terminal only."""
    if not is_terminal(sys.stderr) or job.settings.verbose:
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    files, columns = (
        len(job.log.files),
        (SpinnerColumn(), "{task.description}", TimeElapsedColumn()),
    )
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        progress.add_task(f"Reading {files:,} {'files' if files > 1 else 'file'}", total=None)
        yield


def _emit(job: Job, work: Callable[[], pl.DataFrame]) -> None:
    form = format_for(job.settings.format, job.settings.output)
    with _working(job):
        frame = work()
    write_table(frame, form, job.settings.output)


@command("metric undefined ci seed format")
def score(job: Job) -> None:
    """Print a scorecard, with a row per segment."""
    options = job.settings.given("undefined", "ci", "seed")
    _emit(job, lambda: job.count().score(job.settings.metric, costs=job.costs, **options))


@command("baseline")
def count(job: Job) -> None:
    """Store the counts as a small Parquet file, which the other commands read."""
    if job.settings.output is None:
        raise AggMetricsError("Name the file to write with --output.")
    with _working(job):
        counts = job.count(keep_scores=True)
    counts.write_parquet(job.settings.output)
    say(repr(counts).partition("\n")[0], beside=job.settings.output)


@command("baseline reference metric undefined ci seed format")
def compare(job: Job) -> None:
    """Say whether --pred is better than --baseline on the same rows, or than --reference logs."""
    s, reference = job.settings, job.reference()
    if not (s.baseline or reference):
        raise AggMetricsError("Name a --baseline column, or --reference logs to compare with.")
    options = {"metrics": s.metric, "costs": job.costs, **s.given("undefined", "ci", "seed")}
    if reference is None:
        _emit(job, lambda: job.count().compare(**options))
    else:
        _emit(job, lambda: reference.count().compare(job.count(), **options))


@command("metric undefined depth fdr format")
def slices(job: Job) -> None:
    """Find the values of the --by keys, and their combinations, that are really worse."""
    s = job.settings
    metric, *more = s.metric or ["accuracy" if job.costs is None else "mean_cost"]
    if more:
        warn(f"Slices are searched on one metric; using the first, {metric}.")

    def work() -> pl.DataFrame:
        counts = job.count()
        found = counts.slices(metric, costs=job.costs, **s.given("undefined", "depth", "fdr"))
        if found.is_empty():
            warn(f"No slice is worse than the rest in {metric}, beyond chance.")
        return found.drop(counts.keys) if format_for(s.format, s.output) == "table" else found

    _emit(job, work)


@command("rules baseline reference undefined ci seed format junit")
def gate(job: Job) -> None:
    """Judge the logs by --rules. Exits 0 for pass, 1 for fail and 3 for inconclusive."""
    s = job.settings
    shared_file = (
        s.inline_rules
        and s.rules
        and s.config
        and Path(s.rules).resolve() == Path(s.config).resolve()
    )
    sources = [each for each in (None if shared_file else s.rules, s.inline_rules) if each]
    if not sources:
        raise AggMetricsError("Name the rules with --rules.")
    form, rules = format_for(s.format, s.output), am.Rules(*sources, **s.given("ci"))
    with _working(job):
        counts, other = job.count(rules.keys, rules.metrics), job.reference()
        if not job.keys and not job.log.holds_counts and rules.need_segments:
            raise AggMetricsError("`each_segment` needs segments, and none were given with --by.")
        before = other.count(rules.keys, rules.metrics) if other else None
        result = am.gate(
            counts,
            rules,
            baseline=before,
            by=job.keys,
            costs=job.costs,
            **s.given("undefined", "seed"),
        )
    if s.junit:
        result.write_junit(s.junit)
    checks = result.checks.drop("value", "low", "high") if form == "table" else result.checks
    write_table(checks, form, s.output)
    (say if form == "table" else tell)(result.summary)
    raise typer.Exit(result.exit_code)


@command("baseline reference metric ci seed title")
def report(job: Job) -> None:
    """Write one HTML page that leads with the conclusion and opens with no network."""
    from .._report.page import render
    from .._report.study import Study

    s, reference = job.settings, job.reference()
    with _working(job):
        counts = job.count()
        study = Study(
            counts,
            job.costs,
            s.metric,
            s.time,
            reference.count() if reference else None,
            job.count_decisions(counts),
            **s.given("ci", "seed"),
        )
        page = render(study, s.title or "Model report")
    output = s.output or ("report.html" if is_terminal(sys.stdout) else None)
    write_bytes(page.encode(), output)
    if output:
        say(f"Wrote {output}", beside=output)
