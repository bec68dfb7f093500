"""Pearson's correlation, for columns with missing cells and categories too.

A missing number counts as its column's mean. A category is an indicator for each of its levels, and
being missing is one more level.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._stats.discrete import MAX_LEVELS, pooled

DENSE_SHARE = 0.25
MANY_LEVELS, RARE_ROWS = 20, 5


class Terms(NamedTuple):
    """Each column that varies is one term, or one for each level."""

    owner: Indices
    shares: Floats  # Of the rows that have the level; 0 for a number.
    n_columns: int

    @property
    def freedom(self) -> Floats:
        """Degrees of freedom, by column."""
        return np.bincount(self.owner, 1 - self.shares, self.n_columns).astype(float).round()

    def of_column(self, index: int) -> tuple[Indices, "Terms"]:
        places = np.flatnonzero(self.owner == index)
        return places, Terms(np.zeros(len(places), np.intp), self.shares[places], 1)


def explained(correlations: Floats, terms: Terms, other: Terms) -> Floats:
    """By column, from each term's correlation with each term of one other column.

    For two numbers it is r squared, for a number and a category eta squared, and for two
    categories Cramer's V squared.
    """
    by_term = (correlations**2 * (1 - other.shares)).sum(axis=1) * (1 - terms.shares)
    freedom = np.maximum(np.minimum(terms.freedom, other.freedom), 1)
    return np.minimum(np.bincount(terms.owner, by_term, terms.n_columns) / freedom, 1)


def association(
    correlations: Floats, terms: Terms, other: Terms, n_rows: float, fair_freedom: float = 1
) -> Floats:
    """|r| for numbers. What more levels than ``fair_freedom`` explain by chance is taken off."""
    share = explained(correlations, terms, other)
    extra = np.maximum(np.maximum(terms.freedom, other.freedom) - fair_freedom, 0)
    spare = n_rows - 1 - fair_freedom - extra
    adjusted = (share - (1 - share) * extra / np.maximum(spare, 1)) * (spare >= 1)
    # Rounding makes equal columns tie, wherever the linear algebra library put them.
    return np.sqrt(np.maximum(np.where(extra > 0, adjusted, share), 0)).round(14)


@dataclass(frozen=True)
class Design:
    """A matrix of terms with variance one. What is mostly zeros is not centred, and stays sparse.

    The cells decide that, not their container, so sparse and dense input give the same numbers.
    """

    matrix: Any  # (row, term)
    means: Floats
    terms: Terms
    weights: Floats  # They sum to one.

    @classmethod
    def of_table(cls, data: Dataset, weights: Floats) -> "Design":
        table = data.table
        columns = (
            (_common_levels(table.column(i)), True) if is_category else (table.column(i), False)
            for i, is_category in enumerate(table.categorical)
        )
        return cls.of(columns, table.n_columns, weights)

    @classmethod
    def of_target(cls, data: Dataset, weights: Floats) -> "Design":
        return cls.of([(data.target.as_column(), data.target.is_categorical)], 1, weights)

    @classmethod
    def of(
        cls, columns: Iterable[tuple[Floats, bool]], n_columns: int, weights: Floats
    ) -> "Design":
        weights = weights / weights.sum()
        found = [
            (owner, *term)
            for owner, (values, is_categorical) in enumerate(columns)
            for term in (_indicators if is_categorical else _standardised)(values, weights)
        ]
        owners, rows, cells, means, shares = zip(*found, strict=True) if found else [()] * 5
        terms = Terms(np.array(owners, np.intp), np.array(shares), n_columns)
        return cls(_matrix(rows, cells, len(weights)), np.array(means), terms, weights)

    def column(self, index: int) -> "Design":
        places, terms = self.terms.of_column(index)
        return Design(self.matrix[:, places], self.means[places], terms, self.weights)

    def correlations(self, other: "Design") -> Floats:
        """(own term, other's term)"""
        products = self.matrix.T @ (other.matrix * self.weights[:, None])
        products = products.toarray() if sparse.issparse(products) else products
        return np.asarray(products - np.outer(self.means, other.means))


# The rows that are stored (None for all), their cells, the mean and the level's share.
Term = tuple[Indices | None, Floats, float, float]


def _standardised(values: Floats, weights: Floats) -> Iterator[Term]:
    known = ~np.isnan(values)
    if not (counted := values[known & (weights > 0)]).size or counted.min() == counted.max():
        return
    values = values / np.abs(counted).max()  # So that no square overflows.
    mean = np.average(values[known], weights=weights[known])
    values[~known] = mean
    if not (spread := np.sqrt(np.sum(weights * (values - mean) ** 2))):
        return
    if np.count_nonzero(values) > len(values) / 2:
        yield None, (values - mean) / spread, 0.0, 0.0
    else:
        rows = np.flatnonzero(values)
        yield rows, values[rows] / spread, mean / spread, 0.0


def are_rare(counts: NDArray[Any]) -> Mask:
    """Levels that count as one. Apart, those of an identifier would explain any target."""
    return np.asarray((counts < RARE_ROWS) & (np.count_nonzero(counts) > MANY_LEVELS))


def _common_levels(values: Floats) -> Floats:
    levels = pooled(values, MAX_LEVELS).levels
    counts = np.bincount(levels)
    return np.where(are_rare(counts)[levels], len(counts), levels).astype(float)


def _indicators(values: Floats, weights: Floats) -> Iterator[Term]:
    levels = values.astype(np.intp)
    by_level = np.split(np.argsort(levels, kind="stable"), np.cumsum(np.bincount(levels))[:-1])
    for rows in by_level:
        if 1e-12 < (share := weights[rows].sum()) < 1 - 1e-12:
            spread = np.sqrt(share * (1 - share))
            yield rows, np.full(len(rows), 1 / spread), share / spread, share


def _matrix(rows: Any, cells: Any, n_rows: int) -> Any:
    starts = np.cumsum([0, *map(len, cells)])
    everywhere, shape = np.arange(n_rows), (n_rows, len(cells))
    rows = [everywhere if each is None else each for each in rows]
    if starts[-1] < DENSE_SHARE * n_rows * len(cells):
        index = sparse.get_index_dtype(maxval=max(starts[-1], n_rows))
        parts = np.concatenate(cells), np.concatenate(rows, dtype=index), starts.astype(index)
        return sparse.csc_array(parts, shape)
    matrix = np.zeros(shape, order="F")
    for column, at, values in zip(matrix.T, rows, cells, strict=True):
        column[at] = values
    return matrix


def fading(half_life: float | None, n_rows: int) -> Floats:
    """Weights that halve every ``half_life`` rows back from the last."""
    return np.ones(n_rows) if half_life is None else 0.5 ** (np.arange(n_rows)[::-1] / half_life)
