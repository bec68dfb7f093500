"""Turn the losses along a walk into its rewards (Eq. 4) and its advice (Eq. 16)."""

from collections import deque
from numbers import Real
from statistics import median
from typing import NamedTuple

import numpy as np

from featwalk.extend import InputError, Problem, Scored
from featwalk.extend.typing import Floats, Mask, Steps
from featwalk.searches._agents import off_policy
from featwalk.searches._agents.information import UTILITIES, Information
from featwalk.searches._agents.settings import LearningSettings, TraverseSettings
from featwalk.searches._moves import evaluate_losses, flipped

# The null model's loss. It stands for a subset that is too small to be scored.
NULL_LOSS = 1.0


class Path(NamedTuple):
    """The subset that some steps started from, and then the subset after each of them."""

    subsets: list[Mask]
    losses: Floats
    penalised_losses: Floats
    is_allowed: Mask  # A walk that starts from no columns passes through too small subsets.

    def at(self, place: int) -> Scored:
        return Scored(self.subsets[place], self.losses[place], self.penalised_losses[place])

    def best_or(self, best: Scored) -> Scored:
        """The best of the allowed subsets, if it beats ``best``; otherwise ``best``."""
        losses = np.where(self.is_allowed, self.penalised_losses, np.inf)
        sizes = [np.count_nonzero(subset) for subset in self.subsets]
        place = int(np.lexsort((sizes, losses))[0])
        return self.at(place) if self.is_allowed[place] and self.at(place).beats(best) else best

    def last_below(self, penalised_loss: float) -> Scored | None:
        """The last allowed subset whose penalised loss is at most this."""
        places = np.flatnonzero(self.is_allowed & (self.penalised_losses <= penalised_loss))
        return self.at(places[-1]) if len(places) else None


def no_columns(problem: Problem) -> Scored:
    return Scored(np.zeros_like(problem.candidates), NULL_LOSS, NULL_LOSS)


def evaluate_path(problem: Problem, start: Scored, after_steps: list[Mask]) -> Steps[Path]:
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
    subsets: list[Mask], losses: Floats, information: Information, settings: LearningSettings
) -> Floats:
    """The paper's eval() of each subset: its score, plus its relevance, less its redundancy.

    The score is 0 for the null model and 1 for a perfect one. The masks are of columns, not units.
    """
    values = 1 - np.nan_to_num(losses, posinf=FAILURE_LOSS)
    if settings.relevance_weight or settings.redundancy_weight:
        values += [
            information.utility(subset, settings.relevance_weight, settings.redundancy_weight)
            for subset in subsets
        ]
    return np.asarray(values)


class Rewards:
    """The single agent's rewards, in units of the typical change that a step makes to eval().

    Subsets are masks of units, as a search sees them.
    """

    def __init__(
        self, problem: Problem, information: Information, settings: TraverseSettings
    ) -> None:
        self._problem = problem
        self._information = information
        self._settings = settings
        self._recent_changes = deque([INITIAL_CHANGE], maxlen=N_RECENT_CHANGES)
        self._first_utility: float | None = None

    @property
    def typical_change(self) -> float:
        """The median size of the recent changes in eval()."""
        return median(self._recent_changes)

    def evaluations(self, subsets: list[Mask], losses: Floats) -> Floats:
        """The paper's eval() of each subset."""
        masks = [self._problem.columns(subset) for subset in subsets]
        return evaluations(masks, losses, self._information, self._settings)

    def of(self, path: Path) -> Floats:
        """Each step's reward. Eq. 4, repaired: the change in eval(), less a penalty for size.

        As printed the reward is the whole of eval(), which hides a single column's effect.
        This also updates the typical change.
        """
        is_printed = self._settings.is_printed("reward")
        values = self.evaluations(
            path.subsets, path.losses if is_printed else path.penalised_losses
        )
        changes = np.diff(values)
        magnitudes = np.abs(changes)
        self._recent_changes.extend(magnitudes[magnitudes > MIN_CHANGE])
        if is_printed:
            return values[1:]
        n_added = np.diff([np.count_nonzero(self._problem.columns(each)) for each in path.subsets])
        # asinh squashes the few large changes, which would drown the small ones.
        return np.asarray(np.arcsinh(changes / self.typical_change) - COLUMN_PENALTY * n_added)

    def advice(
        self, subsets: list[Mask], columns: list[int | None], n_steps_taken: int
    ) -> Floats | None:
        """What Eq. 16 adds to each step's reward, or None if there is no advice, or no longer.

        A state is one of the ``subsets`` with the column that is decided next, or with None at the
        end of a walk. The first state is the one after ``n_steps_taken`` steps of the run.
        """
        settings = self._settings
        n_advised = settings.advice_steps - n_steps_taken
        if settings.advice is None or n_advised <= 0:
            return None
        if settings.is_printed("advice"):
            utilities = np.array(list(map(self._expected_utility, subsets, columns)))
        else:
            utilities = self._potentials(subsets, is_complete=columns[-1] is None)
        reward_scale = 1 if settings.is_printed("reward") else self.typical_change
        advice = off_policy.advice(
            utilities, weight=settings.advice_weight / reward_scale, discount=settings.discount
        )
        if settings.is_printed("advice"):
            advice[n_advised:] = 0
        return advice

    def _expected_utility(self, subset: Mask, column: int | None) -> float:
        """U(s) as printed: the mean of U(s, a), the utility of the subset that an action gives.

        The paper does not say by which chances. Equal ones keep U(s) fixed, as its proof needs.
        """
        if column is None:
            return self._utility(subset)
        return (self._utility(subset) + self._utility(flipped(subset, column))) / 2

    def _potentials(self, subsets: list[Mask], is_complete: bool) -> Floats:
        """U(s), repaired: the utility of the subset itself, and 0 at the end of a walk.

        Only with that 0 is the optimal policy kept. Utilities are measured from that of the run's
        first state, which keeps the last drop small.
        """
        utilities = np.array([self._utility(subset) for subset in subsets])
        if self._first_utility is None:
            self._first_utility = utilities[0]
        utilities -= self._first_utility
        if is_complete:
            utilities[-1] = 0
        return utilities

    def _utility(self, units: Mask) -> float:
        """A built-in utility, or the user's function with its answer checked."""
        subset = self._problem.columns(units)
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
