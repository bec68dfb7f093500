"""Ask for the cost of subsets, and the importance of their units."""

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import ImportanceRequest, Trial


def costs_of(problem: Problem, subsets: list[Mask], stage: str) -> Steps[Floats]:
    """Infinite for a subset that failed."""
    outcomes = yield [Trial(subset, stage) for subset in subsets]
    losses = problem.loss([outcome.score for outcome in outcomes])
    return np.asarray(problem.penalised_loss(losses, list(map(problem.rules.size, subsets))))


def importances_in(subset: Mask) -> Steps[Floats]:
    """The advisor's, with minus infinity outside the subset."""
    (advice,) = yield [ImportanceRequest(subset)]
    importances = np.full(len(subset), -np.inf)
    importances[subset] = advice.importances
    return importances
