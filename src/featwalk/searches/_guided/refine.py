"""Improve a small subset one or two columns at a time, which the agent's gains cannot."""

import numpy as np

from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Steps
from featwalk.extend._scored import Scored, best_of
from featwalk.extend._trial import OWN, ImportanceRequest, Status
from featwalk.searches._guided import settings
from featwalk.searches._guided.eliminate import Elimination, forest_effort, ranks_of, rough_effort
from featwalk.searches._guided.scoring import BudgetedScorer
from featwalk.searches._guided.start import is_short
from featwalk.searches._moves import flipped
from featwalk.searches._requests import importances_in

PROGRESS_BEFORE_REFINING = 0.85


def swap(
    problem: Problem, scorer: BudgetedScorer, subset: Mask, rankings: list[Floats]
) -> Steps[Mask]:
    """Make the most of a limit: add the columns that help most, and drop those missed least.

    A ranking cannot see that two of its best columns say the same. The proxy makes the moves,
    since it may score subsets beyond the limit, and the objective may refuse the result.
    """
    if is_short(problem, subset) or not scorer.can_afford(2):
        return subset
    best_ranks = np.min([ranks_of(ranking) for ranking in rankings], axis=0)
    outside = np.flatnonzero(problem.candidates & ~subset)
    nearest = outside[np.argsort(best_ranks[outside], kind="stable")[: settings.N_SWAP_CANDIDATES]]
    pool = subset.copy()
    pool[nearest] = True
    effort = float(np.clip(forest_effort(problem), settings.EPISODE_EFFORT, 0.5))

    current = subset
    n_failed = 0
    for _ in range(settings.MAX_SWAP_ROUNDS):
        yield Status("swapping", PROGRESS_BEFORE_REFINING, subset)
        others = np.flatnonzero(pool & ~current)
        proposed = yield from _add_and_drop(problem, scorer, current, others, effort)
        if (proposed == current).all() or not problem.allows(proposed):
            break
        before, after = yield from scorer.score_by_proxy([current, proposed], 2 * effort)
        if after.lead_over(before) > 0:
            current = proposed
        else:
            n_failed += 1
        if n_failed == settings.MAX_FAILED_SWAP_ROUNDS:
            break
    if (current == subset).all():
        return subset
    before, after = yield from scorer.compare([subset, current], "swap")
    return current if after.lead_over(before) > settings.MIN_LEAD_AFTER_SWAPS else subset


def _add_and_drop(
    problem: Problem, scorer: BudgetedScorer, subset: Mask, others: Indices, effort: float
) -> Steps[Mask]:
    """Add the most helpful of ``others``, and then drop units until the subset is within limits."""
    additions = [flipped(subset, unit) for unit in others.tolist()]
    scored = yield from scorer.score_by_proxy(additions, effort)
    by_help = others[np.argsort([each.penalised_loss for each in scored], kind="stable")]
    proposed = subset.copy()
    proposed[by_help[: settings.N_SWAPPED_TOGETHER]] = True
    while not problem.allows(proposed):
        units = np.flatnonzero(proposed & ~problem.rules.required)
        if len(units) < 2:
            break
        drops = [flipped(proposed, unit) for unit in units.tolist()]
        proposed = best_of((yield from scorer.score_by_proxy(drops, effort))).subset
    return proposed


def drop_unused(problem: Problem, scorer: BudgetedScorer, subset: Mask) -> Steps[Mask]:
    """Drop the columns that the objective's model, fitted to all the rows, never uses.

    It would be the same model without them, so no score is needed.
    """
    if problem.advising.own_model_is_costly:
        if not scorer.can_afford(1, reserve=1):
            return subset
        scorer.charge(1)
    (outcome,) = yield [ImportanceRequest(subset, OWN)]
    if not outcome.importances.any():
        return subset
    priority = np.full(len(subset), -1.0)
    priority[subset] = np.abs(outcome.importances)
    return problem.top(priority, int(np.count_nonzero(outcome.importances)))


