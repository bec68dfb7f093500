"""How much a fitted estimator relies on each of its columns."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.sparsefuncs import mean_variance_axis

from featwalk._core.arrays import Floats, Indices
from featwalk._core.estimators import LIGHTGBM, XGBOOST, boosting_library
from featwalk._models.estimator.kinds import is_made_of_trees
from featwalk._models.estimator.terms import term_shares

MAX_PERMUTED_ROWS = 2000


def column_importances(estimator: Any, X: Any) -> Floats | None:
    """One number for each column of ``X``, on which the estimator was fitted.

    They sum to 1, or are all zero if no column was used. None if the estimator offers no
    importances or coefficients that can be traced to columns.
    """
    importances = _importances(estimator, X, transformers=[], n_terms=X.shape[1])
    if importances is None:
        return None
    importances = np.nan_to_num(importances, posinf=0.0).clip(min=0)
    return np.asarray(importances / (importances.sum() or 1.0))


def permutation_importances(
    score: Callable[[Any, Indices], float], X: Any, seed: int
) -> Floats | None:
    """What shuffling each column costs a fitted model, as shares. None for a sparse ``X``.

    ``score`` is given some rows of ``X``, and their places in it.
    """
    if sparse.issparse(X):
        return None
    rng = np.random.default_rng(seed)
    places = np.sort(rng.permutation(X.shape[0])[:MAX_PERMUTED_ROWS])
    X = _safe_indexing(X, places)
    order = rng.permutation(len(places))
    shuffled = [score(_shuffled(X, column, order), places) for column in range(X.shape[1])]
    costs = np.nan_to_num(score(X, places) - np.array(shuffled), posinf=0.0).clip(min=0)
    return np.asarray(costs / (costs.sum() or 1.0))


def _shuffled(X: Any, column: int, order: Indices) -> Any:
    """A copy of the table, with one column's cells in this order."""
    if nw.dependencies.is_pandas_dataframe(X):  # Its labels need not be text.
        X = X.copy()
        X.isetitem(column, X.iloc[:, column].array.take(order))
        return X
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(frame[frame.columns[column]][order]).to_native()
    X = np.array(X)
    X[:, column] = X[order, column]
    return X


def _importances(estimator: Any, X: Any, transformers: list[Any], n_terms: int) -> Floats | None:
    """Of the ``n_terms`` terms that the estimator was given: ``X``, after the ``transformers``."""
    if hasattr(estimator, "best_estimator_"):
        return _importances(estimator.best_estimator_, X, transformers, n_terms)
    if isinstance(estimator, TransformedTargetRegressor):
        return _importances(estimator.regressor_, X, transformers, n_terms)
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps]
    elif isinstance(estimator, RFE):
        steps = [estimator, estimator.estimator_]
    else:
        importances = _own_importances(estimator, X, transformers)
        return importances if importances is not None and len(importances) == n_terms else None

    # A step without a transform passes its input on, or only resamples the rows.
    own_transformers = [step for step in steps[:-1] if hasattr(step, "transform")]
    shares = sparse.eye_array(n_terms, format="csr")
    for transformer in own_transformers:
        step_shares = term_shares(transformer, shares.shape[0])
        if step_shares is None:
            return None
        shares = step_shares @ shares
    of_terms = _importances(steps[-1], X, transformers + own_transformers, shares.shape[0])
    return None if of_terms is None else np.asarray(shares.T @ of_terms)


def _own_importances(estimator: Any, X: Any, transformers: list[Any]) -> Floats | None:
    library = boosting_library(estimator)
    # Their defaults count splits or average the gain, which both favour noise.
    if library == LIGHTGBM:
        return np.asarray(estimator.booster_.feature_importance("gain"), float)
    if library == XGBOOST and is_made_of_trees(estimator):
        return _xgboost_gains(estimator.get_booster())
    try:
        importances = (
            None if library == XGBOOST else getattr(estimator, "feature_importances_", None)
        )
    except NotImplementedError:  # As in scikit-survival's forests.
        return None
    if importances is not None:
        return np.ravel(importances).astype(float)
    if not hasattr(estimator, "coef_"):
        return None
    for transformer in transformers:
        X = transformer.transform(X)
    return _explained_variances(estimator.coef_, X)


def _xgboost_gains(booster: Any) -> Floats:
    gains = booster.get_score(importance_type="total_gain")  # It leaves out the unused columns.
    names = booster.feature_names or [f"f{index}" for index in range(booster.num_features())]
    return np.array([gains.get(name, 0.0) for name in names], float)


def _explained_variances(coefficients: Any, terms: Any) -> Floats | None:
    """The square of each coefficient times its term's standard deviation, summed over classes."""
    if sparse.issparse(coefficients):
        coefficients = coefficients.toarray()
    squares = np.square(np.atleast_2d(coefficients), dtype=float).sum(axis=0)
    try:
        terms = check_array(terms, accept_sparse="csc", dtype=float, ensure_all_finite=False)
    except (TypeError, ValueError):  # The estimator encodes text in a way of its own.
        return None
    if sparse.issparse(terms):
        _, variances = mean_variance_axis(terms, axis=0)
    else:
        variances = np.ma.masked_invalid(terms).var(axis=0).filled(0.0)
    return np.asarray(squares * variances) if squares.shape == variances.shape else None
