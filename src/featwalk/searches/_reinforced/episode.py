"""The record of an episode, which the agent writes and the learner reads."""

from typing import NamedTuple

from featwalk._core.arrays import Floats, Mask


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
