"""The peers that select with a linear model, on the same encoding as the linear judge's.

Each takes a split and returns ``{budget: column positions}``. A column is kept if any of its
one-hot terms has a coefficient, for any class.
"""

import numpy as np
from sklearn.linear_model import LassoCV, LogisticRegression, lasso_path
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import l1_min_c

from contest import models
from contest.tables import BUDGETS, FREE
from contest.tree_peers import folds, top_columns

# As in LassoCV, the penalties span three decades down from the one that keeps no column.
N_DECADES = 3
N_PATH_PENALTIES = 100  # lasso_path's default.
N_VALIDATED_PENALTIES = 10  # LogisticRegressionCV's default.
LIBLINEAR_TOLERANCE = 1e-3  # Ten times its default, for speed under weak penalties.
INTERCEPT_SCALING = 10  # liblinear penalises the intercept. This makes that penalty slight.


def _encode(split, drop=None):
    """Return the terms that vary, and for each the position of the column that it comes from."""
    encoder = models.linear_encoder(drop)
    terms = encoder.fit_transform(split.X_train)
    # The terms are named like c3 or c7_red.
    names = [name.partition("_")[0] for name in encoder.get_feature_names_out()]
    sources = split.X_train.columns.get_indexer(names)
    varying = np.flatnonzero(np.ptp(terms, axis=0) > 0)
    order = varying[np.argsort(sources[varying], kind="stable")]
    return terms[:, order], sources[order]


def _column_weights(split, coefficients, sources):
    """The sum of each column's squared coefficients. ``coefficients`` has a row for each class."""
    squares = (np.atleast_2d(coefficients) ** 2).sum(axis=0)
    return np.bincount(sources, weights=squares, minlength=split.n_columns)


def _l1_logistic(split, C=1.0):
    """liblinear is far quicker than saga here, but takes one class against the rest at a time."""
    model = LogisticRegression(
        C=C,
        l1_ratio=1,
        solver="liblinear",
        tol=LIBLINEAR_TOLERANCE,
        intercept_scaling=INTERCEPT_SCALING,
        random_state=split.number,
    )
    return OneVsRestClassifier(model)


def _logistic_coefficients(model):
    return np.vstack([each.coef_ for each in model.estimators_])


def _inverse_penalties(terms, y, count):
    """Rising values of C, from just above the largest that keeps no column."""
    smallest = l1_min_c(terms - terms.mean(axis=0), y, loss="log", fit_intercept=False)
    return smallest * np.logspace(0, N_DECADES, count + 1)[1:]


def lasso_cv(split):
    terms, sources = _encode(split)
    y = split.y_train
    if split.is_regression:
        coefficients = LassoCV(cv=folds(split)).fit(terms, y).coef_
    else:
        grid = {"estimator__C": _inverse_penalties(terms, y, N_VALIDATED_PENALTIES)}
        search = GridSearchCV(
            _l1_logistic(split), grid, scoring=models.negative_loss, cv=folds(split)
        )
        coefficients = _logistic_coefficients(search.fit(terms, y).best_estimator_)
    return {FREE: np.flatnonzero(_column_weights(split, coefficients, sources))}


def _path(split, terms):
    """Yield the coefficients under ever weaker penalties."""
    y = split.y_train
    if split.is_regression:
        _, coefficients, _ = lasso_path(terms - terms.mean(axis=0), y - y.mean())
        yield from coefficients.T
        return
    for C in _inverse_penalties(terms, y, N_PATH_PENALTIES):
        yield _logistic_coefficients(_l1_logistic(split, C).fit(terms, y))


def lasso_at_budgets(split):
    """The first point of the path that fills each budget, less its lightest columns if over."""
    terms, sources = _encode(split)
    chosen = {}
    for coefficients in _path(split, terms):
        weights = _column_weights(split, coefficients, sources)
        for budget in BUDGETS:
            if budget not in chosen and np.count_nonzero(weights) >= budget:
                chosen[budget] = top_columns(weights, budget)
        if len(chosen) == len(BUDGETS):
            break
    return {budget: chosen.get(budget, np.flatnonzero(weights)) for budget in BUDGETS}


def _abess(split, terms, sources, support_size):
    """A column's terms form one group, which counts once towards the size."""
    import abess

    groups = np.unique(sources, return_inverse=True)[1]
    if split.is_regression:
        kind = abess.LinearRegression
    elif len(np.unique(split.y_train)) == 2:
        kind = abess.LogisticRegression
    else:
        kind = abess.MultinomialRegression
    model = kind(support_size=support_size, group=groups, thread=1).fit(terms, split.y_train)
    return np.flatnonzero(_column_weights(split, model.coef_.T, sources))


def abess_by_criterion(split):
    """abess with its defaults, which choose the size by an information criterion.

    The sizes to try are its default ones, but no more than there are groups, or it crashes.
    """
    terms, sources = _encode(split, drop="first")  # It has no penalty to settle collinear terms.
    n_rows, n_terms = terms.shape
    default_end = int(n_rows / (np.log(np.log(n_rows)) * np.log(n_terms)))
    end = min(default_end, n_terms, len(np.unique(sources)) + 1)
    return {FREE: _abess(split, terms, sources, support_size=list(range(end)))}


def abess_at_budgets(split):
    terms, sources = _encode(split, drop="first")
    return {budget: _abess(split, terms, sources, support_size=[budget]) for budget in BUDGETS}
