"""What to keep under a budget of columns, and how that scores on unseen rows."""

from typing import Any

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._stats.association import relevances
from featwalk._utils.arrays import Indices, Mask
from featwalk.assessment._nested import NestedCV

ROUND_BUDGETS = (1, 2, 3, 5, 10, 15, 20, 30, 50, 100, 200, 500, 1000, 2000, 5000)
# The ladder goes up to the greater of these: a size, and a multiple of the number kept.
MIN_TOP_BUDGET = 10
TOP_BUDGET_FACTOR = 2


def ladder(nested: NestedCV, support: Mask) -> list[int]:
    """Round budgets, the number kept and all the columns. None is too small for ``include``."""
    n_usable = int(nested.usable.sum())
    n_kept = int(support.sum())
    top = min(n_usable, max(MIN_TOP_BUDGET, TOP_BUDGET_FACTOR * n_kept))
    budgets = {budget for budget in ROUND_BUDGETS if budget <= top} | {n_kept, n_usable}
    return sorted(budget for budget in budgets if budget >= max(1, nested.included.sum()))


def by_relevance(nested: NestedCV, rows: Dataset) -> Indices:
    """The usable columns, from the most mutual information with the target down."""
    relevance = np.where(nested.usable, relevances(rows), -np.inf)
    return np.argsort(-relevance, kind="stable")[: nested.usable.sum()]


def subsets_within(
    budgets: list[int], nested: NestedCV, support: Mask, ranked: Indices, fold: int | None
) -> dict[int, Mask]:
    """Cut a selection down to each budget by the judge's importance, or fill it from ``ranked``.

    It is ranked afresh after each cut, since a column matters more once its twin is gone. Only the
    fold's training rows are used, or with None all the rows.
    """
    order = np.append(np.flatnonzero(support), ranked[~support[ranked]])
    current = support
    subsets = {}
    for budget in sorted(budgets, reverse=True):
        if budget < current.sum():
            current = _first_within(budget, nested.by_importance(current, fold), nested)
            subsets[budget] = current
        elif current is support:
            subsets[budget] = _first_within(budget, order, nested)
        else:  # A group of columns made the last cut deeper than it had to be.
            subsets[budget] = current
    return subsets


def _first_within(budget: int, order: Indices, nested: NestedCV) -> Mask:
    """The included columns, and then the first that fit. A group of columns stays whole."""
    widths = np.bincount(nested.leaders)
    leaders = np.append(nested.leaders[nested.included], nested.leaders[order])
    taken = []
    room = budget
    for leader in dict.fromkeys(leaders.tolist()):
        if widths[leader] <= room:
            taken.append(leader)
            room -= widths[leader]
        if not room:
            break
    return np.isin(nested.leaders, taken)


def names_by_budget(nested: NestedCV, support: Mask, budgets: list[int]) -> Any:
    """An array with a tuple of names for each budget, chosen on all the rows."""
    subsets = subsets_within(budgets, nested, support, by_relevance(nested, nested.data), None)
    names = nested.data.table.column_names()
    columns = np.empty(len(budgets), object)
    for place, budget in enumerate(budgets):
        columns[place] = tuple(names[subsets[budget]].tolist())
    return columns
