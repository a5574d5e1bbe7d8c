"""Sums per key within each group, as a list of structs `position, <one field per tally>`.

There are two forms. With few keys, each sum is its own streaming aggregate. With many keys, or
keys that are not known in advance, a group's rows are held in memory and summed by key there; the
work then hardly depends on the number of keys.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

import polars as pl

from ..._definitions.errors import AggMetricsError
from ..._definitions.parts import binary_parts
from ..._definitions.structs import field, record
from ..._definitions.sums import Tally
from ..inputs.checks import Weighting
from ..inputs.encoding import look_up, pair_code

MOST_STREAMED_CLASSES = 32
MOST_STREAMED_CELLS = 100
_QUARTER = 2**32


def streamed_sums(sums: Sequence[Mapping[str, pl.Expr]]) -> pl.Expr:
    """The list for aggregates that are already written out per position."""
    return pl.concat_list(
        record({"position": pl.lit(position, pl.Int64), **fields})
        for position, fields in enumerate(sums)
    )


def tallied(
    tallies: Mapping[str, Tally], weighting: Weighting, size: int, *, stream: bool
) -> pl.Expr:
    """The list for keys 0..size-1, in either form."""
    if not stream:
        return summed_in_memory(tallies, weighting.weight, size)
    return streamed_sums(
        [
            {name: sum_at(tally, position, weighting) for name, tally in tallies.items()}
            for position in range(size)
        ]
    )


def sum_at(tally: Tally, position: int, weighting: Weighting) -> pl.Expr:
    """A tally's sum for one key, as a streaming aggregate."""
    here = (tally.key == position) & tally.condition
    if tally.amount is None:
        return weighting.count(here)
    return weighting.total(pl.when(here).then(tally.amount))


def confusions(pairs: Sequence[tuple[pl.Expr, pl.Expr]], weighting: Weighting) -> pl.Expr:
    """The list of the four counts of each pair of Booleans, truth first.

    Without weights the four are quarters of one 128-bit sum, so that each Boolean is read once.
    """
    if weighting.weight is not None:
        cells = (binary_parts(*pair)._asdict() for pair in pairs)
        return streamed_sums([{k: weighting.count(v) for k, v in each.items()} for each in cells])
    ones = pl.Series([_QUARTER**code for code in range(4)], dtype=pl.UInt128)
    sums = [look_up(ones, pair_code(t, p, 2, 4)).sum() for t, p in pairs]
    tn, fp, fn, tp = (
        (field("sum") // pl.lit(one, pl.UInt128) % _QUARTER).cast(pl.Float64) for one in ones
    )
    counts = pl.struct(field("position"), tp=tp, fp=fp, fn=fn, tn=tn)
    fits = pl.len().map_batches(_fits_a_quarter, pl.Boolean, is_elementwise=True)
    return pl.when(fits).then(streamed_sums([{"sum": each} for each in sums]).list.eval(counts))


def _fits_a_quarter(rows: pl.Series) -> pl.Series:
    fits = rows.cast(pl.UInt64) < _QUARTER
    if not fits.all():
        raise AggMetricsError("A group has 2^32 rows or more. Use `am.count`, which has no limit.")
    return fits


def bucket(values: pl.Expr, edges: Sequence[float], *, left_closed: bool) -> pl.Expr:
    """How many of the rising, distinct, finite edges each value has passed."""
    if not edges:
        return values.is_null().cast(pl.Int8)
    return values.bin_intervals(edges, labels=False, right_closed=not left_closed)


def summed_in_memory(
    tallies: Mapping[str, Tally], weight: pl.Expr | None, size: int | None
) -> pl.Expr:
    """The list for tallies of the group's rows: keys 0..size-1, or else the keys that occur.

    Each condition must be null or false in rows that are not scored.
    """

    def entry(key: pl.Expr, amounts: Mapping[str, pl.Expr]) -> pl.Expr:
        position = key if size is None else key.cast(pl.Int64)
        return record({"position": position, **dict.fromkeys(tallies, pl.lit(0.0)), **amounts})

    lists = []
    for name, (key, condition, amount) in tallies.items():
        if weight is None and amount is None:
            rows = key.filter(condition).alias("key").value_counts(name="amount")
        else:
            factors = [factor for factor in (amount, weight) if factor is not None]
            added = reduce(pl.Expr.mul, factors).cast(pl.Float64)
            rows = pl.struct(key=key, amount=added).filter(condition & added.is_not_null())
        added = field("amount").cast(pl.Float64)
        lists.append(rows.implode().list.eval(entry(field("key"), {name: added})))
    if size is not None:
        lists.append(pl.int_ranges(0, size).list.eval(entry(pl.element(), {})))
    return sum_by_position(pl.concat_list(lists), list(tallies))


def sum_by_position(entries: pl.Expr, names: Sequence[str]) -> pl.Expr:
    """Add up the list's entries that have the same `position`, and sort by it."""
    position = field("position")
    sums = pl.struct(position, *(field(name).sum().over(position) for name in names))
    distinct = entries.list.eval(sums.filter(position.is_first_distinct()))
    return distinct.list.eval(pl.element().sort_by(position))
