"""What to count: a call's arguments, checked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

import polars as pl

from .._definitions.arguments import listed, one_of, repeated, whole_number
from .._definitions.costs import CostMatrix, Costs, check_costs, has_actions, scales_of
from .._definitions.errors import AggMetricsError
from .._definitions.labels import BOOLEAN, Labels, Scale, optional_scale
from .._definitions.names import MetricSpec, as_metric
from .._definitions.sums import TASKS, Task
from .._definitions.wording import preview
from .._expressions.inputs.indicators import Membership
from .._expressions.planning import IntoExpr, as_expr, optional_expr
from .._io.wanted import Wanted
from .state import BASELINE, PRED, RESERVED, TRUTH, Scores, State

DEFAULT_BINS = 512
By: TypeAlias = IntoExpr | Iterable[IntoExpr]
Proba: TypeAlias = IntoExpr | Sequence[str]


@dataclass(frozen=True)
class Request:
    """What to count.

    Attributes:
        state: What the counts will be.
        sides: The truth and the predictions, by the name that they get in the table. The
            prediction is left out if it is to be made from `proba`.
        keys: The segment keys.
        labels: The declared labels, if any.
        weight: Each row's sample weight.
        stake: Each row's factor on its cost.
        repeats: How many rows each row stands for, when it is already a count.
        cluster: Each row's entity.
        threshold: The score from which a label counts as predicted, in multilabel data.
        scores: Each row's probabilities or score, and the baseline's if it has any, by side.
        costs: Prices, which say what labels and actions there are.
        decide: Whether the prediction is the cheapest decision, and not the likeliest label.
    """

    state: State
    sides: Mapping[str, pl.Expr]
    keys: Sequence[pl.Expr]
    labels: Scale | None
    weight: pl.Expr | None
    stake: pl.Expr | None
    repeats: pl.Expr | None
    cluster: pl.Expr | None
    threshold: float | None
    scores: Mapping[str, pl.Expr]
    costs: Costs | None
    decide: bool

    @classmethod
    def of(
        cls,
        truth: IntoExpr,
        pred: IntoExpr | None,
        *,
        baseline: IntoExpr | None = None,
        baseline_scores: Proba | None = None,
        by: By = (),
        labels: Labels | None = None,
        weight: IntoExpr | None = None,
        stake: IntoExpr | None = None,
        count: IntoExpr | None = None,
        cluster: IntoExpr | None = None,
        task: Task = "multiclass",
        threshold: float | None = None,
        proba: Proba | None = None,
        score: IntoExpr | None = None,
        bins: int | None = DEFAULT_BINS,
        costs: Costs | None = None,
        decide: bool = False,
    ) -> Request:
        Membership(threshold).check(one_of("task", task, TASKS))
        multilabel = task == "multilabel"
        for wrong, message in (
            (
                pred is None and proba is None and score is None,
                "Name the predictions with `pred`, `proba` or `score`.",
            ),
            (proba is not None and score is not None, "Give either `proba` or `score`."),
            (score is not None and bins is None, "A `score` is kept only in `bins`."),
            (
                baseline_scores is not None
                and ((proba is None and score is None) or (baseline is None) != (pred is None)),
                "`baseline_scores` go with `proba` or `score`, and with both or neither of "
                "`pred` and `baseline`.",
            ),
            (
                baseline is not None and pred is None and proba is None,
                "To compare with a `score`, pass `baseline_scores`.",
            ),
            (decide and proba is None, "`decide` needs `proba`."),
            (decide and costs is None, "`decide` needs a cost matrix: pass `costs`."),
            (
                multilabel and stake is not None,
                "`stake` multiplies costs, and multilabel counts have none.",
            ),
            (
                multilabel and any(each is not None for each in (baseline, proba, score, costs)),
                "Multilabel counts take no `baseline`, `proba`, `score` or `costs`. Pass scores "
                "as `pred`, "
                "with `threshold`.",
            ),
        ):
            if wrong:
                raise AggMetricsError(message)
        sides = {
            TRUTH: as_expr(truth, "truth"),
            BASELINE: optional_expr(baseline, "baseline"),
            PRED: None if decide else optional_expr(pred, "pred"),
        }
        kind: Any = "multilabel" if multilabel else "single-label"
        state = State(
            kind, weight is not None, stake is not None, baseline is not None, cluster is not None
        )
        given = optional_expr(score, "score") if proba is None else as_proba(proba)
        if bins is not None:
            bins = whole_number("bins", bins, least=2)
        scores = {PRED: given, BASELINE: as_proba(baseline_scores)}
        if given is not None:
            form: Any = "score" if proba is None else "probabilities"
            paired = baseline_scores is not None
            state = replace(
                state, paired=state.paired or paired, scores=Scores(form, bins, paired=paired)
            )
        return cls(
            state,
            {name: side for name, side in sides.items() if side is not None},
            as_keys(by),
            optional_scale(labels),
            optional_expr(weight, "weight"),
            optional_expr(stake, "stake"),
            optional_expr(count, "count"),
            optional_expr(cluster, "cluster"),
            threshold,
            {name: each for name, each in scores.items() if each is not None},
            None if costs is None else check_costs(costs, None),
            decide,
        )

    @property
    def numbers(self) -> list[pl.Expr]:
        given = (self.weight, self.stake, self.repeats, *self.scores.values())
        return [each for each in given if each is not None]

    @property
    def exprs(self) -> list[pl.Expr]:
        return [*self.sides.values(), *self.keys, *self.numbers, *self._entities]

    @property
    def _entities(self) -> list[pl.Expr]:
        return [] if self.cluster is None else [self.cluster]

    @property
    def actions(self) -> Scale | None:
        """What may be predicted, if the costs say that it is not just the labels."""
        priced = isinstance(self.costs, CostMatrix) and has_actions(self.costs)
        return scales_of(cast("CostMatrix", self.costs))[1] if priced else None

    @property
    def known_labels(self) -> Scale | None:
        """The declared labels, else those of the costs."""
        if self.labels is None and isinstance(self.costs, CostMatrix):
            return scales_of(self.costs)[0]
        return self.labels

    def with_expressions(self, change: Callable[[pl.Expr], pl.Expr]) -> Request:
        """The same request, with each of its expressions changed."""

        def optional(expr: pl.Expr | None) -> pl.Expr | None:
            return None if expr is None else change(expr)

        return replace(
            self,
            sides={name: change(expr) for name, expr in self.sides.items()},
            scores={name: change(expr) for name, expr in self.scores.items()},
            keys=[change(key) for key in self.keys],
            weight=optional(self.weight),
            stake=optional(self.stake),
            repeats=optional(self.repeats),
            cluster=optional(self.cluster),
        )

    @property
    def wanted(self) -> Wanted:
        labels = [
            (expr, self.known_labels if name == TRUTH else self.actions or self.known_labels)
            for name, expr in self.sides.items()
        ]
        return Wanted.of(
            labels,
            self.numbers,
            self.keys,
            self._entities,
            label_sets=self.state.kind == "multilabel",
        )


def as_keys(by: By | None) -> list[pl.Expr]:
    return [] if by is None else [as_expr(key, "by") for key in listed(by)]


def as_proba(proba: Proba | None) -> pl.Expr | None:
    """Several names are a column per label."""
    if isinstance(proba, list | tuple) and proba:
        return as_expr(proba[0], "proba") if len(proba) == 1 else pl.struct(proba)
    return optional_expr(proba, "proba")


def key_names(frame: pl.LazyFrame, keys: Sequence[pl.Expr]) -> tuple[str, ...]:
    names = [name for key in keys for name in frame.select(key).collect_schema()]
    if twice := repeated([*names, *RESERVED]):
        raise AggMetricsError(
            f"`by` cannot have two keys called {twice[0]!r}, nor use the names "
            f"{preview(RESERVED)}. Rename one with `.alias(...)`."
        )
    return tuple(names)


def prediction_keywords(
    metrics: Iterable[MetricSpec], candidate: IntoExpr, baseline: IntoExpr | None
) -> dict[str, Any]:
    """The keywords of `Request.of` for columns that hold whatever the metrics need."""
    needs = {as_metric(spec, BOOLEAN).needs for spec in metrics}
    if needs <= {"confusion"}:
        return {"pred": candidate, "baseline": baseline}
    return {
        "pred": None,
        "score" if needs == {"scores"} else "proba": candidate,
        "baseline_scores": baseline,
    }
