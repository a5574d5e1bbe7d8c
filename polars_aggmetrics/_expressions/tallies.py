"""Sums per key within each group, as a list of structs `position, <one field per tally>`.

There are two forms. With few keys, each sum is its own streaming aggregate. With many keys, or
keys that are not known in advance, a group's rows are held in memory and summed by key there; the
work then hardly depends on the number of keys.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

import polars as pl

from .._definitions.parts import field, record
from .._definitions.sums import Tally

MOST_STREAMED_CLASSES = 32
MOST_STREAMED_CELLS = 100


def streamed(sums: Sequence[Mapping[str, pl.Expr]]) -> pl.Expr:
    """The list for aggregates that are already written out per position."""
    return pl.concat_list(
        record({"position": pl.lit(position, pl.Int64), **fields})
        for position, fields in enumerate(sums)
    )


def distinct_rows(codes: Sequence[pl.Expr], radix: int | None, weight: pl.Expr | None) -> pl.Expr:
    """A list of struct `0, 1, ..., weight` that stands for the group's scored rows.

    Codes below `radix` are packed into one integer, which is the fastest thing to count.
    """
    names = [str(place) for place in range(len(codes))]
    named = [code.alias(name) for code, name in zip(codes, names, strict=True)]
    if weight is not None:
        rows = pl.struct(*named, weight=weight).implode()
    else:
        if radix is None:
            key = pl.struct(named)
            unpacked = [field("key").struct.field(name) for name in names]
        else:
            wide = pl.Int32 if radix ** len(codes) < 2**31 else pl.Int64
            key = reduce(lambda high, low: high * radix + low, (c.cast(wide) for c in codes))
            unpacked = [
                (field("key").cast(pl.Int64) // radix**power % radix).alias(name)
                for power, name in enumerate(reversed(names))
            ]
        counted = key.alias("key").value_counts(name="weight").implode()
        rows = counted.list.eval(pl.struct(*unpacked, field("weight").cast(pl.Float64)))
    complete = pl.all_horizontal(field(name).is_not_null() for name in [*names, "weight"])
    return rows.list.filter(complete)


def held(rows: pl.Expr, tallies: Mapping[str, Tally], size: int | None) -> pl.Expr:
    """The list for tallies over the fields of `rows`: keys 0..size-1, or else those that occur."""

    def entries(key: pl.Expr, amounts: Mapping[str, pl.Expr]) -> pl.Expr:
        position = key if size is None else key.cast(pl.Int64)
        return record({"position": position, **dict.fromkeys(tallies, pl.lit(0.0)), **amounts})

    weight = field("weight")
    each = [
        entries(key, {name: amount.cast(pl.Float64) * weight}).filter(amount.cast(pl.Boolean))
        for name, (key, amount) in tallies.items()
    ]
    listed = rows.list.eval(reduce(pl.Expr.append, each))
    if size is not None:
        listed = listed.list.concat(pl.int_ranges(0, size).list.eval(entries(pl.element(), {})))
    return sum_by_position(listed, list(tallies))


def sum_by_position(entries: pl.Expr, names: Sequence[str]) -> pl.Expr:
    """Add up the list's entries that have the same `position`, and sort by it."""
    position = field("position")
    sums = pl.struct(position, *(field(name).sum().over(position) for name in names))
    distinct = entries.list.eval(sums.filter(position.is_first_distinct()))
    return distinct.list.eval(pl.element().sort_by(position))
