"""Find kept columns whose values change between a fold's training rows and its later test rows."""

import math

import numpy as np

from featwalk._data.folds import Fold
from featwalk._utils.arrays import Floats, Mask
from featwalk.assessment._nested import NestedCV

# The greatest gap between the two distribution functions. A shift of one standard deviation gives
# 0.38.
MIN_DISTANCE = 0.4
# In units of sqrt(1/n + 1/m). Two samples of one distribution pass it once in 10,000 times.
MIN_CHANCE_DISTANCES = 2.2


def find_drifting(nested: NestedCV, support: Mask) -> list[int]:
    """None unless the folds are in time order."""
    if not nested.outer.look_ahead:
        return []
    table = nested.data.table
    return [
        column
        for column in np.flatnonzero(support).tolist()
        if any(
            _has_drifted(table.column(column), bool(table.categorical[column]), fold)
            for fold in nested.outer.folds
        )
    ]


def _has_drifted(values: Floats, is_categorical: bool, fold: Fold) -> bool:
    """By Kolmogorov and Smirnov's distance, or total variation for categories. A gap is a value."""
    distinct, level = np.unique(values, return_inverse=True)
    before = np.bincount(level[fold.train], minlength=len(distinct)) / len(fold.train)
    after = np.bincount(level[fold.test], minlength=len(distinct)) / len(fold.test)
    chance_distance = math.sqrt(1 / len(fold.train) + 1 / len(fold.test))
    if is_categorical:
        by_chance = 0.4 * chance_distance * np.sqrt((before + after) / 2).sum()
        distance = np.abs(before - after).sum() / 2 - by_chance
    else:
        distance = np.abs(np.cumsum(before - after)).max()
    return bool(distance > max(MIN_DISTANCE, MIN_CHANCE_DISTANCES * chance_distance))
