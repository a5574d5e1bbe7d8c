"""The design effect (Kish, 1965): how many times fewer rows a segment is worth for its clusters.

    effect = jackknife variance / variance of independent rows

Rows that cluster in two ways, such as by customer and by day, have `effect_1 + effect_2 - 1`
(Cameron, Gelbach and Miller, 2011). Each model's own cells per block are all that it takes: the
change in a difference is the difference of the changes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._counts.count_table import Clustering, CountTable
from .._counts.pooling import on_shared_rows
from .._counts.scoring.cells import Cells
from .._counts.scoring.scorecard import BATCH, Scorecard
from .._counts.state import BLOCK, BLOCKS, PRED, SCORED, SEGMENT
from .._definitions.arrays import Floats, Ints, Mask, ratio
from .._definitions.metrics import Metric
from .influence import changes, difference, influence_per_standard_error
from .jackknife import DesignEffect, Jackknife, by_block, loose_rows
from .means import Terms, block_changes, metric_terms
from .resamplers import BlocksLeftOut
from .sampling import Linearised
from .scores import score_terms

FEWEST_PERIODS = 10
"""With fewer, their spread cannot be told, and rows are taken as independent."""


class BlockChanges(NamedTuple):
    """One model's metrics without each block in turn.

    Attributes:
        changes: Indexed by metric, segment and block.
        variance, loose: By metric and segment, that of independent rows, and the part of it that
            comes from rows of no entity. Both are 0 if there are no such rows.
    """

    changes: Floats
    variance: Floats
    loose: Floats


def design_effects(card: Scorecard, independent: Floats, level: float) -> list[DesignEffect]:
    """One per metric, given the variances that independent rows would give."""
    found = [DesignEffect.none(card.table.segments.height)] * len(card.metrics)
    for clustering, models in _in_blocks(card):
        own = card.table.number(models[0].table.segments)[SEGMENT].to_numpy()
        cells = whole_rows(models[0])
        occupied, rows = occupied_blocks(models[0]), (cells.effective_rows(), loose_rows(cells))
        each = list(map(block_changes_of, models))
        moved = difference([model.changes for model in each])
        loose = ratio(*(np.sum([getattr(m, k) for m in each], 0) for k in ("loose", "variance")))
        for at, variance in enumerate(np.nan_to_num(independent)[:, own]):
            jackknife = Jackknife.of(moved[at], occupied)
            effect = jackknife.effect(variance, variance * loose[at], *rows, level)
            counted = jackknife.blocks >= (FEWEST_PERIODS if clustering.of_periods else 0)
            found[at] = found[at].combined(
                own[counted], DesignEffect._make(x[counted] for x in effect)
            )
    return found


def too_few_periods(table: CountTable) -> Ints:
    """Per segment, how many periods it spans if they should be clusters but are too few; else 0."""
    found = np.zeros(table.segments.height, np.int64)
    for clustering in filter(lambda each: each.of_periods, table.clusterings):
        cells = clustering.tables[-1].frame.filter(SCORED).drop_nulls(BLOCK)
        spanned = table.number(cells.select(*table.keys, BLOCK).unique())[SEGMENT].drop_nulls()
        found = np.bincount(spanned, minlength=len(found))
    return np.where(found < FEWEST_PERIODS, found, 0)


def has_clusters(table: CountTable) -> bool:
    return table.state.clustered or bool(table.clusterings)


def clusterings_of(table: CountTable) -> list[Clustering]:
    return [Clustering((table,))] * table.state.clustered + list(table.clusterings)


def _in_blocks(card: Scorecard) -> Iterator[tuple[Clustering, list[Scorecard]]]:
    """For each way in which rows cluster, a card per model whose cells are in its blocks."""
    for clustering in clusterings_of(card.table):
        tables: Sequence[CountTable] = clustering.tables[-1:]
        if len(card.preds) == 2:
            ends = zip((clustering.tables[0], clustering.tables[-1]), card.preds, strict=True)
            tables = [on_shared_rows(replace(table, clusterings=()), side) for table, side in ends]
        yield (
            clustering,
            [
                card if table is card.table else replace(card, table=table, preds=(PRED,))
                for table in tables
            ],
        )


def whole_rows(card: Scorecard) -> Cells:
    """The cells in blocks among which each row stands once."""
    cells = card.cells_in_blocks
    return cells.take(cells.codes[0] == len(card.grid.scale)) if card.table.multilabel else cells


def occupied_blocks(card: Scorecard) -> Mask:
    cells = whole_rows(card)
    return by_block(cells.segments, cells.segment, cells.block, cells.weight)[:, :-1] > 0


def block_changes_of(card: Scorecard) -> BlockChanges:
    """Of a card with one model."""
    shape = len(card.metrics), card.table.segments.height
    found = BlockChanges(np.zeros((*shape, BLOCKS)), np.zeros(shape), np.zeros(shape))
    if card.table.state.sampled and all(metric.needs == "confusion" for metric in card.metrics):
        for at, metric in enumerate(card.metrics):
            found.changes[at] = -Linearised(card.only([metric])).block_changes
        return found
    formulas = [at for at, metric in enumerate(card.metrics) if is_formula(metric)]
    if formulas:
        _fill_for_formulas(found, formulas, card.only([card.metrics[at] for at in formulas]))
    for at, metric in enumerate(card.metrics):
        if at not in formulas:
            terms = terms_of(card, metric, in_blocks=True)
            found.changes[at], cells = -block_changes(terms), terms.cells
            found.variance[at] = cells.total(terms.second)
            found.loose[at] = cells.total(terms.second * (cells.block < 0))
    return found


def _fill_for_formulas(found: BlockChanges, metrics: Sequence[int], card: Scorecard) -> None:
    for some, cells in card.cells_in_blocks.batches(card.values_per_segment * BLOCKS, BATCH):
        left_out = BlocksLeftOut(cells)
        found.changes[metrics, some] = changes(card, left_out)[1]
        if (cells.block < 0).any():
            loose = cells.with_design_effect(np.where(cells.block < 0, 1.0, 0)).pooled()
            for into, own in ((found.variance, left_out.cells), (found.loose, loose)):
                into[metrics, some] = np.nansum(influence_per_standard_error(card, own) ** 2, -1)


def is_formula(metric: Metric) -> bool:
    """Whether it is no mean of a loss or of an influence, so that it takes replicates."""
    return metric.loss is None and metric.needs == "confusion"


def terms_of(card: Scorecard, metric: Any, *, in_blocks: bool = False) -> Terms:
    if metric.needs != "confusion":
        return score_terms(card, metric)
    return metric_terms(card, metric, card.cells_in_blocks if in_blocks else card.cells)
