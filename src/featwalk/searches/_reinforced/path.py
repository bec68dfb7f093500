"""The subsets that a walk passes through, with their losses."""

from typing import NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk.searches._requests import ScoredSubset, evaluate_losses

# The null model's loss. It stands for a subset that is too small to be scored.
NULL_LOSS = 1.0


class Path(NamedTuple):
    """The subset that some steps started from, and then the subset after each of them."""

    subsets: list[Mask]
    losses: Floats
    penalised_losses: Floats
    is_allowed: Mask  # A walk that starts from no columns passes through too small subsets.

    def at(self, place: int) -> ScoredSubset:
        return ScoredSubset(self.subsets[place], self.penalised_losses[place], self.losses[place])

    def best_or(self, best: ScoredSubset) -> ScoredSubset:
        """The best of the allowed subsets, if it beats ``best``; otherwise ``best``."""
        losses = np.where(self.is_allowed, self.penalised_losses, np.inf)
        sizes = [np.count_nonzero(subset) for subset in self.subsets]
        place = int(np.lexsort((sizes, losses))[0])
        return self.at(place) if self.is_allowed[place] and self.at(place).beats(best) else best

    def last_below(self, penalised_loss: float) -> ScoredSubset | None:
        """The last allowed subset whose penalised loss is at most this."""
        places = np.flatnonzero(self.is_allowed & (self.penalised_losses <= penalised_loss))
        return self.at(places[-1]) if len(places) else None


def no_columns(problem: Problem) -> ScoredSubset:
    return ScoredSubset(np.zeros_like(problem.candidates), NULL_LOSS, NULL_LOSS)


def evaluate_path(problem: Problem, start: ScoredSubset, after_steps: list[Mask]) -> Steps[Path]:
    """Score the subsets that steps changed. Any other step keeps the loss of the one before."""
    subsets = [start.subset, *after_steps]
    is_allowed = np.array([problem.allows(subset) for subset in subsets])
    is_changed = [
        place > 0 and subsets[place] is not subsets[place - 1] for place in range(len(subsets))
    ]
    to_score = np.flatnonzero(is_allowed & is_changed)

    losses = np.full(len(subsets), NULL_LOSS)
    penalised_losses = losses.copy()
    losses[0] = start.loss
    penalised_losses[0] = start.penalised_loss
    if len(to_score):
        scored = yield from evaluate_losses(problem, [subsets[i] for i in to_score], "walk")
        losses[to_score], penalised_losses[to_score] = scored
    for place in range(1, len(subsets)):
        if not is_changed[place]:
            losses[place] = losses[place - 1]
            penalised_losses[place] = penalised_losses[place - 1]
    return Path(subsets, losses, penalised_losses, is_allowed)
