"""All that a search may know: which subsets are allowed, and what a score is worth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.rules import Rules
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError
from featwalk.extend._trial import Outcome, Scored, Steps, Trial

# The "auto" size penalty is floor + slope * loss * (1 - loss), for each unit of ln(size). One
# fixed penalty would be too high where little loss is left, or where little can be removed.
AUTO_PENALTY_FLOOR = 0.001
AUTO_PENALTY_SLOPE = 0.006


class Scale(NamedTuple):
    """The range of an objective's scores, by which a score becomes a loss.

    Parameters
    ----------
    null : float
        The score of a model with no columns.
    perfect : float
        The best score possible. It is above ``null``.
    """

    null: float
    perfect: float

    def loss(self, score: Any) -> Any:
        """0 for a perfect model and 1 for no columns, whatever the metric."""
        return (self.perfect - score) / (self.perfect - self.null)

    def score(self, loss: Any) -> Any:
        """The inverse of `loss`."""
        return self.perfect - loss * (self.perfect - self.null)


@dataclass(frozen=True)
class Advising:
    """What an objective declares to a search: which models can advise on it, and what it costs.

    The defaults are those of an objective that fits no model.

    Attributes
    ----------
    ranker : {"objective", "forest"}
        The ``model`` of a `Trial` that ranks columns for it. A scikit-learn estimator may still
        turn out to have no importances.
    ranker_agrees : bool
        Whether the ranker's held-out loss orders subsets as the objective does.
    proxy : {"forest", "linear"} or None
        A cheap ``model`` whose scores follow the objective's.
    proxy_stands_in : bool
        Whether the proxy is so much cheaper or steadier that it should give every rough score.
    cost : {"low", "medium", "high"}
        Of a fit. Where it is high, single fits count against ``max_evals`` too.
    """

    ranker: str = "forest"
    ranker_agrees: bool = False
    proxy: str | None = None
    proxy_stands_in: bool = False
    cost: Literal["low", "medium", "high"] = "low"

    @property
    def proxy_agrees(self) -> bool:
        """Whether the proxy is the ranker too, and orders subsets as the objective does."""
        return self.ranker_agrees and self.proxy == self.ranker


@dataclass
class Spending:
    """The one count of what a run has used of ``max_evals``. Only the engine adds to it."""

    n_evals: int = 0
    n_costly_fits: int = 0  # As many as there are folds count as one evaluation.


@dataclass(frozen=True)
class Problem:
    """One run's data, constraints and budget: all that a search may know. featwalk makes it.

    A subset is a boolean mask with an entry for each column. Columns that go together (a group, or
    all the included ones) are one *unit*: the mask marks its first column, and featwalk adds the
    rest.

    Attributes
    ----------
    candidates : ndarray of bool
        The units to choose among. Excluded, constant and drifting columns, and exact copies, are
        none.
    required : ndarray of bool
        The unit of the included columns, if there are any.
    min_features, max_features : int
        The fewest and the most units that an allowed subset has.
    max_evals : int or None
        The run ends after so many evaluations. A repeated trial is free.
    evals_left : float
        What remains of them just now. It is infinite if there is no limit.
    n_folds : int
        A trial's ``fold`` is below this.
    advising : Advising
        Which models rank columns and give cheap scores for this objective.
    start : ndarray of bool or None
        The subset to improve on, if the search is a stage of `featwalk.searches.Guided`.
    relevances : ndarray or None
        A filter's score of each unit alone. It is None for any other objective.
    data : dataset
        The rows: ``data.table.column(i)`` as floats, ``data.y`` and ``data.weights``.
    """

    rows: Dataset | None  # Read it as ``data``. None under partial_fit, which stores no rows.
    rules: Rules
    size_penalty: float | None  # None is "auto".
    scale: Scale
    max_evals: int | None
    n_folds: int
    advising: Advising = Advising()
    relevances: Floats | None = None
    start: Mask | None = None
    spent: Spending = field(default_factory=Spending)

    @property
    def data(self) -> Dataset:
        if self.rows is None:
            raise InputError(
                "partial_fit stores no rows, and this search needs them. Use search='best-first'."
            )
        return self.rows

    @property
    def evals_left(self) -> float:
        for_fits = math.ceil(self.spent.n_costly_fits / max(self.n_folds, 1))
        return (self.max_evals or math.inf) - self.spent.n_evals - for_fits

    # Which subsets are allowed

    @property
    def candidates(self) -> Mask:
        return self.rules.candidates

    @property
    def required(self) -> Mask:
        return self.rules.required

    @property
    def min_features(self) -> int:
        return self.rules.min_units

    @property
    def max_features(self) -> int:
        return self.rules.max_units

    @property
    def min_columns(self) -> int:
        """The user's ``min_features``, which counts every column of a group."""
        return self.rules.min_columns

    def allows(self, subset: Mask) -> bool:
        """Whether a subset of the candidates meets all the user's constraints."""
        return self.rules.allows(subset)

    def top(self, priority: Floats, size: int) -> Mask:
        """The allowed subset that is nearest to the ``size`` units of highest priority.

        A unit that ``max_correlation`` or ``max_vif`` bars gives its place to the next.
        """
        return self.rules.top(priority, size)

    def widest(self) -> Mask:
        """As many columns as are allowed, in the table's order."""
        return self.top(np.zeros(len(self.candidates)), self.max_features)

    def movable(self, subset: Mask, adding: bool) -> Indices:
        """The units whose adding, or else dropping, gives an allowed subset."""
        return self.rules.movable(subset, adding)

    def columns(self, subset: Mask) -> Mask:
        """All the columns of the subset's units."""
        return self.rules.columns(subset)

    def pooled(self, by_column: Floats) -> Floats:
        """Each unit's sum of a value over its columns."""
        return self.rules.pooled(by_column)

    # What a subset is worth

    @property
    def unit_sizes(self) -> Floats:
        """What each unit adds to `size`: one, or under ``costs`` more for a dearer unit.

        Here a source's fee is shared among its units, whereas `size` charges it whole.
        """
        return self.rules.size_weights

    @property
    def has_costs(self) -> bool:
        """Whether the user has given the columns prices, by ``costs`` or ``sources``."""
        return self.rules.has_costs

    def size(self, subset: Mask) -> float:
        """The size that is penalised: the number of units, or under ``costs`` their scaled cost."""
        return self.rules.size(subset)

    def loss(self, score: Any) -> Any:
        """0 for a perfect score and 1 for no columns. NaN gets infinity, and so never wins."""
        return np.where(np.isnan(score), np.inf, self.scale.loss(np.asarray(score)))

    def penalised_loss(self, loss: Any, size: Any) -> Any:
        """The loss plus the penalty for a subset's `size`: what searches minimise."""
        if self.size_penalty is not None:
            return loss + self.size_penalty * np.log(size)
        share = np.clip(loss, 0, 1)
        penalty = AUTO_PENALTY_FLOOR + AUTO_PENALTY_SLOPE * share * (1 - share)
        return loss + penalty * np.log(size)

    def scored(self, subset: Mask, outcome: Outcome) -> Scored:
        """The subset with its loss and its penalised loss."""
        loss = float(self.loss(outcome.score))
        size = self.size(subset) if subset.any() else 1
        penalised_loss = float(self.penalised_loss(loss, size))
        return Scored(subset, loss, penalised_loss, self.scale.loss(outcome.parts), outcome)

    def evaluate(
        self, subsets: Sequence[Mask], stage: str = "search", **settings: Any
    ) -> Steps[list[Scored]]:
        """Score subsets in parallel: ``scored = yield from problem.evaluate(subsets)``.

        ``settings`` are those of a `Trial`. ``min(scored)`` is the best.
        """
        outcomes = yield [Trial(subset, stage, **settings) for subset in subsets]
        return [self.scored(*pair) for pair in zip(subsets, outcomes, strict=True)]
