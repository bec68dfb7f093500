"""What a search and an objective must offer. Provisional: these may change between releases."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.folds import Fold, make_folds
from featwalk._core.problem import Problem, Scale
from featwalk._core.trial import Choice, Outcome, Status, Trial

Result = TypeVar("Result")
# ``outcomes = yield trials``; a Status is answered with no outcomes.
Steps = Generator[list[Trial] | Status, list[Outcome], Result]


@dataclass(frozen=True)
class Judging:
    """How the user wants subsets judged."""

    scoring: Any
    folds: list[Fold]
    folds_requested: bool  # By cv or groups; otherwise the folds are shuffled ones.
    seed: int

    @classmethod
    def of(cls, data: Dataset, scoring: Any, cv: Any, seed: int) -> "Judging":
        requested = cv is not None or data.groups is not None
        return cls(scoring, make_folds(data, cv, seed), requested, seed)


class Search(Protocol):
    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Depend on nothing but the problem, ``rng`` and the outcomes, so that a run replays."""


class Scorer(Protocol):
    @property
    def scale(self) -> Scale: ...

    @property
    def is_noisy(self) -> bool:
        """Whether effort and replicate change the score."""

    @property
    def releases_gil(self) -> bool:
        """If so it is scored in threads, and must check the deadline often."""

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        """Once the deadline has passed, return what there is, marked as abandoned."""


class Objective(Protocol):
    def prepare(self, data: Dataset, judging: Judging) -> Scorer:
        """Bin or split once. The scorer must be immutable and picklable."""
