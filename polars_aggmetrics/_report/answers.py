"""The first screen: the questions that a manager asks, each with its answer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from .._definitions.wording import counted
from .study import Study
from .words import Words, capital, change, metric_words, moved, number, some

_FEWEST_ROWS_TO_NAME = 100
_WELL_LABELLED = 0.9


@dataclass(frozen=True)
class Answer:
    """A question, its answer in a few words, the reasons, and the segments or rules to name."""

    question: str
    tone: Literal["good", "bad", "open"]
    verdict: str
    reasons: list[str]
    named: list[str] = field(default_factory=list)


def answers(study: Study) -> list[Answer]:
    found = (ask(study, Words(study)) for ask in (_can_it_ship, _rules, _drift, _saving))
    return [answer for answer in found if answer is not None]


def _can_it_ship(study: Study, words: Words) -> Answer | None:
    if study.comparison is None:
        return None
    (old, new), (lead, *others) = words.models, study.comparison.to_dicts()
    question = (
        f"Can {new} replace {old}?"
        if study.reference is None
        else "Is it better than the reference?"
    )
    if shares := study.unequally_labelled:
        reason = (
            f"Labels are incomplete: {shares[0]:.0%} of these rows are scored, against "
            f"{shares[1]:.0%} of the reference. Late labels tend to differ from early ones."
        )
        return Answer(question, "open", "No verdict yet", [reason])
    meaning = {"better": "a real improvement", "worse": "a real decline"}.get(
        lead["verdict"], "which could be chance"
    )
    reasons = [
        f"{capital(words.lead)} goes {moved(lead['baseline'], lead['candidate'], study.lead)}, "
        f"{meaning}."
    ]
    named = [
        f"{row['segment']} is really worse: {moved(row['baseline'], row['candidate'], study.lead)}"
        for row in study.regressions
    ]
    given_up = [
        f"{capital(metric_words(row['metric']))} is really worse: "
        f"{moved(row['baseline'], row['candidate'], row['metric'])}"
        for row in others
        if row["verdict"] == "worse"
    ]
    if study.keys and not named:
        reasons.append("No segment is worse beyond chance.")
    if study.reference is None and lead["n_baseline_only"]:
        reasons.append(
            f"{capital(new)} gave no prediction for {counted(lead['n_baseline_only'], 'row')} "
            f"that {old} scored."
        )
    scored = study.overall["n"] / (study.overall["n"] + study.overall["n_unscored"])
    if scored < _WELL_LABELLED:
        reasons.append(f"Only {scored:.0%} of the rows can be scored so far, so this may change.")
    # A metric that nobody asked for is named, but does not stand in the way.
    blocked = bool(named or (given_up and study.job.settings.metric))
    named += given_up
    if lead["verdict"] == "worse":
        return Answer(question, "bad", "No, it is worse", reasons, named)
    if blocked:
        return Answer(question, "bad", "Not as it is: it is worse in part", reasons, named)
    if lead["verdict"] != "better":
        return Answer(question, "open", "No clear difference", reasons, named)
    if study.gate is not None and (isinstance(study.gate, str) or not study.gate):
        return Answer(
            question, "open", "Not yet: it is better, but the rules do not pass", reasons, named
        )
    if study.alarms:
        return Answer(question, "open", "It is better, but see the alarm first", reasons, named)
    return Answer(question, "good", "Yes, it is better", reasons, named)


def _rules(study: Study, words: Words) -> Answer | None:
    question, gate = "Does it pass the rules?", study.gate
    if gate is None:
        return None
    if isinstance(gate, str):
        return Answer(question, "open", "They could not be judged", [gate])
    checks = gate.checks.filter(pl.col("status") != "skipped")
    passed = checks.filter(status="pass").height
    reasons = [
        f"The gate's verdict is {gate.status}: {passed:,} of {counted(checks.height, 'check')} "
        f"passed."
    ]
    kinds = {"fail": "Fails", "inconclusive": "Not settled", "warn": "Warning"}
    named = [
        f"{word}: {rule}, {segment}"
        for status, word in kinds.items()
        for rule, segment in checks.filter(status=status).select("rule", "segment").rows()
    ]
    verdicts: dict[str, Any] = {
        "pass": ("good", "Yes"),
        "fail": ("bad", "No"),
        "inconclusive": ("open", "Too little evidence to say"),
    }
    tone, verdict = verdicts[gate.status]
    return Answer(question, tone, verdict, reasons, named)


def _drift(study: Study, words: Words) -> Answer | None:
    if study.drift is None:
        return None
    question, periods = "Is anything drifting?", study.watched[()]
    reasons = [*_latest(study, words, study.drift), *_waiting(study, words, periods)]
    if periods["evidence"].is_null().all() and not study.alarms:
        complete = periods.filter(pl.col("status") != "incomplete").height
        short = (
            f"That takes {study.history + 1} complete {words.period}s, and the log has {complete}."
        )
        return Answer(
            question, "open", "Too early to say", [short, *_waiting(study, words, periods)]
        )
    if (
        ended := study.drift.filter(pl.col("status") != "alarm")
        .drop_nulls("since")
        .sort("until", descending=True)
        .to_dicts()
    ):
        past = [f"{row['segment']} until {words.when(row['until'])}" for row in ended]
        reasons.append(f"Alarms that have ended: {some(past, 2)}.")
    ruled = _alarms_of_rules(study)
    if not study.alarms and not ruled:
        return Answer(question, "good", "No alarm now", reasons)
    named = [
        f"{capital(row['segment']) if row['segment'] == 'overall' else row['segment']}: "
        f"{words.lead} went {moved(row['usual'], row['lately'], study.lead)}; alarm since "
        f"{words.when(row['since'])}"
        for row in study.alarms
    ]
    segments = [row["segment"] for row in study.alarms]
    further = {segment: rule for segment, rule in ruled.items() if segment not in segments}
    named += [f"{segment}: breaks the rule “{rule}”" for segment, rule in further.items()]
    return Answer(question, "bad", f"Yes: {some([*segments, *further], 2)}", reasons, named)


def _alarms_of_rules(study: Study) -> dict[str, str]:
    """Segment and rule. A rule may watch another metric, or fewer segments and so more keenly."""
    if study.gate is None or isinstance(study.gate, str):
        return {}
    broken = study.gate.checks.filter(
        pl.col("rule").str.starts_with("no alarm for "), status="fail"
    )
    return dict(broken.select("segment", "rule").rows())


def _latest(study: Study, words: Words, drift: pl.DataFrame) -> Iterator[str]:
    if (overall := drift.filter(segment="overall", status="ok")).is_empty():
        return
    row = overall.row(0, named=True)
    yield (
        f"The latest complete {words.period}, {words.when(row['period'])}, had "
        f"{number(row['latest'], study.lead)} "
        f"against a usual {number(row['usual'], study.lead)}."
    )
    harm = (pl.col("latest") - pl.col("usual")) * pl.col("n") * study.worse
    quiet = drift.filter(
        ~pl.col("segment").is_in(["overall", *_alarms_of_rules(study)]),
        pl.col("n") >= _FEWEST_ROWS_TO_NAME,
        harm > 0,
        status="ok",
        period=row["period"],
    )
    for row in quiet.top_k(1, by=harm).to_dicts():
        if relative := change(row["usual"], row["latest"]):
            yield f"{row['segment']} moved most, {relative}, which is not yet an alarm."


def _waiting(study: Study, words: Words, periods: pl.DataFrame) -> Iterator[str]:
    assert study.time
    latest = periods.filter(
        (pl.col("status") == "incomplete").cast(pl.Int8).cum_min(reverse=True) == 1
    )
    if latest.height:
        start = words.when(latest[study.time][0])
        which = (
            f"{capital(start)} is"
            if latest.height == 1
            else f"The {latest.height} {words.period}s from {start} are"
        )
        yield f"{which} incomplete, and not judged until more labels arrive."


def _saving(study: Study, words: Words) -> Answer | None:
    question, policy = "Would a fitted decision rule cost less?", study.policy
    if policy is None:
        return None
    if isinstance(policy, str):
        return Answer(question, "open", "None could be fitted", [policy])
    rules = {row["rule"]: row for row in policy.evaluation.to_dicts()}
    today, fitted = rules["plain" if study.job.settings.decide else "default"], rules["fitted"]
    if study.job.settings.decide:  # the gains are against other decisions than today's
        gain = (today["value"] or 0) - (fitted["value"] or 0)
        fitted = fitted | {"gain": gain, "gain_low": None, "gain_high": None}
    if not fitted["gain"]:
        return Answer(
            question,
            "good",
            "No",
            ["The predictions already are the decisions of least expected cost."],
        )
    move = moved(today["value"], fitted["value"], "mean_cost")
    held_out = f"On rows that it was not fitted to, cost per row goes {move}"
    if fitted["gain_low"] is None:
        return Answer(question, "open", "Perhaps" if fitted["gain"] > 0 else "No", [f"{held_out}."])
    if fitted["gain_low"] <= 0:
        doubt = ", which could be chance" if fitted["gain_high"] >= 0 else ""
        return Answer(question, "good", "No clear saving", [f"{held_out}{doubt}."])
    total = fitted["gain"] * (
        study.overall["cost"] / study.overall["mean_cost"]
        if study.overall["mean_cost"]
        else study.overall["n"]
    )
    likely = f"likely {number(fitted['gain_low'])} to {number(fitted['gain_high'])} per row"
    reasons = [f"{held_out}.", f"That saves {words.amount(total)} on this log ({likely})."]
    return Answer(question, "open", f"Yes, by {words.amount(fitted['gain'])} per row", reasons)


def headline(study: Study) -> dict[str, str]:
    """The leading metric, and a sentence that puts it in its place."""
    words, overall, lead = Words(study), study.overall, study.lead
    low, high = (number(overall[f"{lead}_{end}"], lead) for end in ("low", "high"))
    sentences = [f"Likely between {low} and {high}."]
    if "cost" in overall:
        sentences.append(
            f"The {overall['n']:,} {'decisions' if study.of_actions else 'predictions'} cost "
            f"{words.amount(overall['cost'])} in all."
        )
    if "accuracy" in overall and lead != "accuracy":
        sentences.append(f"{number(overall['accuracy'], 'accuracy')} are exactly right.")
    return {
        "name": capital(words.lead),
        "value": words.amount(overall[lead], lead),
        "more": " ".join(sentences),
    }


def facts(study: Study) -> Iterator[tuple[str, str]]:
    """What the answers rest on."""
    words, s, overall = Words(study), study.job.settings, study.overall
    if study.time and (times := study.watched[()][study.time]).len():
        yield "Dates", f"{capital(words.when(times[0]))} to {words.when(times[-1])}."
    old, new = words.models
    yield "Model", new + (f", against {old}." if study.comparison is not None else ".")
    if study.costs is not None:
        yield "Prices", words.prices
    every = overall["n"] + overall["n_unscored"]
    labelled = f"{overall['n'] / every:.1%} of {counted(every, 'row')}"
    labelled += f", as of {s.as_of}." if s.as_of is not None else "."
    if overall["n_unscored"]:
        labelled += f" {overall['n_unscored']:,} are not yet labelled, or have no prediction."
    yield "Labelled", " ".join([labelled, *study.job.notes])
    together = f"Rows of one {s.cluster or 'cluster'} are not taken as independent."
    rows = together if "clustered" in study.counts.traits else "Rows are taken as independent."
    yield "Certainty", f"{rows} “Likely” is a {study.ci * 100:.4g}% interval."
