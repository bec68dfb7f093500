"""What every fold measures, whatever the user's metric: accuracy, AUC or R2, and the agreement."""

from functools import partial

import numpy as np

from featwalk._assessment.estimates import jackknife
from featwalk._assessment.holdout import Holdout
from featwalk._assessment.measurements import AGREEMENT
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._core.folds import Fold
from featwalk._models.predictions import weighted_mean


def familiar_scores(
    data: Dataset, holdout: Holdout, fold: Fold, part: Indices, may_drift: bool
) -> dict[str, Floats]:
    """The jackknife values of the agreement, and of each of the target's familiar metrics."""
    target = data.target
    rows = holdout.predictions.rows
    weights = holdout.predictions.weights
    predicted = holdout.values
    truth = target.truth(rows)
    by_row = {AGREEMENT: _agreement_by_row(data, holdout, fold, may_drift)}
    if "accuracy" in target.familiar_metrics:
        by_row["accuracy"] = truth[np.arange(len(rows)), predicted.argmax(axis=1)]
    if "R2" in target.familiar_metrics:
        by_row["R2"] = 1 - target.row_losses(predicted, rows) / target.null_loss(data.weights)
    scorers = {name: partial(_mean, values, weights) for name, values in by_row.items()}
    if "AUC" in target.familiar_metrics:
        scorers["AUC"] = partial(_auc, predicted[:, 1], truth[:, 1], weights)
    return {name: jackknife(score_on, part[rows]) for name, score_on in scorers.items()}


def _agreement_by_row(data: Dataset, holdout: Holdout, fold: Fold, may_drift: bool) -> Floats:
    """The terms of the covariance of prediction and truth.

    It averages zero without a signal, and shows a signal that is too weak to win on accuracy.
    """
    predicted = holdout.values
    truth = data.target.truth(holdout.predictions.rows)
    if may_drift and np.ptp(truth, axis=0).any():
        # Centre on the test rows, or a model's constant offset would pass for a signal.
        predicted_centre = weighted_mean(predicted.T, holdout.predictions.weights)
        true_centre = weighted_mean(truth.T, holdout.predictions.weights)
    else:
        true_centre = data.target.null_prediction(fold.train, data.weights[fold.train])
        predicted_centre = true_centre
    return np.asarray(((predicted - predicted_centre) * (truth - true_centre)).sum(axis=1))


def _mean(values: Floats, weights: Floats, is_scored: Mask) -> float:
    return float(weighted_mean(values[is_scored], weights[is_scored]))


def _auc(probabilities: Floats, is_positive: Floats, weights: Floats, is_scored: Mask) -> float:
    """The weighted AUC, or NaN with one class.

    scikit-learn's spends a millisecond on checks, and this is called hundreds of times.
    """
    _, level = np.unique(probabilities[is_scored], return_inverse=True)
    positives = np.bincount(level, (weights * is_positive)[is_scored])
    negatives = np.bincount(level, (weights * (1 - is_positive))[is_scored])
    negatives_beaten = np.cumsum(negatives) - negatives / 2  # A tie counts half.
    n_pairs = positives.sum() * negatives.sum()
    return float((positives * negatives_beaten).sum() / (n_pairs or np.nan))
