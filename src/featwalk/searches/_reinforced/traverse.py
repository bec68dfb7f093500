"""The loop of Algorithms 1 to 3: walk, score, learn, and keep the best."""

import math

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.history import pack
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status
from featwalk.searches._costs import costs_of
from featwalk.searches._reinforced.information import Information
from featwalk.searches._reinforced.rewards import Rewards
from featwalk.searches._reinforced.settings import Learning, Walking
from featwalk.searches._reinforced.walker import Walker

# A walk starts where the last one was still within this many typical changes of the best cost.
# That cost is partly luck, and walks that always return to it get stuck there.
TOLERANCE = 2.0


def traverse(
    problem: Problem, learning: Learning, walking: Walking, rng: np.random.Generator
) -> Steps[Choice]:
    information = Information(problem.data)
    walker = Walker(problem, learning, walking, problem.rules.pooled(information.relevances), rng)
    rewards = Rewards(information, learning, walking)
    starts_empty = "start" in walking.printed
    share = 0.5 if walking.start == "half" else 1
    size = 1 if starts_empty else math.ceil(share * problem.candidates.sum())
    best = problem.top(rng.random(len(problem.candidates)), size)
    (best_cost,) = yield from costs_of(problem, [best], "start")
    start, start_cost = (np.zeros_like(best), 1.0) if starts_empty else (best, best_cost)
    tried, n_taken, ran_short = {pack(best)}, 0, False
    while n_taken < learning.n_steps:
        evals_left = (problem.max_evals or math.inf) - len(tried) - 1  # One is the policy's.
        if evals_left <= 0:
            break
        yield Status("walking", n_taken / learning.n_steps)
        walk = walker.walk(start, learning.n_steps - n_taken, evals_left)
        ran_short |= sum(abs(step.change) for step in walk.steps) == evals_left
        subsets = [start, *(step.subset for step in walk.steps)]
        costs, is_allowed = yield from _costs_along(problem, subsets, start_cost)
        in_columns = list(map(problem.rules.columns, subsets))
        earned = rewards.of(in_columns, costs)
        is_advised = walking.advice is not None and n_taken < walking.advice_steps
        advice = rewards.advice(in_columns, walk.stopped_in is None) if is_advised else None
        walker.learner.learn(walk, earned, advice)

        costs = np.where(is_allowed, costs, np.inf)
        place = np.lexsort(([np.count_nonzero(each) for each in subsets], costs))[0]
        if (costs[place], subsets[place].sum()) < (best_cost, best.sum()):  # A tie goes to fewer.
            best, best_cost = subsets[place], costs[place]
        if not starts_empty:
            near = np.flatnonzero(costs <= best_cost + TOLERANCE * rewards.typical_change)
            start, start_cost = best, best_cost
            if len(near):
                start, start_cost = subsets[near[-1]], costs[near[-1]]
        tried.update(pack(subsets[i]) for i in np.flatnonzero(is_allowed))
        n_taken += len(walk.steps)
    yield Status("walking", 1.0)
    greedy = walker.greedy(start if starts_empty else best)
    (cost,) = yield from costs_of(problem, [greedy], "policy")
    is_better = (cost, greedy.sum()) < (best_cost, best.sum())
    chosen = greedy if walking.answer == "policy" or is_better else best
    return Choice(chosen, "max_evals" if ran_short or n_taken < learning.n_steps else "finished")


def _costs_along(
    problem: Problem, subsets: list[Mask], first_cost: float
) -> Steps[tuple[Floats, Mask]]:
    """Ask only where a step changed the subset. One that is too small counts as no columns."""
    is_allowed = np.array([problem.allows(each) for each in subsets])
    changed = [i for i in range(1, len(subsets)) if subsets[i] is not subsets[i - 1]]
    asked = [i for i in changed if is_allowed[i]]
    costs = np.ones(len(subsets))
    costs[0] = first_cost
    if asked:
        costs[asked] = yield from costs_of(problem, [subsets[i] for i in asked], "walk")
    latest = np.zeros(len(subsets), int)
    latest[changed] = changed
    return costs[np.maximum.accumulate(latest)], is_allowed