def drop_noise(
    problem: Problem, scorer: BudgetedScorer, elimination: Elimination, subset: Mask
) -> Steps[Mask]:
    """Try two shorter lists at once: the columns that stand out, and those that all folds chose.

    The calibrated score of classes charges little for a noise column, so its curve is flat past
    the right size, and the size that is read from it is often too large.
    """
    if problem.candidates.sum() > settings.WIDE_COLUMNS or subset.sum() <= problem.min_features:
        return subset
    yield Status("pruning", PROGRESS_BEFORE_REFINING, subset)
    importance = yield from importances_in(problem.candidates)
    # A useless column's importance is as likely to be below zero as above it.
    noise_level = -importance[problem.candidates].min()
    stands_out = subset & ((importance > noise_level) | problem.rules.required)
    if _is_shorter(problem, stands_out, subset) and scorer.can_afford(2):
        whole, smaller = yield from scorer.compare_sizes(subset, stands_out)
        if whole.lead_over(smaller) < settings.MIN_LEAD_OF_FAINT_COLUMNS:
            subset = stands_out

    sizes = elimination.curve.unanimous_sizes
    if sizes.max(initial=0) < max(
        settings.MIN_UNANIMOUS_SIZE, settings.MIN_UNANIMOUS_SHARE * subset.sum()
    ):
        return subset
    unanimous = subset & problem.top(elimination.priority, sizes.max())
    if not (_is_shorter(problem, unanimous, subset) and scorer.can_afford(2)):
        return subset
    # These rows flatter the columns that they chose, so the held-out curve is asked first.
    is_objectives_curve = elimination.advisor == OWN or problem.advising.forest_is_objective
    if is_objectives_curve and elimination.curve.is_no_worse(problem, sizes.max(), subset.sum()):
        return unanimous
    whole, smaller = yield from scorer.compare_sizes(subset, unanimous)
    return unanimous if smaller.lead_over(whole) > 0 else subset


def _is_shorter(problem: Problem, part: Mask, whole: Mask) -> bool:
    """By more than the one column that `prune` would try."""
    return bool(part.sum() < whole.sum() - 1) and problem.allows(part)


def drop_idle(problem: Problem, scorer: BudgetedScorer, subset: Mask) -> Steps[Mask]:
    """Drop the columns to which the forest gives no importance, unless they are clearly missed.

    A noise column can steady a small forest, and so never look harmful to `prune`.
    """
    if not problem.min_features < subset.sum() <= settings.MAX_PRUNED_SIZE:
        return subset
    yield Status("pruning", PROGRESS_BEFORE_REFINING, subset)
    importance = yield from importances_in(subset)
    n_used = int(np.sum(importance > settings.IDLE_SHARE * importance[subset].sum()))
    used = problem.top(importance, n_used)
    if (used == subset).all() or not scorer.can_afford(2):
        return subset
    whole, smaller = yield from scorer.compare_sizes(subset, used)
    return subset if whole.lead_over(smaller) > settings.CONVINCING_LEAD else used


def prune(problem: Problem, scorer: BudgetedScorer, subset: Mask) -> Steps[Mask]:
    """Drop the column that cheap scores miss least, for as long as the objective agrees."""
    while problem.min_features < subset.sum() <= settings.MAX_PRUNED_SIZE:
        yield Status("pruning", PROGRESS_BEFORE_REFINING, subset)
        drops = [flipped(subset, unit) for unit in problem.rules.movable(subset, adding=False)]
        if not drops or scorer.afford_cheaply(len(drops), reserve=2) < len(drops):
            break
        effort = rough_effort(problem, settings.SCREENING_EFFORT)
        screened = yield from scorer.score_cheaply(drops, "prune", effort)
        likeliest = best_of(screened[::-1]).subset  # Of two twins, the later one goes.
        whole, smaller = yield from scorer.compare_sizes(subset, likeliest)
        if not justifies_dropping(smaller, whole):
            break
        subset = likeliest
    return subset


def justifies_dropping(smaller: Scored, whole: Scored) -> bool:
    """Dropping columns needs less proof than adding, unless the rows are too few to show its harm.

    A single drop may trail by one standard error, since these rows flatter a column that they
    chose. Several must lead by one, because picking the worst of many flatters the rest.
    """
    if smaller.paired_error(whole) >= settings.PRECISE_ERROR:
        return smaller.lead_over(whole) > settings.CONVINCING_LEAD
    is_single_drop = whole.subset.sum() - smaller.subset.sum() == 1
    return smaller.lead_over(whole) > (-1 if is_single_drop else 1)
