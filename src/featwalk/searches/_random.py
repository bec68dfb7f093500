"""The control: subsets drawn at random."""

from dataclasses import dataclass
from itertools import count

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Mask
from featwalk._core.checks import check_count
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status, Trial

BATCH = 20
DEFAULT_DRAWS = 200


@dataclass(eq=False, repr=False)
class Random(BaseEstimator):  # type: ignore[misc]
    """Draw a size, then that many columns, both uniformly; keep the cheapest subset.

    Parameters
    ----------
    n_draws : int or None, default=None
        None draws until ``max_evals`` is spent, or 200 times if there is no such limit.
    """

    n_draws: int | None = None

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        if self.n_draws is not None:
            check_count("n_draws", self.n_draws)
        limit = self.n_draws or (None if problem.max_evals else DEFAULT_DRAWS)
        for drawn in count(0, BATCH):
            n_now = BATCH if limit is None else min(BATCH, limit - drawn)
            if n_now <= 0:
                break
            yield Status("random", min(1, drawn / (limit or problem.max_evals or 1)))
            yield [Trial(random_subset(problem, rng), "random") for _ in range(n_now)]
        return Choice()


def random_subset(problem: Problem, rng: np.random.Generator) -> Mask:
    size = rng.integers(problem.min_features, problem.max_features + 1)
    return problem.top(rng.random(len(problem.candidates)), int(size))
