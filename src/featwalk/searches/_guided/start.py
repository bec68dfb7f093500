"""Find the subset from which the agent starts: advisors propose, and the objective chooses."""

from dataclasses import dataclass

import numpy as np

from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Steps
from featwalk.extend._scored import best_of
from featwalk.extend._trial import FOREST, LASSO, OWN, ImportanceRequest, Status
from featwalk.searches._guided import settings
from featwalk.searches._guided.eliminate import (
    PROGRESS_SHARE,
    Elimination,
    consensus,
    eliminate_by_forest_once,
    eliminating_folds,
    is_very_tall,
    rough_effort,
    round_effort,
)
from featwalk.searches._guided.scoring import BudgetedScorer
from featwalk.searches._guided.size import best_size, smooth

# The smaller sizes that are scored for ``front_`` alone, as shares of the chosen size.
FRONT_SHARES = (0.7, 0.5, 0.25, 0.12)
COSTLY_FRONT_SHARES = (0.5, 0.2)  # For the user's model.
FOREST_FRONT_REACH = 8  # The forest's scores are cheap, so its front goes up to this many times.


@dataclass(frozen=True)
class Start:
    subset: Mask
    priority: Floats  # Of the ranking that proposed it.
    rankings: list[Floats]  # The priorities of all the advisors that were asked.
    is_limited: bool  # Whether more columns would help, if the limits allowed them.


def choose_start(
    problem: Problem, scorer: BudgetedScorer, elimination: Elimination
) -> Steps[Start]:
    """Choose a size, and then the ranking whose top columns are best at that size."""
    size = elimination.curve.best_size(problem)
    yield Status("sizing", PROGRESS_SHARE, problem.top(elimination.priority, size))
    is_objectives_curve = elimination.advisor == OWN or problem.advising.forest_is_objective
    if not is_objectives_curve:
        size = yield from _size_by_objective(problem, scorer, elimination, size)
    first = problem.top(elimination.priority, size)
    is_limited = bool(first.sum() < size) or size == problem.max_features < problem.candidates.sum()

    rankings = [elimination.priority]
    # For the forest, other advisors beat its own ranking only where a limit binds.
    if is_limited or not problem.advising.forest_is_objective:
        yield Status("advising", PROGRESS_SHARE, first)
        rankings += yield from _other_rankings(problem, elimination, int(first.sum()))
    priority = yield from _best_ranking(problem, scorer, rankings, size, is_limited)
    subset = problem.top(priority, size)
    if is_objectives_curve:
        yield from _fill_front(problem, scorer, priority, int(subset.sum()))
    return Start(subset, priority, rankings, is_limited)


def included_suffice(
    problem: Problem, scorer: BudgetedScorer, elimination: Elimination
) -> Steps[bool]:
    """Whether no more columns clearly beat the included ones alone, on the folds' held-out rows.

    Elimination may stop long before that size, where columns that follow an included one each
    help a little to find it among the noise.
    """
    required = problem.rules.required
    if not (required.any() and problem.allows(required)):
        return False
    if elimination.advisor == OWN and problem.advising.own_model_is_costly:
        if not scorer.can_afford(1, reserve=1):
            return False
        scorer.charge(1)
    effort = round_effort(problem, elimination.advisor, size=1)
    outcomes = yield [
        ImportanceRequest(required, elimination.advisor, effort, fold=fold)
        for fold in eliminating_folds(problem)
    ]
    curve = elimination.curve
    best = smooth(curve.sizes, curve.losses).argmin()
    gains = 1 - np.array([outcome.score for outcome in outcomes]) - curve.fold_losses[best]
    error = gains.std() / np.sqrt(max(len(gains) - 1, 1))
    return bool(gains.mean() <= settings.MIN_LEAD_OVER_INCLUDED * error)


def is_short(problem: Problem, subset: Mask) -> bool:
    """Whether the rows are too few to choose among subsets of this size."""
    return bool(problem.data.n_rows < settings.SHORT_ROWS_PER_COLUMN * subset.sum())


def _size_by_objective(
    problem: Problem, scorer: BudgetedScorer, elimination: Elimination, advised_size: int
) -> Steps[int]:
    """Score the top of the forest's ranking at several sizes, for an objective that differs.

    These rows made the ranking, so the forest's own optimism at each size is added to the loss.
    The sizes take at most half of the budget that is left.
    """
    n_sizes = scorer.afford(2 * settings.N_SCANNED_SIZES, reserve=1) // 2
    sizes = _spaced(problem.max_features, problem.min_features, n_sizes)
    subsets = [problem.top(elimination.priority, size) for size in sizes]
    scored = yield from scorer.score(subsets, "size")
    if n_sizes < settings.MIN_SCANNED_SIZES:
        return advised_size
    losses = np.array([each.loss for each in scored]) + elimination.optimism_at(sizes)
    size = best_size(problem, sizes, losses)
    # The middle of the good sizes is below the limit even where the curve is still falling there.
    if advised_size >= problem.max_features and size >= sizes[min(1, len(sizes) - 1)]:
        return advised_size
    return size


