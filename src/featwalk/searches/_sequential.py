"""Sequential searches: forward and backward, plain or floating (Pudil et al. 1994); best-first."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk.extend import Choice, Problem, Scored, Status, validate_parameter
from featwalk.extend.typing import Mask, Steps
from featwalk.searches._moves import best_flip, evaluate_flips, flipped, starting_point


@dataclass(eq=False, repr=False)
class Forward(BaseEstimator):  # type: ignore[misc]
    """Add the column that helps most, again and again, and keep the best subset on the way.

    Parameters
    ----------
    floating : bool, default=False
        After each step, drop columns for as long as that beats every earlier subset of its size.
    patience : int or None, default=3
        Stop after this many steps in a row without a new best. None goes on to the size limit.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from featwalk import SubsetSelector
    >>> from featwalk.searches import Forward
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> search = Forward(floating=True)
    >>> selector = SubsetSelector(LinearRegression(), search=search, max_features=2, random_state=0)
    >>> selector.fit(X, y).get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    floating: bool = False
    _: KW_ONLY
    patience: int | None = 3

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        return _search(problem, forward=True, floating=self.floating, patience=self.patience)


@dataclass(eq=False, repr=False)
class Backward(BaseEstimator):  # type: ignore[misc]
    """Drop the column that is missed least, again and again, and keep the best subset on the way.

    Parameters
    ----------
    floating : bool, default=False
        After each step, add columns for as long as that beats every earlier subset of its size.
    patience : int or None, default=None
        Stop after this many steps in a row without a new best. None goes on to the size limit.
    """

    floating: bool = False
    _: KW_ONLY
    patience: int | None = None

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        return _search(problem, forward=False, floating=self.floating, patience=self.patience)


def _search(
    problem: Problem, *, forward: bool, floating: bool, patience: int | None
) -> Steps[Choice]:
    """Take the best step in one direction, until none is left or the patience runs out."""
    validate_parameter("floating", floating, bool)
    if patience is not None:
        validate_parameter("patience", patience, int, low=1)
    current = yield from starting_point(problem, forward)
    # The lowest penalised loss so far, for each number of units.
    best_by_size = np.full(problem.max_features + 2, np.inf)
    best_by_size[current.subset.sum()] = current.penalised_loss
    n_without_gain = 0
    while n_without_gain < (patience or math.inf) and _can_move(problem, current.subset, forward):
        yield _progress(problem, current.subset, forward)
        earlier_best = best_by_size.min()

        current = yield from _best_move(problem, current.subset, adding=forward)
        size = current.subset.sum()
        best_by_size[size] = min(current.penalised_loss, best_by_size[size])

        while floating and _can_move(problem, current.subset, adding=not forward):
            step_back = yield from _best_move(problem, current.subset, adding=not forward)
            size = step_back.subset.sum()
            if not step_back.penalised_loss < best_by_size[size]:
                break
            current = step_back
            best_by_size[size] = current.penalised_loss

        ties_with_fewer = not forward and current.penalised_loss == earlier_best
        if best_by_size.min() < earlier_best or ties_with_fewer:
            n_without_gain = 0
        else:
            n_without_gain += 1
    return Choice()


def _can_move(problem: Problem, subset: Mask, adding: bool) -> bool:
    return len(problem.movable(subset, adding)) > 0


def _progress(problem: Problem, subset: Mask, forward: bool) -> Status:
    share = subset.sum() / problem.max_features
    if forward:
        return Status("adding", share)
    # A step back scores a subset for each unit left, so the work left falls with the square.
    return Status("dropping", 1 - share**2)


def _best_move(problem: Problem, subset: Mask, adding: bool) -> Steps[Scored]:
    """The best subset with one unit more, or one fewer.

    A tie favours the earlier column: it is added first, and dropped last.
    """
    columns = problem.movable(subset, adding)
    if not adding:
        columns = columns[::-1]
    return best_flip(problem, subset, columns, "add" if adding else "drop")


# An added column makes a new best only if it lowers the penalised loss by more. It is Weka's value.
MIN_GAIN_TO_ADD = 1e-5
# The moves that each direction tries, in order: True adds a column, and False drops one.
DIRECTIONS = {
    "forward": (True,),
    "backward": (False,),
    "both": (True, False),
}


@dataclass(eq=False, repr=False)
class BestFirst(BaseEstimator):  # type: ignore[misc]
    """Expand the best subset in a queue, again and again, so that a dead end can be left.

    To expand a subset is to score every subset that is one column away, and to queue the best.

    Parameters
    ----------
    direction : {"forward", "backward", "both"}, default="forward"
        Add columns from none, drop them from all, or start from none and try both.
    patience : int, default=5
        Stop after this many expansions in a row without a new best. As in Weka, it is also the
        length of the queue, and one subset may be queued twice.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featwalk import SubsetSelector
    >>> from featwalk.searches import BestFirst
    >>> X, y = load_iris(return_X_y=True)
    >>> SubsetSelector("cfs", search=BestFirst("both")).fit(X, y).get_support(indices=True)
    array([2, 3])
    """

    direction: str = "forward"
    _: KW_ONLY
    patience: int = 5

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        validate_parameter("direction", self.direction, DIRECTIONS)
        validate_parameter("patience", self.patience, int, low=1)
        best = yield from starting_point(problem, forward=self.direction != "backward")
        queue = [best]
        n_without_gain = 0
        while queue and n_without_gain < self.patience:
            yield Status("expanding", n_without_gain / self.patience)
            parent = queue.pop(0).subset
            n_without_gain += 1
            for adding in DIRECTIONS[self.direction]:
                columns = problem.movable(parent, adding)
                losses, penalised = yield from evaluate_flips(problem, parent, columns, "expand")

                # A wide table has many children, so a mask is made only for those that matter.
                for place in np.flatnonzero(penalised <= best.penalised_loss):
                    child = Scored(flipped(parent, columns[place]), losses[place], penalised[place])
                    if _is_new_best(child, best, adding):
                        best = child
                        n_without_gain = 0
                for place in np.argsort(penalised, kind="stable")[: self.patience]:
                    child = Scored(flipped(parent, columns[place]), losses[place], penalised[place])
                    queue.append(child)
                queue.sort()
                del queue[self.patience :]
        return Choice(best.subset if best.subset.any() else None)


def _is_new_best(child: Scored, best: Scored, adding: bool) -> bool:
    """An added column must bring a clear gain. For a dropped one, a tie may be enough."""
    if adding:
        return child.penalised_loss < best.penalised_loss - MIN_GAIN_TO_ADD
    return child.beats(best)
