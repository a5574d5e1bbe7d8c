"""Laying a study out as one self-contained page."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import polars as pl

import polars_aggmetrics as am

from .._definitions.extras import require
from .._io.display import Displayed, displayed, segment_names
from .conclusion import conclusion
from .study import MOST_PERIODS, MOST_SEGMENTS, Study

_MOST_ROWS = 30
_MOST_DRAWN_CLASSES = 30


@dataclass
class Section:
    heading: str
    note: str
    tables: list[Displayed] = field(default_factory=list)
    figures: list[tuple[str, str]] = field(default_factory=list)

    def table(self, frame: pl.DataFrame, most: int = _MOST_ROWS) -> None:
        if "n_unscored" in frame and not frame["n_unscored"].sum():
            frame = frame.drop("n_unscored")
        if frame.height > most:
            self.note += f" Showing the first {most} of {frame.height:,}."
        if frame.height:
            self.tables.append(displayed(frame.head(most)))

    def chart(self, chart: Any) -> None:
        """As an image, in which nothing from the data can run or load."""
        styled = chart.configure(font="sans-serif").configure_view(stroke=None)
        styled = styled.configure_axis(labelFontSize=11, titleFontWeight="normal")
        svg = require("vl_convert", "plot").vegalite_to_svg(styled.to_dict(), allowed_base_urls=[])
        self.figures.append((str(chart.title), base64.b64encode(svg.encode()).decode()))


def render(study: Study, title: str) -> str:
    jinja2 = require("jinja2", "plot")
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    sections = list(_sections(study)) if study.overall["n"].item() else []
    page: str = template.render(title=title, conclusion=list(conclusion(study)), sections=sections)
    return page


def _sections(study: Study) -> Iterator[Section]:
    yield _scorecard(study)
    yield _grades(study)
    if study.slices is not None:
        note = "Groups that are worse than the rest beyond chance, by the loss that they add."
        section = Section("Worst slices", "None was found." if study.slices.is_empty() else note)
        section.table(study.slices, 10)
        yield section
    if study.comparison is not None:
        section = Section(
            "Comparison", "The difference is this model's value minus the baseline's."
        )
        for found in (study.comparison, study.comparison_by_segment):
            if found is not None:
                section.table(
                    found.drop("p_value", "dominance", "n_baseline_only", "n_candidate_only")
                )
        yield section
    if study.periods is not None and study.time is not None:
        section = Section(
            "Trend", f"The band is the interval. At most the last {MOST_PERIODS} periods are drawn."
        )
        for metric in study.metrics[:2]:
            section.chart(study.periods.plot.over_time(study.time, metric, **study.options))
        yield section
    yield _diagnostics(study)


def _scorecard(study: Study) -> Section:
    section = Section("Scorecard", f"Brackets hold the {study.ci * 100:.4g}% confidence interval.")
    section.table(study.scores(study.total, study.metrics))
    if study.keys:
        if (every := study.segmented.segments().height) > MOST_SEGMENTS:
            section.note += (
                f" Of {every:,} segments, only the {MOST_SEGMENTS} that lose most against the "
                "average are shown."
            )
        best_last = not am.metric_info(study.metrics[0]).greater_is_better
        scores = study.scores(study.shown, study.metrics)
        section.table(
            scores.sort(
                study.metrics[0], descending=best_last, nulls_last=True, maintain_order=True
            )
        )
        section.chart(study.shown.plot.segments(study.metrics[0], **study.options))
    return section


def _grades(study: Study) -> Section:
    if study.of_actions:
        section = Section("Decisions", "How often each action was taken, by true class.")
        section.table(study.parts)
        return section
    if study.ordered:
        section = Section("Thresholds", "Each row asks: is it above this grade?")
    else:
        section = Section(
            "Classes",
            "The labels have no declared order, so each class is scored against the rest.",
        )
    section.table(study.parts)
    if study.parts.height <= _MOST_DRAWN_CLASSES:
        section.chart(study.total.plot.confusion())
        section.chart(study.total.plot.grades())
        if study.ordered:
            section.chart(study.total.plot.thresholds("recall"))
            section.chart(study.total.plot.error_distance())
    return section


def _diagnostics(study: Study) -> Section:
    """One row per kind of finding: its first case, and how many segments have it."""
    rows = []
    for keys, found in study.diagnostics:
        where = pl.Series(
            segment_names(keys) if keys.width else ["overall"] * found.height, dtype=pl.String
        )
        kinds = found.with_columns(where=where).group_by("severity", "code", maintain_order=True)
        for severity, code, first, message, places in kinds.agg(
            pl.first("where"), pl.first("message"), places=pl.n_unique("where")
        ).rows():
            rows.append(
                (severity, code, first + f" and {places - 1:,} more" * (places > 1), message)
            )
    section = Section(
        "Diagnostics", "Reasons to doubt the figures above." if rows else "Nothing to report."
    )
    table = pl.DataFrame(
        rows, dict.fromkeys(["severity", "code", "where", "message"], pl.String), orient="row"
    )
    section.table(table.sort("severity", descending=True, maintain_order=True))
    return section
