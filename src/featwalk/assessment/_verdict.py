"""The verdict: is there any signal, and how does the selection compare with its baseline?"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import norm
from scipy.stats import t as student

from featwalk._data.targets import Target
from featwalk._data.targets.base import CALIBRATED_LOG_LOSS
from featwalk._data.targets.calibration import calibrated_losses
from featwalk._stats.ranks import normal_scores, permutation_z, without_extremes
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    NO_COLUMNS,
    NOT_MEASURED,
    SELECTION,
    FoldResults,
)
from featwalk.assessment._intervals import RANK_CORRELATION, jackknife_of_mean
from featwalk.assessment._result import no_targets
from featwalk.selectors import SubsetSelector
from featwalk.selectors._interface import Selection
from featwalk.selectors._review.tolerance import Tolerance

# A z-score, for a one-sided level of 1.5%. Two subsets are tested, and either may claim a signal.
CLEAR_SIGNAL = 2.17
# Once all the columns have shown a signal, this much is enough to say that the selection has it.
KEPT_SIGNAL = 1.3
ROUNDING_ERROR = 1e-9  # As a share of a constant prediction's score.
# A share of the range from no columns to a perfect score. A smaller deficit is never held
# against the selection, however certain it is.
NEGLIGIBLE_DEFICIT = 0.01
NEGLIGIBLE_RANK_DEFICIT = 0.05  # In rank correlation.
# The chance that any target is called worse off by luck. It is shared among the targets.
FALSE_ALARM_RATE = 0.05

# Each pair of rows counts twice, once with either row held out, which can double the variance.
SHARED_ROWS_VARIANCE = 2.0
# A fold with fewer groups or rows than this is too small to be ranked by itself.
MIN_BLOCKS_PER_FOLD = 5
MIN_GROUPS = 4  # In which both the target and the predictions vary, for a test within groups.
MAX_LAG_SHARE = 0.25  # Of the rows. Autocorrelations at longer lags are mostly noise.


class Signals(NamedTuple):
    """The `signal_strength` of two subsets."""

    selection: float
    baseline: float  # All the columns, or the raw ones if any are constructed.


class ToleranceCheck(NamedTuple):
    """How the selector's ``tolerance`` fared on held-out rows."""

    allowed: float  # In the metric's units.
    status: str

    @classmethod
    def of(cls, results: FoldResults, selection: Selection) -> "ToleranceCheck | None":
        """None without a tolerance, or if the folds did not measure what it limits."""
        selector, search = results.nested.selector, selection.search
        if not isinstance(selector, SubsetSelector) or selector.tolerance is None:
            return None
        difference = results.difference(SELECTION)
        is_same_metric = search is None or search.metric == results.nested.model.metric_name
        if math.isnan(difference.mean) or not is_same_metric:
            return None
        allowed = Tolerance.of(selector.tolerance).in_units(results.score(ALL_COLUMNS).mean)
        if difference.mean < -allowed:
            return cls(allowed, "broken")
        return cls(allowed, "met" if difference.low >= -allowed else "unproven")


def decide(
    results: FoldResults,
    support: Mask,
    signals: Signals,
    tolerance: ToleranceCheck | None = None,
    has_heavy_tail: bool = False,
) -> str:
    """Whether there is any signal, and then how the selection compares with the baseline.

    Only a selection that beats a constant prediction is approved, however badly the others do.
    """
    if max(signals) <= CLEAR_SIGNAL:
        return "no_signal"
    baseline = results.baseline
    lead = results.lead(SELECTION, over=baseline)
    below, above = (lead.margin(widening=each) for each in results.widenings(baseline))
    if not beats_a_constant(results):
        # The metric may hide a real signal, as accuracy does on a rare class, so no column is
        # given up. But if all of them do clearly worse still, no subset is of any use.
        return "no_signal" if lead.mean > lead.margin() else "keep_everything"
    scale = results.nested.model.scale
    negligible = NEGLIGIBLE_DEFICIT * (scale.perfect - scale.null)
    if tolerance and baseline == ALL_COLUMNS:
        negligible = tolerance.allowed
    is_behind = lead.mean < -max(above, negligible)
    if has_heavy_tail:  # A few rows could hide any deficit in the loss.
        by_ranks = results.lead(SELECTION, over=baseline, metric=RANK_CORRELATION)
        is_behind |= by_ranks.mean < -max(by_ranks.margin(), NEGLIGIBLE_RANK_DEFICIT)
    kept_the_signal = signals.selection > (KEPT_SIGNAL if lead.mean >= 0 else CLEAR_SIGNAL)
    if is_behind or results.changes_nothing(support) or not kept_the_signal:
        return "keep_everything"
    gain = results.lead(SELECTION, over=NO_COLUMNS)
    is_near_a_constant = gain.mean <= gain.margin()
    is_ahead = lead.mean > below
    return "better" if is_ahead and not is_near_a_constant else "as_good"


