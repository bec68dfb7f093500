"""Ask the engine for the penalised loss of subsets, or for the importance of their units.

These are generators, to be called with ``yield from`` inside a search.
"""

from typing import NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import ImportanceRequest, Trial


class ScoredSubset(NamedTuple):
    """A subset and its penalised loss, which is infinite if it could not be scored."""

    subset: Mask
    penalised_loss: float

    def beats(self, other: "ScoredSubset") -> bool:
        """Whether its penalised loss is lower, or equal with fewer units."""
        if self.penalised_loss == other.penalised_loss:
            return bool(self.subset.sum() < other.subset.sum())
        return bool(self.penalised_loss < other.penalised_loss)


def evaluate(problem: Problem, subsets: list[Mask], stage: str) -> Steps[Floats]:
    """Have the subsets scored as one batch, and return their penalised losses.

    That of a subset that failed is infinite. ``stage`` names these trials in the history.
    """
    outcomes = yield [Trial(subset, stage) for subset in subsets]
    losses = problem.loss([outcome.score for outcome in outcomes])
    sizes = [problem.rules.size(subset) for subset in subsets]
    return np.asarray(problem.penalised_loss(losses, sizes))


def evaluate_one(problem: Problem, subset: Mask, stage: str) -> Steps[ScoredSubset]:
    """`evaluate` for a single subset."""
    (penalised_loss,) = yield from evaluate(problem, [subset], stage)
    return ScoredSubset(subset, penalised_loss)


def importances_in(subset: Mask) -> Steps[Floats]:
    """The advisor's importance of each unit in the subset, and minus infinity for the others."""
    (outcome,) = yield [ImportanceRequest(subset)]
    importances = np.full(len(subset), -np.inf)
    importances[subset] = outcome.importances
    return importances
