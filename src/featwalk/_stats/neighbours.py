"""Notice rows in time order, on which shuffled scores mislead."""

import numpy as np
from scipy.stats import rankdata

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset

MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 30, 20_000, 100
NEAR = 0.5  # As a share of the distance between rows that are no neighbours.


def neighbours_are_near_copies(data: Dataset) -> bool:
    """Whether the target, and at least a third of the columns, change little from row to row.

    Columns are compared with rows that are as alike in the target, since a table that is merely
    sorted by its target is harmless.
    """
    if data.n_rows < MIN_ROWS:
        return False
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(min(data.n_rows, MAX_ROWS))
    has_classes = len(data.classes) > 0
    target = (data.labels if has_classes else data.y)[: len(shuffled)].astype(float)
    if not _nearness(target, has_classes, shuffled) < (1 + NEAR) / 2:
        return False
    by_target = shuffled[np.argsort(target[shuffled], kind="stable")]
    table = data.table
    ratios = np.array(
        [
            _nearness(table.column(index)[: len(shuffled)], table.categorical[index], by_target)
            for index in rng.permutation(table.n_columns)[:MAX_COLUMNS]
        ]
    )
    ratios = ratios[~np.isnan(ratios)]
    return bool(len(ratios) and np.mean(ratios < NEAR) >= 1 / 3)


def _nearness(values: Floats, is_categorical: bool, other_order: Indices) -> float:
    """The mean step from row to row, over the mean step in the other order."""
    ranks = rankdata(np.nan_to_num(values, nan=np.inf))
    steps = np.abs([np.diff(ranks), np.diff(ranks[other_order])])
    in_order, otherwise = (steps > 0 if is_categorical else steps).sum(axis=1)
    return float(in_order / otherwise) if otherwise else np.nan
