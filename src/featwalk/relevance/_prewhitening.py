"""For rows in time order, take out of each row what the rows before it foretell.

Two random walks are often correlated, and no test of independent rows allows for that. Their steps
are not. An autoregression of the target gives a filter that leaves its *innovations*, which a
column can only follow if it is relevant (Cochrane and Orcutt 1949).
"""

from dataclasses import dataclass, replace

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._plan.time_order import find_series
from featwalk._plan.variables import as_scores, numbered
from featwalk._utils.arrays import Floats, Indices
from featwalk.relevance._adjustment import Adjustment, Terms, are_used, orthonormal

# The filter reads the means of these spans of earlier rows, so that few terms reach far back.
SPANS = (1, 2, 4, 8, 16, 32)
MIN_ROWS_PER_SPAN = 8  # A span is used only if the table is so many times as long.
MAX_KURTOSIS = 6  # A normal variable has 3.
MAX_OUTPUTS = 30  # The commonest classes.


@dataclass(frozen=True)
class Prewhitening:
    """The filter of one dataset. It reads each series, such as a store's, by itself."""

    data: Dataset
    series: Indices
    coefficients: Floats  # One for each span.

    @classmethod
    def of(cls, data: Dataset) -> "Prewhitening":
        """Of the ways to part the rows into series, the one that foretells the target best."""
        partings = [np.zeros(data.n_rows, np.intp)]
        if data.groups is not None:
            partings.append(numbered(data.groups))
        if data.times is not None:
            partings += find_series(data.table, data.times)
        scores = _target_scores(data)
        fitted = []
        for series in partings:
            earlier = _earlier_means(scores, series)
            terms = (earlier - earlier.mean(axis=1, keepdims=True)).reshape(len(earlier), -1).T
            coefficients = np.linalg.lstsq(terms, scores.ravel(), rcond=None)[0]
            fitted.append(cls(data, series, coefficients.astype(float)))
        return min(fitted, key=lambda each: float(each._filtered(scores).var(axis=0).sum()))

    def target_terms(self, adjustment: Adjustment) -> Terms:
        """As `target_terms` of the score tests, but of the innovations.

        They are not ranked, since that would blow up what little the filter leaves of the level.
        """
        innovations = self._filtered(_target_scores(self.data)).T
        weighted = innovations * adjustment.root_weights / (np.linalg.norm(innovations) or 1)
        terms = orthonormal(adjustment.without(weighted.astype(np.float32)), min_variance=1e-6)
        return np.asarray(terms[are_used(terms)])

    def with_filtered_columns(self) -> Dataset:
        """The dataset with the same filter on its numbers, which shows a slow column's effect."""
        table = self.data.table
        numbers = list(table.numbers)
        for column in np.flatnonzero(~table.categorical).tolist():
            numbers[column] = self._filtered(_levels(table.column(column)))[:, 0]
        return replace(self.data, table=replace(table, numbers=numbers))

    def _filtered(self, scores: Floats) -> Floats:
        foretold = np.tensordot(self.coefficients, _earlier_means(scores, self.series), axes=1)
        return np.asarray(scores - foretold)


def _target_scores(data: Dataset) -> Floats:
    truth = data.target.truth()
    widest = np.argsort(-truth.var(axis=0), kind="stable")[:MAX_OUTPUTS]
    varying = widest[np.ptp(truth[:, widest], axis=0) > 0]
    is_binary = data.target.is_categorical and truth.shape[1] == 2  # Either class tells it all.
    return np.hstack([_levels(truth[:, output]) for output in varying[: 1 if is_binary else None]])


def _levels(values: Floats) -> Floats:
    """Standardised, as (row, 1), and ranked only if a tail or a gap calls for it.

    Ranks would make all series that only rise the same.
    """
    if np.isnan(values).any() or not np.ptp(values):
        return as_scores(values, is_categorical=False)
    scaled = values / np.abs(values).max()
    standard = (scaled - scaled.mean()) / scaled.std()
    return standard[:, None] if np.mean(standard**4) < MAX_KURTOSIS else as_scores(values, False)


def _earlier_means(scores: Floats, series: Indices) -> Floats:
    """As (span, row, output): the mean of the rows just before each one in its series.

    The first row of a series has none, and stands for them itself.
    """
    order = np.argsort(series, kind="stable")
    places = np.arange(len(order))
    n_earlier = places - np.searchsorted(series[order], series[order])
    sums = np.vstack([np.zeros(scores.shape[1]), np.cumsum(scores[order], axis=0)])
    spans = [span for span in SPANS if span == 1 or span * MIN_ROWS_PER_SPAN <= len(order)]
    means = np.empty((len(spans), *scores.shape))
    for number, span in enumerate(spans):
        counts = np.minimum(span, n_earlier)
        windows = (sums[places] - sums[places - counts]) / np.maximum(counts, 1)[:, None]
        means[number, order] = np.where(counts[:, None] > 0, windows, scores[order])
    return means
