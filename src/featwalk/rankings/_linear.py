"""Rankings by a linear relation to the target."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

from featwalk._data.dataset import Dataset
from featwalk._data.folds import DEFAULT_FOLDS, Fold, make_folds
from featwalk._stats.correlation import Design, association, explained, fading
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import check_half_life, check_number
from featwalk.extend._protocols import RankingContext
from featwalk.rankings._several import for_each_target

# Decimals kept of the explained share, so that equal columns tie whatever the order of the sums.
SHARE_DECIMALS = 15
# A floor under the unexplained share, so that a perfect column's F statistic is finite.
MIN_UNEXPLAINED = 1e-12

# LASSO's least penalty. With none, coordinate descent converges badly.
MIN_ALPHA = 1e-12
# The cross-validated search is coarser than scikit-learn's default, since only an order is wanted:
# so many penalties, down to this share of the greatest, each solved to this tolerance.
N_ALPHAS = 20
ALPHA_RANGE = 0.01
SOLVER_TOLERANCE = 1e-3
# A smaller coefficient is rounding error, and counts as zero.
MIN_COEFFICIENT = 1e-10
# LASSO's score for a column that does not vary, and a floor under all the others.
MIN_LASSO_SCORE = -1.0


@dataclass(eq=False, repr=False)
class Pearson(BaseEstimator):  # type: ignore[misc]
    """|Pearson's r| with the target. A missing cell counts as the mean.

    Where one side has categories or over two classes, this is the correlation ratio, and where both
    have, Cramer's V. What a column's many categories would explain by chance is taken off.

    Parameters
    ----------
    half_life : float or None, default=None
        Forget old rows: a row counts half as much once this many rows have followed it. None
        forgets nothing.
    """

    _: KW_ONLY
    half_life: float | None = None

    @for_each_target(np.mean)
    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        check_half_life(self.half_life)
        recency = fading(self.half_life, data.n_rows)
        weights = data.weights * recency
        design = Design.of_table(data, weights)
        target = Design.of_target(data, weights)
        n_effective_rows = recency.sum()
        # The target's own degrees of freedom help every column alike, so they are not taken off.
        target_freedom = max(target.terms.freedom[0], 1)
        correlations = design.correlations(target)
        return association(
            correlations, design.terms, target.terms, n_effective_rows, target_freedom
        )


@dataclass(eq=False, repr=False)
class FScore(BaseEstimator):  # type: ignore[misc]
    """The F statistic of K-Best: scikit-learn's ``f_classif`` and ``f_regression``.

    Unlike those it takes missing cells, categories and weights, and is always finite.
    """

    @for_each_target(np.mean)
    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        design = Design.of_table(data, data.weights)
        target = Design.of_target(data, data.weights)
        share = explained(design.correlations(target), design.terms, target.terms)
        share = share.round(SHARE_DECIMALS)
        unexplained = np.maximum(1 - share, MIN_UNEXPLAINED)
        model_freedom = np.maximum(np.maximum(design.terms.freedom, target.terms.freedom), 1)
        residual_freedom = np.maximum(data.n_rows - 1 - model_freedom, 0)
        return np.asarray(share / unexplained * residual_freedom / model_freedom)


@dataclass(eq=False, repr=False)
class Lasso(BaseEstimator):  # type: ignore[misc]
    """scikit-learn's LASSO, on standardised columns and a standardised target.

    Each class is a target of its own, and each category a column. A score above zero is the size of
    the column's largest coefficient. One below zero is how far the column's covariance with the
    residual falls short of ``alpha``, at which it would enter the model. So ``k="positive"`` keeps
    LASSO's own choice.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The weight of the L1 penalty: a greater one keeps fewer columns. "auto" cross-validates it,
        for each class.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from featwalk import RankSelector
    >>> from featwalk.rankings import Lasso
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> RankSelector(Lasso(0.15), k="positive").fit(X, y).get_feature_names_out().tolist()
    ['bmi', 'bp', 's3', 's5']
    """

    alpha: float | str = "auto"

    @for_each_target(np.max)
    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        is_auto = isinstance(self.alpha, str) and self.alpha == "auto"
        if not is_auto:
            check_number("alpha (if not 'auto')", self.alpha, low=MIN_ALPHA)
        design = Design.of_table(data, data.weights)
        target = Design.of_target(data, data.weights)
        scores = np.full(data.table.n_columns, MIN_LASSO_SCORE)
        X = design.matrix
        if not X.shape[1]:
            return scores

        model: Any
        if is_auto:
            folds = _inner_folds(data, context)
            model = linear_model.LassoCV(
                alphas=N_ALPHAS, eps=ALPHA_RANGE, tol=SOLVER_TOLERANCE, cv=folds
            )
        else:
            model = linear_model.Lasso(self.alpha)

        # Of two classes, the second is the first's mirror image.
        n_targets = 1 if data.target.n_outputs == 2 else target.matrix.shape[1]
        for place in range(n_targets):
            y = target.matrix[:, [place]]
            y = (y.toarray() if sparse.issparse(y) else y).ravel()
            # The last digits of the weakest penalties do not change an order.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(X, y, sample_weight=data.sample_weight)
            alpha = model.alpha_ if is_auto else self.alpha
            residual_covariances = np.abs(X.T @ (design.weights * (y - model.predict(X))))
            shortfalls = np.minimum(residual_covariances - alpha, 0)
            coefficients = np.abs(model.coef_)
            term_scores = np.where(coefficients > MIN_COEFFICIENT, coefficients, shortfalls)
            # A column scores the best of its categories, over all the classes.
            np.maximum.at(scores, design.terms.owner, term_scores)
        return scores


def _inner_folds(data: Dataset, context: RankingContext) -> list[Fold]:
    """Folds for choosing ``alpha``.

    The user's own cannot serve, since ``data`` may be just one fold's training rows. These are of
    the same kind: by group, else in unshuffled blocks if the user set ``cv``, else shuffled.
    """
    has_several_groups = data.groups is not None and np.ptp(data.groups) > 0
    if has_several_groups:
        return make_folds(data, cv=None, seed=context.seed)
    blocks = KFold(min(DEFAULT_FOLDS, data.n_rows)) if context.folds_requested else None
    return make_folds(replace(data, groups=None), cv=blocks, seed=context.seed)
