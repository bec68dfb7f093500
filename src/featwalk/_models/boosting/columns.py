"""The table as LightGBM reads it: a matrix of numbers, in which a category is a whole number."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.table import Table

# A table with at most this share of cells that are not zero is held sparse, however it came.
MAX_SPARSE_DENSITY = 0.1
MAX_EXPONENT = 990  # Of two, in a scaled cell. That is just under 1e300.


@dataclass(frozen=True)
class BoosterColumns:
    """Gives any rows of any columns, and copies the table only where that makes it smaller."""

    cells: Any  # A list of columns, or a CSC matrix.
    categorical: Mask
    # A power of two for each column, which changes no split. See `_scale`.
    scales: Floats

    @classmethod
    def of(cls, table: Table) -> Self:
        if table.is_sparse:
            cells = table.numbers.astype(float)
            for index in np.flatnonzero(table.categorical).tolist():
                stored = cells.data[cells.indptr[index] : cells.indptr[index + 1]]
                stored[:] = _category_codes(stored)
            scales = [_scale(stored) for stored in np.split(cells.data, cells.indptr[1:-1])]
        else:
            cells = list(table.numbers)
            for index in np.flatnonzero(table.categorical).tolist():
                cells[index] = _category_codes(table.column(index))
            scales = [_scale(column) for column in cells]
            if sum(map(np.count_nonzero, cells)) <= MAX_SPARSE_DENSITY * table.n_rows * len(cells):
                cells = _as_sparse(cells)
        return cls(cells, table.categorical, np.where(table.categorical, 1.0, scales))

    def matrix(self, rows: Indices, columns: Indices) -> Any:
        """As (row, column), dense or sparse."""
        if sparse.issparse(self.cells):
            matrix = sparse.csc_matrix(self.cells[:, columns][rows])
            matrix.data *= np.repeat(self.scales[columns], np.diff(matrix.indptr))
            return matrix
        by_column = np.array([self.cells[index][rows] for index in columns], float)
        by_column *= self.scales[columns, None]
        return by_column.T


def _scale(values: Floats) -> float:
    """Bring the smallest magnitude near 1, as far as the largest allows.

    LightGBM takes a magnitude under 1e-35 as zero, and one over 1e300 as 1e300. Going by the
    largest would let one no-data cell of -3.4e38 turn all the others into zeros.
    """
    magnitudes = np.abs(values, dtype=float)
    magnitudes = magnitudes[magnitudes > 0]
    if not len(magnitudes):
        return 1.0
    _, smallest = math.frexp(magnitudes.min())
    _, largest = math.frexp(magnitudes.max())
    return math.ldexp(1.0, min(-smallest, MAX_EXPONENT - largest, MAX_EXPONENT))


def _category_codes(values: Floats) -> Floats:
    """Number the categories from 1, but leave 0 and missing cells as they are."""
    codes = np.unique(values[values != 0], return_inverse=True)[1] + 1.0
    numbered = np.zeros(len(values))
    numbered[values != 0] = codes
    return np.where(np.isnan(values), np.nan, numbered)


def _as_sparse(columns: list[Floats]) -> Any:
    rows = [np.flatnonzero(column) for column in columns]
    values = [column[stored] for column, stored in zip(columns, rows, strict=True)]
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array(
        (np.concatenate(values, dtype=float), np.concatenate(rows), starts),
        shape=(len(columns[0]), len(columns)),
    )
