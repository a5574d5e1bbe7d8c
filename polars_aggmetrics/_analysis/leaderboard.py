"""Which of many models is best, on the rows that all of them answered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from .._counts.count_table import CountTable
from .._counts.pooling import on_shared_rows
from .._counts.scoring.scorecard import Scorecard, nullable
from .._counts.state import MODEL_KEY, PRED, ROWS, SEGMENT
from .._definitions.arguments import probability, whole_number
from .._definitions.arrays import Floats, Ints, ratio
from .._definitions.averaging import Undefined
from .._definitions.costs import Costs
from .._definitions.errors import AggMetricsError, warn
from .._definitions.metrics import direction, per_row
from .._definitions.names import MetricSpec
from .._inference.design_effects import block_changes_of, is_formula, occupied_blocks, terms_of
from .._inference.intervals import intervals, reachable
from .._inference.many_models import Blocks, Contest
from .._inference.sampling import worth_of
from .coverage import LABELLED, STRAY_SHARE

_MOST_NAMED = 5
_OF_CONTEST = (
    *("behind", "behind_low", "behind_high"),
    *("rank", "rank_low", "rank_high"),
    *("contender", "expected"),
)


@dataclass(frozen=True)
class Entrants:
    """Counts of several models. Arrays have an entry per segment of those, the model included."""

    table: CountTable

    def __post_init__(self) -> None:
        if not self.table.state.models:
            raise AggMetricsError("These counts hold one model. Count several with `models`.")

    @cached_property
    def shared(self) -> CountTable:
        return on_shared_rows(self.table)

    @cached_property
    def groups(self) -> list[Ints]:
        """For each segment of the other keys, the places of its models."""
        keys = [key for key in self.table.keys if key != MODEL_KEY]
        if not keys:
            return [np.arange(self.table.segments.height)] * bool(self.table.segments.height)
        places = self.table.segments.group_by(keys).agg(SEGMENT).sort(keys, nulls_last=True)
        return [each.to_numpy().astype(np.int64) for each in places[SEGMENT]]

    @cached_property
    def skipped(self) -> Ints:
        """The labelled rows that each model did not answer."""
        cells = self.table.numbered.filter(LABELLED, pl.col(PRED).is_null())
        sums = np.bincount(cells[SEGMENT], cells[ROWS].to_numpy(), self.table.segments.height)
        return sums.astype(np.int64)

    @property
    def left_out(self) -> Ints:
        unshared: Ints = (self.table.sizes["n"] - self.shared.sizes["n"]).to_numpy()
        return unshared + self.skipped

    def warn_of_skipped_rows(self) -> None:
        names = self.table.segments[MODEL_KEY].to_list()
        left_out = sum(int(self.left_out[places[0]]) for places in self.groups)
        warn_of_skipped_rows(left_out, list(zip(names, self.skipped.tolist(), strict=True)))

    def blocks(self, card: Scorecard) -> list[Blocks]:
        """Of a card on the `shared` rows. The changes are by metric, segment and block."""
        kinds = [(card, "cluster" if card.table.state.clustered else "row")]
        kinds += [
            (replace(card, table=each.tables[-1]), "period") for each in card.table.clusterings
        ]
        return [
            Blocks(block_changes_of(own).changes, occupied_blocks(own), of) for own, of in kinds
        ]


def warn_of_skipped_rows(left_out: int, skipped: Sequence[tuple[str, int]]) -> None:
    if left_out:
        totals = (
            pl.DataFrame(list(skipped), ["model", "rows"], orient="row").group_by("model").sum()
        )
        most = totals.filter(pl.col("rows") > 0).sort("rows", "model", descending=[True, False])
        named = ", ".join(
            f"{name!r} skipped {rows:,}" for name, rows in most.head(_MOST_NAMED).rows()
        )
        warn(
            f"{left_out:,} labelled rows are left out, as not every model answered them: {named}"
            f"{' and more' * (most.height > _MOST_NAMED)}. A model rules out another only if it "
            "would with its skipped rows at their worst."
        )


def leaderboard(
    table: CountTable,
    metric: MetricSpec,
    costs: Costs | None,
    undefined: Undefined,
    ci: float,
    seed: int,
) -> pl.DataFrame:
    entrants, level = Entrants(table), probability("ci", ci)
    card = Scorecard.of(entrants.shared, [metric], costs, undefined)
    worse = -direction(card.metrics[0], "A leaderboard")
    entrants.warn_of_skipped_rows()
    (low,), (high,) = intervals(card, level, whole_number("seed", seed, least=0))
    numbers = np.full((8, table.segments.height), np.nan)
    for places, contest in _contests(entrants, card, level, seed):
        leads = np.where(contest.ranks == 1, worse * contest.expected(), np.nan)
        numbers[:, places] = [
            *contest.behind(),
            contest.ranks,
            *contest.rank_ends(),
            contest.contenders,
            leads,
        ]
    if card.metrics[0].is_total:
        numbers[[0, 1, 2, 7]] *= card.cells.total(card.cells.weight)
    columns = {
        "value": card.estimates[0],
        "low": low,
        "high": high,
        **dict(zip(_OF_CONTEST, numbers, strict=True)),
    }
    frame = pl.DataFrame([card.table.sizes["n"], *(nullable(*each) for each in columns.items())])
    frame = frame.with_columns(
        pl.col("^rank.*$").cast(pl.Int64),
        pl.col("contender").cast(pl.Boolean),
        n_left_out=entrants.left_out,
        n_no_prediction=entrants.skipped,
    )
    if table.state.sampled:
        frame = frame.with_columns(nullable("n_effective", worth_of(card)[0]))
    ranks = np.nan_to_num(numbers[3], nan=np.inf)
    ordered = [
        places[np.lexsort((entrants.skipped[places], ranks[places]))] for places in entrants.groups
    ]
    order = np.concatenate([np.zeros(0, np.int64), *ordered])
    return table.keyed(frame[order], order)


def _contests(
    entrants: Entrants, card: Scorecard, level: float, seed: int
) -> Iterator[tuple[Ints, Contest]]:
    """Per segment, among the models that have a value there."""
    card = card.only([per_row(card.metrics[0])])
    worse, rows = -direction(card.metrics[0], "A leaderboard"), card.table.sizes["n"].to_numpy()
    losses, blocks = worse * card.estimates[0], entrants.blocks(card)
    handicaps = handicaps_of(entrants, card, worse)
    for group in entrants.groups:
        if len(places := group[np.isfinite(losses[group])]):
            own = [
                Blocks(worse * b.changes[0, places], b.occupied[places[0]], b.of) for b in blocks
            ]
            yield (
                places,
                Contest(losses[places], handicaps[places], own, rows[places[0]], level, seed),
            )


def handicaps_of(entrants: Entrants, card: Scorecard, worse: int) -> Floats:
    """How much worse each value would be with its model's skipped rows at their worst."""
    metric, skipped = card.metrics[0], entrants.skipped
    share = ratio(skipped, skipped + card.table.sizes["n"].to_numpy())
    if not (share > STRAY_SHARE).any():
        return 0 * share
    if is_formula(metric) or metric.needs == "scores":
        reach = abs(reachable(card, metric)[worse > 0] - card.estimates[0])
    else:
        terms = terms_of(card, metric)
        reach = terms.most if worse > 0 else -terms.least
    with np.errstate(invalid="ignore"):
        return np.where(share > STRAY_SHARE, share * reach, 0)
