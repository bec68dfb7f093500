"""Best-first search, as Weka runs it."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.checks import check_count, check_option
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status
from featwalk.searches._moves import evaluate_flips, flipped, starting_point
from featwalk.searches._requests import ScoredSubset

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
        check_option("direction", self.direction, DIRECTIONS)
        check_count("patience", self.patience)
        best = yield from starting_point(problem, forward=self.direction != "backward")
        queue = [best]
        n_without_gain = 0
        while queue and n_without_gain < self.patience:
            yield Status("expanding", n_without_gain / self.patience)
            parent = queue.pop(0).subset
            n_without_gain += 1
            for adding in DIRECTIONS[self.direction]:
                columns = problem.rules.movable(parent, adding)
                losses = yield from evaluate_flips(problem, parent, columns, "expand")

                # A wide table has many children, so a mask is made only for those that matter.
                for place in np.flatnonzero(losses <= best.penalised_loss):
                    child = ScoredSubset(flipped(parent, columns[place]), losses[place])
                    if _is_new_best(child, best, adding):
                        best = child
                        n_without_gain = 0
                for place in np.argsort(losses, kind="stable")[: self.patience]:
                    queue.append(ScoredSubset(flipped(parent, columns[place]), losses[place]))
                queue.sort(key=lambda queued: queued.penalised_loss)
                del queue[self.patience :]
        return Choice(best.subset if best.subset.any() else None)


def _is_new_best(child: ScoredSubset, best: ScoredSubset, adding: bool) -> bool:
    """An added column must bring a clear gain. For a dropped one, a tie may be enough."""
    if adding:
        return child.penalised_loss < best.penalised_loss - MIN_GAIN_TO_ADD
    return child.beats(best)
