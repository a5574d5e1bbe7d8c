"""Laying a study out as one self-contained page."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from .._definitions.extras import require
from .._job.job import Job
from .answers import answers, facts, headline
from .sections import sections
from .study import Study


def render(job: Job) -> str:
    jinja2 = require("jinja2", "plot")
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    study = Study(job)
    parts: dict[str, Any] = {"headline": None, "answers": [], "facts": [], "sections": []}
    if study.total.segments()["n"].item():
        _ = study.watched, study.findings  # the largest work comes first, while little is held
        job.gate.release()
        parts = {
            "headline": headline(study),
            "answers": answers(study),
            "facts": list(facts(study)),
        }
        parts["sections"] = list(sections(study))
    page: str = environment.from_string(source).render(
        title=job.settings.title or "Model report", **parts
    )
    return page
