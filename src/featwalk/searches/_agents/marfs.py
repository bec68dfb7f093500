"""Multi-agent reinforced feature selection, the rival in Liu et al. 2021 (section II-C)."""

from collections import deque
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from featwalk.extend import Choice, InputError, Problem, Status
from featwalk.extend.typing import Floats, Mask, Steps
from featwalk.searches._agents.information import Information
from featwalk.searches._agents.network import (
    Q_HIDDEN_WIDTHS,
    TARGET_SYNC_UPDATES,
    Adam,
    Network,
)
from featwalk.searches._agents.off_policy import one_step_returns
from featwalk.searches._agents.rewards import evaluations
from featwalk.searches._agents.settings import LearningSettings
from featwalk.searches._agents.states import make_states
from featwalk.searches._agents.walk import episode_row
from featwalk.searches._moves import evaluate_losses

# A step's reward is its lead over this many recent steps, itself included.
N_RECENT_STEPS = 30
# Taken off the reward of an agent that selects, in spreads of the recent steps.
# Without it, half the useless columns stay.
COLUMN_PENALTY = 0.15
# Added to that spread, which is zero when the recent steps tie.
MIN_SPREAD = 1e-9
# How strongly the agents first prefer a start that they are given, in spreads of the recent steps.
START_HALF_GAP = 0.5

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

    def prefer(self, selects: Mask) -> None:
        """Before any learning, make the greedy policies choose these actions."""
        for networks in (self._networks, self._target_networks):
            networks.biases[-1][:, 0, HALF_GAP] = np.where(selects, START_HALF_GAP, -START_HALF_GAP)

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


# Steps that are taken and then scored together, so that workers have something to share.
STEPS_PER_BATCH = 4
# The most networks. With their target networks and Adam's moments, so many take over a gigabyte.
MAX_AGENTS = 20_000
# The most agents times batch_size, which bounds the activations that one update holds.
MAX_REPLAYED = 1_000_000


@dataclass(eq=False, repr=False)
class MARFS(BaseEstimator):  # type: ignore[misc]
    """A deep Q-learning agent for each column. In a step all act, and the subset is scored once.

    So that it is a fair rival, it has the networks, states and repairs of `ESMCRFS` where they
    apply. Every agent gets the same reward: the step's lead over recent ones. Paying only the
    agents that select, as the original does, teaches them all to select. Its sampling of the
    memory by a Gaussian mixture is left out. It takes at most 20,000 columns.

    Parameters
    ----------
    n_steps : int, default=3000
        The steps in all. Each needs an evaluation.
    epsilon : float from 0 to 0.5, default=0.1
        Each agent's chance of taking the action that it thinks worse.
    discount : float from 0 to 1, default=0.9
        The factor by which a reward counts less for each step that it lies ahead.
    state : {"statistics", "autoencoder", "graph"}, default="statistics"
        How a subset is shown to the network (Eq. 3): by 49 descriptive statistics, by its columns'
        mean code from an autoencoder, or by a convolution over their correlation graph.
    relevance_weight : float from 0 to 1000, default=0.0
        The reward follows ``score + relevance_weight * Rv - redundancy_weight * Rd`` (Eq. 4). The
        score is 0 for no columns and 1 for a perfect model, and Rv is the mean information that a
        selected column shares with the target. The answer is chosen without Rv and Rd.
    redundancy_weight : float from 0 to 1000, default=0.0
        The weight of Rd, the mean information that two selected columns share.
    batch_size : int, default=16
        The steps that are replayed in each update of the network, at most 10,000.
    learning_rate : float from 0 to 1, default=0.01
        The step size of the Adam optimiser.
    memory : int, default=200
        How many of the latest steps are kept for replay.
    """

    n_steps: int = 3000
    _: KW_ONLY
    epsilon: float = 0.1
    discount: float = 0.9
    state: str = "statistics"
    relevance_weight: float = 0.0
    redundancy_weight: float = 0.0
    batch_size: int = 16
    learning_rate: float = 0.01
    memory: int = 200

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Yield subsets for the selector to score, and return the choice."""
        settings = LearningSettings.of(self)
        n_agents = int(problem.candidates.sum())
        self._refuse_too_many(n_agents)
        information = Information(problem.data)
        states = make_states(self.state, problem.data.table, rng)
        agents = ColumnAgents(n_agents=n_agents, n_inputs=states.width, settings=settings, rng=rng)

        if problem.start is not None:
            agents.prefer(problem.start[problem.candidates])
        state = states.of(problem.candidates if problem.start is None else problem.start)
        yield Status("learning", 0.0)
        for n_steps_taken in range(0, self.n_steps, STEPS_PER_BATCH):
            subsets = []
            visited = [state]  # Step t leads from visited[t] to visited[t + 1].
            for _ in range(min(STEPS_PER_BATCH, self.n_steps - n_steps_taken)):
                explores = rng.random(n_agents) < self.epsilon
                preferences = agents.preferences(state)
                subset = _preferred_subset(problem, np.where(explores, -preferences, preferences))
                state = states.of(subset)
                subsets.append(subset)
                visited.append(state)

            losses, penalised_losses = yield from evaluate_losses(problem, subsets, "step")
            column_masks = [problem.columns(subset) for subset in subsets]
            values = evaluations(column_masks, penalised_losses, information, settings)
            rows = []
            for t, subset in enumerate(subsets):
                reward, q_error = agents.learn(
                    state=visited[t],
                    selects=subset[problem.candidates],
                    evaluation=values[t],
                    next_state=visited[t + 1],
                )
                size = int(column_masks[t].sum())
                rows.append(
                    episode_row(steps=1, reward=reward, loss=losses[t], size=size, q_error=q_error)
                )
            yield Status("learning", (n_steps_taken + len(subsets)) / self.n_steps, episodes=rows)

        # The greedy policy's subset is one more candidate. The engine picks the best of all.
        greedy = _preferred_subset(problem, agents.preferences(state))
        yield from problem.evaluate([greedy], "policy")
        return Choice()

    def _refuse_too_many(self, n_agents: int) -> None:
        limit = min(MAX_AGENTS, MAX_REPLAYED // self.batch_size)
        if n_agents > limit:
            raise InputError(
                f"'marfs' holds a network for each column, and with batch_size={self.batch_size} "
                f"takes at most {limit:,} columns, not {n_agents:,}. Use 'es-mcrfs'."
            )


def _preferred_subset(problem: Problem, preferences: Floats) -> Mask:
    """The allowed subset nearest to the candidates whose agents prefer to select."""
    priority = np.zeros(len(problem.candidates))
    priority[problem.candidates] = preferences
    return problem.top(priority, int((preferences > 0).sum()))
