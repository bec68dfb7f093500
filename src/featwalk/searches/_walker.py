"""The paper's single agent: it walks the columns, and learns from replayed steps."""

from collections import deque
from copy import deepcopy
from dataclasses import dataclass
from statistics import median

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk.searches._network import Adam, Network
from featwalk.searches._off_policy import (
    behaviour_policy,
    history_order,
    returns,
    survival,
    target_policy,
)
from featwalk.searches._states import DescriptiveState

BATCH, LEARNING_RATE, MEMORY = 16, 0.01, 200  # Section IV-A4.
MAX_WEIGHT = 3.0
AVERAGED_STEPS = 600
TYPICAL_LOGIT = 2.2  # The target policy is 90% sure at the median gap.


@dataclass(frozen=True)
class Step:
    state: Floats
    column: int
    change: int  # 1 added the column, -1 dropped it, 0 left it as it was.
    subset: Mask  # After the step.
    q_value: float
    value: float
    ratio: float  # Eq. 10.
    weight: float  # Eq. 11, up to this step.


class Walker:
    """The network gives Q(leave as it is) and the gap Q(select) - Q(deselect).

    Adding a column and dropping it then teach the same number.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        n_columns = len(problem.candidates)
        self._problem, self._rng = problem, rng
        self._states = DescriptiveState(problem.data.table)
        self._network = Network(self._states.width + 1, n_columns, 2, rng)
        self._optimiser = Adam(self._network, LEARNING_RATE)
        self._averaged = deepcopy(self._network)
        self._memory: deque[tuple[Step, float]] = deque(maxlen=MEMORY)
        self._recent_gaps = deque([1e-3], maxlen=MEMORY)
        self._last_gap = rng.normal(0, 1e-6, n_columns)
        self._n_decisions = np.zeros(n_columns)

    def walk(
        self, subset: Mask, max_steps: int, epsilon: float, threshold: float
    ) -> tuple[list[Step], float]:
        """One episode of Algorithm 2, and the value of the state in which it stopped."""
        steps: list[Step] = []
        order, weight = self._order(), 1.0
        temperature = max(median(self._recent_gaps), 1e-9) / TYPICAL_LOGIT
        summary, walks_on = self._states.of(subset), True
        for column in order:
            state = np.append(summary, len(steps) / len(order))
            staying, gap = self._ask(state, column)
            target, was = target_policy(gap, temperature), int(subset[column])
            value = staying + (target - was) * gap
            if not walks_on or len(steps) == max_steps:
                return steps, value
            behaviour = behaviour_policy(gap, epsilon)
            select = self._rng.random() < behaviour
            ratio = target / behaviour if select else (1 - target) / (1 - behaviour)
            if change := int(select) - was:
                subset = self._flipped(subset, column)
                summary = self._states.of(subset)
            q_value = staying + change * gap
            steps.append(Step(state, column, change, subset, q_value, value, ratio, weight))
            self._n_decisions[column] += 1
            self._recent_gaps.append(abs(gap))
            chance, weight = survival(weight * ratio, threshold)
            walks_on = self._rng.random() < chance
        return steps, 0.0

    def learn(self, steps: list[Step], rewards: list[float], tail: float, discount: float) -> None:
        """Eq. 7, with the importance weight on the loss and not on its target."""
        q_values, values = [step.q_value for step in steps], [step.value for step in steps]
        gains = returns(rewards, q_values, values, [step.ratio for step in steps], tail, discount)
        self._memory.extend(zip(steps, gains, strict=True))
        for _ in steps:
            batch = [self._memory[i] for i in self._rng.integers(len(self._memory), size=BATCH)]
            columns = np.array([step.column for step, _ in batch])
            layers = self._network.layers(np.array([step.state for step, _ in batch]), columns)
            mix = np.array([(1.0, step.change) for step, _ in batch])
            weights = np.minimum([step.weight for step, _ in batch], MAX_WEIGHT) + 1e-12
            errors = (layers[-1] * mix).sum(axis=1) - [gain for _, gain in batch]
            slope = (2 * errors * weights / weights.sum())[:, None] * mix
            self._optimiser.step(self._network.gradients(layers, slope), columns)
        # At the paper's learning rate the weights jitter by more than a weak column is worth.
        self._averaged.move_towards(self._network, 1 - (1 - 1 / AVERAGED_STEPS) ** len(steps))

    def greedy(self, subset: Mask) -> Mask:
        """Step 4 of section III-B2: decide every column, with no exploring and no stop."""
        order, summary = self._order(), self._states.of(subset)
        states = np.column_stack([np.tile(summary, (len(order), 1)), np.zeros(len(order))])
        gaps = np.zeros(len(subset))
        gaps[order] = self._averaged.layers(states, np.array(order))[-1][:, 1]
        return self._problem.top(gaps, int((gaps > 0).sum()))

    def _order(self) -> list[int]:
        candidates = np.flatnonzero(self._problem.candidates)
        return [int(candidates[i]) for i in history_order(self._n_decisions[candidates], self._rng)]

    def _ask(self, state: Floats, column: int) -> tuple[float, float]:
        staying, gap = self._network.layers(state[None], np.array([column]))[-1][0]
        self._last_gap[column] = gap
        return staying, gap

    def _flipped(self, subset: Mask, column: int) -> Mask:
        """At a size limit, the column swaps with the one that the agent minds least."""
        flipped = subset.copy()
        flipped[column] = not subset[column]
        if self._problem.allows(size := int(flipped.sum())):
            return flipped
        priority = np.tanh(self._last_gap) + 3 * flipped
        priority[column] = 9 if flipped[column] else -9
        return self._problem.top(priority, size)
