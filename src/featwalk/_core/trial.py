"""What a search asks for, and what it is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from featwalk._core.arrays import Floats, Mask

NOTHING: Floats = np.empty(0)

# The advisors that every run has.
FOREST = "forest"
CORRELATION = "correlation"
LASSO = "lasso"
# Those that ``Problem.advising`` says it has.
OWN = "own"  # The objective's own model.
PROXY = "proxy"  # It gives a cheap score with its parts, and no importances.


@dataclass(frozen=True, eq=False)
class Trial:
    """A subset, and how to score it."""

    subset: Mask
    stage: str = "search"  # Shown in the history.
    effort: float = 1.0  # The share of the model's usual work to spend, such as of its trees.
    replicate: int = 0  # Trials of one replicate share their random draws.
    cutoff: float | None = None  # Abandon the trial if its early score falls below this.
    with_parts: bool = False  # Whether ``Outcome.parts`` is wanted.


@dataclass(frozen=True, eq=False)
class ImportanceRequest:
    """Ask an advisor how important the subset's columns are, and how well they predict.

    It is no evaluation: it is not in the history, and its subset may be of any size.
    """

    subset: Mask
    advisor: str = FOREST
    effort: float = 1.0
    replicate: int = 0
    # The advisor learns from this fold's training rows, and is scored on its test rows.
    # None stands for all the rows.
    fold: int | None = None


Request = Trial | ImportanceRequest


@dataclass(frozen=True, eq=False, slots=True)
class Outcome:
    """The answer to a request. Scores are higher for better, and NaN for a subset that failed."""

    score: float
    early_score: float = np.nan  # After a few trees or folds; given when there is a cutoff.
    abandoned: bool = False  # Whether the cutoff or the deadline ended the work early.
    # Scores on fixed parts of the rows, which give the error of a difference between two subsets.
    parts: Floats = field(default_factory=lambda: NOTHING)
    importances: Floats = field(default_factory=lambda: NOTHING)  # Of the subset's columns.
    agreement: float = 0.0  # Of the advisor's held-out predictions with the target, as a z-score.
    failure: Exception | None = None  # For the engine; a search reads only the NaN.


@dataclass(frozen=True, eq=False)
class Status:
    """A search yields this to say how far it is, and what to answer if it is stopped there."""

    stage: str
    done: float  # From 0 to 1.
    best: Mask | None = None  # None leaves it to the engine: the subset of least penalised loss.
    # The numbers of each episode that has ended since the last status, for ``episodes_``.
    episodes: Sequence[Mapping[str, float]] = ()


@dataclass(frozen=True, eq=False)
class Choice:
    """A search's answer."""

    subset: Mask | None = None
    reason: str = "finished"
