"""The extra fits behind the evidence: the final subset less some columns, or with a swap."""

from typing import NamedTuple

import numpy as np

from featwalk._utils.arrays import Mask
from featwalk.assessment._measurements import FINAL_SUBSET, removal_key, swap_key

# Effort is counted here in percent of a standard fit. For the forest, one percent is one tree.
# A fold's refits share a budget, which is larger on few rows, where fits are noisy but cheap.
BUDGET_TIMES_ROWS = 3_000_000
MIN_BUDGET = 600
MAX_BUDGET = 2500
MIN_PERCENT = 12  # For one refit.
MAX_PERCENT = 100


class Refits(NamedTuple):
    """What the evidence asks of each fold. Checkpoints hold a digest of its ``repr``."""

    kept: list[int]  # The final subset.
    removals: list[tuple[int, ...]]  # One column, or near twins together.
    swaps: list[tuple[int, int]]  # A kept column, and one to put in its place.
    budgets: list[int]


class Refit(NamedTuple):
    key: str  # Of its measurement.
    subset: Mask
    effort: float


def refits_in_fold(wanted: Refits, n_columns: int, n_rows: int) -> list[Refit]:
    """All get the same effort, so that their random draws can be paired."""
    members = set(wanted.kept)
    subsets = {FINAL_SUBSET: members}
    for removed in wanted.removals:
        subsets[removal_key(removed)] = members - set(removed)
    for column, stand_in in wanted.swaps:
        subsets[swap_key(column, stand_in)] = (members - {column}) | {stand_in}

    budget = np.clip(BUDGET_TIMES_ROWS / n_rows, MIN_BUDGET, MAX_BUDGET)
    percent = int(np.clip(budget / len(subsets), MIN_PERCENT, MAX_PERCENT))
    return [
        Refit(key, np.isin(np.arange(n_columns), list(columns)), effort=percent / 100)
        for key, columns in subsets.items()
    ]
