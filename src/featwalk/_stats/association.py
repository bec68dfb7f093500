"""The association of two columns or of a column and the target, and clusters of columns."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import chi2, false_discovery_control

from featwalk._data.dataset import Dataset
from featwalk._stats.correlation import Design, association, explained
from featwalk._stats.discrete import DEFAULT_BINS, Discrete, in_equal_bins
from featwalk._utils.arrays import Floats, Indices, Mask

# A longer table is sampled down to this many rows, to bound the time.
MAX_ROWS = 20_000
FALSE_DISCOVERY_RATE = 0.05
# Rows for each entry of a contingency table, on average. The G-test needs about so many.
ROWS_PER_ENTRY = 10
# The fewest bins that can show a curve.
MIN_BINS = 3
NATS_PER_BIT = math.log(2)
# Bounds the time of `partners`: the columns that it multiplies by, times the target's outputs.
MAX_PROBES = 64


def relevances(data: Dataset) -> Floats:
    """Return each column's mutual information with the target.

    This is the cheap ranking that a selector should beat.
    """
    return _discretise(_sample_rows(data)).information_with_target()


def partners(data: Dataset, columns: Indices) -> Indices:
    """The other columns whose product with one of these clearly follows the target.

    The clearest come first. Such a column may show nothing alone, and among thousands a tree
    seldom tries it below its partner. Categories are left out, and so is the end of a long list.
    """
    truth = data.target.truth()
    truth = truth[:, 1:] if data.target.is_categorical else truth  # The classes add up to one.
    deviations = np.array([_centred(output) for output in truth.T[:MAX_PROBES]])
    is_number = ~data.table.categorical
    firsts = columns[is_number[columns]][: MAX_PROBES // len(deviations)]
    if not len(firsts):
        return np.empty(0, np.intp)
    probes = np.concatenate([deviations * _centred(data.table.column(each)) for each in firsts])
    squared_probes = probes**2
    chi_squares = np.zeros(len(is_number))
    for column in np.setdiff1d(np.flatnonzero(is_number), columns).tolist():
        values = _centred(data.table.column(column))
        variances = squared_probes @ values**2
        chi_squares[column] = np.max((probes @ values) ** 2 / np.where(variances, variances, 1))
    # Bonferroni's correction, for every pair that was tried.
    n_pairs = len(probes) * len(is_number)
    n_clear = np.sum(chi_squares > chi2.isf(FALSE_DISCOVERY_RATE / n_pairs, 1))
    return np.argsort(-chi_squares, kind="stable")[:n_clear]


def _centred(values: Floats) -> Floats:
    """Centred and at most about 1 in size, in single precision. A missing value is the mean."""
    is_known = ~np.isnan(values)
    scaled = np.where(is_known, values, 0)
    scaled /= np.abs(scaled).max() or 1.0
    scaled -= is_known * (scaled.sum() / max(is_known.sum(), 1))
    return np.asarray(scaled / (np.abs(scaled).max() or 1.0), np.float32)


class Likeness:
    """Measures dependence by both correlation and mutual information.

    Correlation sees straight lines in few rows, and information sees curves in many.
    """

    def __init__(self, data: Dataset) -> None:
        data = _sample_rows(data)
        self._data = data
        self._design = Design.of_table(data, data.weights)
        self._discrete = _discretise(data)
        # Kish's effective number of rows.
        self.n_rows = float(data.weights.sum() ** 2 / np.sum(data.weights**2))
        # A column's degrees of freedom are its levels less one, which is those that are stored.
        stored_levels = np.split(self._discrete.levels, self._discrete.start[1:-1])
        self._freedom = np.array([np.count_nonzero(np.bincount(each)) for each in stored_levels])

    def with_column(self, index: int) -> Floats:
        """Return every column's likeness to one: from 0 to 1, on the scale of |r|."""
        other = self._design.column(index)
        correlations = self._design.correlations(other)
        by_correlation = association(correlations, self._design.terms, other.terms, self.n_rows)

        nats = NATS_PER_BIT * self._discrete.with_column(index).mutual_information
        # Twice what independent columns share on average.
        nats_by_chance = self._freedom * self._freedom[index] / self.n_rows
        # The |r| of two normal variables that share as much information (Linfoot 1957).
        by_information = np.sqrt(1 - np.exp(-2 * np.maximum(nats - nats_by_chance, 0)))
        return np.asarray(np.maximum(by_correlation, by_information))

    def related_to_target(self) -> Mask:
        """Mark the columns that either test finds related, at the false discovery rate."""
        smaller = np.minimum(self._correlation_p_values(), self._g_test_p_values())
        p_values = np.minimum(2 * smaller, 1)  # Bonferroni's correction for two tests.
        return np.asarray(false_discovery_control(p_values) < FALSE_DISCOVERY_RATE)

    def _correlation_p_values(self) -> Floats:
        terms = self._design.terms
        target = Design.of_target(self._data, self._design.weights)
        share = explained(self._design.correlations(target), terms, target.terms)
        statistic = self.n_rows * share * np.minimum(terms.freedom, target.terms.freedom)
        freedom = terms.freedom * target.terms.freedom
        return np.asarray(chi2.sf(statistic, np.maximum(freedom, 1)))

    def _g_test_p_values(self) -> Floats:
        nats = NATS_PER_BIT * self._discrete.with_target().mutual_information
        target_freedom = max(len(np.unique(each.levels)) for each in self._discrete.targets) - 1
        freedom = self._freedom * target_freedom
        return np.asarray(chi2.sf(2 * self.n_rows * nats, np.maximum(freedom, 1)))


