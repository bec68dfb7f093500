"""Early-stopping Monte Carlo reinforced feature selection (Liu et al. 2021, Algorithm 2)."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import median

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Mask
from featwalk._core.checks import check_count, check_number, check_option
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status, Trial
from featwalk.searches._walker import MEMORY, Walker

FAILURE_COST = 2.0  # For rewards: twice as bad as having no columns.


@dataclass(eq=False, repr=False)
class ESMCRFS(BaseEstimator):  # type: ignore[misc]
    """One agent walks the columns and decides on each: Algorithm 2 of Liu et al. 2021.

    As printed the algorithm does not learn, so this departs from it:

    - The state also names the column being decided and says how far the walk is.
    - A walk starts from the best subset so far; columns that it does not reach stay as they are.
    - The reward (Eq. 4) is the fall in cost, in units of its recent median and squashed by asinh.
    - Returns (Eq. 5) sum forward, and a stopped walk's tail is the value of its last state.
    - The importance weight (Eq. 6, 11, 13) multiplies the loss of Eq. 7, not its target.
    - The softmax (Eq. 8) has a temperature, and the zero in Eq. 9 is ``epsilon``.
    - The network's units are leaky, and the final policy uses its weights averaged over time.

    Parameters
    ----------
    n_steps : int, default=3000
        Decisions in all. Only one that changes the subset costs an evaluation.
    threshold : float from 0 to 1, default=0.5
        The ``v`` of Eq. 12: a walk may stop once its importance weight is below this.
    epsilon : float from 0 to 0.5, default=0.1
        The behaviour policy's chance of taking the action it thinks worse.
    discount : float from 0 to 1, default=0.9
    answer : {"best", "policy"}, default="best"
        The paper has two outputs: the best subset seen, and a last pass of the greedy policy.
        "best" counts that pass as one more candidate.
    """

    n_steps: int = 3000
    threshold: float = 0.5
    epsilon: float = 0.1
    discount: float = 0.9
    answer: str = "best"

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        self._check()
        walker = Walker(problem, rng)
        best = problem.top(rng.random(len(problem.candidates)), problem.max_features)
        (best_cost,) = yield from _costs(problem, [best], "start")
        tried, changes, n_taken = {np.packbits(best).tobytes()}, deque([0.01], MEMORY), 0
        while n_taken < self.n_steps:
            evals_left = (problem.max_evals or math.inf) - len(tried) - 1  # One is the policy's.
            if evals_left <= 0:
                break
            yield Status("walking", n_taken / self.n_steps, best)
            max_steps = int(min(self.n_steps - n_taken, evals_left))
            steps, tail = walker.walk(best, max_steps, self.epsilon, self.threshold)
            subsets = [step.subset for step in steps]
            costs = yield from _costs(problem, subsets, "walk")
            gains = -np.diff(np.nan_to_num([best_cost, *costs], posinf=FAILURE_COST))
            changes.extend(np.abs(gains[gains != 0]))
            walker.learn(steps, np.arcsinh(gains / median(changes)).tolist(), tail, self.discount)
            if min(costs) < best_cost:
                best, best_cost = subsets[np.argmin(costs)], min(costs)
            tried.update(np.packbits(subset).tobytes() for subset in subsets)
            n_taken += len(steps)
        yield Status("walking", 1.0, best)
        greedy = walker.greedy(best)
        (cost,) = yield from _costs(problem, [greedy], "policy")
        chosen = greedy if self.answer == "policy" or cost < best_cost else best
        return Choice(chosen, "finished" if n_taken == self.n_steps else "max_evals")

    def _check(self) -> None:
        check_count("n_steps", self.n_steps)
        check_number("threshold", self.threshold, 0, 1)
        check_number("epsilon", self.epsilon, 0, 0.5)
        check_number("discount", self.discount, 0, 1)
        check_option("answer", self.answer, ("best", "policy"))


def _costs(problem: Problem, subsets: list[Mask], stage: str) -> Steps[list[float]]:
    outcomes = yield [Trial(subset, stage) for subset in subsets]
    losses = problem.loss([outcome.score for outcome in outcomes])
    costs: list[float] = problem.cost(losses, np.sum(subsets, axis=1)).tolist()
    return costs
