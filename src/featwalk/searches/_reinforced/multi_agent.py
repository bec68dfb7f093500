"""The agents of MARFS (section II-C): a deep Q network for each column, all held as one array."""

from collections import deque
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk.searches._reinforced.network import (
    Q_HIDDEN_WIDTHS,
    TARGET_SYNC_UPDATES,
    Adam,
    Network,
)
from featwalk.searches._reinforced.off_policy import one_step_returns
from featwalk.searches._reinforced.settings import LearningSettings

# A step's reward is its lead over this many recent steps, itself included.
N_RECENT_STEPS = 30
# Taken off the reward of an agent that selects, in spreads of the recent steps.
# Without it, half the useless columns stay.
COLUMN_PENALTY = 0.15
# Added to that spread, which is zero when the recent steps tie.
MIN_SPREAD = 1e-9

# A network's two outputs. Q(select) is their sum, and Q(deselect) their difference.
MEAN_Q = 0
HALF_GAP = 1


class JointTransition(NamedTuple):
    """A step of all the agents in the replay memory. They share the state and the reward."""

    state: Floats
    selects: Mask  # Each agent's action.
    reward: float
    next_state: Floats


class ColumnAgents:
    """Independent Q-learners, each of which decides whether its own column is selected."""

    def __init__(
        self, *, n_agents: int, n_inputs: int, settings: LearningSettings, rng: np.random.Generator
    ) -> None:
        self._settings = settings
        self._rng = rng
        self._networks = Network((n_inputs, *Q_HIDDEN_WIDTHS, 2), rng, n_agents=n_agents)
        self._target_networks = deepcopy(self._networks)
        self._optimiser = Adam(self._networks, settings.learning_rate)
        self._memory: deque[JointTransition] = deque(maxlen=settings.memory_capacity)
        self._recent_evaluations: deque[float] = deque(maxlen=N_RECENT_STEPS)
        self._n_updates = 0

    def preferences(self, state: Floats) -> Floats:
        """Half of each agent's gap: above zero where it would select its column."""
        outputs = self._networks.forward(state[None])[-1]
        return outputs[:, 0, HALF_GAP].astype(float)

    def learn(
        self, *, state: Floats, selects: Mask, evaluation: float, next_state: Floats
    ) -> tuple[float, float]:
        """Store a step, whose subset had this eval(), and replay one batch.

        Return the step's reward, and the batch's mean squared error in Q.
        """
        reward = self._reward(evaluation)
        self._memory.append(JointTransition(state, selects, reward, next_state))
        q_error = self._replay()
        self._n_updates += 1
        if self._n_updates % TARGET_SYNC_UPDATES == 0:
            self._target_networks.move_towards(self._networks, share=1)
        return reward, q_error

    def _reward(self, evaluation: float) -> float:
        """The lead over the recent steps, in units of their spread and squashed by asinh.

        The raw eval() would drown the small differences between subsets.
        """
        self._recent_evaluations.append(evaluation)
        leads = np.array(self._recent_evaluations) - np.median(self._recent_evaluations)
        spread = np.abs(leads).mean() + MIN_SPREAD
        return float(np.arcsinh(leads[-1] / spread))

    def _replay(self) -> float:
        """Take one step of Q-learning (Eq. 15) for every agent. Arrays are (agent, transition)."""
        drawn = self._rng.integers(len(self._memory), size=self._settings.batch_size)
        batch = [self._memory[place] for place in drawn]
        selects = np.array([each.selects for each in batch]).T
        rewards = np.array([each.reward for each in batch]) - COLUMN_PENALTY * selects

        next_states = np.array([each.next_state for each in batch])
        next_outputs = self._target_networks.forward(next_states)[-1]
        best_next_q: Any = next_outputs[..., MEAN_Q] + np.abs(next_outputs[..., HALF_GAP])
        targets = one_step_returns(rewards, best_next_q, self._settings.discount)

        activations = self._networks.forward(np.array([each.state for each in batch]))
        outputs = activations[-1]
        signs = 2.0 * selects - 1
        errors = outputs[..., MEAN_Q] + signs * outputs[..., HALF_GAP] - targets
        # The gradient of the mean squared error, in the two outputs.
        output_gradient = np.stack([errors, errors * signs], axis=-1) * (2 / len(batch))
        self._optimiser.step(self._networks.backward(activations, output_gradient))
        return float(np.mean(errors**2))
