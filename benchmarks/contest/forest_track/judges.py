"""Models that judge a subset on the rows that its selector never saw."""

import json
from functools import cache
from hashlib import sha256

import numpy as np
from common import as_numbers, load_table, store
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from contest.forest_track.peers import REGRESSIONS, forest, neighbours


def _boosting(is_regression, seed):
    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    settings = {"max_iter": 60, "max_leaf_nodes": 15, "max_bins": 31, "min_samples_leaf": 10}
    return kind(early_stopping=False, l2_regularization=1, random_state=seed, **settings)


def _linear(is_regression, seed):
    model = (
        RidgeCV(np.logspace(-1, 4, 11))
        if is_regression
        else LogisticRegression(C=0.1, max_iter=300)
    )
    return make_pipeline(SimpleImputer(), StandardScaler(), model)


JUDGES = {
    "forest": lambda is_regression, seed: forest(
        is_regression, seed, n_estimators=100 if is_regression else 200
    ),
    "boosting": _boosting,
    "linear": _linear,
    "neighbours": lambda *_: make_pipeline(SimpleImputer(strategy="median"), neighbours()),
}


def judged(flags, judge, name, split, support):
    """Each test row's squared loss, and a familiar figure. Neither depends on featwalk's code."""
    digest = sha256(str(flags.data.resolve()).encode() + support.tobytes()).hexdigest()[:12]
    file = flags.results / "judged" / f"{judge}-{name}-{split}-{digest}.json"
    if not file.exists():
        X, y = _numbers(flags.data, name)
        strata = None if name in REGRESSIONS else y
        sides = train_test_split(
            X[:, support], y, test_size=0.25, stratify=strata, random_state=split
        )
        store(file, fit_and_score(judge, name, split, *sides))
    losses, figure = json.loads(file.read_text())
    return np.array(losses), figure


def fit_and_score(judge, name, seed, X, X_test, y, y_test):
    model = JUDGES[judge](name in REGRESSIONS, seed).fit(X, y)
    if name in REGRESSIONS:
        predicted = model.predict(X_test)
        return ((predicted - y_test) ** 2).tolist(), r2_score(y_test, predicted)
    shares, truth = model.predict_proba(X_test), y_test[:, None] == model.classes_
    if name == "insurance":
        figure = roc_auc_score(y_test, shares[:, 1])
    else:
        figure = np.mean(model.classes_[shares.argmax(axis=1)] == y_test)
    return ((shares - truth) ** 2).sum(axis=1).tolist(), figure


@cache
def _numbers(folder, name):
    X, y = load_table(folder, name)
    return as_numbers(X), y
