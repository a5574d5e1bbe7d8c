"""What a table of counts is: its kind, the columns that tell its cells apart, and its sums."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

TRUTH, PRED, SEGMENT = "_truth", "_pred", "_segment"
BASELINE = "_baseline"
"""A second prediction, in paired counts."""
LABEL = "_label"
"""In multilabel counts, the label that `TRUTH` and `PRED` say yes or no to."""
BLOCK = "_block"
"""In clustered counts, which of `BLOCKS` the rows' entities fall in; null for no entity."""
BLOCKS = 64
ROWS, WEIGHT, WEIGHT_SQ = "_rows", "_weight", "_weight_sq"
STAKE, STAKE_SQ, CROSS = "_stake", "_stake_sq", "_cross"


class Sum(NamedTuple):
    """The sum over a cell's rows of `weight ** weight_power * stake ** stake_power`."""

    name: str
    weight_power: int
    stake_power: int

    @property
    def dtype(self) -> pl.DataType:
        return pl.Int64() if self.name == ROWS else pl.Float64()


_COUNT = (Sum(ROWS, 0, 0),)
_OF_WEIGHTS = (Sum(WEIGHT, 1, 0), Sum(WEIGHT_SQ, 2, 0))
_OF_STAKES = (Sum(STAKE, 1, 1), Sum(STAKE_SQ, 2, 2), Sum(CROSS, 2, 1))

RESERVED = (
    TRUTH,
    PRED,
    BASELINE,
    LABEL,
    BLOCK,
    SEGMENT,
    *(s.name for s in _COUNT + _OF_WEIGHTS + _OF_STAKES),
)
SCORED = pl.col(TRUTH).is_not_null() & pl.col(PRED).is_not_null()


@dataclass(frozen=True)
class State:
    """Pooling, storing and reweighting read this, and never infer it from the columns.

    Attributes:
        kind: What a row of the log has: a true and a predicted label, a true label and an action
            that is no label, or two sets of labels.
        weighted, staked: Whether rows have weights, and stakes.
        paired: Whether rows have a baseline's prediction too.
        clustered: Whether rows belong to entities, within which they are not independent.
    """

    kind: Literal["single-label", "actions", "multilabel"] = "single-label"
    weighted: bool = False
    staked: bool = False
    paired: bool = False
    clustered: bool = False

    @property
    def sides(self) -> tuple[str, ...]:
        """The truth and each prediction."""
        return (TRUTH, BASELINE, PRED) if self.paired else (TRUTH, PRED)

    @property
    def cell_columns(self) -> tuple[str, ...]:
        """What tells a segment's cells apart."""
        label = (LABEL,) if self.kind == "multilabel" else ()
        return (*label, *self.sides, *((BLOCK,) if self.in_blocks else ()))

    @property
    def in_blocks(self) -> bool:
        return self.clustered

    @property
    def has_row_blocks(self) -> bool:
        """Whether rows of no entity go to blocks too, since cells do not keep a row whole."""
        return self.kind == "multilabel"

    @property
    def label_columns(self) -> tuple[str, ...]:
        """Those of them that hold labels."""
        return (LABEL,) if self.kind == "multilabel" else self.sides

    @property
    def sums(self) -> tuple[Sum, ...]:
        return _COUNT + (_OF_WEIGHTS if self.weighted else ()) + (_OF_STAKES if self.staked else ())

    @property
    def weight(self) -> str:
        """The sum that says how much a cell counts."""
        return WEIGHT if self.weighted else ROWS

    @property
    def traits(self) -> list[str]:
        """In words, whatever sets it apart from plain counts."""
        words = {
            "multilabel": self.kind == "multilabel",
            "of actions": self.kind == "actions",
            "weighted": self.weighted,
            "with stakes": self.staked,
            "with a baseline": self.paired,
            "clustered": self.clustered,
        }
        return [trait for trait, holds in words.items() if holds]

    def pool(self, frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The cells by those keys, with equal ones added up."""
        return frame.group_by(*keys, *self.cell_columns).agg(
            pl.col(s.name).sum() for s in self.sums
        )
