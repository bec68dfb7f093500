"""From the costs along a walk to its rewards (Eq. 4) and advice (Eq. 16)."""

from collections import deque
from numbers import Real
from statistics import median

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError
from featwalk.searches._reinforced import off_policy
from featwalk.searches._reinforced.information import UTILITIES, Information
from featwalk.searches._reinforced.settings import Learning, Walking

FAILURE_COST = 2.0  # Twice as bad as having no columns.
RECENT = 200
MAX_UTILITY = 1_000_000
# The agent pays a toll for a column, in typical changes. Without one, noise decides on every
# useless column, and half of them stay.
TOLL = 0.5


def evaluations(
    subsets: list[Mask], costs: Floats, information: Information, learning: Learning
) -> Floats:
    """The paper's eval(): the score, from 0 for no columns to 1, plus relevance less redundancy."""
    weights = learning.relevance_weight, learning.redundancy_weight
    extras = [information.weighed(subset, *weights) for subset in subsets] if any(weights) else 0
    return np.asarray(1 - np.nan_to_num(costs, posinf=FAILURE_COST) + extras)


class Rewards:
    """Its methods take the subset that a walk started from, and then one for each step."""

    def __init__(self, information: Information, learning: Learning, walking: Walking) -> None:
        self._information, self._learning, self._walking = information, learning, walking
        self._changes = deque([0.01], maxlen=RECENT)
        self._first_utility: float | None = None

    @property
    def typical_change(self) -> float:
        return median(self._changes)

    def of(self, subsets: list[Mask], costs: Floats) -> Floats:
        values = evaluations(subsets, costs, self._information, self._learning)
        gains = np.diff(values)
        self._changes.extend(np.abs(gains[np.abs(gains) > 1e-8]))
        if "reward" in self._walking.printed:
            return values[1:]
        added = np.diff([np.count_nonzero(subset) for subset in subsets])
        return np.asarray(np.arcsinh(gains / self.typical_change) - TOLL * added)

    def advice(self, subsets: list[Mask], is_complete: bool) -> Floats:
        """In the rewards' units. The optimal policy is kept only if the last state's utility is 0.

        Measuring utility from the very first state keeps that last drop small.
        """
        utilities = np.array([self._utility(subset) for subset in subsets])
        if self._first_utility is None:
            self._first_utility = utilities[0]
        utilities -= self._first_utility
        if is_complete:
            utilities[-1] = 0
        unit = 1 if "reward" in self._walking.printed else self.typical_change
        weight, discount = self._walking.advice_weight / unit, self._learning.discount
        return off_policy.advice(utilities, weight, discount)

    def _utility(self, subset: Mask) -> float:
        advice = self._walking.advice
        if not callable(advice):
            return self._information.weighed(subset, *UTILITIES[str(advice)])
        utility = advice(subset.copy())
        if not isinstance(utility, Real | np.bool_) or not abs(float(utility)) <= MAX_UTILITY:
            raise InputError(
                f"advice must return a number no further than {MAX_UTILITY:,} from 0, "
                f"but returned {utility!r}."
            )
        return float(utility)
