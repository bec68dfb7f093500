"""All that a search may know: which subsets are allowed, and what a score is worth."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.rules import Rules
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import InputError, check_number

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


@dataclass(frozen=True)
class Advising:
    """Which advisors suit the objective."""

    forest_is_objective: bool = False  # The forest advisor ranks subsets as the objective does.
    own_model: bool = False  # There is an advisor ``OWN``, though it may lack importances.
    own_model_is_costly: bool = False  # It is the user's, and has no low effort.
    proxy: str | None = None  # The model of the advisor ``PROXY``: ``FOREST``, ``OWN`` or none.
    # The proxy is far cheaper or steadier than the objective. It takes the objective's place
    # wherever a rough score will do.
    proxy_stands_in: bool = False

    @property
    def objective_fits_model(self) -> bool:
        """If so, its scores come from held-out rows."""
        return self.own_model or self.proxy is not None


@dataclass(frozen=True)
class Problem:
    """One run's data, constraints and budget: all that a search may know. featwalk makes it.

    A subset is a boolean mask with an entry for each column. Columns that go together (a group, or
    all the included ones) are one *unit*: the mask marks its first column, and featwalk adds the
    rest. A search may rely on these, and on ``allows``, ``top``, ``loss`` and ``penalised_loss``.

    Attributes
    ----------
    candidates : ndarray of bool
        The units to choose among. Excluded and constant columns, and exact copies, are none.
    min_features, max_features : int
        The fewest and the most units that an allowed subset has.
    max_evals : int or None
        The run ends after so many evaluations. A repeated trial is free.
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
    relevances: Floats | None = None  # (column,) A filter's score of each unit alone.

    @property
    def candidates(self) -> Mask:
        return self.rules.candidates

    @property
    def min_features(self) -> int:
        """Like every size that a search sees, it counts a group of columns as one."""
        return self.rules.min_units

    @property
    def max_features(self) -> int:
        return self.rules.max_units

    @property
    def data(self) -> Dataset:
        if self.rows is None:
            raise InputError(
                "partial_fit stores no rows, and this search needs them. Use search='best-first'."
            )
        return self.rows

    def loss(self, score: Any) -> Any:
        """Infinite for NaN, which therefore never wins."""
        return np.where(np.isnan(score), np.inf, self.scale.loss(np.asarray(score)))

    def penalised_loss(self, loss: Any, size: Any) -> Any:
        """The loss plus the size penalty: what searches minimise."""
        if self.size_penalty is not None:
            return loss + self.size_penalty * np.log(size)
        share = np.clip(loss, 0, 1)
        penalty = AUTO_PENALTY_FLOOR + AUTO_PENALTY_SLOPE * share * (1 - share)
        return loss + penalty * np.log(size)

    cost = penalised_loss  # The name that searches written from the first manual call.

    def allows(self, subset: Mask) -> bool:
        """Whether a subset of the candidates meets all the user's constraints."""
        return self.rules.allows(subset)

    def top(self, priority: Floats, size: int) -> Mask:
        """The allowed subset that is nearest to the ``size`` units of highest priority."""
        return self.rules.top(priority, size)

    def widest(self) -> Mask:
        """As many columns as are allowed, in the table's order."""
        return self.top(np.zeros(len(self.candidates)), self.max_features)


def resolve_size_penalty(size_penalty: Any, is_filter: bool) -> float | None:
    if isinstance(size_penalty, str) and size_penalty == "auto":
        return 0.0 if is_filter else None
    check_number("size_penalty (if not 'auto')", size_penalty)
    return float(size_penalty)
