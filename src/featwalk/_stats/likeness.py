"""How alike two columns are, and whether a column alone has to do with the target."""

import math

import numpy as np
from scipy.stats import chi2, false_discovery_control

from featwalk._core.arrays import Floats, Mask
from featwalk._core.dataset import Dataset
from featwalk._stats.correlation import Design, association, explained
from featwalk._stats.discrete import Discrete, in_equal_bins

MAX_ROWS = 20_000
FALSE_DISCOVERIES = 0.05


def relevances(data: Dataset) -> Floats:
    """Mutual information with the target: the cheap ranking that a selector should beat."""
    return _binned(_thinned(data)).with_target().mutual_information


class Likeness:
    """Correlation sees straight lines in few rows, and information sees curves in many."""

    def __init__(self, data: Dataset) -> None:
        self._data = data = _thinned(data)
        self._design, self._discrete = Design.of_table(data, data.weights), _binned(data)
        self.n_rows = float(data.weights.sum() ** 2 / np.sum(data.weights**2))
        stored = np.split(self._discrete.levels, self._discrete.start[1:-1])
        self._freedom = np.array([np.count_nonzero(np.bincount(each)) for each in stored])

    def with_column(self, index: int) -> Floats:
        """From 0 to 1, on the scale of |r|. Information is put on it as by Linfoot 1957."""
        own = self._design.column(index)
        linear = association(
            self._design.correlations(own), self._design.terms, own.terms, self.n_rows
        )
        nats = math.log(2) * self._discrete.with_column(index).mutual_information
        by_chance = self._freedom * self._freedom[index] / self.n_rows
        curved = np.sqrt(1 - np.exp(-2 * np.maximum(nats - by_chance, 0)))
        return np.asarray(np.maximum(linear, curved))

    def related_to_target(self) -> Mask:
        """By a test of correlation or a G-test, at a false discovery rate of 5%."""
        terms, target = self._design.terms, Design.of_target(self._data, self._design.weights)
        share = explained(self._design.correlations(target), terms, target.terms)
        statistic = self.n_rows * share * np.minimum(terms.freedom, target.terms.freedom)
        linear = chi2.sf(statistic, np.maximum(terms.freedom * target.terms.freedom, 1))
        nats = math.log(2) * self._discrete.with_target().mutual_information
        freedom = self._freedom * (len(np.unique(self._discrete.target.levels)) - 1)
        curved = chi2.sf(2 * self.n_rows * nats, np.maximum(freedom, 1))
        chances = np.minimum(2 * np.minimum(linear, curved), 1)
        return np.asarray(false_discovery_control(chances) < FALSE_DISCOVERIES)


def _thinned(data: Dataset) -> Dataset:
    if data.n_rows <= MAX_ROWS:
        return data
    return data.take(np.sort(np.random.default_rng(0).choice(data.n_rows, MAX_ROWS, replace=False)))


def _binned(data: Dataset) -> Discrete:
    """About ten rows in each cell of a table of two columns."""
    return in_equal_bins(data, int(np.clip(math.sqrt(data.n_rows / 10), 3, 10)))
