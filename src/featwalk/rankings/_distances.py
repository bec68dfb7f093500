"""How far rows are from each other, as ReliefF measures it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from featwalk._core.arrays import Floats, Indices
from featwalk._core.table import Table

NUMERIC = -1.0
SPARSE_TABLE, SPARSE_COLUMN = 0.1, 0.25  # Shares of cells that are not zero.


class Scaled(NamedTuple):
    values: Floats  # Numbers from 0 to 1, or categories.
    if_missing: float  # A missing category's difference from any other, or NUMERIC.
    limits_size_only: bool  # Numeric and complete.


def scaled(values: Floats, is_categorical: bool) -> Scaled:
    gaps = np.isnan(values)
    known = values[~gaps] if gaps.any() else values
    if is_categorical:
        return Scaled(values, 1 - 1 / max(len(np.unique(known)), 1), False)
    if not len(known):
        return Scaled(np.zeros(len(values)), NUMERIC, True)
    return Scaled((values - known.min()) / (np.ptp(known) or 1), NUMERIC, len(known) == len(values))


class Distances:
    """Which columns are held sparse depends on their cells, not on their container."""

    def __init__(self, table: Table) -> None:
        self._n_rows = n_rows = table.n_rows
        filled = [np.count_nonzero(table.column(index)) for index in range(table.n_columns)]
        is_sparse = sum(filled) < SPARSE_TABLE * n_rows * table.n_columns
        plain, others, thin = [], [], []
        for index in range(table.n_columns):
            values = table.column(index)
            column = scaled(values, table.categorical[index])
            if not column.limits_size_only:
                others.append(column)
            elif not column.values.any():
                continue
            elif is_sparse and filled[index] < SPARSE_COLUMN * n_rows:
                rows = np.flatnonzero(values)
                thin.append((rows, values[rows] / np.ptp(values)))
            else:
                plain.append(column.values)
        plain += [np.zeros(n_rows)] * (-len(plain) % 4)
        self._plain = np.array(plain).reshape(-1, n_rows)
        self._others = np.array([each.values for each in others]).reshape(-1, n_rows)
        self._if_missing = np.array([each.if_missing for each in others])
        self._sparse = _both_ways(thin, n_rows) if thin else None

    def from_rows(self, queries: Indices) -> Floats:
        """(query, row)"""
        from featwalk._kernels import relief

        distances = np.zeros((len(queries), self._n_rows))
        relief.add_plain_distances(self._plain, queries, distances)
        if len(self._others):
            relief.add_other_distances(self._others, self._if_missing, queries, distances)
        if self._sparse:
            relief.add_sparse_distances(*self._sparse, queries, distances)
        return distances


def _both_ways(
    columns: list[tuple[Indices, Floats]], n_rows: int
) -> tuple[Indices, Indices, Floats, Indices, Indices, Floats, Floats]:
    """The cells by row and by column, and each row's norm."""
    rows, cells = map(np.concatenate, zip(*columns, strict=True))
    start = np.cumsum([0, *(len(each) for each, _ in columns)])
    by_row = sparse.csc_array((cells, rows, start), (n_rows, len(columns))).tocsr()
    row_start, row_columns = by_row.indptr.astype(np.intp), by_row.indices.astype(np.intp)
    norms = np.bincount(rows, np.abs(cells), n_rows).astype(float)
    return row_start, row_columns, by_row.data, start, rows, cells, norms
