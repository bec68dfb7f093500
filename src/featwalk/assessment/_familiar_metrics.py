"""What every fold measures, whatever the user's metric: accuracy, AUC or R2 and the like."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.stats import rankdata

from featwalk._data.dataset import Dataset
from featwalk._data.targets import Target
from featwalk._data.targets.base import CONCORDANCE
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.assessment._estimates import jackknife
from featwalk.assessment._holdout import Holdout
from featwalk.assessment._measurements import RANK_CORRELATION
from featwalk.extend._model import weighted_mean


def familiar_scores(data: Dataset, holdout: Holdout, part: Indices) -> dict[str, Floats]:
    """The jackknife values of the target's familiar metrics, and for numbers of the ranks.

    For several targets each is the mean over those on which it is defined.
    """
    target = data.target
    rows = holdout.predictions.rows
    by_metric: dict[str, list[Floats]] = {name: [] for name in target.familiar_metrics}
    for single, predicted in zip(target.parts, target.split(holdout.values), strict=True):
        if single.is_constant():
            continue
        scorers = _scorers(single, predicted, rows, holdout.predictions.weights, data.weights)
        for name, score_on in scorers.items():
            by_metric.setdefault(name, []).append(jackknife(score_on, part[rows]))
    return {name: _mean_of_defined(values) for name, values in by_metric.items()}


def _scorers(
    target: Target, predicted: Floats, rows: Indices, weights: Floats, all_weights: Floats
) -> dict[str, Callable[[Mask], float]]:
    """By metric, a function that scores one target's predictions under a mask."""
    truth = target.truth(rows)
    by_row = {}
    if "accuracy" in target.familiar_metrics:
        by_row["accuracy"] = truth[np.arange(len(rows)), predicted.argmax(axis=1)]
    if "R2" in target.familiar_metrics:
        by_row["R2"] = 1 - target.row_losses(predicted, rows) / target.null_loss(all_weights)
        by_row[RANK_CORRELATION] = _spearman_terms(predicted, truth)
    scorers: dict[str, Callable[[Mask], float]] = {
        name: partial(_mean, values, weights) for name, values in by_row.items()
    }
    if "AUC" in target.familiar_metrics:
        scorers["AUC"] = partial(_auc, predicted[:, 1], truth[:, 1], weights)
    if concordance := target.direct_metric(CONCORDANCE):
        scorers[CONCORDANCE] = lambda mask: concordance(predicted[mask], rows[mask], weights[mask])
    return scorers


def _mean_of_defined(by_target: list[Floats]) -> Floats:
    defined = [values for values in by_target if not np.isnan(values).any()]
    return np.asarray(np.mean(defined or by_target, axis=0))


def _spearman_terms(predicted: Floats, truth: Floats) -> Floats:
    """The terms whose mean is Spearman's correlation. They are zero if either is constant."""
    ranks = rankdata(np.hstack([predicted, truth]), axis=0)
    ranks -= ranks.mean(axis=0)
    if not ranks.std(axis=0).all():
        return np.zeros(len(ranks))
    ranks /= ranks.std(axis=0)
    return np.asarray(1 - (ranks[:, 0] - ranks[:, 1]) ** 2 / 2)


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
