"""Scoring for the guided search: within its budget, and wary of gains that may be luck."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Trial

# The best of many subsets beats a fair rival by one to two standard errors on the rows that
# chose it, and by nothing on new ones.
CONVINCING = 2.0
HARMLESS_ERROR = 0.006  # Of the loss with no columns.


@dataclass(frozen=True)
class Scored:
    subset: Mask
    loss: float  # Infinite if it failed.
    cost: float
    parts: Floats
    early_score: float
    abandoned: bool

    @property
    def error(self) -> float:
        return _standard_error(self.parts)

    def lead_over(self, rival: "Scored") -> float:
        """The saving in cost, in paired standard errors."""
        if math.isinf(self.cost) or math.isinf(rival.cost):
            return -math.inf if math.isinf(self.cost) else math.inf
        return (rival.cost - self.cost) / max(self._paired_error(rival), 1e-12)

    def beats(self, rival: "Scored") -> bool:
        return self.lead_over(rival) > CONVINCING

    def can_shed_from(self, rival: "Scored") -> bool:
        """Dropping columns needs less proof, unless the rows are too few to show its harm.

        A single drop may trail by one standard error. Several must lead by one, because picking
        the worst of many flatters the rest.
        """
        bar = -1 if rival.subset.sum() - self.subset.sum() == 1 else 1
        is_precise = self._paired_error(rival) < HARMLESS_ERROR
        return self.lead_over(rival) > (bar if is_precise else CONVINCING)

    def _paired_error(self, rival: "Scored") -> float:
        comparable = len(self.parts) == len(rival.parts)
        return _standard_error(self.parts - rival.parts) if comparable else 0.0


def _standard_error(parts: Floats) -> float:
    parts = parts[np.isfinite(parts)]
    return float(parts.std(ddof=1) / math.sqrt(len(parts))) if len(parts) > 1 else 0.0


class Referee:
    """Counts trials, so that the search can keep some of ``max_evals`` for its final choice."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._left = problem.max_evals or math.inf
        self._replicate = 0
        self.ran_short = False

    def afford(self, wanted: int, reserve: int = 0) -> int:
        granted = int(max(0, min(wanted, self._left - reserve)))
        self.ran_short |= granted < wanted
        return granted

    def score(
        self, subsets: list[Mask], stage: str, *, afresh: bool = True, **how: Any
    ) -> Steps[list[Scored]]:
        """Subsets scored together share their random draws."""
        self._left -= len(subsets)
        self._replicate += afresh
        outcomes = yield [Trial(each, stage, replicate=self._replicate, **how) for each in subsets]
        scored = []
        for subset, outcome in zip(subsets, outcomes, strict=True):
            loss = float(self._problem.loss(outcome.score))
            cost = float(self._problem.penalised_loss(loss, self._problem.rules.size(subset)))
            parts = self._problem.scale.loss(outcome.parts)
            scored.append(Scored(subset, loss, cost, parts, outcome.early_score, outcome.abandoned))
        return scored

    def compare(self, subsets: list[Mask], stage: str) -> Steps[list[Scored]]:
        return self.score(subsets, stage, with_parts=True)
