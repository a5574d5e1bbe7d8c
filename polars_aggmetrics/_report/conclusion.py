"""The report's opening, in plain sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._io.display import segment_names, shown
from .study import Study

_WORDS = {"mean_cost": "cost per row", "mae": "mean error in steps"}
_VERDICTS = {
    "better": "a real improvement",
    "worse": "a real decline",
    "inconclusive": "which could be chance",
}


def _number(value: float | None, metric: str = "") -> str:
    if value is None:
        return "undefined"
    if metric == "accuracy":
        return f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def conclusion(study: Study) -> Iterator[str]:
    overall, metric = study.overall.row(0, named=True), study.metrics[0]
    if not overall["n"]:
        yield "No row has both a truth and a prediction, so there is nothing to score."
        return
    words = _WORDS.get(metric, metric)
    yield _headline(study, overall)
    if overall["n_unscored"]:
        yield f"{overall['n_unscored']:,} more rows lack a truth or a prediction and are left out."
    if study.slices is not None and study.slices.is_empty():
        yield f"No segment's {words} is worse than the rest by more than chance would explain."
    elif study.slices is not None:
        worst = study.slices.row(0, named=True)
        yield (
            f"It loses most in {shown(worst['slice'])}, where {words} is "
            f"{_number(worst['value'], metric)} against {_number(worst['rest'], metric)} elsewhere."
        )
    if study.comparison is not None:
        against = "the reference" if study.reference else "the baseline"
        moved = _moved(study.comparison.row(0, named=True), words)
        yield f"Against {against}, {moved}.{_exceptions(study)}"
    if study.latest_change is not None:
        change = study.latest_change.row(0, named=True)
        cause = ""
        if change["verdict"] != "inconclusive":
            by_mix = abs(change["class_mix"] or 0) > abs(change["model"] or 0)
            cause = f", mostly from {'the mix of true classes' if by_mix else 'the model itself'}"
        yield f"In the latest period, {_moved(change, words)}{cause}."
    if study.saving is not None:
        yield _saving(study.saving.row(0, named=True))


def _headline(study: Study, overall: dict[str, Any]) -> str:
    if study.of_actions:
        right = f"that is over {overall['n']:,} decisions"
    else:
        right = f"{overall['accuracy']:.1%} of {overall['n']:,} predictions are exactly right"
    if study.costs is None:
        low, high = (_number(overall[f"accuracy_{end}"], "accuracy") for end in ("low", "high"))
        return f"{right} (likely between {low} and {high})."
    low, high = (_number(overall[f"mean_cost_{end}"]) for end in ("low", "high"))
    return (
        f"The model's predictions cost {_number(overall['cost'])} in all, or "
        f"{_number(overall['mean_cost'])} per row (likely between {low} and {high}); {right}."
    )


def _moved(row: dict[str, Any], words: str) -> str:
    before, after = (_number(row[side], row["metric"]) for side in ("baseline", "candidate"))
    return f"{words} went from {before} to {after}, {_VERDICTS[row['verdict']]}"


def _exceptions(study: Study) -> str:
    if study.comparison_by_segment is None:
        return ""
    worse = study.comparison_by_segment.filter(verdict="worse")
    if worse.is_empty():
        return ""
    more = f" and {len(worse) - 3} more" if len(worse) > 3 else ""
    names = "; ".join(segment_names(worse.select(study.keys).head(3)))
    return f" It is really worse in {names}{more}."


def _saving(row: dict[str, Any]) -> str:
    saved = -(row["difference"] or 0)
    if not saved:
        return "The predictions already cost just what deciding by least expected cost would."
    share = f" ({abs(saved) / row['baseline']:.0%})" if (row["baseline"] or 0) > 0 else ""
    doubt = ", though that could be chance" if row["verdict"] == "inconclusive" else ""
    amount = _number(abs(saved))
    outcome = f"save {amount}{share}" if saved > 0 else f"save nothing and add {amount}"
    return f"Deciding by least expected cost would {outcome} against the plain predictions{doubt}."
