"""Multi-agent reinforced feature selection, the rival in Liu et al. 2021 (section II-C)."""

from dataclasses import KW_ONLY, dataclass
from itertools import pairwise

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError
from featwalk._core.problem import Problem
from featwalk._core.protocols import Steps
from featwalk._core.trial import Choice, Status
from featwalk.searches._costs import costs_of
from featwalk.searches._reinforced.information import Information
from featwalk.searches._reinforced.rewards import evaluations
from featwalk.searches._reinforced.settings import Learning
from featwalk.searches._reinforced.states import STATES
from featwalk.searches._reinforced.team import Team

STEPS_PER_BATCH = 4  # Scored together, so that workers have something to share.
MAX_AGENTS, MAX_REPLAYED = 20_000, 1_000_000


@dataclass(eq=False, repr=False)
class MARFS(BaseEstimator):  # type: ignore[misc]
    """A DQN agent for each column. In a step all of them act, and the subset is scored once.

    So that it is a fair rival, it has the networks, states and repairs of `ESMCRFS` where they
    apply. Every agent gets the same reward: the step's lead over recent ones. Paying only the
    agents that select, as the original does, teaches them all to select. Its sampling of the
    memory by a Gaussian mixture is left out.

    Parameters
    ----------
    n_steps : int, default=3000
        Each costs an evaluation.
    epsilon, discount, state, relevance_weight, redundancy_weight, batch_size, learning_rate, memory
        As in `ESMCRFS`.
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
        learning, n_agents = Learning(**self.get_params()), int(problem.candidates.sum())
        if n_agents > (most := min(MAX_AGENTS, MAX_REPLAYED // self.batch_size)):
            raise InputError(
                f"'marfs' holds a network for each column, and with batch_size={self.batch_size} "
                f"takes at most {most:,} columns, not {n_agents:,}. Use 'es-mcrfs'."
            )
        information, states = Information(problem.data), STATES[self.state](problem.data.table, rng)
        team = Team(n_agents, states.width, learning, rng)
        seen = [states.of(problem.candidates)]
        for n_taken in range(0, self.n_steps, STEPS_PER_BATCH):
            yield Status("learning", n_taken / self.n_steps)
            subsets, seen = [], seen[-1:]
            for _ in range(min(STEPS_PER_BATCH, self.n_steps - n_taken)):
                errs = rng.random(n_agents) < self.epsilon
                subsets.append(_subset(problem, team.gaps(seen[-1]) * np.where(errs, -1, 1)))
                seen.append(states.of(subsets[-1]))
            costs = yield from costs_of(problem, subsets, "step")
            in_columns = list(map(problem.rules.columns, subsets))
            values = evaluations(in_columns, costs, information, learning)
            for subset, value, (before, after) in zip(subsets, values, pairwise(seen), strict=True):
                team.learn(before, subset[problem.candidates], value, after)
        yield from costs_of(problem, [_subset(problem, team.gaps(seen[-1]))], "policy")
        return Choice()


def _subset(problem: Problem, gaps: Floats) -> Mask:
    priority = np.zeros(len(problem.candidates))
    priority[problem.candidates] = gaps
    return problem.top(priority, int((gaps > 0).sum()))
