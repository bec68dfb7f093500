"""Find columns that alone nearly determine the target, as a leak of it would."""

import numpy as np

from featwalk._assessment.nested import NestedCV
from featwalk._core.arrays import Mask
from featwalk._core.deadline import Deadline
from featwalk._core.trial import ImportanceRequest
from featwalk._stats.likeness import relevances

LEAK_SHARE = 0.9  # Of the null model's loss, removed by one column alone.
LEAK_EFFORT = 0.2  # The share of a standard fit. A signal so strong needs no more.
N_CLEARED = 5  # Once this many in a list are no leaks, the weaker ones after them are not tried.


def find_leaks(nested: NestedCV, support: Mask) -> Mask:
    """Try alone the kept columns, from the most important; then all, from the most relevant."""
    ranked = np.argsort(-relevances(nested.data), kind="stable")
    leaks = np.zeros(len(support), bool)
    for suspects in (nested.by_importance(support), ranked[nested.usable[ranked]]):
        n_cleared = 0
        for column in suspects.tolist():
            if leaks[column] or _is_leak(nested, column):
                leaks[column] = True
                continue
            n_cleared += 1
            if n_cleared == N_CLEARED:
                break
    return leaks


def _is_leak(nested: NestedCV, column: int) -> bool:
    alone = np.arange(nested.data.table.n_columns) == column
    outcome = nested.advisor.score(ImportanceRequest(alone, effort=LEAK_EFFORT), Deadline())
    return outcome.score >= LEAK_SHARE
