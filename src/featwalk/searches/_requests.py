"""Ask the engine for the penalised loss of subsets, or for the importance of their units.

These are generators, to be called with ``yield from`` inside a search.
"""

from typing import NamedTuple

import numpy as np

from featwalk._utils.arrays import Floats, Mask
from featwalk.extend._problem import Problem
from featwalk.extend._protocols import Steps
from featwalk.extend._trial import ImportanceRequest, Trial


class ScoredSubset(NamedTuple):
    """A subset and its penalised loss, which is infinite if it could not be scored."""

    subset: Mask
    penalised_loss: float
    loss: float = np.nan  # Without the penalty, where a search has kept it.

    def beats(self, other: "ScoredSubset") -> bool:
        """Whether its penalised loss is lower, or equal with fewer units."""
        if self.penalised_loss == other.penalised_loss:
            return bool(self.subset.sum() < other.subset.sum())
        return bool(self.penalised_loss < other.penalised_loss)


def evaluate_losses(
    problem: Problem, subsets: list[Mask], stage: str
) -> Steps[tuple[Floats, Floats]]:
    """Have the subsets scored as one batch. Return their losses, and their penalised losses.

    Those of a subset that failed are infinite. ``stage`` names these trials in the history.
    """
    outcomes = yield [Trial(subset, stage) for subset in subsets]
    losses = problem.loss([outcome.score for outcome in outcomes])
    sizes = [problem.rules.size(subset) for subset in subsets]
    return losses, np.asarray(problem.penalised_loss(losses, sizes))


def evaluate(problem: Problem, subsets: list[Mask], stage: str) -> Steps[Floats]:
    """The penalised losses alone, of `evaluate_losses`."""
    _, penalised_losses = yield from evaluate_losses(problem, subsets, stage)
    return penalised_losses


def evaluate_one(problem: Problem, subset: Mask, stage: str) -> Steps[ScoredSubset]:
    """`evaluate_losses` for a single subset."""
    (loss,), (penalised_loss,) = yield from evaluate_losses(problem, [subset], stage)
    return ScoredSubset(subset, penalised_loss, loss)


def importances_in(subset: Mask) -> Steps[Floats]:
    """The advisor's importance of each unit in the subset, and minus infinity for the others."""
    (outcome,) = yield [ImportanceRequest(subset)]
    importances = np.full(len(subset), -np.inf)
    importances[subset] = outcome.importances
    return importances
