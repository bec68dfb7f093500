"""Best-first search, as Weka runs it."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.checks import check_count, check_option
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status
from featwalk.searches._moves import costs_of_flips, flipped, starting_point

LEAST_GAIN = 1e-5  # For an added column.
DIRECTIONS = {"forward": (True,), "backward": (False,), "both": (True, False)}


@dataclass(eq=False, repr=False)
class BestFirst(BaseEstimator):  # type: ignore[misc]
    """Expand the cheapest subset that is waiting, so that a dead end can be left.

    Parameters
    ----------
    direction : {"forward", "backward", "both"}, default="forward"
        Add columns from none, drop them from all, or start from none and try both.
    patience : int, default=5
        Stop after this many expansions in a row without a new best. As in Weka, it is also the
        most subsets that can wait, and one subset may wait twice.
    """

    direction: str = "forward"
    _: KW_ONLY
    patience: int = 5

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        check_option("direction", self.direction, DIRECTIONS)
        check_count("patience", self.patience)
        best, least = yield from starting_point(problem, self.direction != "backward")
        waiting, n_idle = [(least, best)], 0
        while waiting and n_idle < self.patience:
            yield Status("expanding", n_idle / self.patience)
            parent, earlier_best = waiting.pop(0)[1], best
            for adding in DIRECTIONS[self.direction]:
                columns = problem.rules.movable(parent, adding)
                costs = yield from costs_of_flips(problem, parent, columns, "expand")
                for place in np.flatnonzero(costs <= least):
                    child, cost = flipped(parent, columns[place]), costs[place]
                    if adding:
                        is_best = cost < least - LEAST_GAIN
                    else:
                        is_best = (cost, child.sum()) < (least, best.sum())
                    if is_best:
                        best, least = child, cost
                cheapest = np.argsort(costs, kind="stable")[: self.patience]
                waiting += [(costs[place], flipped(parent, columns[place])) for place in cheapest]
                waiting = sorted(waiting, key=lambda each: each[0])[: self.patience]
            n_idle = n_idle + 1 if best is earlier_best else 0
        return Choice(best if best.any() else None)
