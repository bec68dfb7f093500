"""Pearson's correlation, for columns with missing cells and categories too.

As in a linear model, columns are expanded into *terms*. A numeric column is one term, in which a
missing cell counts as the mean. A categorical column is an indicator term for each of its levels,
and being missing is one more level. A constant column has no term.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from featwalk._data.dataset import Dataset
from featwalk._stats.discrete import MAX_LEVELS, pooled
from featwalk._utils.arrays import Floats, Indices, Mask

# A matrix of terms is sparse if under this share of its cells are stored.
DENSE_SHARE = 0.25
# In a column with more than MANY_LEVELS levels, those with under RARE_ROWS rows count as one.
MANY_LEVELS = 20
RARE_ROWS = 5
# A level is constant if its share of the weight is this close to 0 or 1.
NEGLIGIBLE_SHARE = 1e-12
# Rounded, equal columns tie, whatever order the linear algebra library summed them in.
DECIMALS = 14


class Terms(NamedTuple):
    """Which column each term comes from."""

    owner: Indices  # (term,) The column.
    shares: Floats  # (term,) The level's share of the weight; 0 for a number.
    n_columns: int

    @property
    def freedom(self) -> Floats:
        """Each column's degrees of freedom: 1 for a number, and the levels less 1 otherwise."""
        return np.bincount(self.owner, 1 - self.shares, self.n_columns).astype(float).round()

    def of_column(self, index: int) -> tuple[Indices, "Terms"]:
        """Return the indices of a column's terms, and those terms as a table of one column."""
        indices = np.flatnonzero(self.owner == index)
        owner = np.zeros(len(indices), np.intp)
        return indices, Terms(owner, self.shares[indices], n_columns=1)


def explained(correlations: Floats, terms: Terms, other: Terms) -> Floats:
    """Return the share of variance that each column has in common with one other column.

    ``correlations`` is (term, other's term). For two numbers the share is r squared, for a number
    and a category eta squared, and for two categories Cramer's V squared.
    """
    by_term = (correlations**2 * (1 - other.shares)).sum(axis=1) * (1 - terms.shares)
    by_column = np.bincount(terms.owner, by_term, terms.n_columns)
    freedom = np.maximum(np.minimum(terms.freedom, other.freedom), 1)
    return np.asarray(np.minimum(by_column / freedom, 1))


def association(
    correlations: Floats, terms: Terms, other: Terms, n_rows: float, fair_freedom: float = 1
) -> Floats:
    """Return the root of `explained`, which for two numbers is |r|, made fair to few levels.

    Many levels explain much by chance. So, as in adjusted R squared, what the degrees of freedom
    above ``fair_freedom`` would explain by chance is taken off.
    """
    share = explained(correlations, terms, other)
    extra_freedom = np.maximum(np.maximum(terms.freedom, other.freedom) - fair_freedom, 0)
    residual_freedom = n_rows - 1 - fair_freedom - extra_freedom
    by_chance = (1 - share) * extra_freedom / np.maximum(residual_freedom, 1)
    adjusted = (share - by_chance) * (residual_freedom >= 1)
    fair_share = np.where(extra_freedom > 0, adjusted, share)
    return np.sqrt(np.maximum(fair_share, 0)).round(DECIMALS)


class _Term(NamedTuple):
    """One term, scaled to variance one."""

    rows: Indices | None  # Those that are stored, or None for all. The others are zero.
    cells: Floats
    mean: float
    share: float  # As in `Terms`.


@dataclass(frozen=True)
class Design:
    """A design matrix: the terms of some columns, each with variance one.

    A term that is mostly zeros is not centred, so that it stays sparse. The cells decide that, not
    their container, so sparse and dense input give the same numbers.
    """

    matrix: Any  # (row, term) Dense or sparse.
    means: Floats  # (term,) Zero where the term is centred.
    terms: Terms
    weights: Floats  # (row,) They sum to one.

    @classmethod
    def of_table(cls, data: Dataset, weights: Floats) -> "Design":
        return cls.of(_table_columns(data), data.table.n_columns, weights)

    @classmethod
    def of_target(cls, data: Dataset, weights: Floats) -> "Design":
        column = (data.target.as_column(), data.target.is_categorical)
        return cls.of([column], 1, weights)

    @classmethod
    def of(
        cls, columns: Iterable[tuple[Floats, bool]], n_columns: int, weights: Floats
    ) -> "Design":
        """Expand columns, each given as its values and whether they are levels numbered from 0."""
        weights = weights / weights.sum()
        owners = []
        terms = []
        for owner, (values, is_categorical) in enumerate(columns):
            expand = _indicator_terms if is_categorical else _numeric_term
            for term in expand(values, weights):
                owners.append(owner)
                terms.append(term)
        shares = np.array([term.share for term in terms])
        return cls(
            matrix=_stack_terms(terms, n_rows=len(weights)),
            means=np.array([term.mean for term in terms]),
            terms=Terms(np.array(owners, np.intp), shares, n_columns),
            weights=weights,
        )

    def column(self, index: int) -> "Design":
        """Return the design of one of the columns."""
        indices, terms = self.terms.of_column(index)
        return Design(self.matrix[:, indices], self.means[indices], terms, self.weights)

    def correlations(self, other: "Design") -> Floats:
        """Return the correlations as (own term, other's term)."""
        products = self.matrix.T @ (other.matrix * self.weights[:, None])
        if sparse.issparse(products):
            products = products.toarray()
        return np.asarray(products - np.outer(self.means, other.means))


