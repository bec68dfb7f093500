"""Build features on a split's training rows, and judge them on its test rows."""

import warnings

from common import Stopwatch
from contest import models
from contest.judges import JUDGES
from contest.timing import reference_seconds
from threadpoolctl import threadpool_limits

# The model that judges each of featwalk's objectives.
JUDGE_OF = {"boosting": "lightgbm", "linear": "linear"}


def loss_on_test_rows(objective, split, X_train, X_test):
    """The Brier loss or the MSE of the objective's judge, on these tables of the split's rows."""
    model = JUDGES[JUDGE_OF[objective]](split.is_regression, split.number)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        model.fit(X_train, split.y_train)
        return float(models.row_losses(model, X_test, split.y_test).mean())


def raw_loss(objective, split):
    return loss_on_test_rows(objective, split, split.X_train, split.X_test)


def run_transformer(transformer, objective, split):
    """Fit a scikit-learn transformer on one thread, and measure its time and its judge's loss."""
    transformer.set_output(transform="pandas")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        reference = reference_seconds(split)
        with Stopwatch() as watch:
            X_train = transformer.fit_transform(split.X_train, split.y_train)
        X_test = transformer.transform(split.X_test)
    return {
        "loss": loss_on_test_rows(objective, split, X_train, X_test),
        "seconds": round(watch.seconds, 3),
        "reference_seconds": round(reference, 4),
        "n_columns": X_train.shape[1],
        "n_new": len(X_train.columns.difference(split.X_train.columns)),
    }
