"""Bin a table once, for the forest. ``kernels/layout.py`` describes the result."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._data.table import Table
from featwalk._stats.kernels import layout
from featwalk._utils.arrays import Floats

Bins = NDArray[np.uint8]

# A categorical column has few levels if they have this many rows each, on average. With fewer
# rows, a level's mean would give away the target of each row in it.
ROWS_PER_FEW_LEVEL = 10
# Bounds on that number of levels. Each tree sorts them, in time that grows with their square.
MIN_FEW_LEVELS = 3
MAX_FEW_LEVELS = 32
# Shares of a dense column's rows that are in one bin. They change the kernel's speed, not its
# trees. From the first share on it skips those rows; from the second it has a list of the others.
COMMON_SHARE = 0.6
LISTED_SHARE = 0.85


class _CellList(NamedTuple):
    """A column's common bin, and the cells that are listed beside it."""

    common_bin: int = layout.NO_BIN
    rows: NDArray[Any] = np.empty(0, np.uint32)
    bins: Bins = np.empty(0, np.uint8)
    is_spread: bool = False  # See ``layout.SPREAD``.


def bin_values(values: Floats, n_more_zeros: int = 0) -> Bins:
    """Return each value's bin. The bins are chosen as if there were ``n_more_zeros`` more zeros."""
    from featwalk._stats.kernels.binning import N_BINS, bin_column

    bins = np.empty(len(values), np.uint8)
    counts = np.empty(len(values), np.int64)
    upper_edges = np.empty(N_BINS)
    bin_column(values, np.sort(values), n_more_zeros, counts, upper_edges, bins)
    return bins


def bin_table(table: Table) -> layout.BinnedColumns:
    """Bin the numeric columns, and number the levels of the categorical ones."""
    categorical = np.flatnonzero(table.categorical).tolist()
    numeric = np.flatnonzero(~table.categorical).tolist()
    slot = np.empty(table.n_columns, np.uint32)
    slot[categorical] = range(len(categorical))
    slot[numeric] = range(len(numeric))

    levels = np.empty((len(categorical), table.n_rows), np.uint32)
    for column in categorical:
        _, levels[slot[column]] = np.unique(table.column(column), return_inverse=True)
    n_levels = levels.max(axis=1) + np.uint32(1)

    max_few_levels = np.clip(table.n_rows // ROWS_PER_FEW_LEVEL, MIN_FEW_LEVELS, MAX_FEW_LEVELS)
    kind = np.empty(table.n_columns, np.uint8)
    kind[categorical] = np.where(n_levels <= max_few_levels, layout.FEW_LEVELS, layout.MANY_LEVELS)
    kind[numeric] = layout.SPARSE if table.is_sparse else layout.DENSE

    n_dense = 0 if table.is_sparse else len(numeric)
    dense = np.empty((n_dense, table.n_rows), np.uint8)
    lists = [_CellList()] * table.n_columns
    for column in numeric:
        if table.is_sparse:
            lists[column] = _list_sparse_column(table, column)
        else:
            dense[slot[column]] = bin_values(table.column(column))
            lists[column] = _list_dense_column(dense[slot[column]])

    highest_bin = np.full(table.n_columns, layout.MISSING)
    highest_bin[kind == layout.DENSE] = dense.max(axis=1)
    is_binary = highest_bin == 1
    highest_bin[kind == layout.FEW_LEVELS] = n_levels[n_levels <= max_few_levels] - 1
    is_spread = np.array([each.is_spread for each in lists], bool)
    shape = np.select([is_binary, is_spread], [layout.BINARY, layout.SPREAD], layout.GENERAL)
    return layout.BinnedColumns(
        kind=kind,
        slot=slot,
        dense=dense,
        common_bin=np.array([each.common_bin for each in lists], np.int16),
        shape=shape.astype(np.uint8),
        n_bins=(highest_bin + 1).astype(np.int16),
        list_start=np.cumsum([0, *(len(each.rows) for each in lists)], dtype=np.int64),
        list_rows=np.concatenate([each.rows for each in lists], dtype=np.uint32, casting="unsafe"),
        list_bins=np.concatenate([each.bins for each in lists]),
        levels=levels,
        n_levels=n_levels,
    )


def _list_sparse_column(table: Table, column: int) -> _CellList:
    """Bin the stored cells as they would be in a dense column. Zero's bin is the common one."""
    rows, values = table.stored(column)
    n_zeros = table.n_rows - len(values)
    # One zero stands for them all. With none, every row is listed and any common bin will do.
    with_zero = np.append(values, [0.0] if n_zeros else [])
    bins = bin_values(with_zero, n_more_zeros=n_zeros - 1)
    counts = np.bincount(bins)
    counts[bins[-1]] += max(n_zeros - 1, 0)
    return _CellList(int(bins[-1]), rows, bins[: len(values)], _is_spread(counts))


def _list_dense_column(bins: Bins) -> _CellList:
    """Give a column a common bin, and a list too, if enough of its rows are in one bin."""
    counts = np.bincount(bins)
    commonest = int(counts.argmax())
    share = counts[commonest] / len(bins)
    if share < COMMON_SHARE:
        return _CellList(is_spread=_is_spread(counts))
    if share < LISTED_SHARE:
        return _CellList(common_bin=commonest)
    rows = np.flatnonzero(bins != commonest).astype(np.uint32)
    return _CellList(common_bin=commonest, rows=rows, bins=bins[rows])


def _is_spread(counts: NDArray[np.intp]) -> bool:
    """From the bins' counts, so that a sparse column is searched just as its dense form is."""
    return bool(2 < len(counts) <= layout.MISSING and counts.max() < COMMON_SHARE * counts.sum())
