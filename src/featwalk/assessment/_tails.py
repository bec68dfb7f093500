"""How a heavy tail of a numeric target, or of its errors, changes the confidence intervals.

A sample mostly lacks a heavy tail's worst rows, so its loss and the spread of its loss are both too
low. A wider interval makes up for a moderate tail. For an extreme one none does, and none is given.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import skew

from featwalk._data.dataset import Dataset
from featwalk._data.targets.base import ALL_ROWS, Rows
from featwalk._stats.ranks import effective_rows
from featwalk._utils.arrays import Floats
from featwalk.assessment._measurements import RANK_CORRELATION, SELECTION, FoldResults, score_key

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


def has_heavy_tail(losses: Floats, values: Floats) -> bool:
    """Whether a few rows decide a constant's ``losses`` on these ``values`` of the target."""
    if not losses.any():
        return False
    n_effective = effective_rows(losses)
    if n_effective >= MIN_EFFECTIVE_ROWS:
        return n_effective < min(HEAVY_TAIL_ROWS, HEAVY_TAIL_SHARE * len(losses))
    return bool(abs(skew(values)) > MAX_SKEWNESS or n_effective < MIN_EFFECTIVE_SHARE * len(losses))


def distinct_rows(data: Dataset) -> Rows:
    """Copies of a row tell no more of the tail than the row does."""
    return ALL_ROWS if data.copies is None else np.unique(data.copies, return_index=True)[1]


def null_losses(data: Dataset, rows: Rows) -> Floats:
    null = data.target.null_prediction(ALL_ROWS, np.ones(data.n_rows))
    return data.target.row_losses(null, rows)


@dataclass(frozen=True)
class Tail:
    """The squared errors of a constant and of the selection. There are none but for numbers."""

    values: Floats
    null_losses: Floats
    losses: Floats

    @classmethod
    def of(cls, data: Dataset, results: FoldResults) -> Self:
        if not results.values(score_key(SELECTION, RANK_CORRELATION)):
            return cls(np.empty(0), np.empty(0), np.empty(0))
        losses = np.full(data.n_rows, np.nan)
        for rows, predicted in results.predictions(SELECTION).values():
            losses[rows] = data.target.row_losses(predicted, rows)
        once = distinct_rows(data)
        losses = losses[once]
        values = data.target.as_column()[once]
        return cls(values, null_losses(data, once), losses[~np.isnan(losses)])

    def rules_out_interval(self, metric: str) -> bool:
        if self._is_robust(metric):
            return False
        n_effective = effective_rows(self._losses_by(metric))
        if n_effective >= max(MIN_EFFECTIVE_ROWS, LIGHT_TAIL_SHARE * len(self.losses)):
            return False
        if not _is_linear(metric):
            return has_heavy_tail(self.null_losses, self.values)
        deviations = self.values - np.median(self.values)
        return has_heavy_tail(np.abs(deviations), np.sign(deviations) * np.sqrt(np.abs(deviations)))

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


def score_interval(
    results: FoldResults, key: str, metric: str, tail: Tail, worst: float, best: float
) -> tuple[float, float]:
    """The 95% interval of a score, or NaN if the tail allows none."""
    if tail.rules_out_interval(metric):
        return np.nan, np.nan
    estimate = results.estimate(key)
    if metric == RANK_CORRELATION:
        estimate = estimate._replace(standard_error=RANK_WIDENING * estimate.standard_error)
    return estimate.interval(worst, best, results.outer.training_share, tail.widening(metric))
