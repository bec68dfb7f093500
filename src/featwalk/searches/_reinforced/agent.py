"""The paper's single agent, which visits the columns in turn and selects or deselects each."""

from collections import deque
from statistics import median

import numpy as np
from scipy.stats import rankdata

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk.searches._moves import flipped
from featwalk.searches._reinforced import off_policy
from featwalk.searches._reinforced.episode import Episode, Observation, Step
from featwalk.searches._reinforced.learner import Learner
from featwalk.searches._reinforced.settings import RANDOM_EPSILON, TraverseSettings
from featwalk.searches._reinforced.states import STATES

# The softmax's logit at the typical gap. The target policy is then 90% sure.
TYPICAL_LOGIT = 2.2
# The typical gap is the median of this many recent steps, so that it follows the learning.
N_RECENT_GAPS = 200
# Stands in for the recent gaps before there are any. An untrained network's are about as small.
INITIAL_GAP = 1e-3
# A floor under the typical gap, so that the softmax's temperature is never zero.
MIN_TYPICAL_GAP = 1e-9
# The spread of the gaps assumed for columns not yet visited. It only breaks their ties.
TIE_BREAK_SPREAD = 1e-6
# Priorities in a swap at a size limit. A squashed gap adds -1 to 1, so the tiers never overlap.
SELECTED_PRIORITY = 3
DECIDED_PRIORITY = 9


