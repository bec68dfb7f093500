"""Turn the penalised losses along an episode into its rewards (Eq. 4) and its advice (Eq. 16).

The masks here are of columns, not of units.
"""

from collections import deque
from numbers import Real
from statistics import median

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError
from featwalk.searches._reinforced import off_policy
from featwalk.searches._reinforced.information import UTILITIES, Information
from featwalk.searches._reinforced.settings import LearningSettings, TraverseSettings

# The loss of a subset that could not be scored: twice the null model's.
FAILURE_LOSS = 2.0
# The typical change is the median of this many recent ones, so that it follows the search.
N_RECENT_CHANGES = 200
# Stands in for the recent changes before there are any: 1% of the null model's loss.
INITIAL_CHANGE = 0.01
# A smaller change is rounding error, or a step that left the subset alone. It is not counted.
MIN_CHANGE = 1e-8
# Taken off the reward for each added column, and given back for a dropped one, in typical changes.
# Without it, noise decides on every useless column, and half of them stay.
COLUMN_PENALTY = 0.5
# The furthest from 0 that a user's utility may be, so that the float32 network cannot overflow.
MAX_UTILITY = 1_000_000


def evaluations(
    subsets: list[Mask],
    penalised_losses: Floats,
    information: Information,
    settings: LearningSettings,
) -> Floats:
    """The paper's eval() of each subset: its score, plus its relevance, less its redundancy.

    The score is 0 for the null model and 1 for a perfect one.
    """
    values = 1 - np.nan_to_num(penalised_losses, posinf=FAILURE_LOSS)
    if settings.relevance_weight or settings.redundancy_weight:
        values += [
            information.utility(subset, settings.relevance_weight, settings.redundancy_weight)
            for subset in subsets
        ]
    return np.asarray(values)


class Rewards:
    """The single agent's rewards, in units of the typical change that a step makes to eval().

    The methods take the subset that an episode started from and then one for each step, and return
    a number for each step.
    """

    def __init__(self, information: Information, settings: TraverseSettings) -> None:
        self._information = information
        self._settings = settings
        self._recent_changes = deque([INITIAL_CHANGE], maxlen=N_RECENT_CHANGES)
        self._first_utility: float | None = None

    @property
    def typical_change(self) -> float:
        """The median size of the recent changes in eval()."""
        return median(self._recent_changes)

    def of(self, subsets: list[Mask], penalised_losses: Floats) -> Floats:
        """Eq. 4, repaired: the change in eval(), less a penalty for each added column.

        As printed the reward is the whole of eval(), which hides a single column's effect.
        This also updates the typical change.
        """
        values = evaluations(subsets, penalised_losses, self._information, self._settings)
        changes = np.diff(values)
        magnitudes = np.abs(changes)
        self._recent_changes.extend(magnitudes[magnitudes > MIN_CHANGE])
        if self._settings.is_printed("reward"):
            return values[1:]
        n_added = np.diff([np.count_nonzero(subset) for subset in subsets])
        # asinh squashes the few large changes, which would drown the small ones.
        return np.asarray(np.arcsinh(changes / self.typical_change) - COLUMN_PENALTY * n_added)

    def advice(self, subsets: list[Mask], is_complete: bool) -> Floats:
        """What Eq. 16 adds to each reward, in the rewards' units.

        The optimal policy is kept only if the utility of a complete episode's last state is 0.
        Utilities are measured from that of the run's first state, which keeps that last drop small.
        """
        settings = self._settings
        utilities = np.array([self._utility(subset) for subset in subsets])
        if self._first_utility is None:
            self._first_utility = utilities[0]
        utilities -= self._first_utility
        if is_complete:
            utilities[-1] = 0
        reward_scale = 1 if settings.is_printed("reward") else self.typical_change
        return off_policy.advice(
            utilities, weight=settings.advice_weight / reward_scale, discount=settings.discount
        )

    def _utility(self, subset: Mask) -> float:
        """U(s) of Eq. 16: a built-in utility, or the user's function with its answer checked."""
        advice = self._settings.advice
        if not callable(advice):
            relevance_weight, redundancy_weight = UTILITIES[str(advice)]
            return self._information.utility(subset, relevance_weight, redundancy_weight)
        utility = advice(subset.copy())
        # Written with "not", so that NaN fails too.
        if not isinstance(utility, Real | np.bool_) or not abs(float(utility)) <= MAX_UTILITY:
            raise InputError(
                f"advice must return a number no further than {MAX_UTILITY:,} from 0, "
                f"but returned {utility!r}."
            )
        return float(utility)
