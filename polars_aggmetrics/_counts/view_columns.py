"""The columns that views are summed from. Views share them, so that each is worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from .._definitions.labels import Scale
from .._expressions.inputs.checks import Check, as_float
from .._expressions.inputs.distributions import distribution
from .._expressions.inputs.encoding import encode, without_nan
from .._expressions.inputs.outputs import is_right
from .._expressions.planning import Column
from .blocks import period_blocks, row_blocks
from .histograms.filling import keys_in_pieces
from .request import Request
from .row_terms import loss_term, resolve, row_amounts, row_losses
from .state import BASELINE, BLOCK, HAS_CHANCE, HAS_SCORES, OTHERS, PRED, PROXY, TRUTH, State
from .summing import Grouping, Scan
from .view import View


@dataclass(frozen=True)
class Layout:
    """Where a view's columns are in the scan.

    Attributes:
        state: The view's state.
        keys, sums: Each column of its cells, with the scan's name for it.
        scores: By side, the column of the scores that go into histograms, and that which says
            whether a row has them.
        bin_keys: Like `keys`, for the bins of the histograms.
    """

    state: State
    keys: dict[str, str]
    sums: dict[str, str]
    scores: dict[str, tuple[str, str]]
    bin_keys: dict[str, str]

    @property
    def grouping(self) -> Grouping:
        return Grouping(list(self.keys.values()), list(self.sums.values()))

    def cells(self, summed: pl.DataFrame) -> pl.DataFrame:
        return summed.rename({theirs: own for own, theirs in (self.keys | self.sums).items()})


class ViewColumns:
    """Adds to one `scan` what each view needs. Labels are grouped raw, and matched afterwards."""

    def __init__(
        self,
        frame: pl.LazyFrame,
        request: Request,
        truth: Column,
        decisions: Sequence[Column],
        scale: Scale | None,
    ) -> None:
        self._frame, self._request, self._truth = frame, request, truth
        self._decisions, self._scale = decisions, scale
        self._answered = [without_nan(column).is_not_null() for column in decisions]
        self._labelled = without_nan(truth).is_not_null()
        amounts, checks = row_amounts(
            frame, request, self._labelled, pl.any_horizontal(self._answered)
        )
        self.scan = Scan(request.keys, amounts, checks=checks)

    def layout(self, view: View) -> Layout:
        state = view.state(self._request.state)
        model_of = dict(zip(state.sides[1:], view.models, strict=True))
        keys = {key: key for key in view.keys} | {TRUTH: self._label(TRUTH, self._truth)}
        for side, model in model_of.items():
            keys[side] = self._label(f"{PRED}:{model}", self._decisions[model])
        if state.scores:
            keys[HAS_SCORES] = self._has_scores(model_of[PRED])
        if (proxy := self._request.proxy) is not None:
            keys[PROXY], self.scan.columns[PROXY] = PROXY, proxy
        if (chance := self._request.propensity) is not None:
            keys[HAS_CHANCE] = HAS_CHANCE
            self.scan.columns[HAS_CHANCE] = as_float(resolve(self._frame, chance), "propensity") > 0
        if state.among_others:
            keys[OTHERS] = self._others(model_of[PRED])
        if state.in_blocks:
            keys[BLOCK] = self._block(view)
        sums = {each.name: each.name for each in state.sums}
        for each in filter(lambda each: each.loss, state.sums):
            model, sums[each.name] = model_of[each.side], f"{each.name}:{model_of[each.side]}"
            self._has_scores(model)
            loss = pl.col(f"_row:{each.loss}:{model}")
            self.scan.terms[sums[each.name]] = loss_term(each, loss, weighted=state.weighted)
        if state.paired_scores:
            self._require_scores(model_of[BASELINE])
        sides = [PRED, BASELINE][: 1 + state.paired_scores]
        scores = {
            side: (self._scores(model_of[side]), self._has_scores(model_of[side]))
            for side in (sides if state.scores and state.scores.bins else ())
        }
        bin_keys = dict(keys)
        if scores and state.scores and state.scores.form == "confidence":
            right = is_right(self._decisions[model_of[PRED]], self._truth)
            bin_keys[TRUTH] = "_truth_if_right"
            self.scan.columns[bin_keys[TRUTH]] = pl.when(right).then(self.scan.columns[TRUTH])
        return Layout(state, keys, sums, scores, bin_keys)

    def _label(self, name: str, column: Column) -> str:
        if name not in self.scan.columns:
            value = column.expr
            if self._scale and column.dtype == pl.String:  # twice as fast to group once encoded
                self.scan.checks += encode(column, self._scale).checks
                value = value.cast(self._scale.dtype, strict=False)
            self.scan.columns[name] = value
        return name

    def _others(self, model: int) -> str:
        """By counting the models that did not answer, the work is linear in the models."""
        own, unanswered = f"_unanswered:{model}", "_unanswered"
        self.scan.columns[unanswered] = self._unanswered
        self.scan.columns[own] = ~self._answered[model]
        self.scan.terms[name := f"{OTHERS}:{model}"] = pl.col(unanswered) == pl.col(own)
        return name

    @cached_property
    def _unanswered(self) -> pl.Expr:
        return pl.sum_horizontal(~answered for answered in self._answered)

    def _block(self, view: View) -> str:
        period = self._request.period
        if view.blocks == "period" and period is not None:
            self.scan.columns[name := f"{BLOCK}:period"] = period_blocks(period)
            return name
        self.scan.columns[BLOCK] = row_blocks(self._frame, self._request)
        return BLOCK

    def _has_scores(self, model: int) -> str:
        """It brings the checks on the scores, and their losses for the views that sum those."""
        request, name = self._request, f"{HAS_SCORES}:{model}"
        if name not in self.scan.columns:
            assert request.state.scores
            self.scan.columns[name], losses, checks = row_losses(
                self._frame, request, request.models[model], request.state.scores.losses
            )
            self.scan.columns |= {f"_row:{loss}:{model}": each for loss, each in losses.items()}
            self.scan.checks += checks
        return name

    def _require_scores(self, baseline: int) -> None:
        """A cell does not say which of two models lacks its scores."""
        has_scores = self.scan.columns[self._has_scores(baseline)]
        bare = self._answered[baseline] & self._labelled & ~has_scores
        message = (
            "A row has the baseline's prediction but not its scores. Fill or filter those rows."
        )
        self.scan.checks.append(Check(pl.when(bare).then(True), lambda _: message))

    def _scores(self, model: int) -> str:
        """A probability per class or, where one score serves every question, its bin's key."""
        request, expr = self._request, self._request.models[model].scores
        scores, classes = request.state.scores, request.labels
        assert scores
        size = scores.classes or 0
        if expr is None:
            value = pl.lit(None, pl.Float64 if size <= 2 else pl.Array(pl.Float64, size))
        elif scores.form in ("score", "confidence"):
            value = as_float(resolve(self._frame, expr), "score")
        else:
            assert classes
            found = distribution(resolve(self._frame, expr), classes)
            value = found.columns[1] if size == 2 else found.array
        if scores.layout(size).shared:
            value = value.map_batches(_as_keys, pl.Int64, is_elementwise=True)
        self.scan.columns[name := f"_scores:{model}"] = value
        return name


def _as_keys(scores: pl.Series) -> pl.Series:
    return pl.Series(keys_in_pieces(scores.fill_nan(0).fill_null(0).to_numpy()))