class TraverseAgent:
    """Acts by the behaviour policy (Eq. 9), and weighs its steps by the target policy (Eq. 8).

    Under constraints, a "column" here is a unit. ``relevances`` has an entry for each.
    """

    def __init__(
        self,
        problem: Problem,
        settings: TraverseSettings,
        relevances: Floats,
        rng: np.random.Generator,
    ) -> None:
        n_columns = len(relevances)
        self._problem = problem
        self._settings = settings
        self._rng = rng
        self._epsilon = RANDOM_EPSILON if settings.behaviour == "random" else settings.epsilon
        self._states = STATES[settings.state](problem.data.table, rng)
        self._descriptors = _column_descriptors(relevances)
        blank = self._observe(np.zeros(self._states.width), 0, progress=0, is_selected=False)
        self.learner = Learner(
            n_inputs=len(blank.inputs), n_columns=n_columns, settings=settings, rng=rng
        )
        self._recent_gaps = deque([INITIAL_GAP], maxlen=N_RECENT_GAPS)
        self._last_gap_by_column = rng.normal(0, TIE_BREAK_SPREAD, n_columns)
        self._n_decisions = np.zeros(n_columns)

    def play(self, subset: Mask, max_steps: int, max_changes: float) -> Episode:
        """Play one episode from ``subset``: lines 4 to 14 of Algorithm 2.

        It also stops after ``max_steps`` steps, or ``max_changes`` that changed the subset.
        """
        threshold = self._settings.threshold
        temperature = self._temperature()
        state = self._states.of(subset)  # Line 4.
        order = self._column_order()  # Line 5.
        steps: list[Step] = []
        n_changes = 0
        weight = 1.0
        stops_early = False
        for column in order:
            was_selected = bool(subset[column])
            observation = self._observe(
                state, column, progress=len(steps) / len(order), is_selected=was_selected
            )
            q_unchanged, gap = self.learner.estimate(observation)
            self._last_gap_by_column[column] = gap
            target_chance = off_policy.target_policy(gap, temperature)
            state_value = q_unchanged + (target_chance - was_selected) * gap
            # The stop comes only here, because the returns need the value of the next state.
            if stops_early or len(steps) == max_steps or n_changes >= max_changes:
                return Episode(steps, stopped_at=observation, final_value=state_value)

            # Lines 7 to 11: choose an action, perform it, and obtain the next state.
            selects, increment = self._choose_action(gap, target_chance)
            change = int(selects) - int(was_selected)
            if change:
                subset = self._flip_within_limits(subset, column)
                state = self._states.of(subset)
                n_changes += 1
            steps.append(
                Step(
                    observation=observation,
                    change=change,
                    subset=subset,
                    q_value=q_unchanged + change * gap,
                    state_value=state_value,
                    weight_increment=increment,
                    weight=weight,
                )
            )
            self._n_decisions[column] += 1
            self._recent_gaps.append(abs(gap))

            # Line 13: stop with the chance of Eq. 12.
            weight = off_policy.next_weight(weight, increment)
            stops_early = self._rng.random() < off_policy.stop_chance(weight, threshold)
            if not self._settings.is_printed("stopping"):
                weight = off_policy.surviving_weight(weight, threshold)
        return Episode(steps, stopped_at=None, final_value=0.0)

    def greedy(self, subset: Mask) -> Mask:
        """Decide every column by Eq. 1, with no exploring and no stop: step 4 of section III-B2.

        Every column is judged in the state of ``subset``. With the printed start, that is empty,
        and the state grows with the columns selected.
        """
        gaps = np.zeros(len(subset))
        state = self._states.of(subset)
        for column in self._column_order():
            observation = self._observe(state, column, progress=0, is_selected=bool(subset[column]))
            gaps[column] = self.learner.final_gap(observation)
            if self._settings.is_printed("start") and gaps[column] > 0:
                state = self._states.of(gaps > 0)
        return self._problem.top(gaps, int((gaps > 0).sum()))

    def _temperature(self) -> float:
        """The temperature of Eq. 8. Without one, small gaps make the target policy a coin toss."""
        if self._settings.is_printed("softmax"):
            return 1.0
        typical_gap = max(median(self._recent_gaps), MIN_TYPICAL_GAP)
        return typical_gap / TYPICAL_LOGIT

    def _choose_action(self, gap: float, target_chance: float) -> tuple[bool, float]:
        """Draw from the behaviour policy. Return whether it selects, and Eq. 10 for that action."""
        behaviour_chance = off_policy.behaviour_policy(gap, self._epsilon)
        if self._settings.is_printed("exploration") and self._epsilon != RANDOM_EPSILON:
            selects = gap > 0  # Eq. 9 as printed gives the other action no chance.
        else:
            selects = self._rng.random() < behaviour_chance
        return selects, off_policy.weight_increment(selects, target_chance, behaviour_chance)

    def _observe(
        self, state: Floats, column: int, *, progress: float, is_selected: bool
    ) -> Observation:
        """Add to the subset's state the column in question, and the share of the episode done."""
        if self._settings.is_printed("state"):
            # All columns pose as the first, so that the network cannot tell them apart.
            return Observation(state, column=0, is_selected=is_selected)
        inputs = np.concatenate([state, [progress], self._descriptors[column]])
        return Observation(inputs, column=column, is_selected=is_selected)

    def _column_order(self) -> list[int]:
        """The candidates, by their decision history or else in table order."""
        candidates = np.flatnonzero(self._problem.candidates)
        if self._settings.decision_history:
            places = off_policy.history_order(self._n_decisions[candidates], self._rng)
            candidates = candidates[places]
        order: list[int] = candidates.tolist()
        return order

    def _flip_within_limits(self, subset: Mask, column: int) -> Mask:
        """Add or drop the column. At a size limit, swap it with another.

        An added column displaces the selected one with the lowest gap. A dropped one is replaced
        by the unselected one with the highest.
        """
        changed = flipped(subset, column)
        size = int(changed.sum())
        is_added = changed[column]
        is_growing_to_minimum = is_added and size < self._problem.min_features
        if self._problem.allows(changed) or is_growing_to_minimum:
            return changed
        priority = np.tanh(self._last_gap_by_column) + SELECTED_PRIORITY * changed
        priority[column] = DECIDED_PRIORITY if is_added else -DECIDED_PRIORITY
        return self._problem.top(priority, size)


def _column_descriptors(relevances: Floats) -> Floats:
    """Two inputs for each column, its relevance by rank and by size, centred and about -1 to 1.

    With them, what the network learns from one column carries over to columns like it.
    """
    by_rank = rankdata(relevances) / len(relevances) - 0.5
    by_size = np.sqrt(relevances / (relevances.max() or 1))
    return np.asarray(2 * np.column_stack([by_rank, by_size - by_size.mean()]))
