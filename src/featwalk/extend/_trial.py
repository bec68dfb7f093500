"""What a search asks for, and what it is told."""

import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar

import numpy as np

from featwalk._utils.arrays import Floats, Mask

NOTHING: Floats = np.empty(0)


@dataclass(frozen=True, eq=False)
class Trial:
    """A request to fit a model to a subset of the columns, and to score it.

    With the defaults it is an *evaluation*: the objective scores the subset on all the folds. That
    is a row of the selector's ``history_``, counts against ``max_evals``, and needs a subset that
    the constraints allow. A trial with a ``fold``, ``with_importances`` or another ``model`` is a
    row of ``fits_`` instead, and its subset may be of any size.

    Parameters
    ----------
    subset : ndarray of bool
        An entry for each column.
    stage : str, default="search"
        Its name in the selector's ``history_`` or ``fits_``.
    effort : float, default=1.0
        The share of the model's usual work to spend, such as of its trees.
    replicate : int, default=0
        Trials of one replicate share their random draws. Another gives a fresh score.
    cutoff : float or None, default=None
        The objective may abandon the trial if its early score falls below this.
    with_parts : bool, default=False
        Whether the outcome's ``parts`` are wanted. With a ``fold``, they are parts of that fold.
    fold : int or None, default=None
        Fit once, on this fold's training rows, and score on its test rows.
    with_importances : bool, default=False
        Whether the outcome's ``importances`` are wanted. Without a ``fold`` the model is fitted
        once, to all the rows, and only a forest then has a score: its out-of-bag one.
    model : {"objective", "forest", "linear", "lasso", "correlation"}, default="objective"
        The objective's own model, or a built-in *advisor*. The last two give only importances: by
        the order of entering the lasso's path, and by squared correlation with the target.

    See Also
    --------
    Problem.evaluate : Makes the trials for some subsets, and turns the outcomes into losses.
    """

    subset: Mask
    stage: str = "search"
    effort: float = 1.0
    replicate: int = 0
    cutoff: float | None = None
    with_parts: bool = False
    _: KW_ONLY
    fold: int | None = None
    with_importances: bool = False
    model: str = "objective"

    @property
    def is_single_fit(self) -> bool:
        """Whether the model is fitted once, and not cross-validated."""
        return self.with_importances or self.fold is not None

    @property
    def is_evaluation(self) -> bool:
        """Whether it asks for the objective's cross-validated score."""
        return self.model == "objective" and not self.is_single_fit


@dataclass(frozen=True, eq=False, slots=True)
class Outcome:
    """The answer to a `Trial`.

    Parameters
    ----------
    score : float
        Higher is better. It is NaN for a subset that failed. Whatever model gave it, it is on the
        objective's `Scale`, so ``problem.loss`` turns it into a loss.
    early_score : float, default=nan
        The score after a few trees or folds, if the trial had a cutoff.
    abandoned : bool, default=False
        Whether the cutoff or the deadline ended the work early.
    parts : ndarray, default=empty
        Scores on fixed parts of the rows, which give the error of a difference between subsets.
    importances : ndarray, default=empty
        One for each column of the subset, if they were asked for and the model has any.
    agreement : float, default=0.0
        For a fold with importances, the rank correlation of predictions and target, as a z-score.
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
class Scored:
    """A subset with its loss, and the means to tell a real gain over another subset from luck.

    Parameters
    ----------
    subset : ndarray of bool
        An entry for each column.
    loss : float
        0 for a perfect model, 1 for no columns, and infinite for a subset that failed.
    penalised_loss : float
        The loss plus the penalty for the subset's size, or under ``costs`` for its cost.
    part_losses : ndarray, default=empty
        The losses on fixed parts of the rows, if ``with_parts`` asked for them.
    outcome : Outcome, optional
        What it was made from.

    See Also
    --------
    Problem.evaluate : Returns one for each subset.
    """

    subset: Mask
    loss: float
    penalised_loss: float
    part_losses: Floats = field(default_factory=lambda: NOTHING)
    outcome: Outcome = Outcome(np.nan)

    @property
    def importances(self) -> Floats:
        """The outcome's, with an entry for each column: minus infinity outside the subset."""
        importances = np.full(len(self.subset), -np.inf)
        importances[self.subset] = self.outcome.importances
        return importances

    @property
    def error(self) -> float:
        """The standard error of the loss."""
        return _standard_error(self.part_losses)

    def paired_error(self, other: "Scored") -> float:
        """The standard error of the difference of the two losses."""
        if len(self.part_losses) != len(other.part_losses):
            return 0.0
        return _standard_error(self.part_losses - other.part_losses)

    def lead_over(self, other: "Scored") -> float:
        """By how many paired standard errors its penalised loss is the lower one."""
        if math.isinf(self.penalised_loss):
            return -math.inf
        saving = other.penalised_loss - self.penalised_loss
        return saving / max(self.paired_error(other), 1e-12)

    def beats(self, other: "Scored") -> bool:
        """Whether its penalised loss is lower, or equal with fewer columns."""
        if self.penalised_loss == other.penalised_loss:
            return bool(self.subset.sum() < other.subset.sum())
        return bool(self.penalised_loss < other.penalised_loss)

    def __lt__(self, other: "Scored") -> bool:
        """By penalised loss, so that ``min`` gives the best."""
        return bool(self.penalised_loss < other.penalised_loss)


def _standard_error(values: Floats) -> float:
    values = values[np.isfinite(values)]
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0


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
    curve : dict or None, default=None
        A held-out curve of loss against size. The last one becomes the selector's ``cv_results_``.
        It has the ``sizes``, their ``losses`` as (size, fold), the ``model`` that was fitted, and
        the ``priority`` by which columns are kept at each size.
    """

    stage: str
    done: float
    best: Mask | None = None
    episodes: Sequence[Mapping[str, float]] = ()
    curve: Mapping[str, Any] | None = None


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


Result = TypeVar("Result")
# A search or a part of one: ``outcomes = yield trials``. A Status is answered with no outcomes.
Steps = Generator[Sequence[Trial] | Status, list[Outcome], Result]
