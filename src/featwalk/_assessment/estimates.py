"""A score with its uncertainty, and the stability of a selection."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

from featwalk._core.arrays import Floats, Indices, Mask

# Folds share their training rows, so their errors are not independent (Bates et al. 2024), and
# each learns from fewer rows than the final selection does.
WIDENING = 1.2


def jackknife(score_on: Callable[[Mask], float], part: Indices) -> Floats:
    """A value for each part of a fold's rows: their mean is its score, their spread its error.

    Leaving a part out, rather than scoring it alone, suits AUC and the like, which are no means
    over rows.
    """
    whole, parts = score_on(np.ones(len(part), bool)), np.unique(part)
    if len(parts) < 2 or math.isnan(whole):
        return np.full(len(parts), whole)
    without = np.array([score_on(part != each) for each in parts])
    known = without[~np.isnan(without)]
    deviations = np.nan_to_num(without - known.mean()) if len(known) else np.zeros(len(parts))
    return np.asarray(whole - (len(parts) - 1) * deviations)


class Estimate(NamedTuple):
    mean: float
    error: float
    freedom: int

    @classmethod
    def of(cls, by_fold: Sequence[Floats], reuse: float = 1, drifts: bool = False) -> "Estimate":
        """From each fold's jackknife. Folds without a score are passed over.

        ``reuse`` is how often a row is tested. Where the rows drift, whole folds may differ by
        more than their parts suggest.
        """
        scored = [each for each in by_fold if len(each) and not np.isnan(each).any()]
        if not scored:
            return cls(math.nan, math.nan, 1)
        means = np.array([each.mean() for each in scored])
        error, freedom = _standard_error(np.concatenate(scored))
        if drifts and len(means) > 2:
            error, freedom = max((error, freedom), _standard_error(means))
        return cls(float(means.mean()), error * math.sqrt(reuse), freedom)

    def margin(self, confidence: float = 0.975, widening: float = WIDENING) -> float:
        """One-sided, so the default is half of a 95% interval."""
        return float(widening * student.ppf(confidence, self.freedom) * self.error)

    def interval(self, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
        ends = np.clip([self.mean - self.margin(), self.mean + self.margin()], low, high)
        return float(ends[0]), float(ends[1])


def _standard_error(values: Floats) -> tuple[float, int]:
    if len(values) < 2:
        return math.nan, 1
    return float(values.std(ddof=1) / math.sqrt(len(values))), len(values) - 1


def nogueira_stability(chosen: Mask) -> float:
    """Definition 4 of Nogueira et al. 2018, for (fold, column): 1 if all agree, 0 by chance."""
    if len(chosen) < 2:
        return math.nan
    share = chosen.mean()
    if share in (0, 1):
        return 1.0
    return float(1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share)))
