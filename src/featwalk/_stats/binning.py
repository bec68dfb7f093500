"""Bin a table once, for the forest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats
from featwalk._core.table import Table
from featwalk._kernels import layout

ROWS_PER_FEW_LEVEL = 10


def bin_values(values: Floats, n_more_zeros: int = 0) -> NDArray[np.uint8]:
    from featwalk._kernels.binning import bin_column

    bins = np.empty(len(values), np.uint8)
    counts, tops = np.empty(len(values), np.int64), np.empty(layout.MISSING)
    bin_column(values, np.sort(values), n_more_zeros, counts, tops, bins)
    return bins


def bin_table(table: Table) -> layout.Columns:
    kind, slot = np.empty(table.n_columns, np.uint8), np.empty(table.n_columns, np.uint32)
    categories = np.flatnonzero(table.categorical).tolist()
    numeric = np.flatnonzero(~table.categorical).tolist()
    slot[categories], slot[numeric] = range(len(categories)), range(len(numeric))

    levels = np.empty((len(categories), table.n_rows), np.uint32)
    for index in categories:
        levels[slot[index]] = np.unique(table.column(index), return_inverse=True)[1]
    n_levels = levels.max(axis=1) + np.uint32(1)
    most_few = np.clip(table.n_rows // ROWS_PER_FEW_LEVEL, 3, layout.MAX_FEW_LEVELS)
    kind[categories] = np.where(n_levels <= most_few, layout.FEW_LEVELS, layout.MANY_LEVELS)

    kind[numeric] = layout.SPARSE if table.is_sparse else layout.DENSE
    dense = np.empty((0 if table.is_sparse else len(numeric), table.n_rows), np.uint8)
    rows, bins, zero_bin = [], [], []
    for index in numeric:
        if table.is_sparse:
            stored_rows, values = table.stored(index)
            n_zeros = table.n_rows - len(values)
            binned = bin_values(np.append(values, [0.0][:n_zeros]), n_zeros - 1)
            rows.append(stored_rows)
            bins.append(binned[: len(values)])
            zero_bin.append(binned[-1])
        else:
            dense[slot[index]] = bin_values(table.column(index))
    return layout.Columns(
        kind=kind,
        slot=slot,
        dense=dense,
        sparse_start=np.cumsum([0, *map(len, rows)], dtype=np.int64),
        sparse_rows=_joined(rows, np.uint32),
        sparse_bins=_joined(bins, np.uint8),
        zero_bin=np.array(zero_bin, np.uint8),
        levels=levels,
        n_levels=n_levels,
    )


def _joined(pieces: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
    return np.concatenate(pieces or [np.empty(0)]).astype(dtype, copy=False)
