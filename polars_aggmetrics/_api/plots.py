"""`counts.plot`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._counts.count_table import CountTable
from .._definitions.costs import Costs
from .._definitions.measures import Measure
from .._definitions.names import MetricSpec
from .._plots import charts

if TYPE_CHECKING:
    import altair as alt


class Plots:
    """Altair charts, from `counts.plot`. The first four pool all segments."""

    def __init__(self, table: CountTable) -> None:
        self._table = table

    def confusion(self) -> alt.LayerChart:
        """A heat map, shaded by each true class's shares."""
        return charts.confusion(self._table)

    def grades(self) -> alt.Chart:
        """How often each class is true, against how often it is predicted."""
        return charts.grades(self._table)

    def error_distance(self) -> alt.Chart:
        """How many steps too low or too high the predictions are."""
        return charts.error_distance(self._table)

    def thresholds(self, measure: str | Measure = "recall") -> alt.Chart:
        """A measure at each threshold."""
        return charts.thresholds(self._table, measure)

    def segments(
        self,
        metric: MetricSpec = "accuracy",
        *,
        costs: Costs | None = None,
        ci: float | None = 0.95,
        seed: int = 0,
        most: int = 40,
    ) -> alt.LayerChart:
        """A metric per segment with its interval; of many segments, the `most` that lose most."""
        return charts.segments(self._table, metric, costs, ci, seed, most)

    def over_time(
        self,
        key: str,
        metric: MetricSpec = "accuracy",
        *,
        costs: Costs | None = None,
        ci: float | None = 0.95,
        seed: int = 0,
    ) -> alt.LayerChart:
        """A metric along a time key with its interval, pooling the other keys."""
        return charts.over_time(self._table, key, metric, costs, ci, seed)
