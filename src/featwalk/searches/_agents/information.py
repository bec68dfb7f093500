"""A subset's relevance Rv and redundancy Rd, which enter the reward (Eq. 4) and the advice."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from featwalk._stats.discrete import in_equal_bins
from featwalk.extend.typing import Dataset, Floats, Mask

# Pairs of columns whose shared information is remembered: 200 MB of float64.
MAX_CACHED_PAIRS = 25_000_000

# U(s) of Eq. 16, from a mask of columns.
Utility = Callable[[Mask], float]
# The built-in utilities, as (weight of relevance, weight of redundancy).
UTILITIES = {
    "relevance": (1, 0),
    "redundancy": (0, 1),
    "relevance-redundancy": (1, 1),
}


class Information:
    """Measures subsets by symmetrical uncertainty: mutual information, normalised from 0 to 1."""

    def __init__(self, data: Dataset) -> None:
        self._discrete = in_equal_bins(data)
        self.relevances = self._discrete.with_target().symmetrical_uncertainty
        n_columns = len(self.relevances)
        self._shared_with = lru_cache(MAX_CACHED_PAIRS // n_columns)(self._measure_shared_with)
        # The subset last asked about, and the sum over its pairs of columns.
        self._last_subset = np.zeros(n_columns, bool)
        self._pair_total = 0.0

    def relevance(self, subset: Mask) -> float:
        """Rv: the mean information that a column of the subset shares with the target."""
        return float(self.relevances[subset].mean()) if subset.any() else 0.0

    def redundancy(self, subset: Mask) -> float:
        """Rd: the mean information that two different columns of the subset share.

        Pairing a column with itself would reward size. The sum is updated from that of the last
        subset, which mostly differs by one column.
        """
        for column in np.flatnonzero(subset != self._last_subset).tolist():
            self._last_subset[column] = False
            shared = float(self._shared_with(column)[self._last_subset].sum())
            self._pair_total += shared if subset[column] else -shared
            self._last_subset[column] = subset[column]
        size = int(np.count_nonzero(subset))
        n_pairs = size * (size - 1) / 2
        return self._pair_total / n_pairs if n_pairs else 0.0

    def utility(self, subset: Mask, relevance_weight: float, redundancy_weight: float) -> float:
        """``relevance_weight * Rv - redundancy_weight * Rd``. Rd is measured only if it counts."""
        redundancy = self.redundancy(subset) if redundancy_weight else 0.0
        return relevance_weight * self.relevance(subset) - redundancy_weight * redundancy

    def _measure_shared_with(self, column: int) -> Floats:
        return self._discrete.with_column(column).symmetrical_uncertainty