def _other_rankings(problem: Problem, elimination: Elimination, size: int) -> Steps[list[Floats]]:
    """The consensus of the advisors first, and then each of those not yet asked."""
    (outcome,) = yield [ImportanceRequest(problem.candidates, LASSO)]
    lasso = np.full(len(problem.candidates), -np.inf)
    lasso[problem.candidates] = outcome.importances
    # Columns that never enter the lasso all tie, and are left in the first advisor's order.
    tie_break = 1e-9 * elimination.priority / len(lasso)
    others = [_for_its_size(problem, lasso) + tie_break]
    if elimination.advisor != FOREST:
        others.append((yield from eliminate_by_forest_once(problem, size)))
    pooled = consensus([elimination.priority, *others])
    return [pooled, *others, _for_its_size(problem, elimination.first_importance) + tie_break]


def _for_its_size(problem: Problem, importance: Floats) -> Floats:
    """Each unit's importance for what it adds to the penalised size."""
    weights = np.where(problem.candidates, problem.rules.size_weights, 1.0)
    return np.where(problem.candidates, importance / weights, -np.inf)


def _best_ranking(
    problem: Problem, scorer: BudgetedScorer, rankings: list[Floats], size: int, is_limited: bool
) -> Steps[Floats]:
    """The first ranking stands, or on a short table the consensus, unless another's top leads.

    The subsets have one size, so the rows that made them flatter them about equally.
    """
    min_lead = settings.MIN_LEAD_TO_SWITCH
    if len(rankings) > 1 and is_short(problem, problem.top(rankings[0], size)):
        rankings = [rankings[1], rankings[0], *rankings[2:]]
        min_lead = settings.MIN_LEAD_WHEN_SHORT
    ranking_of: dict[bytes, Floats] = {}
    for ranking in rankings:
        ranking_of.setdefault(problem.top(ranking, size).tobytes(), ranking)
    subsets = [problem.top(ranking, size) for ranking in ranking_of.values()]
    if problem.advising.proxy_stands_in and not is_limited and len(subsets) > 1:
        # The objective is costly and the gain small, so the proxy picks one rival at most.
        by_proxy = yield from scorer.score_by_proxy(subsets, settings.SCREENING_EFFORT)
        rival = best_of(by_proxy)
        subsets = [subsets[0], rival.subset][: 1 + (rival.lead_over(by_proxy[0]) > min_lead)]
    subsets = subsets[: scorer.afford(len(subsets), reserve=1)]
    if len(subsets) < 2:
        return rankings[0]
    scored = yield from scorer.compare(subsets, "advisor")
    best = best_of(scored)
    if best.lead_over(scored[0]) > min_lead:
        return ranking_of[best.subset.tobytes()]
    return rankings[0]


def _fill_front(
    problem: Problem, scorer: BudgetedScorer, priority: Floats, size: int
) -> Steps[None]:
    """Score the ranking at other sizes, so that the user can see what fewer columns would lose."""
    if problem.advising.forest_is_objective and not is_very_tall(problem):
        n_sizes = scorer.afford(2 * settings.N_SCANNED_SIZES, reserve=1) // 2
        largest = min(problem.max_features, FOREST_FRONT_REACH * size)
        sizes = _spaced(largest, problem.min_features, n_sizes)
    else:
        shares = COSTLY_FRONT_SHARES if problem.advising.own_model_is_costly else FRONT_SHARES
        sizes = np.unique(np.ceil(size * np.array(shares)).astype(np.intp))[::-1]
        sizes = sizes[(problem.min_features <= sizes) & (sizes < size)]
        sizes = sizes[: scorer.afford(2 * len(sizes), reserve=1) // 2]
    subsets = [problem.top(priority, each) for each in sizes]
    yield from scorer.score(subsets, "size", effort=rough_effort(problem, settings.EPISODE_EFFORT))


def _spaced(largest: int, smallest: int, n_sizes: int) -> Indices:
    """Up to ``n_sizes`` sizes in equal ratios, descending."""
    return np.unique(np.geomspace(largest, smallest, n_sizes).round().astype(np.intp))[::-1]
