"""The paper's environment: one pass over the columns, with a decision on each."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from featwalk.extend import Problem
from featwalk.extend.typing import Floats, Mask
from featwalk.searches._agents.network import LEAK
from featwalk.searches._agents.settings import TraverseSettings
from featwalk.searches._agents.states import make_states
from featwalk.searches._moves import flipped


class Observation(NamedTuple):
    """What the agent sees when it decides on a column."""

    inputs: Floats  # The Q network's input: the subset's state, and what describes the column.
    column: int
    is_selected: bool  # Before the decision.


class Step(NamedTuple):
    """One decision, with the estimates that the agent held when it made it."""

    observation: Observation
    column: int  # The one decided. The observation may hide it.
    change: int  # 1 added the column, -1 dropped it, 0 left it as it was.
    subset: Mask  # After the step. The very same array as before it, if the change is 0.
    q_value: float  # Q(s, a) of the action taken.
    state_value: float  # V(s): the mean of Q under the target policy.
    weight_increment: float  # w of Eq. 10.
    weight: float  # The importance weight rho of Eq. 11, before this step.


class Episode(NamedTuple):
    """The steps of one walk or, where the agent learns after each step, just one of them."""

    steps: list[Step]
    # The observation on which the agent did not act, because the episode was cut short.
    # None if it decided every column.
    stopped_at: Observation | None
    final_value: float  # V of that observation, which stands in for the rewards never seen.

    @property
    def is_complete(self) -> bool:
        return self.stopped_at is None

    @property
    def n_changes(self) -> int:
        """The steps that changed the subset. Only those need an evaluation."""
        return sum(abs(step.change) for step in self.steps)


# Priorities in a swap at a size limit. A squashed preference adds -1 to 1, so tiers never overlap.
SELECTED_PRIORITY = 3
DECIDED_PRIORITY = 9


def episode_row(
    *,
    steps: int,
    reward: float,
    loss: float,
    size: int,
    q_error: float,
    stopped_at: int | None = None,
    weight: float = 1.0,
) -> dict[str, float]:
    """A row of ``episodes_``. `SubsetSelector` says what each field means."""
    return {
        "steps": steps,
        "stopped_at": -1 if stopped_at is None else stopped_at,
        "weight": float(weight),
        "reward": float(reward),
        "loss": float(loss),
        "size": size,
        "q_error": q_error,
    }


class Observer:
    """Shows an agent the subset's state (Eq. 3) and, once repaired, the column in question.

    Under constraints, a "column" here is a unit. ``relevances`` has an entry for each.
    """

    def __init__(
        self,
        problem: Problem,
        settings: TraverseSettings,
        relevances: Floats,
        rng: np.random.Generator,
    ) -> None:
        leak = 0.0 if settings.is_printed("network") else LEAK
        self.states = make_states(settings.state, problem.data.table, rng, leak)
        self._descriptors = _column_descriptors(relevances)
        self._shows_column = not settings.is_printed("state")

    @property
    def n_inputs(self) -> int:
        blank = self.observe(np.zeros(self.states.width), 0, progress=0, is_selected=False)
        return len(blank.inputs)

    def observe(
        self, state: Floats, column: int, *, progress: float, is_selected: bool
    ) -> Observation:
        """``progress`` is the share of the walk that is done."""
        if not self._shows_column:
            # All columns pose as the first, so that the network cannot tell them apart.
            return Observation(state, column=0, is_selected=is_selected)
        inputs = np.concatenate([state, [progress], self._descriptors[column]])
        return Observation(inputs, column=column, is_selected=is_selected)


class Walk:
    """Visits the columns in ``order``. One that is not reached keeps its place in ``subset``."""

    def __init__(
        self, problem: Problem, observer: Observer, subset: Mask, order: list[int]
    ) -> None:
        self.subset = subset
        self.n_steps = 0
        self._problem = problem
        self._observer = observer
        self._order = order
        self._state = observer.states.of(subset)

    @property
    def column(self) -> int | None:
        """The column to be decided next. None once all have been."""
        return self._order[self.n_steps] if self.n_steps < len(self._order) else None

    def observe(self) -> Observation:
        """What the agent sees of the next column or, at the end of the walk, of the last."""
        column = self._order[min(self.n_steps, len(self._order) - 1)]
        return self._observer.observe(
            self._state,
            column,
            progress=self.n_steps / len(self._order),
            is_selected=bool(self.subset[column]),
        )

    def decide(self, selects: bool, preferences: Floats) -> int:
        """Select or deselect the next column. Return 1 if that added it, -1 if it dropped it.

        ``preferences``, one for each column, settle a swap at a size limit.
        """
        column = self._order[self.n_steps]
        change = int(selects) - int(self.subset[column])
        if change:
            self.subset = self._flip_within_limits(column, preferences)
            self._state = self._observer.states.of(self.subset)
        self.n_steps += 1
        return change

    def _flip_within_limits(self, column: int, preferences: Floats) -> Mask:
        """Add or drop the column. At a size limit, swap it with another.

        An added column displaces the least preferred one that is selected. A dropped one is
        replaced by the most preferred one that is not.
        """
        changed = flipped(self.subset, column)
        size = int(changed.sum())
        is_added = changed[column]
        is_growing_to_minimum = is_added and size < self._problem.min_features
        if self._problem.allows(changed) or is_growing_to_minimum:
            return changed
        priority = np.tanh(preferences) + SELECTED_PRIORITY * changed
        priority[column] = DECIDED_PRIORITY if is_added else -DECIDED_PRIORITY
        return self._problem.top(priority, size)


def _column_descriptors(relevances: Floats) -> Floats:
    """Two inputs for each column, its relevance by rank and by size, centred and about -1 to 1.

    With them, what the network learns from one column carries over to columns like it.
    """
    by_rank = rankdata(relevances) / len(relevances) - 0.5
    by_size = np.sqrt(relevances / (relevances.max() or 1))
    return np.asarray(2 * np.column_stack([by_rank, by_size - by_size.mean()]))
