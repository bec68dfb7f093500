"""The paper's single agent: it walks the columns and decides on each."""

from collections import deque
from statistics import median

import numpy as np
from scipy.stats import rankdata

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk.searches._reinforced import off_policy
from featwalk.searches._reinforced.learner import Learner, Situation, Step, Walk
from featwalk.searches._reinforced.settings import Learning, Walking
from featwalk.searches._reinforced.states import STATES

TYPICAL_LOGIT = 2.2  # The target policy is 90% sure at the median gap.
RECENT = 200


class Walker:
    def __init__(
        self,
        problem: Problem,
        learning: Learning,
        walking: Walking,
        relevances: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._rng, self._walking = problem, rng, walking
        self._epsilon = 0.5 if walking.behaviour == "random" else learning.epsilon
        self._states = STATES[learning.state](problem.data.table, rng)
        self._descriptors = _descriptors(relevances)
        n_inputs = len(self._situation(np.zeros(self._states.width), 0, 0, False).inputs)
        self.learner = Learner(n_inputs, len(relevances), learning, walking, rng)
        self._recent_gaps = deque([1e-3], maxlen=RECENT)
        self._last_gap = rng.normal(0, 1e-6, len(relevances))
        self._n_decisions = np.zeros(len(relevances))

    def walk(self, subset: Mask, max_steps: int, max_changes: float) -> Walk:
        """One episode: lines 4 to 14 of Algorithm 2."""
        printed, threshold = self._walking.printed, self._walking.threshold
        steps: list[Step] = []
        order, weight, walks_on = self._order(), 1.0, True
        typical_gap = max(median(self._recent_gaps), 1e-9)
        temperature = 1.0 if "softmax" in printed else typical_gap / TYPICAL_LOGIT
        summary = self._states.of(subset)
        for column in order:
            situation = self._situation(summary, len(steps) / len(order), column, subset[column])
            staying, gap = self.learner.ask(situation)
            self._last_gap[column] = gap
            target = off_policy.target_policy(gap, temperature)
            value = staying + (target - situation.was) * gap
            if not walks_on or len(steps) == max_steps or max_changes <= 0:
                return Walk(steps, situation, value)
            selected, ratio = self._decide(gap, target)
            if change := int(selected) - situation.was:
                subset, max_changes = self._flipped(subset, column), max_changes - 1
                summary = self._states.of(subset)
            q_value = staying + change * gap
            steps.append(Step(situation, change, subset, q_value, value, ratio, weight))
            self._n_decisions[column] += 1
            self._recent_gaps.append(abs(gap))
            weight = off_policy.next_weight(weight, ratio)
            walks_on = self._rng.random() >= off_policy.stop_chance(weight, threshold)
            if "stopping" not in printed:
                weight = off_policy.surviving_weight(weight, threshold)
        return Walk(steps, None, 0.0)

    def greedy(self, subset: Mask) -> Mask:
        """Step 4 of section III-B2: decide every column, with no exploring and no stop."""
        order, gaps, summary = self._order(), np.zeros(len(subset)), self._states.of(subset)
        for column in order:
            situation = self._situation(summary, 0, column, subset[column])
            gaps[column] = self.learner.settled_gap(situation)
            if "start" in self._walking.printed and gaps[column] > 0:
                summary = self._states.of(gaps > 0)
        return self._problem.top(gaps, int((gaps > 0).sum()))

    def _decide(self, gap: float, target: float) -> tuple[bool, float]:
        """Whether the behaviour policy selects, and that action's weight increment."""
        behaviour = off_policy.behaviour_policy(gap, self._epsilon)
        explores = "exploration" not in self._walking.printed or self._epsilon == 0.5
        selected = self._rng.random() < behaviour if explores else gap > 0
        return selected, off_policy.weight_increment(selected, target, behaviour)

    def _situation(self, summary: Floats, progress: float, column: int, was: bool) -> Situation:
        if "state" in self._walking.printed:
            return Situation(summary, 0, int(was))
        inputs = np.concatenate([summary, [progress], self._descriptors[column]])
        return Situation(inputs, column, int(was))

    def _order(self) -> list[int]:
        candidates = np.flatnonzero(self._problem.candidates)
        if self._walking.decision_history:
            places = off_policy.history_order(self._n_decisions[candidates], self._rng)
            candidates = candidates[places]
        order: list[int] = candidates.tolist()
        return order

    def _flipped(self, subset: Mask, column: int) -> Mask:
        """At a size limit, the column swaps with the one that the agent minds least."""
        flipped = subset.copy()
        flipped[column] = not subset[column]
        size = int(flipped.sum())
        is_growing = flipped[column] and size < self._problem.min_features
        if self._problem.allows(flipped) or is_growing:
            return flipped
        priority = np.tanh(self._last_gap) + 3 * flipped
        priority[column] = 9 if flipped[column] else -9
        return self._problem.top(priority, size)


def _descriptors(relevances: Floats) -> Floats:
    """A column's relevance, by rank and by size, so that what one teaches carries to its like."""
    by_rank = rankdata(relevances) / len(relevances) - 0.5
    by_size = np.sqrt(relevances / (relevances.max() or 1))
    return np.asarray(2 * np.column_stack([by_rank, by_size - by_size.mean()]))
