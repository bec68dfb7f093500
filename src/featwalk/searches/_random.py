"""The baseline among searches: subsets drawn at random."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Mask
from featwalk._core.checks import check_count
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status, Trial

# Subsets scored together. Progress is reported between batches.
BATCH_SIZE = 20
# The draws when neither n_draws nor max_evals sets a limit.
DEFAULT_DRAWS = 200


@dataclass(eq=False, repr=False)
class Random(BaseEstimator):  # type: ignore[misc]
    """Score random subsets, and keep the one with the lowest penalised loss.

    A size is drawn, and then that many columns, both uniformly. It is the baseline that any other
    search should beat with as many evaluations.

    Parameters
    ----------
    n_draws : int or None, default=None
        The subsets to draw. None draws until the selector's ``max_evals`` is spent, or 200 times if
        there is no such limit.
    """

    n_draws: int | None = None

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        max_draws: float
        if self.n_draws is not None:
            check_count("n_draws", self.n_draws)
            max_draws = self.n_draws
        elif problem.max_evals:
            max_draws = math.inf  # A repeated subset is free, so the engine decides when to stop.
        else:
            max_draws = DEFAULT_DRAWS
        expected_draws = self.n_draws or problem.max_evals or DEFAULT_DRAWS

        n_drawn = 0
        while n_drawn < max_draws:
            yield Status("random", min(1, n_drawn / expected_draws))
            batch_size = int(min(BATCH_SIZE, max_draws - n_drawn))
            yield [Trial(random_subset(problem, rng), "random") for _ in range(batch_size)]
            n_drawn += batch_size
        return Choice()


def random_subset(problem: Problem, rng: np.random.Generator) -> Mask:
    """Draw an allowed size, and then an allowed subset of about that size."""
    size = rng.integers(problem.min_features, problem.max_features + 1)
    return problem.top(rng.random(len(problem.candidates)), int(size))