def _sample_rows(data: Dataset) -> Dataset:
    if data.n_rows <= MAX_ROWS:
        return data
    rows = np.random.default_rng(0).choice(data.n_rows, MAX_ROWS, replace=False)
    return data.take(np.sort(rows))


def _discretise(data: Dataset) -> Discrete:
    n_bins = math.sqrt(data.n_rows / ROWS_PER_ENTRY)
    return in_equal_bins(data, int(np.clip(n_bins, MIN_BINS, DEFAULT_BINS)))


MIN_LIKENESS = 0.5  # On average between a cluster's columns, on the scale of |r|.
MAX_COLUMNS = 500  # Every pair of them is measured. Each later one is a cluster of its own.


class Clusters(NamedTuple):
    """Columns in the order of their clusters, each of which stands where its first column did."""

    columns: Indices
    numbers: Indices  # Of each column's cluster, from 1.
    likeness: Floats  # Between the first of the columns, up to `MAX_COLUMNS`.


def clusters_of(data: Dataset, columns: Indices) -> Clusters:
    """Cluster by average linkage. ``columns`` come in the order of their importance."""
    measured = columns[:MAX_COLUMNS]
    likeness = np.eye(len(measured))
    labels = -np.arange(len(columns))
    if len(measured) > 1:
        table = data.table.take_columns(np.isin(np.arange(data.table.n_columns), measured))
        measure = Likeness(replace(data, table=table))
        places = np.argsort(np.argsort(measured))  # The smaller table keeps the larger's order.
        likeness = np.array([measure.with_column(place)[places] for place in places]).clip(0, 1)
        tree = linkage(squareform(1 - likeness, checks=False), "average")
        labels[: len(measured)] = fcluster(tree, 1 - MIN_LIKENESS, "distance")
        np.fill_diagonal(likeness, 1)
    _, firsts, cluster = np.unique(labels, return_index=True, return_inverse=True)
    numbers = 1 + np.argsort(np.argsort(firsts))[cluster]
    order = np.argsort(numbers, kind="stable")
    measured_order = order[: len(measured)]
    return Clusters(
        columns[order], numbers[order], likeness[np.ix_(measured_order, measured_order)]
    )
