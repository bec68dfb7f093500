"""Test whether predictions of unseen rows follow the target at all.

It is a permutation test on ranks, so it holds for heavy tails, wild values and rare classes. It
also sees a signal that is too weak to lower the loss. Groups get a second test, within each group.
"""

import math

import numpy as np
from scipy.stats import norm
from scipy.stats import t as student

from featwalk._data.dataset import Dataset
from featwalk._stats.ranks import normal_scores, permutation_z, without_extremes
from featwalk._utils.arrays import Floats, Indices
from featwalk.assessment._measurements import FoldResults
from featwalk.objectives._null_model import NullModel

# Each pair of rows counts twice, once with either row held out, which can double the variance.
SHARED_ROWS_VARIANCE = 2.0
# A fold with fewer groups or rows than this is too small to be ranked by itself.
MIN_BLOCKS_PER_FOLD = 5
MIN_GROUPS = 4  # In which both the target and the predictions vary, for a test within groups.
MAX_LAG_SHARE = 0.25  # Of the rows. Autocorrelations at longer lags are mostly noise.


def signal_strength(
    data: Dataset, results: FoldResults, subset: str, null_model: NullModel | None
) -> float:
    """A z-score, which is standard normal or smaller if no column tells of the target."""
    by_fold = results.predictions(subset)
    if not by_fold:
        return 0.0
    outer = results.outer
    n_blocks = [len(np.unique(data.blocks[rows])) for rows, _ in by_fold.values()]
    # Within a fold, neither a model's constant offset nor a drift of the target looks like signal.
    is_within_folds = np.median(n_blocks) >= MIN_BLOCKS_PER_FOLD
    if outer.is_ordered:
        is_within_folds = np.median([len(rows) for rows, _ in by_fold.values()]) > 1

    predicted = np.zeros((data.n_rows, data.target.n_outputs))
    truth = np.zeros_like(predicted)
    n_tests = np.zeros(data.n_rows)
    wanted = data.target.truth() if null_model is None else null_model.ranked_residuals
    for number, (rows, values) in by_fold.items():
        n_tests[rows] += 1
        if is_within_folds:
            predicted[rows] += normal_scores(
                values if null_model is None else null_model.gains(values, rows)
            )
            truth[rows] += normal_scores(wanted[rows])
        elif null_model is None:
            train = outer.folds[number].train
            predicted[rows] += values - data.target.null_prediction(train, data.weights[train])
        else:
            predicted[rows] += null_model.gains(values, rows, outer.folds[number].train)
    tested = np.flatnonzero(n_tests)
    predicted = predicted[tested] / n_tests[tested, None]
    truth = truth[tested] / n_tests[tested, None]
    freedom = len(tested) - len(by_fold) / outer.tests_per_row
    if not is_within_folds:
        predicted = normal_scores(predicted)
        truth = normal_scores(wanted[tested])
        freedom = len(tested) - 1
    within_groups = -math.inf
    if data.groups is not None:
        unranked = data.target.truth(tested)
        within_groups = _strength_within_groups(predicted, unranked, data.groups[tested])
    weights = without_extremes(data.weights[tested])[:, None]
    truth = weights * (truth - np.average(truth, axis=0, weights=weights[:, 0]))

    inflation = _inflation_by_blocks(predicted, truth, data.blocks[tested])
    if outer.is_ordered:
        inflation = max(inflation, _inflation_by_order(predicted, truth))
    overall = permutation_z(predicted, truth, freedom) / math.sqrt(SHARED_ROWS_VARIANCE * inflation)
    return max(overall, within_groups)


def _strength_within_groups(predicted: Floats, truth: Floats, groups: Floats) -> float:
    """Student's test of each group's own correlation, as a z-score (Ibragimov and Müller 2010).

    A few large groups with levels of their own count as a few rows in the overall test, which then
    misses even a plain signal. This one holds however a group's rows depend on each other.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)

    def centred(values: Floats) -> Floats:
        return np.asarray(values - _block_means(values, group, sizes)[group])

    def sums(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.bincount(group, (first * second).sum(axis=1)), float)

    predicted, truth = centred(predicted), centred(normal_scores(truth))
    spreads = np.sqrt(sums(predicted, predicted) * sums(truth, truth))
    varies = spreads > 1e-9
    if varies.sum() < MIN_GROUPS:
        return -math.inf
    scores = sums(predicted, truth)[varies] / spreads[varies] * np.sqrt(sizes[varies] - 1)
    # Independent rows would give the scores a variance of 1, so a smaller one is chance.
    variance = SHARED_ROWS_VARIANCE * max(scores.var(ddof=1), 1.0) / len(scores)
    return float(norm.isf(student.sf(scores.mean() / math.sqrt(variance), len(scores) - 1)))


def _block_means(values: Floats, block: Indices, sizes: Indices) -> Floats:
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, block, values)
    return sums / sizes[:, None]


def _inflation_by_blocks(predicted: Floats, truth: Floats, blocks: Indices) -> float:
    """Moulton's factor: how much the variance grows if both are alike within a group."""
    _, block, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    pairs_per_row = np.sum(sizes * (sizes - 1.0)) / len(block)
    if not pairs_per_row:
        return 1.0

    def within_block_correlation(values: Floats) -> float:
        """From the spread within the groups, since centring hides a large one's own level."""
        deviations = values - _block_means(values, block, sizes)[block]
        within = np.sum(deviations**2) / (len(block) - len(sizes))
        overall = np.sum(values**2) / (len(block) - 1)
        return max(0.0, float(1 - within / (overall or 1.0)))

    correlations = within_block_correlation(predicted) * within_block_correlation(truth)
    return float(1 + pairs_per_row * correlations)


def _inflation_by_order(predicted: Floats, truth: Floats) -> float:
    """Bartlett's factor: how much the variance grows if both change slowly from row to row."""
    products = _autocorrelations(predicted) * _autocorrelations(truth)
    return float(max(1.0, 1 + 2 * products.sum()))


def _autocorrelations(values: Floats) -> Floats:
    """From lag 1 on, pooled over the outputs."""
    power = np.abs(np.fft.rfft(values, 2 * len(values), axis=0)) ** 2
    covariances = np.fft.irfft(power.sum(axis=1))[: 1 + int(MAX_LAG_SHARE * len(values))]
    return np.asarray(covariances[1:] / (covariances[0] or 1.0))
