"""What a search, an objective and a ranking must offer. `featwalk.extend` makes them public."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Protocol, runtime_checkable

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold, make_folds
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import check_count, check_flag, check_number, check_option
from featwalk._utils.deadline import Deadline
from featwalk.extend._problem import Problem, Scale
from featwalk.extend._trial import Choice, Outcome, Steps, Trial


@dataclass(frozen=True)
class ScoringConfig:
    """How the user wants subsets scored."""

    scoring: Any
    folds: list[Fold]
    folds_requested: bool  # If not, the rows are independent, and out-of-bag ones would do as well.
    seed: int

    @classmethod
    def of(cls, data: Dataset, scoring: Any, cv: Any, seed: int) -> "ScoringConfig":
        requested = cv is not None or data.has_blocks
        return cls(scoring, make_folds(data, cv, seed), requested, seed)


class Search(Protocol):
    """Proposes subsets to be scored, and chooses one. Pass it as a selector's ``search``.

    ``propose`` is a generator. It yields a list of `Trial` and is sent their `Outcome`, in order.
    It may yield a `Status` too, and it returns a `Choice`. A limit may stop it at any yield.
    If it begins at ``problem.start``, it also serves as a stage of `featwalk.searches.Guided`.
    """

    def propose(self, problem: Problem, rng: np.random.Generator) -> Steps[Choice]:
        """Depend on nothing but the problem, ``rng`` and the outcomes, so that a run replays."""


class Scorer(Protocol):
    """An objective or an advisor that is prepared for one dataset. It answers trials."""

    @property
    def scale(self) -> Scale: ...

    @property
    def is_noisy(self) -> bool:
        """Whether effort and replicate change the score. If not, parts are given unasked."""

    @property
    def releases_gil(self) -> bool:
        """Whether it can run in threads. If so, it must check the deadline often."""

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        """Once the deadline has passed, return what there is, marked as abandoned."""


@runtime_checkable
class Filter(Scorer, Protocol):
    """A scorer that fits no model, and has its own view of size. It needs no workers."""

    relevances: Floats  # Of each column alone.

    def score_batch(self, trials: Sequence[Trial], deadline: Deadline) -> Iterator[Outcome]: ...

    def complete(self, subset: Mask, problem: Problem) -> Mask:
        """Return the final subset: the search's answer, with any changes of the filter's own."""


class Objective(Protocol):
    """Scores subsets. Pass it as a selector's ``objective``.

    ``prepare`` is given the rows as ``data``, and ``config`` with the ``folds`` (each has ``train``
    and ``test`` rows), the user's ``scoring`` and a ``seed``. It returns a scorer, which has:

    - ``score(trial, deadline)``, which gives the `Outcome` of a `Trial`, the same every time;
    - ``scale``, a `Scale`;
    - ``is_noisy``: whether a trial's ``effort`` and ``replicate`` change its score;
    - ``releases_gil``: True to be run in threads, and False in processes.

    It is asked only for evaluations. To rank columns too, and to be the evaluation model of
    `featwalk.assess`, write a `Model`.
    """

    def prepare(self, data: Dataset, config: ScoringConfig) -> Scorer:
        """Bin or split once. A scorer that is no filter must be immutable and picklable."""


@dataclass(frozen=True)
class RankingContext:
    """What a ranking is given besides the data."""

    varying: Mask  # The other columns are ranked last, whatever their scores.
    n_wanted: int | None  # How many will be kept, if that is known.
    folds_requested: bool  # If so, rows are not to be shuffled.
    seed: int
    n_threads: int
    # The built-in forest's importances, from a subset, a number of trees and a replicate.
    importances: Callable[[Mask, int, int], Floats]


class Ranking(Protocol):
    """Scores each column. Pass it as a `RankSelector`'s ``ranking``.

    ``rank`` is given the rows as ``data``, and ``context`` with a ``seed``, the mask of columns
    that are ``varying``, and ``n_wanted``, the number that will be kept if that is known.
    """

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """A finite score for each column, higher for better."""


def validate_parameter(
    name: str, value: Any, allowed: type | Collection[str], low: Any = 0, high: float = inf
) -> None:
    """Refuse a bad parameter of a method, in the words that featwalk's own methods use.

    Parameters
    ----------
    name : str
        The parameter, as the message should call it.
    value : object
        What the user gave.
    allowed : int, float, bool or collection of str
        The type of the value, or the options that it may take.
    low, high : number, default=0 and infinity
        The range of a number, both ends included.

    Returns
    -------
    None

    Raises
    ------
    InputError
        If the value is not allowed.
    """
    if not isinstance(allowed, type):
        check_option(name, value, allowed)
    elif allowed is bool:
        check_flag(name, value)
    else:
        (check_count if allowed is int else check_number)(name, value, low, high)
