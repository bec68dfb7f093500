"""Forward selection and backward elimination, plain or floating (Pudil et al. 1994)."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Mask
from featwalk._core.checks import check_count, check_flag
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status
from featwalk.searches._moves import costs_of_flips, flipped, starting_point


@dataclass(eq=False, repr=False)
class Forward(BaseEstimator):  # type: ignore[misc]
    """Add the column that helps most, again and again; keep the cheapest subset on the way.

    Parameters
    ----------
    floating : bool, default=False
        After each step, step back for as long as that beats every earlier subset of its size.
    patience : int or None, default=3
        Stop after this many steps in a row without a new best. None goes on to the size limit.
    """

    floating: bool = False
    _: KW_ONLY
    patience: int | None = 3

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        return _step_by_step(problem, True, self.floating, self.patience)


@dataclass(eq=False, repr=False)
class Backward(BaseEstimator):  # type: ignore[misc]
    """Drop the column that is missed least, again and again; keep the cheapest subset on the way.

    Parameters
    ----------
    floating : bool, default=False
    patience : int or None, default=None
        As in `Forward`.
    """

    floating: bool = False
    _: KW_ONLY
    patience: int | None = None

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        return _step_by_step(problem, False, self.floating, self.patience)


def _step_by_step(
    problem: Problem, forward: bool, floating: bool, patience: int | None
) -> Steps[Choice]:
    check_flag("floating", floating)
    if patience is not None:
        check_count("patience", patience)
    subset, cost = yield from starting_point(problem, forward)
    least_by_size = np.full(problem.max_features + 2, np.inf)
    least_by_size[subset.sum()], n_idle = cost, 0
    while n_idle < (patience or math.inf) and len(problem.rules.movable(subset, forward)):
        share = subset.sum() / problem.max_features
        yield Status("adding" if forward else "dropping", share if forward else 1 - share**2)
        best = least_by_size.min()
        subset, cost = yield from _best_move(problem, subset, forward)
        least_by_size[subset.sum()] = min(cost, least_by_size[subset.sum()])
        while floating and len(problem.rules.movable(subset, not forward)):
            back, back_cost = yield from _best_move(problem, subset, not forward)
            if not back_cost < least_by_size[back.sum()]:
                break
            subset, cost = back, back_cost
            least_by_size[subset.sum()] = cost
        # With fewer columns, an equal cost is a gain too.
        is_gain = least_by_size.min() < best or (not forward and cost == best)
        n_idle = 0 if is_gain else n_idle + 1
    return Choice()


def _best_move(problem: Problem, subset: Mask, adding: bool) -> Steps[tuple[Mask, float]]:
    """A tie favours the earlier column: it is added first, and dropped last."""
    columns = problem.rules.movable(subset, adding)[:: 1 if adding else -1]
    costs = yield from costs_of_flips(problem, subset, columns, "add" if adding else "drop")
    return flipped(subset, columns[costs.argmin()]), costs.min()
