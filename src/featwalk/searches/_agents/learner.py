"""The single agent's Q network, and how it learns from replayed transitions."""

from collections import deque
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from featwalk.extend.typing import Floats
from featwalk.searches._agents import off_policy
from featwalk.searches._agents.network import (
    LEAK,
    Q_HIDDEN_WIDTHS,
    TARGET_SYNC_UPDATES,
    Adam,
    Network,
)
from featwalk.searches._agents.settings import TraverseSettings
from featwalk.searches._agents.walk import Episode, Observation, Step

# Importance weights are clipped here, so that no one transition rules its batch.
MAX_WEIGHT = 3.0
# Added to every importance weight, since the loss divides by their sum.
MIN_WEIGHT = 1e-12
# The final policy's network is a moving average over about this many steps.
N_AVERAGED_STEPS = 600


class Transition(NamedTuple):
    """A step in the replay memory.

    The return is kept with and without advice, so that none lingers after the advising ends.
    Under the one-step update both hold the step's reward alone, and the rest is added at replay.
    """

    observation: Observation
    change: int  # As in `Step`.
    plain_return: float
    advised_return: float
    weight: float  # The importance weight.
    next_observation: Observation | None  # None after the last step of a complete episode.


class Learner:
    """Estimates Q, by Monte Carlo (Eq. 7) or by Q-learning (Algorithm 3).

    The network's two outputs are the Q of leaving the column as it is, and the gap. So
    ``Q(s, a) = q_unchanged + change * gap``, and adding a column and dropping it teach the same
    number. As printed, they are the Q of deselecting and of selecting.
    """

    def __init__(
        self,
        *,
        n_inputs: int,
        n_columns: int,
        settings: TraverseSettings,
        rng: np.random.Generator,
    ) -> None:
        self._settings = settings
        self._rng = rng
        leak = 0.0 if settings.is_printed("network") else LEAK
        widths = (n_inputs, *Q_HIDDEN_WIDTHS, 2)
        self._network = Network(widths, rng, n_columns=n_columns, leak=leak)
        self._optimiser = Adam(self._network, settings.learning_rate)
        self._averaged_network = deepcopy(self._network)
        self._target_network = deepcopy(self._network)  # Only the repaired one-step update's.
        self._memory: deque[Transition] = deque(maxlen=settings.memory_capacity)
        self._n_updates = 0

    def estimate(self, observation: Observation) -> tuple[float, float]:
        """The Q of leaving the column as it is, and the gap."""
        q_unchanged, gaps = self._predict(self._network, [observation])
        return float(q_unchanged[0]), float(gaps[0])

    def final_gap(self, observation: Observation) -> float:
        """The gap for the final policy, from the network averaged over time.

        At the paper's learning rate the weights jitter by more than a weak column is worth.
        """
        network = self._network if self._settings.is_printed("network") else self._averaged_network
        _, gaps = self._predict(network, [observation])
        return float(gaps[0])

    def learn(self, episode: Episode, rewards: Floats, advice: Floats | None) -> list[float]:
        """Store each step and replay one batch after it: lines 7 to 9 of Algorithm 3.

        ``advice`` is what Eq. 16 adds to each reward, or None once the advising has ended.
        Return each batch's mean squared error in Q.
        """
        steps = episode.steps
        plain_returns = self._returns(episode, rewards)
        advised_returns = plain_returns
        if advice is not None:
            advised_returns = self._returns(episode, rewards + advice)
        if self._settings.is_printed("advice"):  # Line 7 stores the advised reward for good.
            plain_returns = advised_returns
        weights = self._importance_weights(steps)
        next_observations = [*(step.observation for step in steps[1:]), episode.stopped_at]
        q_errors = []
        # An episode can be longer than the memory, so its steps enter one at a time.
        for t, step in enumerate(steps):
            transition = Transition(
                observation=step.observation,
                change=step.change,
                plain_return=plain_returns[t],
                advised_return=advised_returns[t],
                weight=weights[t],
                next_observation=next_observations[t],
            )
            self._memory.append(transition)
            q_errors.append(self._replay(is_advised=advice is not None))
        share_renewed = 1 - (1 - 1 / N_AVERAGED_STEPS) ** len(steps)
        self._averaged_network.move_towards(self._network, share_renewed)
        return q_errors

    def _returns(self, episode: Episode, rewards: Floats) -> Floats:
        """Each step's return (Eq. 5), or under the one-step update its reward."""
        settings = self._settings
        if settings.update == "one-step":
            return rewards
        if settings.is_printed("returns"):
            return off_policy.printed_returns(rewards, settings.discount)
        return off_policy.returns(
            rewards,
            q_values=[step.q_value for step in episode.steps],
            state_values=[step.state_value for step in episode.steps],
            increments=[step.weight_increment for step in episode.steps],
            final_value=episode.final_value,
            discount=settings.discount,
        )

    def _importance_weights(self, steps: list[Step]) -> Floats:
        """Each step's weight in the loss (Eq. 6 and 13)."""
        settings = self._settings
        weights = np.array([step.weight for step in steps])
        # Q is conditional on a step's own action, which so needs no correction. Eq. 6 gives it one.
        if settings.is_printed("loss") or settings.is_printed("stopping"):
            weights *= [step.weight_increment for step in steps]
        if settings.is_printed("stopping"):
            weights = off_policy.printed_stopped_weights(weights, settings.threshold)
        ceiling = off_policy.MAX_RHO if settings.is_printed("loss") else MAX_WEIGHT
        return np.asarray(np.minimum(weights, ceiling) + MIN_WEIGHT)

    def _replay(self, is_advised: bool) -> float:
        """Take one gradient step on Eq. 7, for a batch from the memory. Return its error in Q."""
        settings = self._settings
        drawn = self._rng.integers(len(self._memory), size=settings.batch_size)
        batch = [self._memory[place] for place in drawn]

        inputs = np.array([each.observation.inputs for each in batch])
        columns = np.array([each.observation.column for each in batch])
        activations = self._network.forward(inputs, columns)
        # Q is linear in the two outputs. These are its coefficients, and so its gradient too.
        if settings.is_printed("outputs"):
            actions = [each.observation.is_selected + each.change for each in batch]
            q_coefficients = np.eye(2)[actions]
        else:
            q_coefficients = np.array([(1.0, each.change) for each in batch])
        q_values = (activations[-1] * q_coefficients).sum(axis=1)

        targets = np.array(
            [each.advised_return if is_advised else each.plain_return for each in batch]
        )
        if settings.update == "one-step":
            targets = off_policy.one_step_returns(
                targets, self._best_next_q(batch), settings.discount
            )
            weights = np.ones(len(batch))  # Q-learning is off-policy without any weights.
        else:
            weights = np.array([each.weight for each in batch])

        if settings.is_printed("loss"):
            q_gradient = off_policy.printed_loss_gradient(q_values, targets, weights)
        else:
            q_gradient = off_policy.loss_gradient(q_values, targets, weights)
        gradients = self._network.backward(activations, q_gradient[:, None] * q_coefficients)
        self._optimiser.step(gradients, columns)

        self._n_updates += 1
        if settings.update == "one-step" and self._n_updates % TARGET_SYNC_UPDATES == 0:
            self._target_network.move_towards(self._network, share=1)
        return float(np.mean((q_values - targets) ** 2))

    def _best_next_q(self, batch: list[Transition]) -> Floats:
        """The maximum in Eq. 15. It is 0 where the episode is over.

        Repaired, it comes from a target network, a copy that lags so that the targets hold still.
        """
        network = self._network if self._settings.is_printed("one-step") else self._target_network
        has_next = [each.next_observation is not None for each in batch]
        # Where there is no next observation, any other will do: its value is multiplied by 0.
        observations = [each.next_observation or each.observation for each in batch]
        q_unchanged, gaps = self._predict(network, observations)
        possible_changes = np.array([-1 if each.is_selected else 1 for each in observations])
        return np.asarray((q_unchanged + np.maximum(possible_changes * gaps, 0)) * has_next)

    def _predict(self, network: Network, observations: list[Observation]) -> tuple[Floats, Floats]:
        """For each observation, the Q of leaving the column as it is, and the gap."""
        inputs = np.array([each.inputs for each in observations])
        columns = np.array([each.column for each in observations])
        first, second = network.forward(inputs, columns)[-1].astype(float).T
        if not self._settings.is_printed("outputs"):
            return first, second
        is_selected = [each.is_selected for each in observations]
        return np.asarray(np.where(is_selected, second, first)), second - first
