"""Outside models. Their loss is Brier, MSE over variance, or one less the concordance."""

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from xgboost import XGBRegressor

from targets.tables import LABELS, NUMBERS, TIMES


def loss_by_booster(split, columns):
    """LightGBM with its defaults for each target; for times, XGBoost's Cox model."""
    X, X_test, _ = split.as_numbers(columns)
    if split.kind == TIMES:
        model = XGBRegressor(objective="survival:cox", learning_rate=0.1, max_depth=3, n_jobs=1)
        signed_times = np.where(split.y["event"], 1, -1) * split.y["time"]
        return _discordance(split, model.fit(X, signed_times).predict(X_test, output_margin=True))
    model = (LGBMClassifier if split.kind == LABELS else LGBMRegressor)(n_jobs=1, verbose=-1)
    return _mean_loss(split, model, X, X_test)


def loss_by_linear(split, columns):
    """Logistic regression with its defaults; ridge and Cox regression with a tuned penalty."""
    X, X_test, _ = split.as_numbers(columns)
    if split.kind == TIMES:
        # A ridge penalty does not mind a rotation, and this one leaves no more terms than rows.
        rotation = np.linalg.svd(X, full_matrices=False)[2].T
        search = GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": [10, 300, 10_000]}, cv=3)
        return _discordance(split, search.fit(X @ rotation, split.y).predict(X_test @ rotation))
    model = LogisticRegression() if split.kind == LABELS else RidgeCV(np.logspace(-1, 4, 11))
    return _mean_loss(split, model, X, X_test)


def _mean_loss(split, model, X, X_test):
    losses = []
    for y, y_test in zip(split.y.T, split.y_test.T, strict=True):
        model.fit(X, y)
        if split.kind == NUMBERS:
            losses.append(np.mean((model.predict(X_test) - y_test) ** 2) / y.var())
        else:
            losses.append(np.mean((model.predict_proba(X_test)[:, 1] - y_test) ** 2))
    return float(np.mean(losses))


def _discordance(split, risks):
    return 1 - concordance_index_censored(split.y_test["event"], split.y_test["time"], risks)[0]


JUDGES = {"booster": loss_by_booster, "linear": loss_by_linear}
