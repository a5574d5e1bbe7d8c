"""What a table of counts is: its kind, the columns that tell its cells apart, and its sums."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from .._definitions.rank_metrics import Layout

TRUTH, PRED, SEGMENT = "_truth", "_pred", "_segment"
BASELINE = "_baseline"
"""A second prediction, in paired counts."""
LABEL = "_label"
"""In multilabel counts, the label that `TRUTH` and `PRED` say yes or no to."""
BLOCK = "_block"
"""In clustered counts, which of `BLOCKS` the rows' entities fall in; null for no entity."""
BLOCKS = 64
HAS_SCORES = "_has_scores"
"""In counts with scores, whether the cell's rows have theirs."""
MODEL, PART, BIN = "_model", "_part", "_bin"
"""What tells histograms, and their bins, apart."""
CANDIDATE, PAIRED_BASELINE, PAIRED_CANDIDATE = range(3)
"""The values of `MODEL`. The last two cover only the rows that both models have scored."""
ROWS, WEIGHT, WEIGHT_SQ = "_rows", "_weight", "_weight_sq"
STAKE, STAKE_SQ, CROSS = "_stake", "_stake_sq", "_cross"


class Sum(NamedTuple):
    """The sum over a cell's rows of `weight ** weight_power * stake ** stake_power`.

    In a sum of a `loss`, that loss stands in the place of the stake.
    """

    name: str
    weight_power: int
    stake_power: int
    loss: str | None = None

    @property
    def dtype(self) -> pl.DataType:
        return pl.Int64() if self.name == ROWS else pl.Float64()


_COUNT = (Sum(ROWS, 0, 0),)
_OF_WEIGHTS = (Sum(WEIGHT, 1, 0), Sum(WEIGHT_SQ, 2, 0))
_OF_STAKES = (Sum(STAKE, 1, 1), Sum(STAKE_SQ, 2, 2), Sum(CROSS, 2, 1))

ROW_NUMBER = "_row_number"
RESERVED = (
    ROW_NUMBER,
    TRUTH,
    PRED,
    BASELINE,
    LABEL,
    BLOCK,
    HAS_SCORES,
    MODEL,
    PART,
    BIN,
    SEGMENT,
    *(s.name for s in _COUNT + _OF_WEIGHTS + _OF_STAKES),
)
SCORED = pl.col(TRUTH).is_not_null() & pl.col(PRED).is_not_null()


def sums_of_loss(loss: str) -> tuple[Sum, Sum, Sum]:
    """Those that stand for `STAKE`, `STAKE_SQ` and `CROSS`."""
    total, squares, cross = (
        each._replace(
            name=each.name.replace("stake", loss).replace("cross", f"{loss}_cross"), loss=loss
        )
        for each in _OF_STAKES
    )
    return total, squares, cross


@dataclass(frozen=True)
class Scores:
    """What counts keep of a model's scores.

    Attributes:
        form: A probability per label, just that of the second of two, or a score of any size.
        bins: The most bins in a histogram; None for no histograms.
        losses: The metrics whose loss is summed per cell.
        classes: How many labels the probabilities are of.
        paired: Whether the baseline has scores too.
        predicts: Whether rows have a predicted label. If not, the truth stands in for it.
    """

    form: Literal["probabilities", "probability", "score"]
    bins: int | None
    losses: tuple[str, ...] = ()
    classes: int | None = None
    paired: bool = False
    predicts: bool = True

    def layout(self, size: int) -> Layout:
        return Layout(size, raw=self.form == "score", shared=self.form == "score" or size == 2)

    @property
    def all_losses(self) -> list[str]:
        return [
            prefix + name for prefix in ("", "baseline_")[: 1 + self.paired] for name in self.losses
        ]


@dataclass(frozen=True)
class State:
    """Pooling, storing and reweighting read this, and never infer it from the columns.

    Attributes:
        kind: What a row of the log has: a true and a predicted label, a true label and an action
            that is no label, or two sets of labels.
        weighted, staked: Whether rows have weights, and stakes.
        paired: Whether rows have a baseline's prediction too.
        clustered: Whether rows belong to entities, within which they are not independent.
        scores: What is kept of their scores, if anything.
    """

    kind: Literal["single-label", "actions", "multilabel"] = "single-label"
    weighted: bool = False
    staked: bool = False
    paired: bool = False
    clustered: bool = False
    scores: Scores | None = None

    @property
    def sides(self) -> tuple[str, ...]:
        """The truth and each prediction."""
        return (TRUTH, BASELINE, PRED) if self.paired else (TRUTH, PRED)

    @property
    def cell_columns(self) -> tuple[str, ...]:
        """What tells a segment's cells apart."""
        label = (LABEL,) if self.kind == "multilabel" else ()
        scored = (HAS_SCORES,) if self.scores else ()
        return (*label, *self.sides, *scored, *self._block)

    @property
    def bin_columns(self) -> tuple[str, ...]:
        """What tells apart the rows of a segment's histograms."""
        return (MODEL, PART, BIN, TRUTH, *self._block)

    @property
    def bin_sums(self) -> list[Sum]:
        return [each for each in self.sums if each.name in (ROWS, WEIGHT, WEIGHT_SQ, STAKE)]

    @property
    def _block(self) -> tuple[str, ...]:
        return (BLOCK,) if self.in_blocks else ()

    @property
    def in_blocks(self) -> bool:
        return self.clustered or self.paired_scores

    @property
    def paired_scores(self) -> bool:
        return self.scores is not None and self.scores.paired

    @property
    def has_row_blocks(self) -> bool:
        """Whether rows of no entity go to blocks too, since cells do not keep a row whole."""
        return self.kind == "multilabel" or self.paired_scores

    @property
    def label_columns(self) -> tuple[str, ...]:
        """Those of them that hold labels."""
        return (LABEL,) if self.kind == "multilabel" else self.sides

    @property
    def sums(self) -> tuple[Sum, ...]:
        losses = self.scores.all_losses if self.scores else []
        return (
            *_COUNT,
            *(_OF_WEIGHTS if self.weighted else ()),
            *(_OF_STAKES if self.staked else ()),
            *(each for loss in losses for each in sums_of_loss(loss)),
        )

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
            "with probabilities": self.scores is not None and self.scores.form != "score",
            "with scores": self.scores is not None and self.scores.bins is not None,
        }
        return [trait for trait, holds in words.items() if holds]

    def pool(self, frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The cells by those keys, with equal ones added up."""
        return frame.group_by(*keys, *self.cell_columns).agg(
            pl.col(s.name).sum() for s in self.sums
        )
