"""Rankings that look for straight lines."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

from featwalk._core.arrays import Floats
from featwalk._core.checks import check_half_life, check_number
from featwalk._core.dataset import Dataset
from featwalk._core.folds import DEFAULT_FOLDS, Fold, make_folds
from featwalk._core.protocols import RankingContext
from featwalk._stats.correlation import Design, association, explained, fading


@dataclass(eq=False, repr=False)
class Pearson(BaseEstimator):  # type: ignore[misc]
    """|Pearson's r| with the target. A missing cell counts as the mean.

    Where one side has categories or over two classes, this is the correlation ratio, and where both
    have, Cramer's V. What a column's many categories would explain by chance is taken off.

    Parameters
    ----------
    half_life : float or None, default=None
        Forget: a row counts half as much once this many rows have followed it.
    """

    _: KW_ONLY
    half_life: float | None = None

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        check_half_life(self.half_life)
        faded = fading(self.half_life, data.n_rows)
        design, target = _designs(data, data.weights * faded)
        correlations, fair = design.correlations(target), max(target.terms.freedom[0], 1)
        return association(correlations, design.terms, target.terms, faded.sum(), fair)


@dataclass(eq=False, repr=False)
class FScore(BaseEstimator):  # type: ignore[misc]
    """The F statistic of K-Best: scikit-learn's ``f_classif`` and ``f_regression``.

    Unlike those it takes missing cells, categories and weights, and is always finite.
    """

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        design, target = _designs(data, data.weights)
        share = explained(design.correlations(target), design.terms, target.terms).round(15)
        freedom = np.maximum(np.maximum(design.terms.freedom, target.terms.freedom), 1)
        spare = np.maximum(data.n_rows - 1 - freedom, 0)
        return np.asarray(share / np.maximum(1 - share, 1e-12) * spare / freedom)


@dataclass(eq=False, repr=False)
class Lasso(BaseEstimator):  # type: ignore[misc]
    """scikit-learn's LASSO, on standardised columns and a standardised target.

    Each class is a target of its own, and each category a column. A score above zero is the largest
    coefficient; one below is how far the column's pull on the residual falls short of ``alpha``.
    So ``k="positive"`` keeps LASSO's own choice.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        "auto" cross-validates it, for each class.
    """

    alpha: float | str = "auto"

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        if not (is_auto := isinstance(self.alpha, str) and self.alpha == "auto"):
            check_number("alpha (if not 'auto')", self.alpha, 1e-12)
        design, target = _designs(data, data.weights)
        scores, X = np.full(data.table.n_columns, -1.0), design.matrix
        if not X.shape[1]:
            return scores
        model: Any = linear_model.Lasso(self.alpha)
        if is_auto:
            folds = _inner_folds(data, context)
            model = linear_model.LassoCV(alphas=20, eps=0.01, tol=1e-3, cv=folds)
        for place in range(1 if data.target.n_outputs == 2 else target.matrix.shape[1]):
            y = target.matrix[:, [place]]
            y = (y.toarray() if sparse.issparse(y) else y).ravel()
            # The last digits of the weakest penalties do not change an order.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(X, y, sample_weight=data.sample_weight)
            pull = np.abs(X.T @ (design.weights * (y - model.predict(X))))
            shortfall = np.minimum(pull - (model.alpha_ if is_auto else self.alpha), 0)
            by_term = np.where(np.abs(model.coef_) > 1e-10, np.abs(model.coef_), shortfall)
            np.maximum.at(scores, design.terms.owner, by_term)
        return scores


def _inner_folds(data: Dataset, context: RankingContext) -> list[Fold]:
    """Like the user's, which are for all the rows while these may be one fold's."""
    if data.groups is not None and np.ptp(data.groups):
        return make_folds(data, None, context.seed)
    blocks = KFold(min(DEFAULT_FOLDS, data.n_rows)) if context.folds_requested else None
    return make_folds(replace(data, groups=None), blocks, context.seed)


def _designs(data: Dataset, weights: Floats) -> tuple[Design, Design]:
    return Design.of_table(data, weights), Design.of_target(data, weights)
