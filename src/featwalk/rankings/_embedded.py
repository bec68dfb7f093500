"""Rankings by the importance of each column to a fitted model."""

from dataclasses import KW_ONLY, dataclass
from itertools import count
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import feature_selection
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from featwalk._core.arrays import Floats
from featwalk._core.checks import InputError, check_count, check_number
from featwalk._core.dataset import Dataset
from featwalk._core.protocols import RankingContext
from featwalk._core.seeding import seeded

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
        The model whose importances decide. None is the built-in forest. Another model goes to
        scikit-learn's ``RFE``, and needs ``coef_`` or ``feature_importances_``.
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
        n_columns = len(context.varying)
        n_wanted = context.n_wanted or 1
        is_left = context.varying.copy()
        scores = np.zeros(n_columns)
        for replicate in count():  # Each round has a forest of its own random draws.
            importances = context.importances(is_left, TREES_PER_ROUND, replicate)
            left = np.flatnonzero(is_left)[::-1]  # Reversed, so that of two equals the later goes.
            weakest_first = left[np.argsort(importances[left], kind="stable")]
            scores[weakest_first] = np.arange(n_columns - len(left), n_columns)
            if len(left) <= n_wanted:
                break
            n_dropped = min(max(1, int(self.step * len(left))), len(left) - n_wanted)
            is_left[weakest_first[:n_dropped]] = False
        return scores

    def _rank_by_estimator(self, data: Dataset, context: RankingContext) -> Floats:
        if not hasattr(self.estimator, "fit") or isinstance(self.estimator, type):
            raise InputError(f"estimator must be a model or None, not {self.estimator!r}.")
        n_columns = data.table.n_columns
        if n_columns == 1:  # scikit-learn's RFE needs two.
            return np.zeros(1)
        rfe = feature_selection.RFE(
            seeded(self.estimator, context.seed),
            n_features_to_select=context.n_wanted or 1,
            step=self.step or 1,
            importance_getter=_importances_of,
        )
        fit_params = {} if data.sample_weight is None else {"sample_weight": data.sample_weight}
        rfe.fit(data.table.source, data.y, **fit_params)

        # scikit-learn ranks by round, so the survivors would tie. Order by the round, then by the
        # last model's importance, and then put the earlier column higher.
        last_importances = np.zeros(n_columns)
        last_importances[rfe.support_] = _importances_of(rfe.estimator_)
        weakest_first = np.lexsort((-np.arange(n_columns), last_importances, -rfe.ranking_))
        return np.argsort(weakest_first).astype(float)


def _importances_of(model: Any) -> Floats:
    """Each column's importance to a fitted model. Several rows of coefficients give their norm."""
    while isinstance(model, Pipeline):
        model = model[-1]
    for name in ("coef_", "feature_importances_"):
        if hasattr(model, name):
            values = getattr(model, name)
            values = values.toarray() if sparse.issparse(values) else np.atleast_2d(values)
            return np.asarray(np.linalg.norm(values, axis=0))
    raise InputError(
        f"RFE's estimator needs coef_ or feature_importances_, and {type(model).__name__} has "
        "neither. Leave it out, or use SubsetSelector with search='backward'."
    )
