"""Metrics of the order in which a row's scores put its labels: means of a value per row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from .arguments import whole_number


@dataclass(frozen=True)
class LabelOrderMetric:
    name: str
    kind: Literal["ndcg", "precision"]
    places: int | None

    needs = "scores"
    greater_is_better = True
    bounds = (0.0, 1.0)
    priced = ordered = by_thresholds = is_total = False
    loss = top = None

    def per_row(self, scores: Any, relevant: Any) -> Any:
        """From arrays with a column per label, where -1 is unobserved. NaN is undefined."""
        import numpy as np

        known = (relevant >= 0) & ~np.isnan(scores)
        order = np.argsort(np.where(known, -scores, np.nan), 1, kind="stable")
        hits = np.take_along_axis(known & (relevant == 1), order, 1)
        if self.kind == "precision":
            found = hits[:, : self.places].sum(1) / (self.places or 1)
            return np.where(known.any(1), found, np.nan)
        place = np.arange(scores.shape[1])
        discount = (place < (self.places or len(place))) / np.log2(place + 2)
        ideal = np.append(0, discount.cumsum())[hits.sum(1)]

        # Labels with equal scores share the mean discount of their places.
        ranked = np.take_along_axis(np.where(known, scores, np.nan), order, 1)
        opens_run = np.ones(ranked.shape, bool)
        opens_run[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
        run = opens_run.cumsum() - 1
        shared = np.bincount(run, np.tile(discount, len(scores))) / np.bincount(run)
        with np.errstate(invalid="ignore"):
            return (hits * shared[run].reshape(hits.shape)).sum(1) / ideal


def label_order_metric(kind: Literal["ndcg", "precision"], k: int | None) -> LabelOrderMetric:
    places = None if k is None else whole_number("k", k, least=1)
    return LabelOrderMetric(kind if places is None else f"{kind}_at_{places}", kind, places)
