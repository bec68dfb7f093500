"""On a tall table a forest sees a sample of the rows, so that its cost stops growing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.folds import Fold
from featwalk._core.trial import Trial
from featwalk._kernels.layout import DENSE, FEW_LEVELS, SPARSE, Columns, Target
from featwalk.objectives._grower import Grower

RARE_SHARE = 0.25  # Of the sample: the most that is set aside for rare classes.


class Sample(NamedTuple):
    """The grower and the fold count the sampled rows alone."""

    grower: Grower
    fold: Fold
    rows: Indices | None = None  # Each one's number in the table; None if it is the whole table.
    boosts: Floats | None = None  # How many rows each stands for, if that varies.

    def in_table(self, rows: Indices) -> Indices:
        return rows if self.rows is None else self.rows[rows]


def sample_for(grower: Grower, trial: Trial, fold: Fold) -> Sample:
    """Each replicate learns from other rows, but all are tested on the same ones."""
    if grower.max_rows is None or max(map(len, fold)) <= grower.max_rows:
        return Sample(grower, fold)
    train, train_boosts = _draw(grower, fold.train, [grower.seed, 2, trial.replicate])
    test, test_boosts = _draw(grower, fold.test, [grower.seed, 3])
    order = np.argsort(both := np.concatenate([train, test]))
    rows, boosts = both[order], np.concatenate([train_boosts, test_boosts])[order]
    whole = grower.target
    values, ranks = (each[rows] if len(each) else each for each in (whole.value, whole.rank))
    target = Target(whole.n_classes, whole.label[rows], values, ranks, whole.weight[rows] * boosts)
    columns = _cut_down(grower.columns, np.flatnonzero(trial.subset), rows, len(whole.weight))
    sides = Fold(np.flatnonzero(order < len(train)), np.flatnonzero(order >= len(train)))
    uneven = boosts if np.ptp(boosts) > 1e-9 else None
    return Sample(replace(grower, columns=columns, target=target), sides, rows, uneven)


def _draw(grower: Grower, rows: Indices, entropy: list[int]) -> tuple[Indices, Floats]:
    """A rare class gets more than its share, and is weighted down to match."""
    most = grower.max_rows or len(rows)
    if len(rows) <= most:
        return rows, np.ones(len(rows))
    labels = grower.target.label[rows]
    counts, share = np.maximum(np.bincount(labels), 1), most / len(rows)
    floor = RARE_SHARE * most / len(counts) if grower.favours_rare else 0
    chances = np.clip(floor / counts, share, 1)
    is_drawn = np.random.default_rng(entropy).random(len(rows), np.float32) < chances[labels]
    return rows[is_drawn], share / chances[labels[is_drawn]]


def _cut_down(columns: Columns, subset: Indices, rows: Indices, n_rows: int) -> Columns:
    """Only the subset's columns are copied, but they keep their numbers."""
    slot, kinds = columns.slot.copy(), columns.kind[subset]
    dense, categories = subset[kinds == DENSE], subset[kinds >= FEW_LEVELS]
    slot[dense], slot[categories] = np.arange(len(dense)), np.arange(len(categories))
    # A dense column can do without its list.
    listed, lengths = subset[kinds == SPARSE], np.zeros(len(slot), np.int64)
    lengths[listed] = np.diff(columns.list_start)[listed]
    starts = np.append(0, np.cumsum(lengths))
    cells = np.arange(starts[-1]) + np.repeat((columns.list_start - starts)[:-1], lengths)
    place = np.full(n_rows if len(cells) else 0, -1)
    if len(cells):
        place[rows] = np.arange(len(rows))
    is_kept = place[columns.list_rows[cells]] >= 0
    return columns._replace(
        slot=slot,
        dense=columns.dense[np.ix_(columns.slot[dense], rows)],
        list_start=np.append(0, np.cumsum(is_kept))[starts],
        list_rows=place[columns.list_rows[cells[is_kept]]].astype(np.uint32),
        list_bins=columns.list_bins[cells[is_kept]],
        levels=columns.levels[np.ix_(columns.slot[categories], rows)],
        n_levels=columns.n_levels[columns.slot[categories]],
    )
