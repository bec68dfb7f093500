"""Ask for the cost of subsets."""

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Trial


def costs_of(problem: Problem, subsets: list[Mask], stage: str) -> Steps[Floats]:
    """Infinite for a subset that failed."""
    outcomes = yield [Trial(subset, stage) for subset in subsets]
    losses = problem.loss([outcome.score for outcome in outcomes])
    return np.asarray(problem.cost(losses, [np.count_nonzero(subset) for subset in subsets]))
