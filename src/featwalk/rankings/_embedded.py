"""Rankings by what a fitted model leans on."""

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

TREES_PER_ROUND = 100


@dataclass(eq=False, repr=False)
class ForestImportance(BaseEstimator):  # type: ignore[misc]
    """The built-in forest's importance, measured on rows that a tree did not learn from.

    It averages zero for a useless column, however many values that has.

    Parameters
    ----------
    n_trees : int, default=200
    """

    n_trees: int = 200

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        check_count("n_trees", self.n_trees, 2)
        return context.importances(context.varying, self.n_trees, 0)


@dataclass(eq=False, repr=False)
class RFE(BaseEstimator):  # type: ignore[misc]
    """Recursive feature elimination: fit, drop the least important columns, and repeat.

    A column's score is the number of columns that it outlasted.

    Parameters
    ----------
    estimator : estimator or None, default=None
        None is the built-in forest. Another model goes to scikit-learn's ``RFE``, and needs
        ``coef_`` or ``feature_importances_``.
    step : float from 0 to 0.9, default=0.1
        The share to drop in a round, and at least one column: of those that are left, or with an
        ``estimator`` of all.
    """

    estimator: Any = None
    _: KW_ONLY
    step: float = 0.1

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        check_number("step", self.step, 0, 0.9)
        if self.estimator is not None:
            return self._by_scikit_learn(data, context)
        alive, scores = context.varying.copy(), np.zeros(len(context.varying))
        for round_ in count():
            columns = np.flatnonzero(alive)[::-1]  # So that of two equals the later goes.
            importances = context.importances(alive, TREES_PER_ROUND, round_)
            weakest_first = columns[np.argsort(importances[columns], kind="stable")]
            scores[weakest_first] = np.arange(len(alive) - len(columns), len(alive))
            n_spare = len(columns) - (context.n_wanted or 1)
            if n_spare <= 0:
                break
            alive[weakest_first[: min(max(1, int(self.step * len(columns))), n_spare)]] = False
        return scores

    def _by_scikit_learn(self, data: Dataset, context: RankingContext) -> Floats:
        if not hasattr(self.estimator, "fit") or isinstance(self.estimator, type):
            raise InputError(f"estimator must be a model or None, not {self.estimator!r}.")
        if data.table.n_columns == 1:
            return np.zeros(1)
        rfe = feature_selection.RFE(
            seeded(self.estimator, context.seed),
            n_features_to_select=context.n_wanted or 1,
            step=self.step or 1,
            importance_getter=_strengths,
        )
        weights = {} if data.sample_weight is None else {"sample_weight": data.sample_weight}
        rfe.fit(data.table.source, data.y, **weights)
        # scikit-learn ranks by round, so the survivors would tie.
        strengths = np.zeros(data.table.n_columns)
        strengths[rfe.support_] = _strengths(rfe.estimator_)
        weakest_first = np.lexsort((-np.arange(len(strengths)), strengths, -rfe.ranking_))
        return np.argsort(weakest_first).astype(float)


def _strengths(model: Any) -> Floats:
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
