"""Score subsets within the budget."""

import math

from featwalk._utils.arrays import Mask
from featwalk.extend._problem import Problem, Scale
from featwalk.extend._protocols import Steps
from featwalk.extend._scored import Scored
from featwalk.extend._trial import PROXY, ImportanceRequest, Outcome, Trial

ADVISOR_SCALE = Scale(null=0.0, perfect=1.0)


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
        pairs = zip(subsets, outcomes, strict=True)
        return [Scored.of(self._problem, subset, outcome, scale) for subset, outcome in pairs]
