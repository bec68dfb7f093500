"""Standard errors and 95% confidence intervals of cross-validated scores.

A sample mostly lacks a heavy tail's worst rows, so its loss and the spread of its loss are both too
low. A wider interval makes up for a moderate tail. For an extreme one none does, and none is given.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import skew
from scipy.stats import t as student

from featwalk._data.dataset import Dataset
from featwalk._data.targets.base import ALL_ROWS, Rows
from featwalk._stats.ranks import effective_rows
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._model import weighted_mean

RANK_CORRELATION = "rank correlation"  # The metric to trust under a heavy tail.

CONFIDENCE = 0.975  # One-sided, for each end of a 95% interval.
# A factor on the margin. Folds share their training rows, so their errors are not independent
# (Bates et al. 2024).
WIDENING = 1.2
# The factor for a claim that one list of columns is ahead of another. Chance in the sample raises a
# column's cross-validated gain and lowers its real one, and a longer list suffers more from a
# fold's fewer rows. Set so that 2.5% of simulated differences fall below their interval.
LEAD_WIDENING = 1.7
# A loss is taken to fall with the training rows to this power. Hestness et al. 2017 measured 0.07
# to 0.35.
LEARNING_CURVE_EXPONENT = 0.1
MAX_LOG_MARGIN = 2.5  # That of a loss which lies wholly in one part.
MIN_FOLDS_FOR_SPREAD = 3  # The spread of fewer folds' means says too little.

MIN_CLASS_ROWS = 15  # Of the rows outside the commonest class, or with an event.
NORMAL_SHARE = 1 / 3  # The squares of a normal variable rest on this share of the rows.
# A few rows decide a loss that rests on fewer effective rows than both of these.
MIN_EFFECTIVE_ROWS = 40
MIN_EFFECTIVE_SHARE = 0.14
# A small sample may lack its tail's worst rows, and still shows the skew. Of normal samples with
# 40 rows, one in 500 passes this.
MAX_SKEWNESS = 1.3
# A loss that rests on so small a share of the rows has a tail that more rows take longer to show.
HEAVY_TAIL_SHARE = 0.025
HEAVY_TAIL_ROWS = 150
# The columns explain the tail if their errors rest on enough rows, and on this share of them.
LIGHT_TAIL_SHARE = 0.2
MAX_WIDENING = 2.5  # Of an interval's worse end.
# Of the rank correlation's interval. A few extreme rows also sway each fit, and so its ranks.
RANK_WIDENING = 1.5

# Parts of the names of metrics that no tail sways, and of those that grow only as the error does.
# Any other is taken to grow as its square.
ROBUST_METRICS = ("median_absolute", "log_error")
LINEAR_METRICS = ("absolute_error", "pinball", "poisson")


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
    """A mean over the folds, with what Student's t needs for its confidence interval."""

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


def few_rows_decide(data: Dataset) -> bool:
    """Whether the target has a tail so heavy, or a class so rare, that intervals may not hold."""
    once = _distinct_rows(data)
    n_informative = data.target.n_informative_rows(once)
    if n_informative is not None:
        return n_informative < min(MIN_CLASS_ROWS, MIN_EFFECTIVE_SHARE * len(data.y[once]))
    return _has_heavy_tail(_null_losses(data, once), data.target.as_column()[once])


@dataclass(frozen=True)
class Tail:
    """The squared errors of a constant and of the selection. Empty unless the target is numeric."""

    values: Floats
    null_losses: Floats
    losses: Floats

    @classmethod
    def of(cls, data: Dataset, predictions: Sequence[tuple[Indices, Floats]]) -> Self:
        """From each fold's test rows and its predictions of them."""
        if not predictions:
            return cls(np.empty(0), np.empty(0), np.empty(0))
        losses = np.full(data.n_rows, np.nan)
        for rows, predicted in predictions:
            losses[rows] = data.target.row_losses(predicted, rows)
        once = _distinct_rows(data)
        losses = losses[once]
        values = data.target.as_column()[once]
        return cls(values, _null_losses(data, once), losses[~np.isnan(losses)])

    def rules_out_interval(self, metric: str) -> bool:
        if self._is_robust(metric):
            return False
        n_effective = effective_rows(self._losses_by(metric))
        if n_effective >= max(MIN_EFFECTIVE_ROWS, LIGHT_TAIL_SHARE * len(self.losses)):
            return False
        if not _is_linear(metric):
            return _has_heavy_tail(self.null_losses, self.values)
        deviations = self.values - np.median(self.values)
        return _has_heavy_tail(
            np.abs(deviations), np.sign(deviations) * np.sqrt(np.abs(deviations))
        )

    def widening(self, metric: str) -> float:
        """The factor on the margin at the interval's worse end. For normal errors it is 1."""
        if self._is_robust(metric):
            return 1.0
        share = effective_rows(self._losses_by(metric)) / len(self.losses)
        return float(np.clip(NORMAL_SHARE / share, 1, MAX_WIDENING))

    def _is_robust(self, metric: str) -> bool:
        is_named = metric == RANK_CORRELATION or any(part in metric for part in ROBUST_METRICS)
        return is_named or not len(self.losses)

    def _losses_by(self, metric: str) -> Floats:
        return np.sqrt(self.losses) if _is_linear(metric) else self.losses


def _is_linear(metric: str) -> bool:
    return any(part in metric for part in LINEAR_METRICS)


def _has_heavy_tail(losses: Floats, values: Floats) -> bool:
    """Whether a few rows decide a constant's ``losses`` on these ``values`` of the target."""
    if not losses.any():
        return False
    n_effective = effective_rows(losses)
    if n_effective >= MIN_EFFECTIVE_ROWS:
        return n_effective < min(HEAVY_TAIL_ROWS, HEAVY_TAIL_SHARE * len(losses))
    return bool(abs(skew(values)) > MAX_SKEWNESS or n_effective < MIN_EFFECTIVE_SHARE * len(losses))


def _distinct_rows(data: Dataset) -> Rows:
    """Copies of a row tell no more of the tail than the row does."""
    return ALL_ROWS if data.copies is None else np.unique(data.copies, return_index=True)[1]


def _null_losses(data: Dataset, rows: Rows) -> Floats:
    null = data.target.null_prediction(ALL_ROWS, np.ones(data.n_rows))
    return data.target.row_losses(null, rows)
