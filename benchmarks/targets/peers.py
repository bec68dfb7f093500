"""What people do today. Each returns the positions of the columns that it keeps."""

import numpy as np
from sklearn.linear_model import LassoCV, MultiTaskLassoCV
from sklearn.model_selection import KFold
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.metrics import concordance_index_censored

from targets.tables import LABELS, NUMBERS, TIMES

# Fewer penalties than the defaults, and a looser tolerance, to bound the time.
LASSO_SETTINGS = {
    "alphas": 20,
    "eps": 0.01,
    "tol": 1e-3,
    "cv": KFold(5, shuffle=True, random_state=0),
}


def _standardised(split):
    X, _, owners = split.as_numbers(list(range(split.X.shape[1])))
    y = split.y / split.y.std(axis=0) if split.kind == NUMBERS else split.y
    return X, y, owners


def union_of_lassos(split):
    X, Y, owners = _standardised(split)
    used = np.any([LassoCV(**LASSO_SETTINGS).fit(X, y).coef_ for y in Y.T], axis=0)
    return np.unique(owners[used])


def multi_task_lasso(split):
    X, Y, owners = _standardised(split)
    return np.unique(owners[MultiTaskLassoCV(**LASSO_SETTINGS).fit(X, Y).coef_.any(axis=0)])


def cox_lasso(split):
    """The penalty with the best cross-validated concordance, of those that keep a column."""
    X, y, owners = _standardised(split)
    path = CoxnetSurvivalAnalysis(l1_ratio=1, n_alphas=20, alpha_min_ratio=0.1, tol=1e-5).fit(X, y)
    scores = np.zeros(len(path.alphas_))
    for train, test in LASSO_SETTINGS["cv"].split(X):
        fold = CoxnetSurvivalAnalysis(l1_ratio=1, alphas=path.alphas_, tol=1e-5).fit(
            X[train], y[train]
        )
        risks = (X[test] @ fold.coef_).T
        scores += [
            concordance_index_censored(y["event"][test], y["time"][test], each)[0] for each in risks
        ]
    scores[~path.coef_.any(axis=0)] = -np.inf
    return np.unique(owners[path.coef_[:, scores.argmax()] != 0])


_FOR_SEVERAL = {"union of lassos": union_of_lassos, "multi-task lasso": multi_task_lasso}
PEERS = {LABELS: _FOR_SEVERAL, NUMBERS: _FOR_SEVERAL, TIMES: {"Cox lasso": cox_lasso}}
