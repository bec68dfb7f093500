"""Compare predictions with the truth by ranks, which no heavy tail or wild value can sway."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from featwalk._utils.arrays import Floats


def normal_scores(values: Floats) -> Floats:
    """Replace each column's values by the normal quantiles of their ranks, and centre them."""
    scores = ndtri(rankdata(values, axis=0) / (len(values) + 1))
    return np.asarray(scores - scores.mean(axis=0))


def permutation_z(predicted: Floats, truth: Floats, freedom: float) -> float:
    """The sum of products of two centred (row, output) arrays, in standard errors.

    The error is that of the sum if the rows of one were shuffled. Unlike one estimated from the
    products, it does not grow with the signal, so a handful of rows can show one.
    ``freedom`` is the degrees of freedom.
    """
    variance = np.sum((predicted.T @ predicted) * (truth.T @ truth)) / max(freedom, 1)
    return float(np.sum(predicted * truth) / np.sqrt(variance)) if variance > 0 else 0.0


def without_extremes(weights: Floats) -> Floats:
    """Cap the heaviest hundredth of the weights, so that no one row decides a test."""
    return np.asarray(np.minimum(weights, np.quantile(weights, 0.99, method="lower")))


def effective_rows(shares: Floats) -> float:
    """Kish's number: how many equal rows would give as steady a sum as these amounts do."""
    largest = shares.max(initial=0)
    if not largest > 0:
        return float(len(shares))
    scaled = shares / largest
    return float(scaled.sum() ** 2 / np.sum(scaled**2))
