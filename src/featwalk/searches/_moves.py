"""What the local searches share: changing a subset by one unit, and where to start."""

import numpy as np

from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Steps
from featwalk.extend._trial import Status
from featwalk.searches._requests import ScoredSubset, evaluate, evaluate_one, importances_in

# The most entries in one batch's masks, so that a wide table's are not all held at once.
MAX_MASK_CELLS = 2_000_000
# The fewest subsets in a full batch, however wide the table, so that workers have enough to share.
MIN_BATCH_SIZE = 100


def flipped(subset: Mask, column: int) -> Mask:
    """A copy of the subset with the column added, or dropped if it was in."""
    changed = subset.copy()
    changed[column] = not subset[column]
    return changed


def evaluate_flips(problem: Problem, subset: Mask, columns: Indices, stage: str) -> Steps[Floats]:
    """The penalised loss of the subset with each of the columns flipped, one at a time."""
    batch_size = max(MIN_BATCH_SIZE, MAX_MASK_CELLS // len(subset))
    penalised_losses = np.empty(len(columns))
    for start in range(0, len(columns), batch_size):
        batch = slice(start, start + batch_size)
        neighbours = [flipped(subset, column) for column in columns[batch].tolist()]
        penalised_losses[batch] = yield from evaluate(problem, neighbours, stage)
    return penalised_losses


def starting_point(problem: Problem, forward: bool) -> Steps[ScoredSubset]:
    """Only the required columns for a forward search, and all the candidates for a backward one.

    No subset outside the size limits may be scored. So where a limit rules that start out, start at
    the limit: from the most important columns, improved by swaps.
    """
    rules = problem.rules
    if forward and rules.min_columns == 1 and not rules.required.any():
        # The empty subset is not scored, and any first column improves on it.
        return ScoredSubset(np.zeros_like(problem.candidates), np.inf)
    subset = rules.required if forward else problem.candidates
    if problem.allows(subset):
        return (yield from evaluate_one(problem, subset, "start"))

    priority = problem.relevances
    if priority is None:
        priority = yield from importances_in(problem.candidates)
    size = problem.min_features if forward else problem.max_features
    start = yield from evaluate_one(problem, problem.top(priority, size), "start")
    return (yield from _improve_by_swaps(problem, start))


def _improve_by_swaps(problem: Problem, current: ScoredSubset) -> Steps[ScoredSubset]:
    """Replace each unit in turn by the best one outside, until a whole pass improves nothing."""
    rules = problem.rules
    has_improved = True
    while has_improved:
        yield Status("swapping", 0.0)
        has_improved = False
        for column in np.flatnonzero(current.subset & ~rules.required).tolist():
            rest = flipped(current.subset, column)
            replacements = np.setdiff1d(rules.movable(rest, adding=True), [column])
            losses = yield from evaluate_flips(problem, rest, replacements, "swap")
            if losses.min(initial=np.inf) < current.penalised_loss:
                current = ScoredSubset(flipped(rest, replacements[losses.argmin()]), losses.min())
                has_improved = True
    return current