def are_rare(counts: NDArray[Any]) -> Mask:
    """Mark the levels that count as one. Apart, those of an identifier would explain any target."""
    return np.asarray((counts < RARE_ROWS) & (np.count_nonzero(counts) > MANY_LEVELS))


def fading(half_life: float | None, n_rows: int) -> Floats:
    """Return row weights that halve every ``half_life`` rows back from the last, which has 1."""
    if half_life is None:
        return np.ones(n_rows)
    ages = np.arange(n_rows)[::-1]
    return 0.5 ** (ages / half_life)


def _table_columns(data: Dataset) -> Iterator[tuple[Floats, bool]]:
    for index, is_categorical in enumerate(data.table.categorical):
        values = data.table.column(index)
        if is_categorical:
            yield _pool_rare_levels(values), True
        else:
            yield values, False


def _pool_rare_levels(values: Floats) -> Floats:
    levels = pooled(values, MAX_LEVELS).levels
    counts = np.bincount(levels)
    shared_level = len(counts)
    return np.where(are_rare(counts)[levels], shared_level, levels).astype(float)


def _numeric_term(values: Floats, weights: Floats) -> Iterator[_Term]:
    """Yield a numeric column's term, or nothing if it is constant."""
    known = ~np.isnan(values)
    counted = values[known & (weights > 0)]
    if not counted.size or counted.min() == counted.max():
        return
    values = values / np.abs(counted).max()  # So that no square overflows.
    mean = np.average(values[known], weights=weights[known])
    values[~known] = mean
    deviation = np.sqrt(np.sum(weights * (values - mean) ** 2))
    if not deviation:
        return
    if np.count_nonzero(values) > len(values) / 2:
        yield _Term(rows=None, cells=(values - mean) / deviation, mean=0.0, share=0.0)
    else:
        rows = np.flatnonzero(values)
        yield _Term(rows, cells=values[rows] / deviation, mean=mean / deviation, share=0.0)


def _indicator_terms(values: Floats, weights: Floats) -> Iterator[_Term]:
    """Yield a term for each level that some rows have, but not all."""
    levels = values.astype(np.intp)
    level_ends = np.cumsum(np.bincount(levels))
    for rows in np.split(np.argsort(levels, kind="stable"), level_ends[:-1]):
        share = weights[rows].sum()
        if NEGLIGIBLE_SHARE < share < 1 - NEGLIGIBLE_SHARE:
            deviation = np.sqrt(share * (1 - share))
            cells = np.full(len(rows), 1 / deviation)
            yield _Term(rows, cells, mean=share / deviation, share=share)


def _stack_terms(terms: list[_Term], n_rows: int) -> Any:
    """Return the terms as the columns of a matrix, which is sparse if few cells are stored."""
    shape = (n_rows, len(terms))
    all_rows = np.arange(n_rows)
    rows = [all_rows if term.rows is None else term.rows for term in terms]
    starts = np.cumsum([0, *map(len, rows)])
    n_stored = starts[-1]
    if n_stored < DENSE_SHARE * n_rows * len(terms):
        index_type = sparse.get_index_dtype(maxval=max(n_stored, n_rows))
        cells = np.concatenate([term.cells for term in terms])
        indices = np.concatenate(rows, dtype=index_type)
        return sparse.csc_array((cells, indices, starts.astype(index_type)), shape)
    matrix = np.zeros(shape, order="F")
    for column, stored_rows, term in zip(matrix.T, rows, terms, strict=True):
        column[stored_rows] = term.cells
    return matrix
