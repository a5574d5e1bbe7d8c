"""Every option of the command line, once; the same names are the keys of a config file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args, get_type_hints

from typer import Argument, Option

from ..._definitions.errors import AggMetricsError, nearest
from ..reading.toml_files import read_toml


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


def _column(text: str, *names: str) -> Any:
    return _option("Columns", text, *names, metavar="COLUMN")


@dataclass(frozen=True)
class Settings:
    """None stands for an option that was not given."""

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
    decide: Annotated[
        bool | None,
        _option("Columns", "Score the decision of least expected cost from --proba.", "--decide"),
    ] = None
    by: Annotated[list[str] | None, _column("A segment key. Repeatable.")] = None
    weight: Annotated[str | None, _column("A sample weight.")] = None
    stake: Annotated[str | None, _column("A factor on each row's cost.")] = None
    time: Annotated[str | None, _column("A time, to segment by period.")] = None
    every: Annotated[
        str | None, _option("Columns", "The period of --time, such as 1w. Default 1d.")
    ] = None
    total: Annotated[bool | None, _option("Columns", "Pool all segments.", "--total")] = None
    decimal: Annotated[
        str | None, _option("Columns", "The decimal mark in text files, if they leave it open.")
    ] = None
    labels: Annotated[
        str | None, _option("Scale and costs", "The classes in order, separated by commas.")
    ] = None
    costs: Annotated[
        Path | None, _option("Scale and costs", "A grid (rows are truth) or truth,pred,cost table.")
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
    rules: Annotated[Path | None, _option("Analysis", "The gate's rules, in TOML.")] = None
    format: Annotated[str | None, _option("Output", "table, csv, json or parquet.")] = None
    output: Annotated[
        Path | None, _option("Output", "Write here, not to stdout.", "--output", "-o")
    ] = None
    junit: Annotated[Path | None, _option("Output", "Also write the verdicts as JUnit XML.")] = None
    title: Annotated[str | None, _option("Output", "The report's heading.")] = None
    config: Annotated[
        Path | None, Option(help="A TOML file of these options. Flags override it.")
    ] = None


ANNOTATIONS = get_type_hints(Settings, include_extras=True)
_PATHS = ("inputs", "reference", "costs", "rules", "output", "junit")


def settings_from(flags: Mapping[str, Any]) -> Settings:
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    configured = _configured(given["config"]) if "config" in given else {}
    if given.keys() & {"costs", "over", "under"}:  # one way of pricing replaces the other
        for name in ("over", "under") if "costs" in given else ("costs",):
            configured.pop(name, None)
    for name in ("output", "format") if given.keys() & {"output"} else ():
        configured.pop(name, None)
    return Settings(**{name: value for name, value in configured.items() if name in flags} | given)


def _configured(path: Path) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        name = {"metrics": "metric", "candidate": "pred"}.get(key, key)
        if name == "rule":  # the gate's rules may share the file
            found.setdefault("rules", path)
            continue
        if name not in ANNOTATIONS or name == "config":
            raise AggMetricsError(
                f"{str(path)!r} has the unknown key {key!r}.{nearest(key, ANNOTATIONS)}"
            )
        found[name] = _converted(path, name, value)
    return found


def _converted(path: Path, name: str, value: Any) -> Any:
    (kind,) = (each for each in get_args(get_args(ANNOTATIONS[name])[0]) if each is not NoneType)
    if name == "labels" and isinstance(value, list):
        return ",".join('"{}"'.format(str(label).replace('"', '""')) for label in value)
    many = kind == list[str]
    items = value if many and isinstance(value, list) else [value]
    allowed = {float: (int, float), int: (int,), bool: (bool,)}.get(kind, (str,))
    if not all(type(item) in allowed for item in items):
        expected = (
            "a list of text"
            if many
            else {str: "text", bool: "true or false"}.get(allowed[0], "a number")
        )
        raise AggMetricsError(f"In {str(path)!r}, {name} must be {expected}, got {value!r}.")
    if name in _PATHS:  # relative to the file, so that it works from any folder
        items = [
            item if "://" in item else os.fspath(path.parent / Path(item).expanduser())
            for item in items
        ]
    return items if many else kind(items[0])
