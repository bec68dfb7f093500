"""One-column changes to a subset, and where a search made of them starts."""

import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Status
from featwalk.searches._costs import costs_of, importances_in

CELLS_PER_BATCH = 2_000_000  # So that a wide table's masks are not all held at once.


def flipped(subset: Mask, column: int) -> Mask:
    changed = subset.copy()
    changed[column] = not subset[column]
    return changed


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
    rules = problem.rules
    if forward and rules.min_columns == 1 and not rules.required.any():
        return np.zeros_like(problem.candidates), np.inf
    subset = rules.required if forward else problem.candidates
    if is_forced := not problem.allows(subset):
        priority = problem.relevances
        if priority is None:
            priority = yield from importances_in(problem.candidates)
        subset = problem.top(priority, problem.min_features if forward else problem.max_features)
    (cost,) = yield from costs_of(problem, [subset], "start")
    while is_forced:
        yield Status("swapping", 0.0)
        is_forced = False
        for column in np.flatnonzero(subset & ~rules.required).tolist():
            rest = flipped(subset, column)
            others = np.setdiff1d(rules.movable(rest, adding=True), [column])
            costs = yield from costs_of_flips(problem, rest, others, "swap")
            if costs.min(initial=np.inf) < cost:
                subset, cost, is_forced = flipped(rest, others[costs.argmin()]), costs.min(), True
    return subset, cost
