"""The paper's single agent, which visits the columns in turn and selects or deselects each."""

from collections import deque
from statistics import median

import numpy as np

from featwalk.extend import Problem
from featwalk.extend.typing import Floats, Mask
from featwalk.searches._agents import off_policy
from featwalk.searches._agents.learner import Learner
from featwalk.searches._agents.settings import RANDOM_EPSILON, TraverseSettings
from featwalk.searches._agents.walk import Episode, Observer, Step, Walk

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
        self._observer = Observer(problem, settings, relevances, rng)
        self.learner = Learner(
            n_inputs=self._observer.n_inputs, n_columns=n_columns, settings=settings, rng=rng
        )
        self._recent_gaps = deque([INITIAL_GAP], maxlen=N_RECENT_GAPS)
        self._last_gap_by_column = rng.normal(0, TIE_BREAK_SPREAD, n_columns)
        self._n_decisions = np.zeros(n_columns)
        self._n_walks = 0
        # These are of the present walk.
        self._weight = 1.0
        self.stops_early = False

    def begin(self, subset: Mask) -> Walk:
        """Start a walk from ``subset``: lines 4 and 5 of Algorithm 2."""
        self._n_walks += 1
        self._weight = 1.0
        self.stops_early = False
        return Walk(self._problem, self._observer, subset, self._column_order())

    def play(self, walk: Walk, max_steps: int, max_changes: float) -> Episode:
        """Go on with the walk: lines 6 to 14 of Algorithm 2.

        It also pauses after ``max_steps`` steps, or ``max_changes`` that changed the subset.
        """
        threshold = self._settings.threshold
        temperature = self._temperature()
        steps: list[Step] = []
        n_changes = 0
        while (column := walk.column) is not None:
            observation = walk.observe()
            q_unchanged, gap = self.learner.estimate(observation)
            self._last_gap_by_column[column] = gap
            target_chance = off_policy.target_policy(gap, temperature)
            state_value = q_unchanged + (target_chance - observation.is_selected) * gap
            # The stop comes only here, because the returns need the value of the next state.
            if self.stops_early or len(steps) == max_steps or n_changes >= max_changes:
                return Episode(steps, stopped_at=observation, final_value=state_value)

            # Lines 7 to 11: choose an action, perform it, and obtain the next state.
            selects, increment = self._choose_action(gap, target_chance)
            change = walk.decide(selects, self._last_gap_by_column)
            n_changes += abs(change)
            steps.append(
                Step(
                    observation=observation,
                    column=column,
                    change=change,
                    subset=walk.subset,
                    q_value=q_unchanged + change * gap,
                    state_value=state_value,
                    weight_increment=increment,
                    weight=self._weight,
                )
            )
            self._n_decisions[column] += 1
            self._recent_gaps.append(abs(gap))

            # Line 13: stop with the chance of Eq. 12.
            self._weight = off_policy.next_weight(self._weight, increment)
            self.stops_early = self._rng.random() < off_policy.stop_chance(self._weight, threshold)
            if not self._settings.is_printed("stopping"):
                self._weight = off_policy.surviving_weight(self._weight, threshold)
        return Episode(steps, stopped_at=None, final_value=0.0)

    def greedy(self, subset: Mask) -> Mask:
        """Decide every column by Eq. 1, with no exploring and no stop: step 4 of section III-B2.

        Every column is judged in the state of ``subset``. With the printed start, that is empty,
        and the state grows with the columns selected.
        """
        gaps = np.zeros(len(subset))
        state = self._observer.states.of(subset)
        order = self._column_order()
        for place, column in enumerate(order):
            observation = self._observer.observe(
                state, column, progress=place / len(order), is_selected=bool(subset[column])
            )
            gaps[column] = self.learner.final_gap(observation)
            if self._settings.is_printed("start") and gaps[column] > 0:
                state = self._observer.states.of(gaps > 0)
        return self._problem.top(gaps, int((gaps > 0).sum()))

    def _temperature(self) -> float:
        """The temperature of Eq. 8. Without one, small gaps make the target policy a coin toss."""
        if self._settings.is_printed("softmax"):
            return 1.0
        typical_gap = max(median(self._recent_gaps), MIN_TYPICAL_GAP)
        return typical_gap / TYPICAL_LOGIT

    def _choose_action(self, gap: float, target_chance: float) -> tuple[bool, float]:
        """Draw from the behaviour policy. Return whether it selects, and Eq. 10 for that action."""
        settings = self._settings
        is_greedy = False
        if settings.behaviour == "random":
            epsilon = RANDOM_EPSILON
        elif settings.learns_each_step:
            epsilon = settings.epsilon / 2  # Algorithm 3's random action may be the greedy one.
        elif self._n_walks == 1:
            epsilon = RANDOM_EPSILON  # Step 1 of section III-B2.
        else:
            epsilon = settings.epsilon
            # Eq. 9 as printed gives the other action no chance.
            is_greedy = settings.is_printed("exploration") and epsilon != RANDOM_EPSILON
        behaviour_chance = off_policy.behaviour_policy(gap, epsilon)
        selects = gap > 0 if is_greedy else self._rng.random() < behaviour_chance
        return selects, off_policy.weight_increment(selects, target_chance, behaviour_chance)

    def _column_order(self) -> list[int]:
        """The candidates, by their decision history or else in table order."""
        candidates = np.flatnonzero(self._problem.candidates)
        if self._settings.decision_history:
            places = off_policy.history_order(self._n_decisions[candidates], self._rng)
            candidates = candidates[places]
        order: list[int] = candidates.tolist()
        return order
