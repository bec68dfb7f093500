"""The single agent's Q network, and how it learns from replayed steps."""

from collections import deque
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk.searches._reinforced import off_policy
from featwalk.searches._reinforced.network import LEAK, Q_HIDDEN, Adam, Network
from featwalk.searches._reinforced.settings import TARGET_STEPS, Learning, Walking

MAX_WEIGHT = 3.0
AVERAGED_STEPS = 600


class Situation(NamedTuple):
    inputs: Floats
    column: int
    was: int  # 1 if the column is in the subset.


class Step(NamedTuple):
    situation: Situation
    change: int  # 1 added the column, -1 dropped it, 0 left it as it was.
    subset: Mask  # After the step.
    q_value: float
    value: float
    ratio: float  # Eq. 10.
    weight: float  # Eq. 11, before this step.


class Walk(NamedTuple):
    steps: list[Step]
    stopped_in: Situation | None  # None if every column was decided.
    tail: float  # The value of that situation.


class Memory(NamedTuple):
    """Advice is kept apart, so that none lingers in the memory after the advising ends."""

    situation: Situation
    change: int
    plain: float  # The return; under the one-step update, the reward.
    advised: float
    weight: float
    following: Situation | None


class Learner:
    """The network gives Q(leave the column as it is) and the gap Q(select) - Q(deselect).

    Adding a column and dropping it then teach the same number.
    """

    def __init__(
        self,
        n_inputs: int,
        n_columns: int,
        learning: Learning,
        walking: Walking,
        rng: np.random.Generator,
    ) -> None:
        self._learning, self._walking, self._rng = learning, walking, rng
        leak = 0.0 if "network" in walking.printed else LEAK
        self._network = Network((n_inputs, *Q_HIDDEN, 2), rng, n_columns=n_columns, leak=leak)
        self._optimiser = Adam(self._network, learning.learning_rate)
        self._averaged, self._target = deepcopy(self._network), deepcopy(self._network)
        self._memory: deque[Memory] = deque(maxlen=learning.capacity)
        self._n_updates = 0

    def ask(self, situation: Situation) -> tuple[float, float]:
        staying, gap = _outputs(self._network, [situation])[0].tolist()
        return staying, gap

    def settled_gap(self, situation: Situation) -> float:
        """At the paper's learning rate the weights jitter by more than a weak column is worth."""
        network = self._network if "network" in self._walking.printed else self._averaged
        return float(_outputs(network, [situation])[0, 1])

    def learn(self, walk: Walk, rewards: Floats, advice: Floats | None) -> None:
        """Replay one batch for each step of the walk."""
        steps = walk.steps
        plain = self._returns(walk, rewards)
        advised = plain if advice is None else self._returns(walk, rewards + advice)
        situations = [step.situation for step in steps]
        changes = [step.change for step in steps]
        following = [*situations[1:], walk.stopped_in]
        fields = situations, changes, plain, advised, self._weights(steps), following
        # A walk can be longer than the memory, so its steps enter one at a time.
        for memory in map(Memory, *fields):
            self._memory.append(memory)
            self._replay(is_advised=advice is not None)
        self._averaged.move_towards(self._network, 1 - (1 - 1 / AVERAGED_STEPS) ** len(steps))

    def _returns(self, walk: Walk, rewards: Floats) -> Floats:
        steps, discount = walk.steps, self._learning.discount
        if self._walking.update == "one-step":
            return rewards
        if "returns" in self._walking.printed:
            return off_policy.printed_returns(rewards, discount)
        q_values, values = [step.q_value for step in steps], [step.value for step in steps]
        ratios = [step.ratio for step in steps]
        return off_policy.returns(rewards, q_values, values, ratios, walk.tail, discount)

    def _weights(self, steps: list[Step]) -> Floats:
        """A step's own action needs no correction, though Eq. 6 as printed gives it one."""
        printed = self._walking.printed
        weights = np.array([step.weight for step in steps])
        if "loss" in printed or "stopping" in printed:
            weights *= [step.ratio for step in steps]
        if "stopping" in printed:
            weights = off_policy.printed_stopped_weights(weights, self._walking.threshold)
        most = off_policy.MAX_RHO if "loss" in printed else MAX_WEIGHT
        return np.asarray(np.minimum(weights, most) + 1e-12)

    def _replay(self, is_advised: bool) -> None:
        drawn = self._rng.integers(len(self._memory), size=self._learning.batch_size)
        batch = [self._memory[place] for place in drawn]
        columns = np.array([each.situation.column for each in batch])
        layers = self._network.layers(np.array([each.situation.inputs for each in batch]), columns)
        mix = np.array([(1.0, each.change) for each in batch])
        q_values = (layers[-1] * mix).sum(axis=1)
        gains = np.array([each.advised if is_advised else each.plain for each in batch])
        weights = np.array([each.weight for each in batch])
        if self._walking.update == "one-step":
            gains = off_policy.one_step_returns(
                gains, self._best_next(batch), self._learning.discount
            )
            weights = np.ones(len(batch))  # Q-learning is off-policy as it is.
        is_printed = "loss" in self._walking.printed
        loss_slope = off_policy.printed_loss_slope if is_printed else off_policy.loss_slope
        slope = loss_slope(q_values, gains, weights)[:, None] * mix
        self._optimiser.step(self._network.gradients(layers, slope), columns)
        self._n_updates += 1
        if self._n_updates % TARGET_STEPS == 0 and self._walking.update == "one-step":
            self._target.move_towards(self._network, 1)

    def _best_next(self, batch: list[Memory]) -> Floats:
        situations = [each.following or each.situation for each in batch]
        staying, gap = _outputs(self._target, situations).T
        on_change = np.array([1 - 2 * each.was for each in situations]) * gap
        goes_on = [each.following is not None for each in batch]
        return np.asarray((staying + np.maximum(on_change, 0)) * goes_on)


def _outputs(network: Network, situations: list[Situation]) -> Floats:
    inputs = np.array([each.inputs for each in situations])
    return network.layers(inputs, np.array([each.column for each in situations]))[-1].astype(float)
