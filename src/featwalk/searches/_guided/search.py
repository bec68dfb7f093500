"""``Guided``, which runs the stages in turn."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._data.targets.base import CLASSIFICATION
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import check_count
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Steps
from featwalk.extend._trial import FOREST, OWN, Choice, Status
from featwalk.searches._baselines import random_subset
from featwalk.searches._guided import settings
from featwalk.searches._guided.agent import Agent
from featwalk.searches._guided.eliminate import (
    Elimination,
    eliminate_in_folds,
    has_importances,
    is_very_tall,
    rough_effort,
    size_schedule,
)
from featwalk.searches._guided.learn import confirm, train
from featwalk.searches._guided.refine import drop_idle, drop_noise, drop_unused, prune, swap
from featwalk.searches._guided.scoring import BudgetedScorer
from featwalk.searches._guided.start import Start, choose_start, included_suffice

WIDEST_EFFORT = 0.48  # Of the first trial. It has only to tell a signal from none.


@dataclass(eq=False, repr=False)
class Guided(BaseEstimator):  # type: ignore[misc]
    """A Monte Carlo agent, started from the best of several advisors' rankings.

    The objective's own model ranks the columns if it has importances or coefficients, and the
    built-in forest does otherwise. From Liu et al. 2021 it takes the single agent, off-policy
    learning, early stopping and advice. Unlike theirs, an episode is a whole subset, and is
    scored once.

    Parameters
    ----------
    max_rounds : int, default=6
        The most rounds of up to 96 episodes. The agent stops sooner once it makes no progress;
        0 leaves it out.

    Examples
    --------
    >>> from featwalk import SubsetSelector
    >>> from featwalk.searches import Guided
    >>> SubsetSelector(search=Guided(max_rounds=2))
    SubsetSelector(search=Guided(max_rounds=2))
    """

    max_rounds: int = 6

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        check_count("max_rounds", self.max_rounds, 0)
        if problem.min_features == problem.candidates.sum():
            return Choice(problem.rules.fallback)
        scorer = BudgetedScorer(problem)
        elimination, has_signal = yield from _rank(problem, scorer, rng)
        if not has_signal:
            return Choice(problem.top(elimination.priority, problem.min_features), "no_signal")
        if (yield from included_suffice(problem, scorer, elimination)):
            return Choice(problem.rules.required)
        start = yield from choose_start(problem, scorer, elimination)
        subset = yield from self._improve(problem, scorer, elimination, start, rng)
        subset = yield from _refine(problem, scorer, elimination, start, subset)
        is_scored_cheaply = elimination.advisor == OWN or problem.advising.proxy_stands_in
        if is_scored_cheaply and not scorer.ran_short:
            yield from scorer.compare([subset], "final")  # So that its score is at full effort.
        return Choice(subset, "max_evals" if scorer.ran_short else "finished")

    def _improve(
        self,
        problem: Problem,
        scorer: BudgetedScorer,
        elimination: Elimination,
        start: Start,
        rng: np.random.Generator,
    ) -> Steps[Mask]:
        """Train the agent. Return its subset if the objective confirms it, and else the start."""
        # A ranking by the objective's own model is hard to beat, so the first round is shorter.
        is_own_ranking = elimination.advisor == OWN or problem.advising.forest_is_objective
        if is_own_ranking and _is_clear_cut(problem, elimination, start.subset):
            return start.subset
        agent = Agent(problem, start.priority, elimination.importance, int(start.subset.sum()))
        finalists = yield from train(
            problem,
            scorer,
            agent,
            start.subset,
            max_rounds=self.max_rounds,
            first_round_batches=(
                settings.FIRST_ROUND_BATCHES if is_own_ranking else settings.BATCHES_PER_ROUND
            ),
            rng=rng,
        )
        return (yield from confirm(problem, scorer, start.subset, finalists))


def _rank(
    problem: Problem, scorer: BudgetedScorer, rng: np.random.Generator
) -> Steps[tuple[Elimination, bool]]:
    """Eliminate by the objective's own model, or else by the forest. Say if there is a signal."""
    yield Status("starting", 0.0)
    elimination = yield from _eliminate_by_own_model(problem, scorer)
    if elimination is not None:
        return elimination, elimination.curve.sees_signal()
    objective_sees_signal = yield from _score_widest(problem, scorer, rng)
    elimination = yield from eliminate_in_folds(problem, FOREST)
    assert elimination is not None  # The forest always has importances.
    return elimination, objective_sees_signal or elimination.curve.sees_signal()


def _eliminate_by_own_model(problem: Problem, scorer: BudgetedScorer) -> Steps[Elimination | None]:
    """Rank by the objective's own model. None if it has no importances, or costs too much.

    A round of the user's model is as much work as an evaluation, and is counted as one. The rounds
    may take at most half of ``max_evals``.
    """
    if not problem.advising.own_model:
        return None
    if not problem.advising.own_model_is_costly:
        return (yield from eliminate_in_folds(problem, OWN))
    n_rounds = len(size_schedule(problem, OWN))
    if problem.max_evals is not None and problem.max_evals < 2 * (n_rounds + 1):
        return None
    scorer.charge(1)
    if not (yield from has_importances(problem)):
        return None
    scorer.charge(n_rounds)
    return (yield from eliminate_in_folds(problem, OWN))


def _score_widest(
    problem: Problem, scorer: BudgetedScorer, rng: np.random.Generator
) -> Steps[bool]:
    """Score the widest subset, so that a broken model fails before the forest's work.

    Say whether it may beat the null model. Nothing chose it, so that comparison is fair.
    """
    if not scorer.can_afford(1, reserve=1):
        return True
    widest = problem.widest()
    effort = rough_effort(problem, WIDEST_EFFORT)
    (scored,) = yield from scorer.score([widest], "start", effort=effort, with_parts=True)
    if np.isfinite(scored.loss):
        return scored.loss + settings.MIN_SIGNAL_LEAD * scored.error < 1
    # A few more failures tell the engine that the model itself is broken.
    n_others = scorer.afford(settings.N_FULL_EPISODES, reserve=1)
    others = [random_subset(problem, rng) for _ in range(n_others)]
    yield from scorer.score(others, "start", effort=settings.EPISODE_EFFORT)
    return True


def _is_clear_cut(problem: Problem, elimination: Elimination, subset: Mask) -> bool:
    """Whether, on a very tall table, every fold chose these few columns and no others.

    The agent then has nothing to add, and pruning will try each drop.
    """
    size = int(subset.sum())
    is_unanimous = size in elimination.curve.unanimous_sizes
    return is_very_tall(problem) and is_unanimous and size <= settings.MAX_PRUNED_SIZE


def _refine(
    problem: Problem, scorer: BudgetedScorer, elimination: Elimination, start: Start, subset: Mask
) -> Steps[Mask]:
    """Swap columns if a limit binds, and otherwise drop those that do not help."""
    if start.is_limited:
        if problem.advising.proxy is None or subset.sum() > settings.MAX_SWAPPED_SIZE:
            return subset
        return (yield from swap(problem, scorer, subset, start.rankings))
    if elimination.advisor == OWN:
        subset = yield from drop_unused(problem, scorer, subset)
    # The forest would call a linear model's weak columns idle.
    if elimination.advisor == FOREST or problem.advising.proxy == FOREST:
        if problem.data.task == CLASSIFICATION:
            subset = yield from drop_noise(problem, scorer, elimination, subset)
        subset = yield from drop_idle(problem, scorer, subset)
    return (yield from prune(problem, scorer, subset))
