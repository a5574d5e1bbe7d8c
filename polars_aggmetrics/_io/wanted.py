"""What a query needs from a source. The role of a column decides how its text is read."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from .._definitions.arguments import check_columns, one_of
from .._definitions.errors import AggMetricsError
from .._definitions.labels import Scale
from .._definitions.wording import nearest, preview

Role: TypeAlias = Literal["label", "label set", "number", "key", "id", "any", "unknown"]
"""An ID is kept as written. What is unknown is typed like `"any"`, unless that would change a code
such as `007`."""


@dataclass(frozen=True)
class Wanted:
    """The columns of a query.

    Attributes:
        roles: Each named column's role. One that is read inside an expression has `"any"`.
        spellings: For a column of labels, those that its text may spell, if they are known.
        optional: The columns that a file may lack, in which case they are null there.
        everything: Whether a selector may pick columns that are not named.
    """

    roles: Mapping[str, Role]
    spellings: Mapping[str, Scale | None]
    optional: frozenset[str]
    everything: bool

    @classmethod
    def of(
        cls,
        labels: Sequence[tuple[pl.Expr, Scale | None]] = (),
        numbers: Sequence[pl.Expr] = (),
        keys: Sequence[pl.Expr] = (),
        others: Sequence[pl.Expr] = (),
        *,
        label_sets: bool = False,
        outputs: Sequence[pl.Expr] = (),
    ) -> Wanted:
        """From a query's expressions. Labels come with what they may spell.

        `outputs` are models' columns that may hold labels or numbers.
        """
        numbers = [*numbers, *(expr for expr in outputs if len(_names([expr])) > 1)]
        others = [*others, *outputs]
        needed = [*(expr for expr, _ in labels), *numbers, *others]
        spellings = {
            name: scale
            for expr, scale in labels
            if expr.meta.is_column()
            for name in _names([expr])
        }
        roles: dict[str, Role] = dict.fromkeys(_names([*needed, *keys]), "any")
        roles |= dict.fromkeys(_names(filter(_is_plain, keys)), "key")
        roles |= dict.fromkeys(_names(filter(_is_plain, numbers)), "number")
        roles |= dict.fromkeys(spellings, "label set" if label_sets else "label")
        optional = frozenset(_names(keys)) - set(_names(needed))
        selects = any(expr.meta.has_multiple_outputs() for expr in [*needed, *keys])
        return cls(roles, spellings, optional, selects)

    @classmethod
    def named(cls, roles: Mapping[str, Any], scale: Scale | None) -> Wanted:
        """From columns by name. A file may lack those that are neither labels nor numbers."""
        for role in roles.values():
            one_of("columns", role, get_args(Role))
        spellings = {name: scale for name, role in roles.items() if role.startswith("label")}
        optional = {name for name, role in roles.items() if role != "number"} - set(spellings)
        return cls(roles, spellings, frozenset(optional), False)

    def having(self, *roles: Role) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def among(self, names: Collection[str]) -> list[str]:
        """Those of a source's columns that the query needs. Each named one must be there."""
        check_columns(self.roles, names)
        return [name for name in names if self.everything or name in self.roles]

    def check_file(self, path: str, names: Collection[str]) -> None:
        if missing := [n for n in self.roles if n not in names and n not in self.optional]:
            raise AggMetricsError(
                f"{path!r} has no column {missing[0]!r}.{nearest(missing[0], names)} Its columns "
                f"are {preview(names)}."
            )


def _is_plain(expr: pl.Expr) -> bool:
    """Whether it is a column, or a struct of columns, under any name."""
    bare = expr.meta.undo_aliases()
    names = bare.meta.root_names()
    return bare.meta.is_column() or (bool(names) and bare.meta.eq(pl.struct(names)))


def _names(exprs: Iterable[pl.Expr]) -> list[str]:
    return [name for expr in exprs for name in expr.meta.root_names()]
