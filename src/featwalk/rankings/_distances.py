"""How far rows are from each other, as ReliefF measures it.

The distance is the sum over the columns of a difference from 0 to 1. Numbers differ by their gap as
a share of the column's range, and categories by 0 or 1.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from featwalk._core.arrays import Floats, Indices
from featwalk._core.table import Table

# The kernels know a numeric column by a negative ``missing_difference``.
NUMERIC = -1.0
# A column is held sparse if the shares of non-zero cells in the table and in it are below these.
# In a denser one, the dense kernel is the quicker.
MAX_SPARSE_TABLE_DENSITY = 0.1
MAX_SPARSE_COLUMN_DENSITY = 0.25
# The dense kernel takes this many columns at a time.
COLUMNS_PER_BLOCK = 4


class ScaledColumn(NamedTuple):
    """A column in the form in which its cells are compared."""

    values: Floats  # Numbers from 0 to 1, or the codes of categories. NaN is missing.
    missing_difference: float  # Between a missing category and any other cell; or NUMERIC.
    is_plain: bool  # Numeric with no missing cell, which allows a quicker loop.


def scale_column(values: Floats, is_categorical: bool) -> ScaledColumn:
    """Scale numbers by their range, and leave categories as they are."""
    is_missing = np.isnan(values)
    known = values[~is_missing] if is_missing.any() else values
    if is_categorical:
        # As in Weka: the chance that a category drawn uniformly differs from a given one.
        n_categories = max(len(np.unique(known)), 1)
        return ScaledColumn(values, missing_difference=1 - 1 / n_categories, is_plain=False)
    if not len(known):
        return ScaledColumn(np.zeros(len(values)), missing_difference=NUMERIC, is_plain=True)
    scaled = (values - known.min()) / (np.ptp(known) or 1)
    return ScaledColumn(scaled, missing_difference=NUMERIC, is_plain=len(known) == len(values))


class _SparseCells(NamedTuple):
    """The sparse columns' cells, by row (CSR) and by column (CSC), as the kernel takes them."""

    row_start: Indices
    row_columns: Indices
    row_cells: Floats
    column_start: Indices
    column_rows: Indices
    column_cells: Floats
    norms: Floats  # Each row's sum of absolute values.


class Distances:
    """Holds a table's columns in three groups, each with its own kernel: dense, sparse and other.

    The others are categories, and numbers with missing cells. Which columns are held sparse depends
    on their cells and not on their container, so sparse and dense input give the same sums.
    """

    def __init__(self, table: Table) -> None:
        n_rows = table.n_rows
        n_nonzero = [np.count_nonzero(table.column(index)) for index in range(table.n_columns)]
        is_sparse_table = sum(n_nonzero) < MAX_SPARSE_TABLE_DENSITY * n_rows * table.n_columns
        dense_columns = []
        sparse_columns = []
        other_columns = []
        for index in range(table.n_columns):
            values = table.column(index)
            column = scale_column(values, table.categorical[index])
            if not column.is_plain:
                other_columns.append(column)
            elif not column.values.any():
                continue  # A constant adds nothing to any distance.
            elif is_sparse_table and n_nonzero[index] < MAX_SPARSE_COLUMN_DENSITY * n_rows:
                # Not shifted by the minimum, so that zeros stay zeros. No difference changes.
                rows = np.flatnonzero(values)
                sparse_columns.append((rows, values[rows] / np.ptp(values)))
            else:
                dense_columns.append(column.values)
        while len(dense_columns) % COLUMNS_PER_BLOCK:
            dense_columns.append(np.zeros(n_rows))

        self._n_rows = n_rows
        self._dense = np.array(dense_columns).reshape(-1, n_rows)
        self._sparse = _sparse_cells(sparse_columns, n_rows) if sparse_columns else None
        self._others = np.array([column.values for column in other_columns]).reshape(-1, n_rows)
        self._missing_differences = np.array([each.missing_difference for each in other_columns])

    def from_rows(self, queries: Indices) -> Floats:
        """The distance from each of these rows to every row, as (query, row)."""
        from featwalk._kernels import relief

        distances = np.zeros((len(queries), self._n_rows))
        relief.add_plain_distances(self._dense, queries, distances)
        if len(self._others):
            relief.add_other_distances(self._others, self._missing_differences, queries, distances)
        if self._sparse is not None:
            relief.add_sparse_distances(*self._sparse, queries, distances)
        return distances


def _sparse_cells(columns: list[tuple[Indices, Floats]], n_rows: int) -> _SparseCells:
    """Index the columns both ways. Each is given as its non-zero rows and their cells."""
    column_rows = np.concatenate([rows for rows, _ in columns])
    column_cells = np.concatenate([cells for _, cells in columns])
    column_start = np.cumsum([0, *(len(rows) for rows, _ in columns)])
    shape = (n_rows, len(columns))
    by_row = sparse.csc_array((column_cells, column_rows, column_start), shape).tocsr()
    return _SparseCells(
        row_start=by_row.indptr.astype(np.intp),
        row_columns=by_row.indices.astype(np.intp),
        row_cells=by_row.data,
        column_start=column_start,
        column_rows=column_rows,
        column_cells=column_cells,
        norms=np.bincount(column_rows, np.abs(column_cells), minlength=n_rows).astype(float),
    )
