"""What a search asks for, and what it is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from featwalk._utils.arrays import Floats, Mask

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
    """A subset, and how to score it.

    Parameters
    ----------
    subset : ndarray of bool
        An entry for each column.
    stage : str, default="search"
        Its name in the selector's ``history_``.
    effort : float, default=1.0
        The share of the model's usual work to spend, such as of its trees.
    replicate : int, default=0
        Trials of one replicate share their random draws. Another gives a fresh score.
    cutoff : float or None, default=None
        The objective may abandon the trial if its early score falls below this.
    with_parts : bool, default=False
        Whether the outcome's ``parts`` are wanted.
    """

    subset: Mask
    stage: str = "search"
    effort: float = 1.0
    replicate: int = 0
    cutoff: float | None = None
    with_parts: bool = False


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
    """The answer to a trial, or to a request for importances.

    Parameters
    ----------
    score : float
        Higher is better. It is NaN for a subset that failed.
    early_score : float, default=nan
        The score after a few trees or folds, if the trial had a cutoff.
    abandoned : bool, default=False
        Whether the cutoff or the deadline ended the work early.
    parts : ndarray, default=empty
        Scores on fixed parts of the rows, which give the error of a difference between subsets.
    importances : ndarray, default=empty
        From a built-in advisor: those of the subset's columns.
    agreement : float, default=0.0
        From a built-in advisor: of its held-out predictions with the target, as a z-score.
    failure : Exception or None, default=None
        Why the score is NaN, to be shown to the user. A search reads only the NaN.
    """

    score: float
    early_score: float = np.nan
    abandoned: bool = False
    parts: Floats = field(default_factory=lambda: NOTHING)
    importances: Floats = field(default_factory=lambda: NOTHING)
    agreement: float = 0.0
    failure: Exception | None = None


@dataclass(frozen=True, eq=False)
class Status:
    """A search yields this to say how far it is, and what to answer if it is stopped there.

    Parameters
    ----------
    stage : str
        What the progress display calls the present work.
    done : float
        The share of the search that is done, from 0 to 1.
    best : ndarray of bool or None, default=None
        The answer so far. None stands for the subset of least penalised loss.
    episodes : sequence of dicts, default=()
        The numbers of each episode that has ended since the last status, such as ``steps``,
        ``reward`` and ``loss``. Each dict becomes a row of the selector's ``episodes_``.
    """

    stage: str
    done: float
    best: Mask | None = None
    episodes: Sequence[Mapping[str, float]] = ()


@dataclass(frozen=True, eq=False)
class Choice:
    """What a search returns.

    Parameters
    ----------
    subset : ndarray of bool or None, default=None
        The answer. None stands for the subset of least penalised loss.
    reason : str, default="finished"
        It becomes the selector's ``stop_reason_``.
    """

    subset: Mask | None = None
    reason: str = "finished"
