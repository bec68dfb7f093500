"""The agents' settings, checked."""

from dataclasses import dataclass
from typing import Any

from featwalk._core.checks import InputError, check_count, check_flag, check_number, check_option
from featwalk.searches._reinforced.information import UTILITIES, Utility
from featwalk.searches._reinforced.states import STATES

REPAIRS = (
    "state",
    "start",
    "reward",
    "returns",
    "loss",
    "softmax",
    "exploration",
    "stopping",
    "network",
)
MAX_BATCH = 10_000
TARGET_STEPS = 100  # Between copies to the network that gives one-step targets.


@dataclass(frozen=True)
class Learning:
    """What the single agent and the many have in common."""

    n_steps: int
    epsilon: float
    discount: float
    state: str
    relevance_weight: float
    redundancy_weight: float
    batch_size: int
    learning_rate: float
    memory: int

    def __post_init__(self) -> None:
        check_count("n_steps", self.n_steps)
        check_number("epsilon", self.epsilon, 0, 0.5)
        check_number("discount", self.discount, 0, 1)
        check_option("state", self.state, STATES)
        check_number("relevance_weight", self.relevance_weight, 0, 1000)
        check_number("redundancy_weight", self.redundancy_weight, 0, 1000)
        check_count("batch_size", self.batch_size, 1, MAX_BATCH)
        check_number("learning_rate", self.learning_rate, 0, 1)
        check_count("memory", self.memory)

    @property
    def capacity(self) -> int:
        return int(min(self.memory, self.n_steps))


@dataclass(frozen=True)
class Walking:
    """What only the single agent has."""

    threshold: float
    answer: str
    decision_history: bool
    start: str
    behaviour: str
    update: str
    advice: str | Utility | None
    advice_steps: int
    advice_weight: float
    as_printed: Any

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, 0, 1)
        check_option("answer", self.answer, ("best", "policy"))
        check_flag("decision_history", self.decision_history)
        check_option("start", self.start, ("half", "all"))
        check_option("behaviour", self.behaviour, ("epsilon-greedy", "random"))
        check_option("update", self.update, ("monte-carlo", "one-step"))
        if self.advice is not None and not callable(self.advice):
            check_option("advice (if not None or a function)", self.advice, UTILITIES)
        check_count("advice_steps", self.advice_steps, 0)
        check_number("advice_weight", self.advice_weight, 0, 1000)
        if not isinstance(self.as_printed, bool | list | tuple | set | frozenset):
            raise InputError(
                "as_printed must be True, False or a list such as ['returns'], "
                f"not {self.as_printed!r}."
            )
        for repair in self.printed:
            check_option("Each entry of as_printed", repair, REPAIRS)

    @property
    def printed(self) -> tuple[str, ...]:
        """The repairs that are left out."""
        return REPAIRS if self.as_printed is True else tuple(self.as_printed or ())
