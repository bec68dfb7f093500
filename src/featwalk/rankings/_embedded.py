"""Rankings by the importance of each column to a fitted model."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, check_count, check_number
from featwalk._utils.estimators import estimators_in, unfitted_copy
from featwalk._utils.seeding import seeded
from featwalk.extend._elimination import Elimination
from featwalk.extend._model import NO_ROWS
from featwalk.extend._protocols import RankingContext
from featwalk.objectives._estimator.column_settings import NoUsableColumnError
from featwalk.objectives._estimator.importances import column_importances
from featwalk.objectives._estimator.kinds import final_estimator
from featwalk.objectives._estimator.preparation import Preparation

# The trees in each of RFE's forests. A round needs only to tell the weakest columns from the rest.
TREES_PER_ROUND = 100
# The greatest share of the columns that RFE may drop in one round.
MAX_STEP = 0.9


@dataclass(eq=False, repr=False)
class ForestImportance(BaseEstimator):  # type: ignore[misc]
    """The built-in forest's importance, measured on rows that a tree did not learn from.

    It averages zero for a useless column, however many values that has.

    Parameters
    ----------
    n_trees : int, default=200
        The trees in the forest, at least 2. More make the scores steadier.
    """

    n_trees: int = 200

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        check_count("n_trees", self.n_trees, low=2)
        replicate = 0
        return context.importances(context.varying, self.n_trees, replicate)


@dataclass(eq=False, repr=False)
class RFE(BaseEstimator):  # type: ignore[misc]
    """Recursive feature elimination: fit, drop the least important columns, and repeat.

    A column's score is the number of columns that it outlasted.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The model whose importances decide. None is the built-in forest. Another model is given
        the columns as they are, and needs ``coef_`` or ``feature_importances_``.
    step : float from 0 to 0.9, default=0.1
        The share of the columns to drop in a round, and at least one. With the built-in forest it
        is a share of those that are left, and with an ``estimator`` of all.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from featwalk import RankSelector
    >>> from featwalk.rankings import RFE
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> RankSelector(RFE(Ridge()), k=3).fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    estimator: Any = None
    _: KW_ONLY
    step: float = 0.1

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        check_number("step", self.step, low=0, high=MAX_STEP)
        if self.estimator is None:
            return self._rank_by_forest(context)
        return self._rank_by_estimator(data, context)

    def _rank_by_forest(self, context: RankingContext) -> Floats:
        sizes = _sizes(int(context.varying.sum()), context, lambda n_left: int(self.step * n_left))
        path = Elimination(context.varying, sizes)
        for replicate, subset in enumerate(path):  # Each round's forest has its own random draws.
            path.update(context.importances(subset, TREES_PER_ROUND, replicate)[subset])
        return np.where(context.varying, len(context.varying) + path.priority, 0.0)

    def _rank_by_estimator(self, data: Dataset, context: RankingContext) -> Floats:
        if not hasattr(self.estimator, "fit") or isinstance(self.estimator, type):
            raise InputError(f"estimator must be a model or None, not {self.estimator!r}.")
        n_columns = data.table.n_columns
        if n_columns == 1:
            return np.zeros(1)
        estimator = seeded(self.estimator, context.seed)
        preparation = Preparation.of(estimator, data, context.seed)
        sizes = _sizes(n_columns, context, lambda _: int(self.step * n_columns))
        path = Elimination(np.ones(n_columns, bool), sizes)
        n_rounds = np.zeros(n_columns)
        for subset in path:
            columns = np.flatnonzero(subset)
            importances = _fit_importances(estimator, preparation, columns)
            path.update(importances, tie_break=-columns)  # As scikit-learn's RFE breaks ties.
            n_rounds += subset

        # Order by the round, then by the last model's importance, and then put the earlier higher.
        last_importances = np.zeros(n_columns)
        last_importances[columns] = importances
        weakest_first = np.lexsort((-np.arange(n_columns), last_importances, n_rounds))
        return np.argsort(weakest_first).astype(float)


def _sizes(n_columns: int, context: RankingContext, n_dropped: Callable[[int], int]) -> list[int]:
    """The columns in each round of RFE, down to the number wanted."""
    n_wanted = context.n_wanted or 1
    sizes = [n_columns]
    while sizes[-1] > n_wanted:
        sizes.append(max(n_wanted, sizes[-1] - max(1, n_dropped(sizes[-1]))))
    return sizes


def _fit_importances(estimator: Any, preparation: Preparation, columns: Indices) -> Floats:
    """Fit a copy to these columns of the user's own X, and return each one's importance."""
    model = unfitted_copy(estimator)
    X = preparation.columns_of(preparation.data.table.source, columns)
    try:
        preparation.fit(model, X, columns, Fold(np.arange(preparation.data.n_rows), NO_ROWS))
    except NoUsableColumnError:
        return np.zeros(len(columns))
    importances = _plain_importances(model)
    if importances is None or len(importances) != len(columns):
        importances = column_importances(model, X)
    if importances is None:
        raise InputError(
            "RFE's estimator needs coef_ or feature_importances_ for each column, and "
            f"{type(final_estimator(model)).__name__} has neither. Leave it out, or use "
            "SubsetSelector with search='backward'."
        )
    return importances


def _plain_importances(model: Any) -> Floats | None:
    """Those that scikit-learn's RFE reads. Several rows of coefficients give their norm."""
    if any(isinstance(part, ColumnTransformer) for part in estimators_in(model)):
        return None  # It reorders the columns.
    while isinstance(model, Pipeline):
        model = model[-1]
    for name in ("coef_", "feature_importances_"):
        if hasattr(model, name):
            values = getattr(model, name)
            values = values.toarray() if sparse.issparse(values) else np.atleast_2d(values)
            return np.asarray(np.linalg.norm(values, axis=0))
    return None
