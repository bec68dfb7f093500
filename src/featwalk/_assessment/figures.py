"""What any forecast is measured by, whatever the user's metric."""

from functools import partial

import numpy as np

from featwalk._assessment.estimates import jackknife
from featwalk._assessment.judge import Forecast, prior
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._core.folds import Fold
from featwalk.objectives._votes import weighted_mean


def familiar_names(data: Dataset) -> list[str]:
    """The first is the one to quote: accuracy alone would hide a rare class."""
    return {0: ["R2"], 2: ["AUC", "accuracy"]}.get(len(data.classes), ["accuracy"])


def figures(
    data: Dataset, forecast: Forecast, fold: Fold, part: Indices, drifts: bool
) -> dict[str, Floats]:
    """The familiar figures, and the agreement: how far prediction and truth move together.

    Agreement averages zero without a signal, and shows one that is too weak to win on accuracy.
    """
    rows, points = forecast.rows, forecast.points
    weights = np.ones(len(rows)) if forecast.weights is None else forecast.weights
    if has_classes := len(data.classes) > 0:
        truth = (data.labels[rows, None] == np.arange(len(data.classes))).astype(float)
    else:
        truth = data.y[rows, None]
    predicted_level = true_level = prior(data, fold.train)
    # Where the target drifts, a model's constant offset would pass for foresight.
    if drifts and np.ptp(truth, axis=0).any():
        predicted_level, true_level = (weighted_mean(each.T, weights) for each in (points, truth))
    by_row = {"agreement": ((points - predicted_level) * (truth - true_level)).sum(axis=1)}
    if has_classes:
        by_row["accuracy"] = (points.argmax(axis=1) == data.labels[rows]).astype(float)
    else:
        variance = weighted_mean((data.y - prior(data, np.arange(data.n_rows))) ** 2, data.weights)
        by_row["R2"] = 1 - (points - truth)[:, 0] ** 2 / variance
    scorers = {name: partial(_mean, values, weights) for name, values in by_row.items()}
    if len(data.classes) == 2:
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
