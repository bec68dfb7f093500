"""How much a fitted estimator relies on each of its columns."""

import re
from collections.abc import Callable
from copy import copy
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.sparsefuncs import mean_variance_axis

from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.estimators import LIGHTGBM, XGBOOST, boosting_library
from featwalk.objectives._estimator.kinds import is_made_of_trees

# Stands in for a column's name. Unlike a real name, no category or other name can look like it.
_MARK = "\x02{}\x03"
_MARKED_INDEX = re.compile("\x02([0-9]+)\x03")


def term_shares(transformer: Any, n_columns: int) -> Any:
    """A sparse array of (term, column) that holds each column's share in each term.

    A one-hot term belongs to one column, and a product to its factors in equal shares. The result
    is None if the transformer mixes its columns, as PCA does, or does not name its terms.
    """
    if _changes_nothing(transformer):
        return sparse.eye_array(n_columns, format="csr")
    if isinstance(transformer, Pipeline):
        return _through_steps([step for _, step in transformer.steps], n_columns)
    if isinstance(transformer, ColumnTransformer):
        columns_by_name = transformer._transformer_to_input_indices
        branches = [(part, columns_by_name[name]) for name, part, _ in transformer.transformers_]
        return _side_by_side(branches, n_columns)
    if isinstance(transformer, FeatureUnion):
        every_column = list(range(n_columns))
        branches = [(part, every_column) for _, part in transformer.transformer_list]
        return _side_by_side(branches, n_columns)
    return _by_names(transformer, n_columns)


def _changes_nothing(transformer: Any) -> bool:
    if isinstance(transformer, FunctionTransformer):
        return transformer.func is None or isinstance(transformer.func, np.ufunc)
    return transformer is None or transformer == "passthrough"


def _through_steps(steps: list[Any], n_columns: int) -> Any:
    shares = sparse.eye_array(n_columns, format="csr")
    for step in steps:
        step_shares = term_shares(step, shares.shape[0])
        if step_shares is None:
            return None
        shares = step_shares @ shares
    return shares


def _side_by_side(branches: list[tuple[Any, list[int]]], n_columns: int) -> Any:
    identity = sparse.eye_array(n_columns, format="csr")
    blocks = []
    for transformer, columns in branches:
        if transformer == "drop" or not len(columns):
            continue
        shares = term_shares(transformer, len(columns))
        if shares is None:
            return None
        blocks.append(shares @ identity[columns])
    return sparse.vstack(blocks, format="csr") if blocks else None


def _by_names(transformer: Any, n_columns: int) -> Any:
    """Ask the transformer to name its terms, and see which columns each name holds."""
    # Without the names that it was fitted on, it accepts ours.
    unnamed = copy(transformer)
    vars(unnamed).pop("feature_names_in_", None)
    marks = np.array([_MARK.format(index) for index in range(n_columns)], object)
    try:
        names = unnamed.get_feature_names_out(marks)
    except (AttributeError, TypeError, ValueError):
        return None
    terms: list[int] = []
    columns: list[int] = []
    shares: list[float] = []
    for term, name in enumerate(names):
        found = _MARKED_INDEX.findall(str(name))
        for index in found:
            terms.append(term)
            columns.append(int(index))
            shares.append(1 / len(found))
        if not found and name != "1":  # PolynomialFeatures calls its constant term "1".
            return None
    return sparse.csr_array((shares, (terms, columns)), shape=(len(names), n_columns))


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
