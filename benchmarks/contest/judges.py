"""Models that judge a subset by their loss and their AUC on the test rows."""

import json
import warnings
from hashlib import sha256

import numpy as np
from common import as_numbers, store
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from contest import models
from contest.tables import load_split

RIDGE_ALPHAS = np.logspace(-1, 4, 11)
MAX_LOGISTIC_ITERATIONS = 1000
N_REGRESSION_TREES = 100
N_CLASSIFICATION_TREES = 200


def linear(is_regression, seed):
    if is_regression:
        model = RidgeCV(RIDGE_ALPHAS)
    else:
        model = LogisticRegression(C=1, max_iter=MAX_LOGISTIC_ITERATIONS)
    return make_pipeline(models.linear_encoder(), model)


def forest(is_regression, seed):
    n_trees = N_REGRESSION_TREES if is_regression else N_CLASSIFICATION_TREES
    return models.forest(is_regression, seed, n_estimators=n_trees)


JUDGES = {"lightgbm": models.lightgbm, "linear": linear, "forest": forest}


def measure(judge, split, columns):
    """Fit the judge on these column positions, and return its scores on the test rows.

    "loss" is the Brier loss or the MSE. "auc" is NaN for a regression. With no columns, they are
    the null model's.
    """
    if len(columns) == 0:
        return {"loss": _null_loss(split), "auc": np.nan if split.is_regression else 0.5}
    X_train = split.X_train.iloc[:, sorted(columns)]
    X_test = split.X_test.iloc[:, sorted(columns)]
    if judge == "forest":
        X_train = as_numbers(X_train)
        X_test = as_numbers(X_test)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        model = JUDGES[judge](split.is_regression, split.number).fit(X_train, split.y_train)
        return {
            "loss": float(models.row_losses(model, X_test, split.y_test).mean()),
            "auc": np.nan if split.is_regression else _auc(model, X_test, split.y_test),
        }


def _auc(model, X, y):
    """Each class against the rest, averaged over the rows, so that a tiny class adds no noise."""
    probabilities = dict(zip(model.classes_, model.predict_proba(X).T, strict=True))
    labels, counts = np.unique(y, return_counts=True)
    aucs = [
        roc_auc_score(y == label, probabilities[label]) if label in probabilities else 0.5
        for label in labels
    ]
    return float(np.average(aucs, weights=counts))


def _null_loss(split):
    if split.is_regression:
        return float(np.mean((split.y_test - split.y_train.mean()) ** 2))
    labels, counts = np.unique(split.y_train, return_counts=True)
    truth = split.y_test[:, None] == labels
    return float(((counts / counts.sum() - truth) ** 2).sum(axis=1).mean())


class Judge:
    """One of ``JUDGES``, with its scores kept on disk so that no subset is judged twice.

    Delete ``results/scores`` after changing a judge or a table.
    """

    def __init__(self, name, data, results):
        self.name = name
        self.data = data
        self.results = results

    def loss(self, table, split_number, columns=None):
        """The loss with these column positions, or with all columns."""
        return self._scores(table, split_number, columns)["loss"]

    def auc(self, table, split_number, columns=None):
        """As `loss`. It is NaN for a regression."""
        return self._scores(table, split_number, columns)["auc"]

    def _scores(self, table, split_number, columns):
        positions = "all" if columns is None else sorted(map(int, columns))
        digest = sha256(f"{self.data.resolve()} {positions}".encode()).hexdigest()[:16]
        file = self.results / "scores" / f"{self.name}-{table}-{split_number}-{digest}.json"
        if not file.exists():
            split = load_split(self.data, table, split_number)
            if columns is None:
                positions = range(split.n_columns)
            store(file, measure(self.name, split, positions))
        return json.loads(file.read_text())

    def relative_loss(self, table, split_number, columns):
        """The loss with these column positions, as a share of the loss with all columns."""
        return self.loss(table, split_number, columns) / self.loss(table, split_number)
