"""How far a column's distribution moves over time: the population stability index (PSI).

With shares p in a period's bins and q in the first period's, it is the sum of (p - q) ln(p / q).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from featwalk._data.dataset import Dataset
from featwalk._utils.arrays import Floats, Indices, Mask

N_PERIODS = 5
# So few distinct times, such as months or years, are the periods, unless one has too few rows.
MAX_GIVEN_PERIODS = 12
MIN_PERIOD_SHARE = 0.02
N_QUANTILE_BINS = 10
N_CATEGORY_BINS = 20  # The most frequent categories have one each, and the others share one.
MISSING_BIN = N_CATEGORY_BINS + 1
N_BINS = MISSING_BIN + 1
EMPTY_BIN_ROWS = 0.5  # What an empty bin is taken to hold, so that the index stays finite.
FALSE_ALARM_RATE = 0.001  # The chance that sampling noise alone bars a steady column.


def periods(data: Dataset) -> Indices:
    """Each row's period, from 0. Rows of one time share one."""
    assert data.times is not None
    _, numbers, counts = np.unique(data.times, return_inverse=True, return_counts=True)
    if len(counts) <= MAX_GIVEN_PERIODS and counts.min() >= MIN_PERIOD_SHARE * data.n_rows:
        return numbers
    stretches = data.stretches(N_PERIODS)
    # If the last time holds most of the rows, it alone can be set against the earlier ones.
    return stretches if stretches.any() else (numbers == numbers[-1]) * int(len(counts) > 1)


def drift_by_period(data: Dataset, columns: Mask) -> Floats:
    """The PSI of each of these columns in each period, against the first: (column, period)."""
    stability = _Stability(data)
    rows = [stability.psi(index) for index in np.flatnonzero(columns).tolist()]
    return np.array(rows).reshape(len(rows), stability.n_periods)


@dataclass(frozen=True)
class Drift:
    """The columns that ``max_drift`` bars. The arrays have an entry for each column."""

    limit: float
    largest: Floats  # The PSI in its worst period. NaN if it was not measured.
    is_barred: Mask  # Whether some period's is above the limit, and beyond sampling noise.

    @classmethod
    def of(cls, data: Dataset, columns: Mask, limit: float) -> "Drift":
        stability = _Stability(data)
        largest = np.full(len(columns), np.nan)
        is_barred = np.zeros(len(columns), bool)
        for index in np.flatnonzero(columns).tolist():
            psi = stability.psi(index)
            largest[index] = psi.max()
            if largest[index] > limit:
                is_barred[index] = ((psi > limit) & stability.is_beyond_noise(index)).any()
        return cls(limit, largest, is_barred)


class _Stability:
    """Measures one column at a time. A sparse one takes time only for its stored cells."""

    def __init__(self, data: Dataset) -> None:
        self._table = data.table
        self._weights = data.weights
        self._periods = periods(data)
        self._totals = np.bincount(self._periods, self._weights)
        self.n_periods = len(self._totals)
        # With unequal weights, a period is worth fewer rows than it has (Kish).
        self._n_rows = self._totals**2 / np.bincount(self._periods, self._weights**2)
        clusters = data.copies if data.groups is None else data.groups
        self._clusters = None if clusters is None else np.unique(clusters, return_inverse=True)[1]

    def psi(self, index: int) -> Floats:
        """For each period."""
        shares = self._shares(*self._bins(index))
        is_used = (shares > 0) | (shares[0] > 0)
        shares = np.where(shares > 0, shares, EMPTY_BIN_ROWS / self._n_rows[:, None])
        return np.asarray(np.sum((shares - shares[0]) * np.log(shares / shares[0]) * is_used, 1))

    def is_beyond_noise(self, index: int) -> Mask:
        """For each period, whether Pearson's chi-squared test tells it from the first.

        Where the rows of a group are alike, the statistic is scaled down as by Rao and Scott.
        """
        rows, bins, zero_bin = self._bins(index)
        shares = self._shares(rows, bins, zero_bin)
        counts = shares * self._n_rows[:, None]
        pooled = (counts + counts[0]) / (self._n_rows + self._n_rows[0])[:, None]
        degrees = np.maximum(np.count_nonzero(pooled, axis=1) - 1, 1)
        pooled[pooled == 0] = np.inf
        scales = 1 / self._n_rows + 1 / self._n_rows[0]
        if self._clusters is not None:
            all_bins = np.full(len(self._periods), zero_bin)
            all_bins[rows] = bins
            variances = self._variances_by_cluster(self._clusters, all_bins, shares)
            scales = np.maximum(scales, np.sum(variances / pooled, axis=1) / degrees)
        statistics = np.sum((shares - shares[0]) ** 2 / pooled, axis=1) / scales
        return np.asarray(statistics > chdtri(degrees, FALSE_ALARM_RATE / (self.n_periods - 1)))

    def _variances_by_cluster(self, clusters: Indices, bins: Indices, shares: Floats) -> Floats:
        """Of each share less the first period's, from how much the clusters differ."""
        n_cells = (clusters.max() + 1) * N_BINS

        def residuals(period: int) -> Floats:
            rows = self._periods == period
            cells = clusters[rows] * N_BINS + bins[rows]
            held = np.bincount(cells, self._weights[rows], n_cells).reshape(-1, N_BINS)
            n_present = int(held.any(axis=1).sum())
            excess = held - held.sum(axis=1, keepdims=True) * shares[period]
            unbiased = np.sqrt(n_present / max(n_present - 1, 1))
            return np.asarray(unbiased * excess / self._totals[period])

        first = residuals(0)
        return np.array([np.sum((residuals(p) - first) ** 2, 0) for p in range(self.n_periods)])

    def _shares(self, rows: Indices | slice, bins: Indices, zero_bin: int) -> Floats:
        """Of each period's weight: (period, bin)."""
        cells = self._periods[rows] * N_BINS + bins
        held = np.bincount(cells, self._weights[rows], self.n_periods * N_BINS).reshape(-1, N_BINS)
        shares = held / self._totals[:, None]
        unstored = 1 - shares.sum(axis=1)
        shares[:, zero_bin] += np.where(unstored > 1e-9, unstored, 0)  # Less is rounding.
        return np.asarray(shares)

    def _bins(self, index: int) -> tuple[Indices | slice, Indices, int]:
        """The rows of a column's stored cells, their bins, and the bin of its unstored zeros.

        Numbers go into deciles of all the rows, by their middle rank, so that ties stay together.
        """
        rows: Indices | slice = slice(None)
        if self._table.is_sparse:
            stored_rows, values = self._table.stored(index)
            rows = stored_rows.astype(np.intp)
        else:
            values = self._table.column(index)
        weights = self._weights[rows]
        unstored = self._totals.sum() - weights.sum() if len(values) < len(self._periods) else 0.0
        distinct, places = np.unique(np.append(values, 0.0), return_inverse=True)
        is_missing = np.isnan(distinct)
        masses = np.bincount(places, np.append(weights, unstored)) * ~is_missing
        if self._table.categorical[index]:
            bins = np.minimum(np.argsort(np.argsort(-masses, kind="stable")), N_CATEGORY_BINS)
        else:
            middles = (np.cumsum(masses) - masses / 2) / (masses.sum() or 1)
            bins = np.minimum(N_QUANTILE_BINS * middles, N_QUANTILE_BINS - 1).astype(np.intp)
        bins[is_missing] = MISSING_BIN
        return rows, bins[places[:-1]], int(bins[places[-1]])
