"""Keep track of the subsets that could not be scored, and tell the user of them."""

import math
import warnings

import numpy as np

from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError
from featwalk._core.problem import Problem
from featwalk._core.trial import Outcome

# Subsets to try before a model is declared broken: the smallest, the largest and a few between.
N_PROBES = 6


class Failures:
    """The evaluations of one run on which the model raised, or whose score was NaN."""

    def __init__(self) -> None:
        self.any_succeeded = False
        self._failed: list[Outcome] = []

    def note(self, outcome: Outcome) -> None:
        """Call this for every evaluation."""
        if not math.isnan(outcome.score):
            self.any_succeeded = True
        elif not outcome.abandoned:  # A fit that the deadline cut off has not failed.
            self._failed.append(outcome)

    def raise_if_all_failed(self) -> None:
        """Raise the model's own first error if there is one, since it names the cause best."""
        if self.any_succeeded or not self._failed:
            return
        for outcome in self._failed:
            if outcome.failure:
                raise outcome.failure
        raise InputError(
            "No subset could be scored: every score was NaN. The metric may be undefined on some "
            "fold, as AUC is on one without positives. Use fewer folds (cv) or another scoring."
        )

    def warn(self, n_evals: int) -> None:
        """Give one warning for all the failures among the run's ``n_evals`` evaluations."""
        if not self._failed:
            return
        first_error = self._failed[0].failure
        cause = repr(first_error) if first_error else "a NaN score"
        warnings.warn(
            f"{len(self._failed)} of {n_evals} subsets could not be scored and were passed over. "
            f"The first gave {cause}",
            stacklevel=2,
        )


def probe_subsets(problem: Problem) -> list[Mask]:
    """Random allowed subsets, from the smallest size to the largest.

    A search's first subsets are often alike, such as every single column. A model that fails on
    all of those may still work on others.
    """
    rng = np.random.default_rng(0)
    sizes = np.geomspace(problem.min_features, problem.max_features, N_PROBES).round()
    return [problem.top(rng.random(len(problem.candidates)), int(size)) for size in sizes]
