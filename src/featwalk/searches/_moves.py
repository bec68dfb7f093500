"""One-column changes to a subset, and where a search made of them starts."""

import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Status, Trial
from featwalk.searches._costs import costs_of

CELLS_PER_BATCH = 2_000_000  # So that a wide table's masks are not all held at once.


def flipped(subset: Mask, column: int) -> Mask:
    changed = subset.copy()
    changed[column] = not subset[column]
    return changed


def movable(problem: Problem, subset: Mask, adding: bool) -> Indices:
    """The columns that may be added, or dropped."""
    if not problem.allows(int(subset.sum()) + (1 if adding else -1)):
        return np.empty(0, np.intp)
    return np.flatnonzero(problem.candidates & ~subset if adding else subset)


def costs_of_flips(problem: Problem, subset: Mask, columns: Indices, stage: str) -> Steps[Floats]:
    costs, batch = np.empty(len(columns)), max(100, CELLS_PER_BATCH // len(subset))
    for start in range(0, len(columns), batch):
        subsets = [flipped(subset, column) for column in columns[start : start + batch].tolist()]
        costs[start : start + batch] = yield from costs_of(problem, subsets, stage)
    return costs


def starting_point(problem: Problem, forward: bool) -> Steps[tuple[Mask, float]]:
    """No columns or all of them, and its cost.

    No subset outside the size limits may be scored. So where a limit rules that end out, start at
    the limit: from the most important columns, improved by swaps.
    """
    if forward and problem.min_features == 1:
        return np.zeros_like(problem.candidates), np.inf
    size = problem.min_features if forward else problem.max_features
    subset, is_forced = problem.candidates, size < problem.candidates.sum()
    if is_forced:
        subset = problem.top((yield from _importances(problem)), size)
    (cost,) = yield from costs_of(problem, [subset], "start")
    while is_forced:
        yield Status("swapping", 0.0)
        is_forced = False
        for column in np.flatnonzero(subset).tolist():
            others, rest = np.flatnonzero(problem.candidates & ~subset), flipped(subset, column)
            costs = yield from costs_of_flips(problem, rest, others, "swap")
            if costs.min() < cost:
                subset, cost, is_forced = flipped(rest, others[costs.argmin()]), costs.min(), True
    return subset, cost


def _importances(problem: Problem) -> Steps[Floats]:
    if problem.relevances is not None:
        return problem.relevances
    (advice,) = yield [Trial(problem.candidates, by_advisor=True)]
    importances = np.zeros(len(problem.candidates))
    importances[problem.candidates] = advice.importances
    return importances
