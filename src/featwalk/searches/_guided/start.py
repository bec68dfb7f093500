"""The third stage: several rankings each propose a subset, and the objective chooses one."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from featwalk.extend import Problem, Status, validate_parameter
from featwalk.extend.typing import Floats, Steps

from .rank import Eliminate, Paths, consensus
from .run import (
    RANKED,
    ROUGH_EFFORT,
    SCREENING_EFFORT,
    Run,
    is_very_tall,
    rough_effort,
    spaced_sizes,
)


@dataclass(frozen=True)
class BestRanking:
    """The ``start`` stage of `Guided`: take the top columns of the ranking that scores best.

    The top of the first stage's ranking stands unless a rival's, at the same size, is better by
    half a standard error. Where scores are cheap or columns have costs, the winner is also scored
    at other sizes, for ``front_``.

    Parameters
    ----------
    rivals : bool, default=True
        Whether to try the lasso's path, the forest, the first fit's importances and the consensus
        of the rankings, where the first ranking is in doubt.

    See Also
    --------
    Guided : The search that runs the stages.
    """

    rivals: bool = True

    MIN_LEAD_TO_SWITCH: ClassVar = 0.5
    MIN_LEAD_WHEN_SHORT: ClassVar = 3.0  # On a short table, over the consensus.
    FOREST_EFFORT: ClassVar = 2.0  # Times its usual, since it eliminates once and not in each fold.
    # The smaller sizes that are scored for ``front_``, as shares of the chosen size.
    FRONT_SHARES: ClassVar = (0.7, 0.5, 0.25, 0.12)
    COSTLY_FRONT_SHARES: ClassVar = (0.5, 0.2)
    # Where scores are cheap, the front has so many sizes, and goes up to so many times the size.
    N_CHEAP_FRONT_SIZES: ClassVar = 12
    CHEAP_FRONT_REACH: ClassVar = 8

    def choose_start(self, run: Run) -> Steps[list[Floats]]:
        """The priority of each ranking that was tried. The top of the first is the start."""
        validate_parameter("rivals", self.rivals, bool)
        problem = run.problem
        priorities = [run.ranking.priority]
        if self.rivals and self._is_in_doubt(run):
            first = problem.top(run.ranking.priority, run.size)
            yield Status("comparing rankings", RANKED, first)
            priorities += yield from self._rivals(run, int(first.sum()))
        best = yield from self._best(run, priorities)
        wants_front = problem.advising.cost != "medium" or problem.has_costs
        # Unless the ranking agrees, the objective has scored a dozen sizes already.
        if wants_front and run.ranking.agrees:
            yield from self._fill_front(run, best)
        return [best, *(each for each in priorities if each is not best)]

    def _is_in_doubt(self, run: Run) -> bool:
        """Whether a rival may beat the ranking. One by the objective's own model seldom loses."""
        if run.is_self_reliant:
            return run.is_thin or run.is_short(run.problem.top(run.ranking.priority, run.size))
        return run.is_limited or not run.problem.advising.proxy_agrees

    def _rivals(self, run: Run, size: int) -> Steps[list[Floats]]:
        """The consensus first, and then each of the rankings not yet made."""
        problem = run.problem
        ranking = run.ranking
        (lasso,) = yield from problem.evaluate(
            [problem.candidates], "advisor", with_importances=True, model="lasso"
        )
        # Columns that never enter the lasso all tie, and are left in the first ranking's order.
        tie_break = 1e-9 * ranking.priority / len(ranking.priority)
        others = [_for_its_size(problem, lasso.importances) + tie_break]
        if ranking.is_own and not run.is_self_reliant:
            others.append((yield from self._by_forest(problem, size)))
        pooled = consensus([ranking.priority, *others])
        return [pooled, *others, _for_its_size(problem, ranking.first_importance) + tie_break]

    def _by_forest(self, problem: Problem, last_size: int) -> Steps[Floats]:
        """Eliminate once, on all the rows, down to about ``last_size``."""
        rounds = Eliminate().forest_rounds(problem, has_large_steps=True)
        efforts = [self.FOREST_EFFORT * effort for effort in rounds.efforts]
        paths = Paths(problem, replace(rounds, folds=[None], efforts=efforts))
        for size in rounds.sizes:
            yield from paths.next_round("advisor")
            if size <= last_size:
                break
        return paths.priorities[0]

    def _best(self, run: Run, priorities: list[Floats]) -> Steps[Floats]:
        """The first ranking stands, or on a short table the consensus, unless another's top leads.

        The subsets have one size, so the rows that made them flatter them about equally.
        """
        problem = run.problem
        min_lead = self.MIN_LEAD_TO_SWITCH
        if len(priorities) > 1 and run.is_short(problem.top(priorities[0], run.size)):
            priorities = [priorities[1], priorities[0], *priorities[2:]]
            min_lead = self.MIN_LEAD_WHEN_SHORT
        priority_of: dict[bytes, Floats] = {}
        for priority in priorities:
            priority_of.setdefault(problem.top(priority, run.size).tobytes(), priority)
        subsets = [problem.top(priority, run.size) for priority in priority_of.values()]
        asks_proxy = problem.advising.proxy_stands_in and not run.is_self_reliant
        if asks_proxy and not run.is_limited and len(subsets) > 1:
            # The objective is costly and the gain small, so the proxy picks one rival at most.
            by_proxy = yield from run.score_by_proxy(subsets, "advisor", SCREENING_EFFORT)
            rival = min(by_proxy)
            subsets = [subsets[0], rival.subset][: 1 + (rival.lead_over(by_proxy[0]) > min_lead)]
        subsets = subsets[: run.afford(len(subsets), reserve=1)]
        if len(subsets) < 2:
            return priorities[0]
        # A booster prefers the same subsets at the effort with which it ranks.
        effort = run.ranking.effort if run.ranks_quickly else 1.0
        scored = yield from run.score(subsets, "advisor", effort=effort, with_parts=True)
        best = min(scored)
        if best.lead_over(scored[0]) > min_lead:
            return priority_of[best.subset.tobytes()]
        return priorities[0]

    def _fill_front(self, run: Run, priority: Floats) -> Steps[None]:
        """Score other sizes, so that the user can see what fewer columns would lose."""
        problem = run.problem
        size = int(problem.top(priority, run.size).sum())
        cost = problem.advising.cost
        if cost == "low" and not is_very_tall(problem):
            n_sizes = run.afford(2 * self.N_CHEAP_FRONT_SIZES, reserve=1) // 2
            largest = min(problem.max_features, self.CHEAP_FRONT_REACH * size)
            sizes = spaced_sizes(largest, problem.min_features, n_sizes)
        else:
            shares = self.COSTLY_FRONT_SHARES if cost == "high" else self.FRONT_SHARES
            sizes = np.unique(np.ceil(size * np.array(shares)).astype(np.intp))[::-1]
            sizes = sizes[(problem.min_features <= sizes) & (sizes < size)]
            sizes = sizes[: run.afford(2 * len(sizes), reserve=1) // 2]
        subsets = [problem.top(priority, each) for each in sizes]
        yield from run.score(subsets, "size", effort=rough_effort(problem, ROUGH_EFFORT))


def _for_its_size(problem: Problem, importance: Floats) -> Floats:
    """Each unit's importance for what it adds to the penalised size."""
    weights = np.where(problem.candidates, problem.unit_sizes, 1.0)
    return np.where(problem.candidates, importance / weights, -np.inf)
