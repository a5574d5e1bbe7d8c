"""The commands. Each turns settings into calls on the layers below."""

from __future__ import annotations

import inspect
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import typer

from ..._analysis import comparison, resampling
from ..._analysis import slices as slicing
from ..._counts import storage
from ..._counts.paths import READ_ERRORS, first_line
from ..._counts.scoring import Scorecard
from ..._definitions.errors import AggMetricsError
from ..display import printable
from .job import Job
from .settings import ANNOTATIONS, settings_from
from .writing import format_for, write_bytes, write_table

app = typer.Typer(
    help="Score a classifier from its prediction logs. Bad input exits 2.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_COMMON = (
    "inputs truth pred proba decide by weight stake time every total decimal "
    "labels costs over under"
)


def command(options: str) -> Callable[[Callable[[Job], None]], None]:
    """Register a command that takes the common settings and these."""

    def register(body: Callable[[Job], None]) -> None:
        def run(**flags: Any) -> None:
            # Cells read as text take many times their size on disk, so read little at a time.
            os.environ.setdefault("POLARS_CSV_CHUNK_SIZE", "500000")
            with _plain_errors(), tempfile.TemporaryDirectory() as scratch:
                job = Job(settings_from(flags), Path(scratch))
                body(job)

        names = f"{_COMMON} {options} output config".split()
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
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except (AggMetricsError, *READ_ERRORS) as error:
        print(f"error: {printable(_with_flags(first_line(error)))}", file=sys.stderr)
        raise typer.Exit(2) from None


def _with_flags(message: str) -> str:
    """The library's advice, in the command line's terms."""
    message = re.sub(
        r"Add them to the call, as in .*", "List them, as in --labels low,medium,high.", message
    )
    message = message.replace(", from `am.count`,", "").replace("`labels=`", "--labels")
    message = message.replace("pass `costs`", "give --costs, or --over and --under")
    return re.sub(
        r"`(ci|seed|fdr|depth|undefined|costs|over|under|stake)`|`(--\w+)`",
        lambda m: m[2] or f"--{m[1]}",
        message,
    )


@contextmanager
def _working(job: Job) -> Iterator[None]:
    """Show progress while the block runs, on a terminal only, and any warnings after it."""
    if not sys.stderr.isatty():
        yield
    else:
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

        columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
        with Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as progress:
            progress.add_task(
                f"Reading {len(job.files):,} file{'s' * (len(job.files) > 1)}", total=None
            )
            yield
    for warning in dict.fromkeys(job.warnings):
        print(f"warning: {printable(warning)}", file=sys.stderr)


def _emit(job: Job, work: Callable[[], pl.DataFrame]) -> None:
    form = format_for(job.settings.format, job.settings.output)
    with _working(job):
        frame = work()
    write_table(frame, form, job.settings.output)


def _level(job: Job) -> float:
    return 0.95 if job.settings.ci is None else job.settings.ci


@command("metric undefined ci seed format")
def score(job: Job) -> None:
    """Print a scorecard, with a row per segment."""
    s = job.settings

    def work() -> pl.DataFrame:
        table = job.count()
        undefined: Any = s.undefined or "exclude"
        card = Scorecard.of(table, s.metric, job.scheme.costs(table), undefined)
        return resampling.scores(card, s.ci, s.seed or 0)

    _emit(job, work)


@command("")
def count(job: Job) -> None:
    """Store the counts as a small Parquet file, which the other commands read."""
    if job.settings.output is None:
        raise AggMetricsError("Name the file to write with --output.")
    with _working(job):
        table = job.count()
    storage.write(table, job.settings.output, None)
    print(printable(table.summary().partition("\n")[0]))


@command("baseline reference metric ci seed format")
def compare(job: Job) -> None:
    """Say whether --pred is better than --baseline on the same rows, or than --reference logs."""
    s, reference = job.settings, job.reference()
    if not (s.baseline or reference):
        raise AggMetricsError("Name a --baseline column, or --reference logs to compare with.")

    def work() -> pl.DataFrame:
        table = job.count(paired=True)
        if reference is None:
            return comparison.paired(
                table, s.metric, job.scheme.costs(table), _level(job), s.seed or 0
            )
        before = reference.count()
        costs = job.scheme.costs(table, before)
        return comparison.unpaired(before, table, s.metric, costs, _level(job), s.seed or 0)

    _emit(job, work)


@command("metric depth fdr format")
def slices(job: Job) -> None:
    """Find the values of the --by keys, and their combinations, that are really worse."""
    s = job.settings
    metric, *more = s.metric or ["mean_cost" if job.scheme.priced else "accuracy"]
    if more:
        job.warnings.append(f"Slices are searched on one metric; using the first, {metric}.")

    def work() -> pl.DataFrame:
        table = job.count()
        depth, fdr = 2 if s.depth is None else s.depth, 0.05 if s.fdr is None else s.fdr
        found = slicing.slices(table, metric, job.scheme.costs(table), depth, fdr)
        if found.is_empty():
            job.warnings.append(f"No slice is worse than the rest in {metric}, beyond chance.")
        return found.drop(table.keys) if format_for(s.format, s.output) == "table" else found

    _emit(job, work)


@command("rules baseline reference ci seed format junit")
def gate(job: Job) -> None:
    """Judge the logs by --rules. Exits 0 for pass, 1 for fail and 3 for inconclusive."""
    from ..gate.judging import judge
    from ..gate.rules import read_rules

    s = job.settings
    if s.rules is None:
        raise AggMetricsError("Name the rules with --rules.")
    form = format_for(s.format, s.output)
    rules = read_rules(s.rules, also=ANNOTATIONS if s.rules == s.config else ())
    rules = rules if s.ci is None else replace(rules, ci=s.ci)
    with _working(job):
        asked, job = job.keys, job.by_also(rules.keys)
        table, other = job.count(paired=True), job.reference()
        before = other.count() if other else None
        segments = table.keys if job.stored and not asked else asked
        result = judge(rules, table, before, job.scheme.costs(table, before), s.seed or 0, segments)
    if s.junit:
        result.write_junit(s.junit)
    checks = result.checks.drop("value", "low", "high") if form == "table" else result.checks
    write_table(checks, form, s.output)
    print(result.summary, file=sys.stdout if form == "table" else sys.stderr)
    raise typer.Exit(result.exit_code)


@command("baseline reference metric ci seed title")
def report(job: Job) -> None:
    """Write one HTML page that leads with the conclusion and opens with no network."""
    from ..report.page import render
    from ..report.study import Study

    s, reference = job.settings, job.reference()
    with _working(job):
        table = job.count(paired=True)
        before = reference.count() if reference else None
        study = Study(
            table,
            job.scheme.costs(table, before),
            s.metric,
            _level(job),
            s.seed or 0,
            s.time,
            before,
            job.count_decisions(),
        )
        page = render(study, s.title or "Model report")
    output = s.output or (Path("report.html") if sys.stdout.isatty() else None)
    write_bytes(page.encode(), output)
    if output:
        print(f"Wrote {output}")
