"""A DQN agent for each column, all stepped as one array."""

from collections import deque
from copy import deepcopy
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk.searches._reinforced.network import Q_HIDDEN, Adam, Network
from featwalk.searches._reinforced.off_policy import one_step_returns
from featwalk.searches._reinforced.settings import TARGET_STEPS, Learning

BASELINE_STEPS = 30
TOLL = 0.15  # For selecting, in spreads of the reward. Without it, half the useless columns stay.


class Team:
    """Each network gives the mean of its agent's two Q values, and half the gap between them."""

    def __init__(
        self, n_agents: int, n_inputs: int, learning: Learning, rng: np.random.Generator
    ) -> None:
        self._learning, self._rng = learning, rng
        self._networks = Network((n_inputs, *Q_HIDDEN, 2), rng, n_agents=n_agents)
        self._targets = deepcopy(self._networks)
        self._optimiser = Adam(self._networks, learning.learning_rate)
        self._memory: deque[tuple[Floats, Mask, float, Floats]] = deque(maxlen=learning.capacity)
        self._recent: deque[float] = deque(maxlen=BASELINE_STEPS)
        self._n_updates = 0

    def gaps(self, state: Floats) -> Floats:
        return self._networks.layers(state[None])[-1][:, 0, 1].astype(float)

    def learn(self, state: Floats, actions: Mask, evaluation: float, next_state: Floats) -> None:
        self._memory.append((state, actions, self._reward(evaluation), next_state))
        drawn = self._rng.integers(len(self._memory), size=self._learning.batch_size)
        batch = zip(*(self._memory[place] for place in drawn), strict=True)
        states, selected, rewards, next_states = map(np.array, batch)
        ahead = self._targets.layers(next_states)[-1]
        best_next: Any = ahead[..., 0] + np.abs(ahead[..., 1])
        layers, signs = self._networks.layers(states), 2.0 * selected.T - 1
        q_values = layers[-1][..., 0] + signs * layers[-1][..., 1]
        rewards = rewards - TOLL * selected.T
        errors = q_values - one_step_returns(rewards, best_next, self._learning.discount)
        slope = np.stack([errors, errors * signs], axis=-1) * (2 / len(drawn))
        self._optimiser.step(self._networks.gradients(layers, slope))
        self._n_updates += 1
        if self._n_updates % TARGET_STEPS == 0:
            self._targets.move_towards(self._networks, 1)

    def _reward(self, evaluation: float) -> float:
        """The lead over recent steps, in their spread. A raw score would drown the differences."""
        self._recent.append(evaluation)
        leads = np.array(self._recent) - np.median(self._recent)
        return float(np.arcsinh(leads[-1] / (np.abs(leads).mean() + 1e-9)))
