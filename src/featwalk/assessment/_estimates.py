"""A score with its uncertainty, and the stability of a selection."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._model import weighted_mean

CONFIDENCE = 0.975  # One-sided, for each end of a 95% interval.
# A factor on the margin. Folds share their training rows, so their errors are not independent
# (Bates et al. 2024).
WIDENING = 1.2
# A loss is taken to fall with the training rows to this power. Hestness et al. 2017 measured 0.07
# to 0.35.
LEARNING_CURVE_EXPONENT = 0.1
MAX_LOG_MARGIN = 2.5  # That of a loss which lies wholly in one part.
MIN_FOLDS_FOR_SPREAD = 3  # The spread of fewer folds' means says too little.


def jackknife(score_on: Callable[[Mask], float], part: Indices) -> Floats:
    """A pseudo-value for each part of a fold: their mean is its score, their spread its error.

    ``part`` numbers the part of each row, and ``score_on`` scores the rows of a mask. Leaving a
    part out, rather than scoring it alone, suits AUC and the like, which are no means over rows.
    """
    whole = score_on(np.ones(len(part), bool))
    parts = np.unique(part)
    if len(parts) < 2 or math.isnan(whole):
        return np.full(len(parts), whole)
    without_each = np.array([score_on(part != each) for each in parts])
    defined = without_each[~np.isnan(without_each)]
    if not len(defined):
        return np.full(len(parts), whole)
    deviations = np.nan_to_num(without_each - defined.mean())
    return np.asarray(whole - (len(parts) - 1) * deviations)


def jackknife_of_mean(scores: Floats, weights: Floats, part: Indices) -> Floats:
    """`jackknife` for a score that is a weighted mean over the rows."""

    def score_on(is_scored: Mask) -> float:
        return float(weighted_mean(scores[is_scored], weights[is_scored]))

    return jackknife(score_on, part)


class Estimate(NamedTuple):
    """A mean over the folds, with what Student's t needs for its interval."""

    mean: float
    standard_error: float
    degrees_of_freedom: int

    @classmethod
    def of(
        cls, by_fold: Sequence[Floats], tests_per_row: float = 1, may_drift: bool = False
    ) -> "Estimate":
        """From each fold's `jackknife` values. Folds without a score are passed over.

        Testing a row again, as repeated folds do, adds no information, so it must not shrink the
        error. Where the rows drift, whole folds may differ by more than their parts suggest.
        """
        scored = [values for values in by_fold if len(values) and not np.isnan(values).any()]
        if not scored:
            return cls(math.nan, math.nan, 1)
        fold_means = np.array([values.mean() for values in scored])
        error, freedom = _standard_error(np.concatenate(scored))
        if may_drift and len(fold_means) >= MIN_FOLDS_FOR_SPREAD:
            error, freedom = max((error, freedom), _standard_error(fold_means))
        return cls(float(fold_means.mean()), error * math.sqrt(tests_per_row), freedom)

    def margin(self, confidence: float = CONFIDENCE, widening: float = WIDENING) -> float:
        """The one-sided margin of error. By default it is half the width of a 95% interval."""
        quantile = student.ppf(confidence, self.degrees_of_freedom)
        return float(widening * quantile * self.standard_error)

    def interval(
        self,
        low: float = -math.inf,
        high: float = math.inf,
        training_share: float = 1.0,
        tail_widening: float = 1.0,
    ) -> tuple[float, float]:
        """The 95% interval, cut to the range that the metric can take.

        Losses are skewed: a sample that lacks the worst rows has a low mean and a small error too.
        So where the best score is known, the interval is made on the log scale of the loss.
        Its better end allows for the final model's learning from all the rows, where a fold had
        only ``training_share`` of them. On many rows, that matters more than the error does.
        ``tail_widening`` is a factor on the margin at the worse end.
        """
        ends = self.mean + np.array([-tail_widening, 1]) * self.margin()
        loss = high - self.mean
        if 0 < loss < math.inf:
            log_margin = min(self.margin() / loss, MAX_LOG_MARGIN)
            worse_end = min(ends[0], high - loss * math.exp(tail_widening * log_margin))
            least_loss = loss * math.exp(-log_margin) * training_share**LEARNING_CURVE_EXPONENT
            ends = np.array([worse_end, high - least_loss])
        ends = np.clip(ends, low, high)
        return float(ends[0]), float(ends[1])


def _standard_error(values: Floats) -> tuple[float, int]:
    """Of the values' mean, with its degrees of freedom."""
    if len(values) < 2:
        return math.nan, 1
    return float(values.std(ddof=1) / math.sqrt(len(values))), len(values) - 1


def nogueira_stability(chosen: Mask) -> float:
    """1 if all the folds agree, and 0 by chance. ``chosen`` is (fold, column).

    It is Definition 4 of Nogueira et al. 2018.
    """
    if len(chosen) < 2:
        return math.nan
    share = chosen.mean()
    if share in (0, 1):
        return 1.0
    return float(1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share)))