def beats_a_constant(results: FoldResults) -> bool:
    """Whether the selection does, by the user's metric. True if that cannot score a constant."""
    gain = results.lead(SELECTION, over=NO_COLUMNS)
    return not gain.mean <= ROUNDING_ERROR * abs(results.score(NO_COLUMNS).mean)


def scores_by_target(results: FoldResults) -> dict[str, Any]:
    """``Assessment.targets``: how the one subset serves each of several targets."""
    nested = results.nested
    target = nested.data.target
    if len(target.parts) == 1:
        return no_targets()
    # Under any other metric, each target is scored by its squared loss.
    is_calibrated = nested.model.metric_name == CALIBRATED_LOG_LOSS
    folds = [_scores_of_targets(results, fold, is_calibrated) for fold in range(len(results.folds))]
    confidence = 1 - FALSE_ALARM_RATE / len(target.parts)
    rows = []
    for place, (name, part) in enumerate(zip(target.names, target.parts, strict=True)):
        own, everything, nothing = (
            [fold[subset][place] if subset in fold else NOT_MEASURED for fold in folds]
            for subset in (SELECTION, ALL_COLUMNS, NO_COLUMNS)
        )
        score = results.estimate(own)
        low, high = score.interval(high=0.0, training_share=nested.outer.training_share)
        null_score = results.estimate(nothing).mean
        lead = results.paired(own, everything)
        max_deficit = max(lead.margin(confidence), -NEGLIGIBLE_DEFICIT * null_score, 1e-12)
        rows.append(
            {
                "name": name,
                "metric": CALIBRATED_LOG_LOSS if is_calibrated else part.default_metric,
                "score": score.mean,
                "low": low,
                "high": high,
                "all_features_score": results.estimate(everything).mean,
                "no_features_score": null_score,
                "is_worse": bool(lead.mean < -max_deficit),
            }
        )
    return {key: np.array([row[key] for row in rows]) for key in no_targets()}


def _scores_of_targets(
    results: FoldResults, number: int, is_calibrated: bool
) -> dict[str, list[Floats]]:
    """One fold's jackknife values, by subset and then for each target."""
    data, outer, fold = results.nested.data, results.nested.outer, results.folds[number]
    rows, train = fold.rows, outer.folds[number].train
    null = data.target.null_prediction(train, data.weights[train])
    predictions = {**fold.predictions, NO_COLUMNS: np.tile(null, (len(rows), 1))}
    part = outer.parts(data, number)[rows]
    weights = data.weights[rows]

    def scores(target: Target, predicted: Floats) -> Floats:
        if is_calibrated:
            losses = calibrated_losses(target, predicted, rows, weights, part)
        else:
            losses = target.row_losses(predicted, rows)
        return jackknife_of_mean(-losses, weights, part)

    return {
        subset: list(map(scores, data.target.parts, data.target.split(joined)))
        for subset, joined in predictions.items()
    }


def signal_strength(results: FoldResults, subset: str) -> float:
    """Test whether a subset's held-out predictions follow the target at all.

    The result is a z-score, which is standard normal or smaller if no column tells of the target.
    It is a permutation test on ranks, so it holds for heavy tails, outliers and rare classes, and
    sees a signal that is too weak to lower the loss. Groups get a second test, within each group.
    """
    by_fold = results.predictions(subset)
    if not by_fold:
        return 0.0
    nested = results.nested
    data, outer, null_model = nested.data, nested.outer, nested.model.null_model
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
