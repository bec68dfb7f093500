"""What any forecast is measured by, whatever the user's metric."""

from functools import partial

import numpy as np

from featwalk._assessment.estimates import jackknife
from featwalk._assessment.holdout import Holdout
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._core.folds import Fold
from featwalk._models.predictions import weighted_mean


def figures(
    data: Dataset, holdout: Holdout, fold: Fold, part: Indices, drifts: bool
) -> dict[str, Floats]:
    """The familiar figures, and the agreement: how far prediction and truth move together.

    Agreement averages zero without a signal, and shows one that is too weak to win on accuracy.
    """
    target = data.target
    rows = holdout.predictions.rows
    weights = holdout.predictions.weights
    points = holdout.values
    truth = target.truth(rows)
    predicted_level = true_level = target.null_prediction(fold.train, data.weights[fold.train])
    # Where the target drifts, a model's constant offset would pass for foresight.
    if drifts and np.ptp(truth, axis=0).any():
        predicted_level, true_level = (weighted_mean(each.T, weights) for each in (points, truth))
    by_row = {"agreement": ((points - predicted_level) * (truth - true_level)).sum(axis=1)}
    if "accuracy" in target.familiar_metrics:
        by_row["accuracy"] = truth[np.arange(len(rows)), points.argmax(axis=1)]
    if "R2" in target.familiar_metrics:
        by_row["R2"] = 1 - target.row_losses(points, rows) / target.null_loss(data.weights)
    scorers = {name: partial(_mean, values, weights) for name, values in by_row.items()}
    if "AUC" in target.familiar_metrics:
        scorers["AUC"] = partial(_auc, points[:, 1], truth[:, 1], weights)
    return {name: jackknife(score_on, part[rows]) for name, score_on in scorers.items()}


def _mean(values: Floats, weights: Floats, at: Mask) -> float:
    return float(weighted_mean(values[at], weights[at]))


def _auc(shares: Floats, truth: Floats, weights: Floats, at: Mask) -> float:
    """scikit-learn's spends a millisecond on checks, and this is called hundreds of times."""
    level = np.unique(shares[at], return_inverse=True)[1]
    positives, negatives = (np.bincount(level, (weights * each)[at]) for each in (truth, 1 - truth))
    beaten = np.cumsum(negatives) - negatives / 2
    return float((positives * beaten).sum() / (positives.sum() * negatives.sum() or np.nan))
