"""The extra fits behind the evidence: the selection less a column, with a swap, and resized."""

from typing import NamedTuple

import numpy as np

from featwalk._assessment.measurements import (
    REFITTED_SELECTION,
    removal_key,
    size_key,
    swap_key,
)
from featwalk._core.arrays import Mask

# Effort is counted here in percent of a standard fit. For the forest, one percent is one tree.
# A fold's refits share a budget, which is larger on few rows, where fits are noisy but cheap.
BUDGET_TIMES_ROWS = 2_000_000
MIN_BUDGET = 600
MAX_BUDGET = 1500
MIN_PERCENT = 12  # For one refit.
MAX_PERCENT = 100
# Every removal and swap is compared with the selection itself, so that gets this many shares.
SELECTION_SHARES = 3


class Refits(NamedTuple):
    """What the evidence asks of each fold. Checkpoints hold a digest of its ``repr``."""

    removals: list[int]
    swaps: list[tuple[int, int]]  # A kept column, and one to put in its place.
    sizes: list[int]


class Refit(NamedTuple):
    key: str  # Of its measurement.
    subset: Mask
    effort: float


def refits_in_fold(wanted: Refits, support: Mask, order: list[int], n_rows: int) -> list[Refit]:
    """The fits for a fold that chose ``support``. ``order`` lists columns from the best down.

    A column is tested only in folds that chose it, so that no test row had a say in the subset.
    """
    members = set(np.flatnonzero(support).tolist())
    subsets = {REFITTED_SELECTION: members}
    for column in wanted.removals:
        if support[column]:
            subsets[removal_key(column)] = members - {column}
    for column, stand_in in wanted.swaps:
        if support[column]:
            subsets[swap_key(column, stand_in)] = (members - {column}) | {stand_in}
    for size in wanted.sizes:
        subsets[size_key(size)] = set(order[:size])

    budget = np.clip(BUDGET_TIMES_ROWS / n_rows, MIN_BUDGET, MAX_BUDGET)
    percent = int(np.clip(budget / len(subsets), MIN_PERCENT, MAX_PERCENT))
    refits = []
    for key, columns in subsets.items():
        shares = SELECTION_SHARES if key == REFITTED_SELECTION else 1
        subset = np.isin(np.arange(len(support)), list(columns))
        refits.append(Refit(key, subset, effort=percent * shares / 100))
    return refits
