"""A view: one small table of a log's counts, described before it is filled."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from .state import State

Blocks: TypeAlias = Literal["cluster", "period"]
Kept: TypeAlias = Literal["nothing", "presence", "calibration", "everything"]


class View(NamedTuple):
    """What a table of counts tells apart.

    Attributes:
        keys: The names of its segment keys.
        models: The place of one model among the request's, or of a baseline and a candidate.
        blocks: What deals its rows into blocks, if anything.
        scores: What it keeps of probabilities or scores. Their `presence` is which rows have them.
    """

    keys: tuple[str, ...]
    models: tuple[int, ...]
    blocks: Blocks | None = None
    scores: Kept = "nothing"

    @classmethod
    def whole(cls, keys: tuple[str, ...], state: State) -> View:
        """That of `am.count`, from which every other by those keys follows."""
        return cls(
            keys,
            (0, 1) if state.paired else (0,),
            "cluster" if state.clustered else None,
            "everything" if state.scores else "nothing",
        )

    def state(self, whole: State) -> State:
        """Its state, given that of the whole counts."""
        paired, scores = len(self.models) == 2, whole.scores
        if scores is None or self.scores == "nothing":
            scores = None
        elif self.scores != "everything":
            bins = scores.bins if self.scores == "calibration" else None
            scores = replace(scores, bins=bins, losses=(), paired=False)
        else:
            scores = replace(scores, paired=scores.paired and paired)
        return replace(
            whole,
            paired=paired,
            clustered=self.blocks is not None,
            scores=scores,
            among_others=whole.among_others or (whole.paired and not paired),
        )
