"""Every option of the command line, once; the same names are the keys of a config file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from typer import Argument, Option

from .._definitions.errors import AggMetricsError
from .._io.config import read_toml, validated
from .._io.paths import located


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


def _column(text: str, *names: str) -> Any:
    return _option("Columns", text, *names, metavar="COLUMN")


@dataclass(frozen=True)
class Settings:
    """None stands for an option that was not given, which the library's own default then fills."""

    inputs: Annotated[
        list[str] | None,
        Argument(
            help="Logs or stored counts: files, folders or globs; - is stdin.", show_default=False
        ),
    ] = None
    truth: Annotated[str | None, _column("The true labels.")] = None
    pred: Annotated[str | None, _column("The predictions.", "--pred", "--candidate")] = None
    proba: Annotated[
        list[str] | None, _column("Probabilities: one list column, or repeat it for each label.")
    ] = None
    score: Annotated[str | None, _column("One number that rises with the grade.")] = None
    bins: Annotated[
        int | None, _option("Columns", "The most bins per histogram of scores; 0 for none.")
    ] = None
    decide: Annotated[
        bool | None,
        _option("Columns", "Score the decision of least expected cost from --proba.", "--decide"),
    ] = None
    by: Annotated[list[str] | None, _column("A segment key. Repeatable.")] = None
    weight: Annotated[str | None, _column("A sample weight.")] = None
    stake: Annotated[str | None, _column("A factor on each row's cost.")] = None
    cluster: Annotated[
        str | None, _column("The entity whose rows are not independent, such as a customer.")
    ] = None
    count: Annotated[
        str | None, _column("How many rows each row of a grouped table stands for.")
    ] = None
    task: Annotated[str | None, _option("Columns", "multilabel, for sets of labels.")] = None
    threshold: Annotated[
        float | None, _option("Columns", "The score from which a label of a set is predicted.")
    ] = None
    time: Annotated[str | None, _column("A time, to segment by period.")] = None
    every: Annotated[
        str | None, _option("Columns", "The period of --time, such as 1w. Default 1d.")
    ] = None
    total: Annotated[bool | None, _option("Columns", "Pool all segments.", "--total")] = None
    decimal: Annotated[
        str | None, _option("Columns", "The decimal mark in text files, if they leave it open.")
    ] = None
    encoding: Annotated[
        str | None, _option("Columns", "The encoding of text files. Default: detected.")
    ] = None
    labels: Annotated[
        str | None, _option("Scale and costs", "The classes in order, separated by commas.")
    ] = None
    costs: Annotated[
        str | None,
        _option(
            "Scale and costs", "A grid (rows are truth) or truth,pred,cost table.", metavar="FILE"
        ),
    ] = None
    over: Annotated[float | None, _option("Scale and costs", "The cost of a step too high.")] = None
    under: Annotated[float | None, _option("Scale and costs", "The cost of a step too low.")] = None
    metric: Annotated[list[str] | None, _option("Analysis", "A metric name. Repeatable.")] = None
    undefined: Annotated[
        str | None, _option("Analysis", "For parts that are 0/0: exclude, zero, one or null.")
    ] = None
    ci: Annotated[float | None, _option("Analysis", "A confidence level, such as 0.95.")] = None
    seed: Annotated[int | None, _option("Analysis", "The seed of the intervals. Default 0.")] = None
    baseline: Annotated[
        str | None,
        _option("Analysis", "Another model's predictions, on the same rows.", metavar="COLUMN"),
    ] = None
    reference: Annotated[
        list[str] | None,
        _option("Analysis", "Other logs or counts to compare with. Repeatable.", metavar="PATH"),
    ] = None
    depth: Annotated[int | None, _option("Analysis", "The most keys in a slice. Default 2.")] = None
    fdr: Annotated[float | None, _option("Analysis", "The false discovery rate. Default 0.05.")] = (
        None
    )
    rules: Annotated[
        str | None, _option("Analysis", "The gate's rules, in TOML.", metavar="FILE")
    ] = None
    format: Annotated[str | None, _option("Output", "table, csv, json or parquet.")] = None
    output: Annotated[
        str | None,
        _option("Output", "Write here, not to stdout.", "--output", "-o", metavar="FILE"),
    ] = None
    junit: Annotated[
        str | None, _option("Output", "Also write the verdicts as JUnit XML.", metavar="FILE")
    ] = None
    title: Annotated[str | None, _option("Output", "The report's heading.")] = None
    verbose: Annotated[
        bool | None, _option("Output", "Show on stderr what was read, and how.", "--verbose", "-v")
    ] = None
    config: Annotated[
        str | None, Option(help="A TOML file of these options. Flags override it.", metavar="FILE")
    ] = None

    inline_rules: list[dict[str, Any]] | None = None
    """The `[[rule]]` tables of the config file."""

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the options that were given, as keywords."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}


ANNOTATIONS = get_type_hints(Settings, include_extras=True)
_OTHER_NAMES = {"metrics": "metric", "candidate": "pred", "rule": "inline_rules"}
_PATHS = ("inputs", "reference", "costs", "rules", "output", "junit")
_REPEATABLE = [name for name, hint in get_type_hints(Settings).items() if hint == list[str] | None]
_DISPLACES = {
    "costs": ("over", "under"),
    "over": ("costs",),
    "under": ("costs",),
    "output": ("format",),
    "by": ("total",),
    "time": ("total",),
    "baseline": ("reference",),
    "reference": ("baseline",),
}
"""The keys of a config file that a flag overrides besides its own."""


def settings_from(flags: Mapping[str, Any]) -> Settings:
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    configured = _configured(given["config"]) if "config" in given else {}
    displaced = {name for flag in given for name in _DISPLACES.get(flag, ())}
    usable = {*flags, "inline_rules"} - displaced
    return Settings(**{name: value for name, value in configured.items() if name in usable} | given)


def _configured(path: str) -> dict[str, Any]:
    table = {_OTHER_NAMES.get(key, key): value for key, value in read_toml(path).items()}
    table |= {name: [table[name]] for name in _REPEATABLE if isinstance(table.get(name), str)}
    if isinstance(labels := table.get("labels"), list):
        table["labels"] = ",".join('"{}"'.format(str(label).replace('"', '""')) for label in labels)
    try:
        if "config" in table:
            raise AggMetricsError("one config file cannot name another.")
        found = validated(table, Settings).given(*table)
    except AggMetricsError as error:
        raise AggMetricsError(f"In {path!r}, {error}") from None

    def beside_the_file(item: str) -> str:  # so that it works from any folder
        return (
            item
            if "://" in item or item == "-"
            else str(Path(located(path)).parent / located(item))
        )

    for name in found.keys() & _PATHS:
        value = found[name]
        found[name] = (
            list(map(beside_the_file, value)) if name in _REPEATABLE else beside_the_file(value)
        )
    return found
