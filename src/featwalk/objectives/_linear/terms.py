"""The table as a linear model reads it. A *term* is one column of its design matrix.

Outliers get special care. On a training row an outlier flattens its column's slope, and on a test
row its prediction is absurd. Either way the score would tell of one cell, and not of the column.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from featwalk._data.table import Table
from featwalk._data.targets import Target
from featwalk._utils.arrays import Floats, Indices, Mask

MAX_OUTLYING_VALUES = 10  # Distinct ones, each on any number of rows. More are a tail.
# An outlier is this many times as far from the column's middle as any other value is. A column
# of few distinct values, such as counts, has wide gaps by nature.
FAR_FACTOR = 3
FAR_FACTOR_OF_FEW = 15
FEW_VALUES = 20
# A target is extreme beyond this multiple of the distance from its median that nine in ten of
# the ordinary rows are within. For a normal target that is four standard deviations.
EXTREME_TARGET = 2.5


def find_outliers(rows: Indices | slice, values: Floats, target: Target) -> Mask:
    """Which of a column's ``values`` are outliers. On all other ``rows`` the column is zero.

    A far-out value on rows whose target is extreme too is signal, and so no outlier.
    """
    known = values[~np.isnan(values)]
    far = _far_values(np.unique(known if isinstance(rows, slice) else np.append(known, 0)))
    if not len(far):
        return np.zeros(len(values), bool)
    if not target.is_categorical:
        truth = target.truth()
        far_rows = np.arange(len(truth))[rows][np.isin(values, far)]
        ordinary = np.delete(truth, far_rows, axis=0)
        middle = np.median(ordinary, axis=0)
        limit = EXTREME_TARGET * np.quantile(np.abs(ordinary - middle), 0.9, axis=0)
        is_extreme = np.any(np.abs(truth[rows] - middle) > limit, axis=1)
        far = far[[is_extreme[values == value].mean() <= 0.5 for value in far]]
    return np.isin(values, far)


def _far_values(distinct: Floats) -> Floats:
    """Of a column's sorted distinct values, the few that a wide gap parts from the others."""
    n_candidates = min(MAX_OUTLYING_VALUES, (len(distinct) - 1) // 2)
    if n_candidates < 1:
        return distinct[:0]
    # Halved, or a distance could overflow.
    distances = np.abs(distinct / 2 - distinct[len(distinct) // 2] / 2)
    furthest = np.sort(distances)[-n_candidates - 1 :]
    factor = FAR_FACTOR if len(distinct) > FEW_VALUES else FAR_FACTOR_OF_FEW
    gaps = np.flatnonzero(furthest[1:] / factor > furthest[:-1])
    return distinct[distances > furthest[gaps[0]]] if len(gaps) else distinct[:0]


MAX_LEVELS = 5000  # Of a category. The rarer ones get no term.
MIN_LEVEL_ROWS = 2  # A level of one row can predict no other.
# A matrix of more cells than this is held sparse, if at most this share of them are not zero.
MAX_DENSE_CELLS = 2_000_000
MAX_SPARSE_DENSITY = 0.15
MIN_ZERO_SHARE = 0.5  # A column with more zeros is not centred, so that it stays sparse.


@dataclass(frozen=True)
class Terms:
    """A number is one term, of variance 1. A category has a term of 0 and 1 for each level.

    A missing number becomes the column's mean, and a missing category is a level of its own.
    An outlier counts as missing, and outliers on several rows have a term of 0 and 1.
    No value is learned from the target, so all the rows are encoded together.
    """

    values: Any  # As (term, row): a single-precision array, or a CSR matrix.
    columns: Indices  # The column that each term comes from, ascending.

    @classmethod
    def of(cls, table: Table, weights: Floats, target: Target) -> Self:
        by_column = [_encode(table, index, weights, target) for index in range(table.n_columns)]
        widths = [sum(block.n_terms for block in own) for own in by_column]
        columns = np.repeat(np.arange(table.n_columns), widths)
        blocks = [block for own in by_column for block in own]
        shape = (len(columns), table.n_rows)
        n_cells = len(columns) * table.n_rows
        n_stored = sum(len(block.values) for block in blocks)
        first_terms = np.cumsum([0, *(block.n_terms for block in blocks)])[:-1]
        if n_cells > MAX_DENSE_CELLS and n_stored <= MAX_SPARSE_DENSITY * n_cells:
            return cls(_joined_sparse(blocks, first_terms, shape), columns)
        values = np.zeros(shape, np.float32)
        for first, block in zip(first_terms, blocks, strict=True):
            values[first + block.terms, block.rows] = block.values
        return cls(values, columns)

    def __len__(self) -> int:
        return len(self.columns)

    def of_subset(self, subset: Mask) -> Indices:
        return np.flatnonzero(subset[self.columns])

    def matrix(self, terms: Indices, rows: Indices) -> Any:
        """As (term, row), in double precision. It is sparse only if it is large."""
        if not sparse.issparse(self.values):
            return self.values[terms].take(rows, axis=1).astype(float)
        matrix = self.values[terms][:, rows].astype(float)
        is_small = len(terms) * len(rows) <= MAX_DENSE_CELLS / 10
        return matrix.toarray() if is_small else matrix


@dataclass(frozen=True)
class _Block:
    """Some terms' cells of the design matrix. Those that are not listed are zero."""

    n_terms: int
    terms: Indices | int  # Counted from the block's first.
    rows: Indices | slice
    values: Any


def _encode(table: Table, index: int, weights: Floats, target: Target) -> list[_Block]:
    if table.categorical[index]:
        return [_one_hot(table.column(index))]
    rows, values = _listed_cells(table, index)
    is_outlier = find_outliers(rows, values, target)
    if not is_outlier.any():
        return [_scaled(rows, values, weights)]
    number = _scaled(rows, np.where(is_outlier, np.nan, values), weights)
    marked = np.arange(table.n_rows)[rows][is_outlier]
    if len(marked) < MIN_LEVEL_ROWS:
        return [number]
    # A code such as 999 for "never" may tell of the target.
    return [number, _Block(1, 0, marked, np.ones(len(marked), np.float32))]


def _listed_cells(table: Table, index: int) -> tuple[Indices | slice, Floats]:
    """A number's rows and values: all of them, or if most are zero, the others."""
    if table.is_sparse:
        rows, values = table.stored(index)
        if len(rows) < (1 - MIN_ZERO_SHARE) * table.n_rows:
            return rows.astype(np.intp), values
    values = table.column(index)
    if np.count_nonzero(values) < (1 - MIN_ZERO_SHARE) * table.n_rows:
        rows = np.flatnonzero(values)
        return rows, values[rows]
    return slice(None), values


def _scaled(rows: Indices | slice, values: Floats, weights: Floats) -> _Block:
    """``values`` are those of ``rows``. If that is not every row, the rest are zero."""
    is_missing = np.isnan(values)
    values = np.where(is_missing, 0.0, values)
    values /= np.abs(values).max(initial=0) or 1.0  # Or a square could overflow.
    own_weights = weights[rows]
    total_weight = len(weights)  # Their mean is 1.
    known_weight = total_weight - own_weights[is_missing].sum()
    mean = (values * own_weights).sum() / known_weight if known_weight > 1e-9 else 0.0
    values[is_missing] = mean
    squares = ((values - mean) ** 2 * own_weights).sum()
    if isinstance(rows, slice):
        values -= mean
    else:
        squares += (total_weight - own_weights.sum()) * mean**2
    deviation = np.sqrt(squares / total_weight)
    # A constant column may still have a deviation of rounding error.
    values = values / deviation if deviation > 1e-14 else np.zeros_like(values)
    return _Block(n_terms=1, terms=0, rows=rows, values=values.astype(np.float32))


def _one_hot(values: Floats) -> _Block:
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    kept = np.sort(commonest[counts[commonest] >= MIN_LEVEL_ROWS])
    term_of_level = np.full(len(counts), -1)
    term_of_level[kept] = np.arange(len(kept))
    terms = term_of_level[levels]
    rows = np.flatnonzero(terms >= 0)
    # Every column has a term, even if that is all zero.
    return _Block(max(len(kept), 1), terms[rows], rows, np.ones(len(rows), np.float32))


def _joined_sparse(blocks: list[_Block], first_terms: Indices, shape: tuple[int, int]) -> Any:
    all_rows = np.arange(shape[1])
    terms = [
        np.broadcast_to(first + block.terms, len(block.values))
        for first, block in zip(first_terms, blocks, strict=True)
    ]
    rows = [all_rows[block.rows] for block in blocks]
    values = np.concatenate([block.values for block in blocks])
    return sparse.csr_array((values, (np.concatenate(terms), np.concatenate(rows))), shape)
