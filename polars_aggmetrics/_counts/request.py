"""What to count: a call's arguments, checked."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, cast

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
from .state import RESERVED, Scores, State

DEFAULT_BINS = 512
By: TypeAlias = IntoExpr | Iterable[IntoExpr]
Cluster: TypeAlias = IntoExpr | Literal[False] | None
Proba: TypeAlias = IntoExpr | Sequence[str]
Models: TypeAlias = IntoExpr | Iterable[IntoExpr] | Mapping[str, Proba]


@dataclass(frozen=True)
class Model:
    """A model, and what it offers for each row.

    Attributes:
        name: What messages and the key `model` call it.
        decision: Its predicted label or action. None is to be made from `scores`.
        scores: Its probabilities or its score.
        output: Its columns, until the source has shown which of those two they are.
    """

    name: str
    decision: pl.Expr | None = None
    scores: pl.Expr | None = None
    output: pl.Expr | None = None


@dataclass(frozen=True)
class Request:
    """What to count.

    Attributes:
        state: What the counts will be.
        truth: The true labels.
        models: One, a baseline and then a candidate, or those that the state names.
        keys: The segment keys.
        labels: The declared labels, if any.
        weight: Each row's sample weight.
        stake: Each row's factor on its cost.
        repeats: How many rows each row stands for, when it is already a count.
        cluster: Each row's entity.
        threshold: The score from which a label counts as predicted, in multilabel data.
        costs: Prices, which say what labels and actions there are.
        decide: Whether the prediction is the cheapest decision, and not the likeliest label.
        period: Each row's day or shorter period, if those are clusters too.
        needs: What the metrics that will be asked for need, if that is known.
        features: Other columns that the work reads.
        proxy, propensity: Each row's stand-in for the truth, and its chance of a label.
        weighs_unanswered: Whether labelled rows with no prediction keep their weights and stakes,
            which stored counts do not.
    """

    state: State
    truth: pl.Expr
    models: tuple[Model, ...]
    keys: Sequence[pl.Expr]
    labels: Scale | None
    weight: pl.Expr | None
    stake: pl.Expr | None
    repeats: pl.Expr | None
    cluster: pl.Expr | None
    threshold: float | None
    costs: Costs | None
    decide: bool
    period: pl.Expr | None = None
    needs: Collection[str] | None = None
    features: Sequence[pl.Expr] = ()
    proxy: pl.Expr | None = None
    propensity: pl.Expr | None = None
    weighs_unanswered: bool = False

    @classmethod
    def of(
        cls,
        truth: IntoExpr,
        pred: IntoExpr | None,
        *,
        models: Models | None = None,
        baseline: IntoExpr | None = None,
        baseline_scores: Proba | None = None,
        by: By = (),
        labels: Labels | None = None,
        weight: IntoExpr | None = None,
        stake: IntoExpr | None = None,
        count: IntoExpr | None = None,
        cluster: Cluster = None,
        task: Task = "multiclass",
        threshold: float | None = None,
        proba: Proba | None = None,
        score: IntoExpr | None = None,
        confidence: IntoExpr | None = None,
        bins: int | None = DEFAULT_BINS,
        costs: Costs | None = None,
        decide: bool = False,
        proxy: IntoExpr | None = None,
        propensity: IntoExpr | None = None,
    ) -> Request:
        Membership(threshold).check(one_of("task", task, TASKS))
        multilabel = task == "multilabel"
        for wrong, message in (
            (
                all(each is None for each in (pred, proba, score, models, proxy)),
                "Name the predictions with `pred`, `proba` or `score`, or several `models`.",
            ),
            (
                models is not None
                and (multilabel or any(x is not None for x in (pred, proba, score, baseline))),
                "`models` takes the place of `pred`, `proba`, `score` and `baseline`, and is for "
                "one label per row.",
            ),
            (proba is not None and score is not None, "Give either `proba` or `score`."),
            (
                confidence is not None
                and (pred is None or multilabel or proba is not None or score is not None),
                "`confidence` is that of the label in `pred`, in place of `proba` and `score`.",
            ),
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
            (
                proxy is not None and (score is not None or confidence is not None),
                "A `proxy` serves metrics of decisions; leave out `score` and `confidence`.",
            ),
            (
                multilabel and (proxy is not None or propensity is not None),
                "`proxy` and `propensity` are for one label per row.",
            ),
            (decide and proba is None and models is None, "`decide` needs `proba`."),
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
        given = optional_expr(score, "score") if proba is None else as_proba(proba)
        given = given if confidence is None else as_expr(confidence, "confidence")
        named = [Model("candidate", None if decide else optional_expr(pred, "pred"), given)]
        if baseline is not None or baseline_scores is not None:
            old = optional_expr(baseline, "baseline"), as_proba(baseline_scores)
            named.insert(0, Model("baseline", *old))
        if bins is not None:
            bins = whole_number("bins", bins, least=2)
        form: Any = "score" if proba is None else "probabilities"
        form = form if confidence is None else "confidence"
        entity = None if cluster is False else optional_expr(cluster, "cluster")
        state = State(
            "multilabel" if multilabel else "single-label",
            weighted=weight is not None or propensity is not None,
            staked=stake is not None,
            paired=len(named) == 2,
            clustered=entity is not None,
            scores=None
            if given is None
            else Scores(form, bins, paired=baseline_scores is not None),
            proxy=None if proxy is None else "beside",
            propensity=propensity is not None,
        )
        if models is not None:
            named = _as_models(models)
            names = tuple(model.name for model in named)
            state = replace(state, scores=Scores(form, bins), among_others=True, models=names)
        return cls(
            state,
            as_expr(truth, "truth"),
            tuple(named),
            as_keys(by),
            optional_scale(labels),
            optional_expr(weight, "weight"),
            optional_expr(stake, "stake"),
            optional_expr(count, "count"),
            entity,
            threshold,
            None if costs is None else check_costs(costs, None),
            decide,
            proxy=optional_expr(proxy, "proxy"),
            propensity=optional_expr(propensity, "propensity"),
        )

    @property
    def candidate(self) -> Model:
        return self.models[-1]

    @property
    def scores(self) -> pl.Expr:
        """The candidate's probabilities or score, for work that cannot do without them."""
        assert self.candidate.scores is not None
        return self.candidate.scores

    @property
    def decisions(self) -> list[pl.Expr]:
        return _given(*(model.decision for model in self.models))

    @property
    def numbers(self) -> list[pl.Expr]:
        return _given(
            self.weight, self.stake, self.repeats, self.propensity, *(m.scores for m in self.models)
        )

    @property
    def exprs(self) -> list[pl.Expr]:
        return [self.truth, *self.decisions, *self.keys, *self.numbers, *self._others]

    @property
    def _others(self) -> list[pl.Expr]:
        return _given(self.cluster, self.period, self.proxy)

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
            truth=change(self.truth),
            models=tuple(
                Model(model.name, optional(model.decision), optional(model.scores))
                for model in self.models
            ),
            keys=[change(key) for key in self.keys],
            weight=optional(self.weight),
            stake=optional(self.stake),
            repeats=optional(self.repeats),
            cluster=optional(self.cluster),
            period=optional(self.period),
            proxy=optional(self.proxy),
            propensity=optional(self.propensity),
        )

    @property
    def wanted(self) -> Wanted:
        labels = [
            (self.truth, self.known_labels),
            *((expr, self.actions or self.known_labels) for expr in self.decisions),
        ]
        return Wanted.of(
            labels,
            self.numbers,
            [*self.keys, *_given(self.period)],
            [*_given(self.cluster, self.proxy), *self.features],
            outputs=_given(*(model.output for model in self.models)),
            label_sets=self.state.kind == "multilabel",
        )


def _as_models(models: Models) -> list[Model]:
    """Those that no mapping names get their columns' names, once the source is open."""
    if isinstance(models, Mapping):
        found = [Model(str(name), output=as_proba(column)) for name, column in models.items()]
    else:
        found = [Model("", output=as_expr(column, "models")) for column in listed(models)]
    if not found or any(model.output is None for model in found):
        raise AggMetricsError("`models` must give a column for each of at least one model.")
    return found


def _given(*exprs: pl.Expr | None) -> list[pl.Expr]:
    return [expr for expr in exprs if expr is not None]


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
