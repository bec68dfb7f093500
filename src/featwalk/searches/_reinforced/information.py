"""A subset's relevance and redundancy, which enter the reward and the advice."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.dataset import Dataset
from featwalk._stats.discrete import in_equal_bins

CACHED_PAIRS = 25_000_000


class Information:
    """Both use mutual information that is normalised from 0 to 1 (symmetrical uncertainty)."""

    def __init__(self, data: Dataset) -> None:
        self._discrete = in_equal_bins(data)
        self.relevances = self._discrete.with_target().symmetrical_uncertainty
        n_columns = len(self.relevances)
        self._shared_with = lru_cache(CACHED_PAIRS // n_columns)(self._measure_shared)
        self._subset, self._pair_total = np.zeros(n_columns, bool), 0.0

    def relevance(self, subset: Mask) -> float:
        """Rv: the mean over its columns, with the target."""
        return float(self.relevances[subset].mean()) if subset.any() else 0.0

    def redundancy(self, subset: Mask) -> float:
        """Rd: the mean over pairs of its columns. Pairing one with itself would reward size."""
        for column in np.flatnonzero(subset != self._subset).tolist():
            self._subset[column] = False
            shared = float(self._shared_with(column)[self._subset].sum())
            self._pair_total += shared if subset[column] else -shared
            self._subset[column] = subset[column]
        size = int(np.count_nonzero(subset))
        return self._pair_total / (size * (size - 1) / 2) if size > 1 else 0.0

    def weighed(self, subset: Mask, relevance_weight: float, redundancy_weight: float) -> float:
        redundancy = self.redundancy(subset) if redundancy_weight else 0.0
        return relevance_weight * self.relevance(subset) - redundancy_weight * redundancy

    def _measure_shared(self, column: int) -> Floats:
        return self._discrete.with_column(column).symmetrical_uncertainty


Utility = Callable[[Mask], float]
# The weights of relevance and of redundancy in each built-in utility.
UTILITIES = {"relevance": (1, 0), "redundancy": (0, 1), "relevance-redundancy": (1, 1)}
