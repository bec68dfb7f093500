"""Score subsets within the budget, and tell a real gain from luck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem, Scale
from featwalk._core.protocols import Steps
from featwalk._core.trial import PROXY, ImportanceRequest, Outcome, Trial

ADVISOR_SCALE = Scale(null=0.0, perfect=1.0)


@dataclass(frozen=True)
class Scored:
    """A subset with its loss, as a share of the null model's. One that failed has infinite loss."""

    subset: Mask
    loss: float
    penalised_loss: float
    part_losses: Floats  # (part,) As ``Outcome.parts``. Empty unless they were asked for.
    early_score: float = np.nan
    abandoned: bool = False

    @property
    def error(self) -> float:
        """The standard error of the loss."""
        return _standard_error(self.part_losses)

    def paired_error(self, other: "Scored") -> float:
        """The standard error of the difference of the two losses."""
        if len(self.part_losses) != len(other.part_losses):
            return 0.0
        return _standard_error(self.part_losses - other.part_losses)

    def lead_over(self, other: "Scored") -> float:
        """The saving in penalised loss, in paired standard errors."""
        if math.isinf(self.penalised_loss):
            return -math.inf
        saving = other.penalised_loss - self.penalised_loss
        return saving / max(self.paired_error(other), 1e-12)


def best_of(scored: Sequence[Scored]) -> Scored:
    """Ties go to the first."""
    return min(scored, key=lambda each: each.penalised_loss)


def _standard_error(values: Floats) -> float:
    values = values[np.isfinite(values)]
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0


class BudgetedScorer:
    """Counts evaluations, so that each stage can leave some of ``max_evals`` for the later ones.

    Subsets that are scored together share their random draws, which pairs their comparison.
    """

    def __init__(self, problem: Problem) -> None:
        self.ran_short = False  # Whether a stage got fewer evaluations than it wanted.
        self._problem = problem
        self._n_left = problem.max_evals or math.inf
        self._replicate = 0

    def afford(self, wanted: int, reserve: int = 0) -> int:
        """How many of the ``wanted`` evaluations there are, if ``reserve`` are to be left."""
        granted = int(max(0, min(wanted, self._n_left - reserve)))
        self.ran_short |= granted < wanted
        return granted

    def can_afford(self, wanted: int, reserve: int = 0) -> bool:
        return self.afford(wanted, reserve) == wanted

    def charge(self, n_evals: int) -> None:
        """Count work of the user's model that is no trial."""
        self._n_left -= n_evals

    def score(
        self,
        subsets: list[Mask],
        stage: str,
        *,
        effort: float = 1.0,
        cutoff: float | None = None,
        with_parts: bool = False,
        same_draws: bool = False,
    ) -> Steps[list[Scored]]:
        """By the objective. ``same_draws`` reuses the random draws of the call before."""
        self.charge(len(subsets))
        self._replicate += not same_draws
        # The objective's own model is the same in every full fit, so the cache can answer.
        is_repeatable = self._problem.advising.own_model and effort == 1
        replicate = 0 if is_repeatable else self._replicate
        outcomes = yield [
            Trial(subset, stage, effort, replicate, cutoff, with_parts) for subset in subsets
        ]
        return self._scored(subsets, outcomes, self._problem.scale)

    def compare(self, subsets: list[Mask], stage: str) -> Steps[list[Scored]]:
        """By the objective at full effort, with standard errors."""
        return self.score(subsets, stage, with_parts=True)

    def compare_sizes(self, whole: Mask, smaller: Mask) -> Steps[list[Scored]]:
        """As `compare`, but for the forest by its default score, which favours no noise column."""
        advising = self._problem.advising
        if advising.forest_is_objective and advising.proxy_stands_in:
            return self.score_by_proxy([whole, smaller], effort=1.0)
        return self.compare([whole, smaller], "prune")

    def score_by_proxy(self, subsets: list[Mask], effort: float) -> Steps[list[Scored]]:
        """With standard errors. This uses none of the budget, and takes subsets of any size."""
        self._replicate += 1
        outcomes = yield [
            ImportanceRequest(subset, PROXY, effort, self._replicate) for subset in subsets
        ]
        return self._scored(subsets, outcomes, ADVISOR_SCALE)

    def score_cheaply(
        self, subsets: list[Mask], stage: str, effort: float, with_parts: bool = False
    ) -> Steps[list[Scored]]:
        """By the proxy if that stands in for the objective, and otherwise by the objective."""
        if self._problem.advising.proxy_stands_in:
            return self.score_by_proxy(subsets, effort)
        return self.score(subsets, stage, effort=effort, with_parts=with_parts)

    def afford_cheaply(self, wanted: int, reserve: int = 0) -> int:
        """`afford` for `score_cheaply`."""
        if self._problem.advising.proxy_stands_in:
            return wanted if self.can_afford(reserve) else 0
        return self.afford(wanted, reserve)

    def _scored(self, subsets: list[Mask], outcomes: list[Outcome], scale: Scale) -> list[Scored]:
        scored = []
        for subset, outcome in zip(subsets, outcomes, strict=True):
            loss = math.inf if math.isnan(outcome.score) else float(scale.loss(outcome.score))
            size = self._problem.rules.size(subset)
            scored.append(
                Scored(
                    subset=subset,
                    loss=loss,
                    penalised_loss=float(self._problem.penalised_loss(loss, size)),
                    part_losses=scale.loss(outcome.parts),
                    early_score=outcome.early_score,
                    abandoned=outcome.abandoned,
                )
            )
        return scored
