"""Notice rows in time order, on which scores from shuffled folds mislead."""

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._stats.binning import bin_values

# With fewer rows than this, the pattern may be chance.
MIN_ROWS = 30
# The first rows and the random columns that are looked at, to bound the time.
MAX_ROWS = 20_000
MAX_COLUMNS = 100

# A column changes slowly if its `_step_ratio` is below this.
MAX_COLUMN_STEP_RATIO = 0.5
# The target is allowed more, since it has noise of its own.
MAX_TARGET_STEP_RATIO = 0.75
# The share of the columns that must change slowly.
MIN_SLOW_SHARE = 1 / 3


def neighbours_are_near_copies(data: Dataset) -> bool:
    """Tell whether the target, and enough of the columns, change little from row to row.

    A column's steps are compared with those between rows that are as alike in the target, since a
    table that is merely sorted by its target is harmless.
    """
    if data.n_rows < MIN_ROWS:
        return False
    rng = np.random.default_rng(0)
    n_rows = min(data.n_rows, MAX_ROWS)
    shuffled = rng.permutation(n_rows)
    target = data.target.as_column()[:n_rows]
    target_ratio = _step_ratio(target, data.target.is_categorical, shuffled)
    if np.isnan(target_ratio) or target_ratio >= MAX_TARGET_STEP_RATIO:
        return False

    by_target = shuffled[np.argsort(target[shuffled], kind="stable")]
    table = data.table
    is_slow = []
    for index in rng.permutation(table.n_columns)[:MAX_COLUMNS]:
        ratio = _step_ratio(table.column(index)[:n_rows], table.categorical[index], by_target)
        if not np.isnan(ratio):
            is_slow.append(ratio < MAX_COLUMN_STEP_RATIO)
    return bool(is_slow and np.mean(is_slow) >= MIN_SLOW_SHARE)


def _step_ratio(values: Floats, is_categorical: bool, other_order: Indices) -> float:
    """Return the mean step from row to row, over that in another order; NaN for a constant.

    A step is a change of category, or for numbers the distance in bins, which no outlier sways.
    """
    if is_categorical:
        levels = np.where(np.isnan(values), np.inf, values)  # Unlike NaN, this equals itself.
        reordered = levels[other_order]
        steps = np.sum(levels[1:] != levels[:-1])
        other_steps = np.sum(reordered[1:] != reordered[:-1])
    else:
        bins = bin_values(values).astype(np.int16)
        steps = np.abs(np.diff(bins)).sum()
        other_steps = np.abs(np.diff(bins[other_order])).sum()
    return float(steps / other_steps) if other_steps else np.nan
