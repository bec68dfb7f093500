"""What the searches share: scoring many subsets, changing one by a unit, and where to start."""

import numpy as np

from featwalk.extend import Problem, Scored, Status, Trial
from featwalk.extend.typing import Floats, Indices, Mask, Steps

# The most entries in one batch's masks, so that a wide table's are not all held at once.
MAX_MASK_CELLS = 2_000_000
# The fewest subsets in a full batch, however wide the table, so that workers have enough to share.
MIN_BATCH_SIZE = 100


def flipped(subset: Mask, column: int) -> Mask:
    """A copy of the subset with the column added, or dropped if it was in."""
    changed = subset.copy()
    changed[column] = not subset[column]
    return changed


def evaluate_losses(
    problem: Problem, subsets: list[Mask], stage: str
) -> Steps[tuple[Floats, Floats]]:
    """As ``problem.evaluate``, but quick for thousands of subsets: losses and penalised losses."""
    outcomes = yield [Trial(subset, stage) for subset in subsets]
    losses = problem.loss([outcome.score for outcome in outcomes])
    sizes = [problem.size(subset) for subset in subsets]
    return losses, np.asarray(problem.penalised_loss(losses, sizes))


def evaluate_one(problem: Problem, subset: Mask, stage: str) -> Steps[Scored]:
    (scored,) = yield from problem.evaluate([subset], stage)
    return scored


def evaluate_flips(
    problem: Problem, subset: Mask, columns: Indices, stage: str
) -> Steps[tuple[Floats, Floats]]:
    """`evaluate_losses` of the subset with each of the columns flipped, one at a time."""
    batch_size = max(MIN_BATCH_SIZE, MAX_MASK_CELLS // len(subset))
    losses, penalised_losses = np.empty((2, len(columns)))
    for start in range(0, len(columns), batch_size):
        batch = slice(start, start + batch_size)
        neighbours = [flipped(subset, column) for column in columns[batch].tolist()]
        scored = yield from evaluate_losses(problem, neighbours, stage)
        losses[batch], penalised_losses[batch] = scored
    return losses, penalised_losses


def best_flip(problem: Problem, subset: Mask, columns: Indices, stage: str) -> Steps[Scored]:
    """The best of `evaluate_flips`. A tie goes to the first of the columns."""
    losses, penalised_losses = yield from evaluate_flips(problem, subset, columns, stage)
    best = penalised_losses.argmin()
    return Scored(flipped(subset, columns[best]), losses[best], penalised_losses[best])


def starting_point(problem: Problem, forward: bool) -> Steps[Scored]:
    """``problem.start``, or else the required columns going forward and all of them going back.

    No subset outside the size limits may be scored. So where a limit rules that start out, start at
    the limit: from the most important columns, improved by swaps.
    """
    if problem.start is not None:
        return (yield from evaluate_one(problem, problem.start, "start"))
    if forward and problem.min_columns == 1 and not problem.required.any():
        # The empty subset is not scored, and any first column improves on it.
        return Scored(np.zeros_like(problem.candidates), np.inf, np.inf)
    subset = problem.required if forward else problem.candidates
    if problem.allows(subset):
        return (yield from evaluate_one(problem, subset, "start"))

    priority = problem.relevances
    if priority is None:
        (fit,) = yield from problem.evaluate(
            [problem.candidates], "start", with_importances=True, model="forest"
        )
        priority = fit.importances
    size = problem.min_features if forward else problem.max_features
    start = yield from evaluate_one(problem, problem.top(priority, size), "start")
    return (yield from _improve_by_swaps(problem, start))


def _improve_by_swaps(problem: Problem, current: Scored) -> Steps[Scored]:
    """Replace each unit in turn by the best one outside, until a whole pass improves nothing."""
    has_improved = True
    while has_improved:
        yield Status("swapping", 0.0)
        has_improved = False
        for column in np.flatnonzero(current.subset & ~problem.required).tolist():
            rest = flipped(current.subset, column)
            replacements = np.setdiff1d(problem.movable(rest, adding=True), [column])
            if not len(replacements):
                continue
            swapped = yield from best_flip(problem, rest, replacements, "swap")
            if swapped < current:
                current = swapped
                has_improved = True
    return current
