"""What the page is made of."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._definitions.extras import require

MOST_ROWS = 200


@dataclass(frozen=True)
class Answer:
    """A question, its answer in a few words, the reasons, and the segments or rules to name."""

    question: str
    tone: Literal["good", "bad", "open"]
    verdict: str
    reasons: list[str]
    named: list[str] = field(default_factory=list)


class Cell(NamedTuple):
    """A text, a smaller one below it, and whether it is bad news."""

    text: str
    below: str = ""
    alert: bool = False


class Table(NamedTuple):
    """The columns named in `prose` wrap, and the others are figures. With a `fold`, it is shut."""

    header: list[str]
    rows: list[list[Cell]]
    prose: Sequence[str]
    fold: str | None


class Figure(NamedTuple):
    """SVG in base 64. A wide chart is drawn once more for phones."""

    caption: str
    image: str
    narrow: str | None


@dataclass
class Section:
    heading: str
    notes: list[str]
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    def table(
        self,
        rows: Sequence[Mapping[str, Cell | str]],
        fold: str | None = None,
        prose: Sequence[str] = (),
    ) -> None:
        if not rows:
            return
        if len(rows) > MOST_ROWS:
            fold = f"{fold}: the first {MOST_ROWS} of {len(rows):,}"
        header = list(rows[0])
        cells = [
            [Cell(each) if isinstance(each, str) else each for each in row.values()]
            for row in rows[:MOST_ROWS]
        ]
        self.tables.append(Table(header, cells, [header[0], *prose], fold))

    def chart(self, chart: Any, caption: str, *, wide: bool = False) -> None:
        if wide:
            sizes = ({"width": 940, "height": 240}, {"width": 290, "height": 200})
            image, narrow = (_image(chart.properties(title=caption, **size)) for size in sizes)
            self.figures.append(Figure(caption, image, narrow))
        else:
            self.figures.append(Figure(caption, _image(chart.properties(title=caption)), None))


def _image(chart: Any) -> str:
    """As an image, in which nothing from the data can run or load."""
    styled = chart.configure(font="sans-serif").configure_view(stroke=None)
    styled = styled.configure_axis(labelFontSize=11, titleFontWeight="normal", gridColor="#eee")
    styled = styled.configure_title(anchor="start", limit=330)
    svg = require("vl_convert", "plot").vegalite_to_svg(styled.to_dict(), allowed_base_urls=[])
    return base64.b64encode(svg.encode()).decode()
