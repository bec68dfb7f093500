"""Notice rows in time order, and repeated rows: shuffled scores mislead on both."""

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._stats.binning import bin_values

MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 30, 20_000, 100
NEAR = 0.5  # As a share of the distance between rows that are no neighbours.
REPEATED = 0.15  # Of the rows.


def neighbours_are_near_copies(data: Dataset) -> bool:
    """Whether the target, and at least a third of the columns, change little from row to row.

    Columns are compared with rows that are as alike in the target, since a table that is merely
    sorted by its target is harmless.
    """
    if data.n_rows < MIN_ROWS:
        return False
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(min(data.n_rows, MAX_ROWS))
    target = data.target.as_column()[: len(shuffled)]
    if not _nearness(target, data.target.is_categorical, shuffled) < (1 + NEAR) / 2:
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


def rows_are_repeated(data: Dataset) -> bool:
    """Whether many rows are copies, though two columns are too fine for that to be chance."""
    rng, keys, n_values = np.random.default_rng(0), np.zeros(data.n_rows, np.uint64), [0]
    for index in rng.permutation(data.table.n_columns)[:MAX_COLUMNS]:
        values, codes = np.unique(data.table.column(index), return_inverse=True)
        if len(values) > (1 - REPEATED) * data.n_rows:
            return False
        keys += rng.integers(2**63, size=len(values), dtype=np.uint64)[codes]
        n_values.append(len(values))
    n_distinct = len(np.unique(keys))
    is_fine = sorted(n_values)[-2] > max(MIN_ROWS, n_distinct / 2)
    return is_fine and n_distinct < (1 - REPEATED) * data.n_rows


def _nearness(values: Floats, is_categorical: bool, other_order: Indices) -> float:
    """The mean step from row to row, over the mean step in the other order."""
    orders = slice(None), other_order
    if is_categorical:
        levels = np.where(np.isnan(values), np.inf, values)
        in_order, otherwise = (np.sum(levels[at][1:] != levels[at][:-1]) for at in orders)
    else:
        ranks = bin_values(values).astype(np.int16)
        in_order, otherwise = (np.abs(np.diff(ranks[at])).sum() for at in orders)
    return float(in_order / otherwise) if otherwise else np.nan
