"""Several models in one job: columns of a wide log, or values of a long one's model column."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import polars as pl

from .._definitions.errors import AggMetricsError
from .._definitions.wording import nearest, preview
from .._io.display import segment_names

_MOST_MODELS = 500


def matching(
    patterns: Sequence[str], names: Sequence[str], option: str, taken: Collection[object] = ()
) -> list[str]:
    """A pattern is a glob, or a regular expression from `^` to `$`. It passes over the `taken`."""
    found: list[str] = []
    for pattern in patterns:
        try:
            own = (
                [pattern]
                if pattern in names
                else [x for x in names if x not in taken and _fits(x, pattern)]
            )
        except re.error as error:
            raise AggMetricsError(
                f"`{option}` {pattern!r} is no regular expression: {error}."
            ) from None
        if not own:
            raise AggMetricsError(
                f"`{option}` {pattern!r} matches none of {preview(names)}.{nearest(pattern, names)}"
            )
        found += own
    return list(dict.fromkeys(found))


def _fits(name: str, pattern: str) -> bool:
    is_regular = pattern.startswith("^") and pattern.endswith("$")
    return bool(re.match(pattern, name)) if is_regular else fnmatchcase(name, pattern)


def side_by_side(
    rows: pl.LazyFrame,
    on: Sequence[str],
    column: str,
    patterns: Sequence[str],
    output: Sequence[str],
    truth: str | None,
) -> tuple[pl.LazyFrame, dict[str, str]]:
    """A row per request, and for each model's name the column that then has its output."""
    model = pl.col(column).cast(pl.String)
    known = rows.select(model.drop_nulls().unique().sort()).collect().to_series().to_list()
    names = matching(patterns, known, "model") if patterns else known
    if not 0 < len(names) <= _MOST_MODELS:
        raise AggMetricsError(
            f"{column!r} names {len(names):,} models; it may name 1 to {_MOST_MODELS}."
        )
    rows = rows.filter(model.is_in(names))
    requests, others = (
        rows.group_by(on),
        [name for name in rows.collect_schema() if name not in (*on, column, *output)],
    )
    faults = {
        "has no ID, or more than one row of a model": (pl.len() > model.n_unique())
        | pl.any_horizontal(pl.col(key).is_null().any() for key in on),
        f"has rows that differ in {truth!r}": pl.col(str(truth)).drop_nulls().n_unique() > 1
        if truth in others
        else pl.lit(False),
    }
    flagged = requests.agg(**faults).filter(pl.any_horizontal(list(faults))).head(1).collect()
    if flagged.height:
        fault = next(each for each in faults if flagged[each].item())
        raise AggMetricsError(f"The request {segment_names(flagged.select(on))[0]} {fault}.")
    columns = {name: f"_polars_aggmetrics_model_{at}" for at, name in enumerate(names)}
    value = pl.col(output[0]) if len(output) == 1 else pl.struct(output)
    wide = rows.group_by(on, maintain_order=True).agg(
        *(pl.col(name).drop_nulls().first() for name in others),
        *(value.filter(model == name).first().alias(own) for name, own in columns.items()),
    )
    return wide, columns
