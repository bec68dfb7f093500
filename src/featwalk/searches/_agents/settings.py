"""The agents' parameters, checked. `ESMCRFS` says what each one means."""

from dataclasses import dataclass, fields
from typing import Any, Self

from featwalk.extend import InputError, validate_parameter
from featwalk.searches._agents.information import UTILITIES, Utility
from featwalk.searches._agents.states import STATES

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
    "outputs",
    "answer",
    "one-step",
    "advice",
)
# At this epsilon both actions are equally likely, so the behaviour policy is random.
RANDOM_EPSILON = 0.5
# The most transitions in a replayed batch, which bounds the memory of an update.
MAX_BATCH_SIZE = 10_000
# The greatest weight of a term in the reward. The score's own is 1, so more would only drown it.
MAX_REWARD_WEIGHT = 1000


@dataclass(frozen=True)
class LearningSettings:
    """The parameters that the single agent and MARFS both have."""

    n_steps: int
    epsilon: float
    discount: float
    state: str
    relevance_weight: float
    redundancy_weight: float
    batch_size: int
    learning_rate: float
    memory: int

    @classmethod
    def of(cls, search: object) -> Self:
        """Read each setting from the search's attribute of the same name."""
        return cls(**{field.name: getattr(search, field.name) for field in fields(cls)})

    def __post_init__(self) -> None:
        validate_parameter("n_steps", self.n_steps, int, low=1)
        validate_parameter("epsilon", self.epsilon, float, low=0, high=RANDOM_EPSILON)
        validate_parameter("discount", self.discount, float, low=0, high=1)
        validate_parameter("state", self.state, STATES)
        validate_parameter(
            "relevance_weight", self.relevance_weight, float, low=0, high=MAX_REWARD_WEIGHT
        )
        validate_parameter(
            "redundancy_weight", self.redundancy_weight, float, low=0, high=MAX_REWARD_WEIGHT
        )
        validate_parameter("batch_size", self.batch_size, int, low=1, high=MAX_BATCH_SIZE)
        validate_parameter("learning_rate", self.learning_rate, float, low=0, high=1)
        validate_parameter("memory", self.memory, int, low=1)

    @property
    def memory_capacity(self) -> int:
        """The transitions that the replay memory holds."""
        return int(min(self.memory, self.n_steps))


@dataclass(frozen=True)
class TraverseSettings(LearningSettings):
    """All the parameters of the single agent."""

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
        super().__post_init__()
        validate_parameter("threshold", self.threshold, float, low=0, high=1)
        validate_parameter("answer", self.answer, ("best", "policy"))
        validate_parameter("decision_history", self.decision_history, bool)
        validate_parameter("start", self.start, ("half", "all"))
        validate_parameter("behaviour", self.behaviour, ("epsilon-greedy", "random"))
        validate_parameter("update", self.update, ("monte-carlo", "one-step"))
        if self.advice is not None and not callable(self.advice):
            validate_parameter("advice (if not None or a function)", self.advice, UTILITIES)
        validate_parameter("advice_steps", self.advice_steps, int)
        validate_parameter(
            "advice_weight", self.advice_weight, float, low=0, high=MAX_REWARD_WEIGHT
        )
        if not isinstance(self.as_printed, bool | list | tuple | set | frozenset):
            raise InputError(
                "as_printed must be True, False or a list such as ['returns'], "
                f"not {self.as_printed!r}."
            )
        if not isinstance(self.as_printed, bool):
            for repair in self.as_printed:
                validate_parameter("Each entry of as_printed", repair, REPAIRS)

    @property
    def learns_each_step(self) -> bool:
        """Whether this is Algorithm 3 as printed, which scores and learns before it acts again."""
        return self.update == "one-step" and self.is_printed("one-step")

    def is_printed(self, repair: str) -> bool:
        """Whether this one of `REPAIRS` is left out, so that the paper is followed as printed."""
        if isinstance(self.as_printed, bool):
            return self.as_printed
        return repair in self.as_printed
