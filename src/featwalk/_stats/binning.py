"""Bin a table once, for the forest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats
from featwalk._core.table import Table
from featwalk._kernels import layout

ROWS_PER_FEW_LEVEL = 10
COMMON_SHARE, LISTED_SHARE = 0.6, 0.85  # Of the rows, in one bin.


def bin_values(values: Floats, n_more_zeros: int = 0) -> NDArray[np.uint8]:
    from featwalk._kernels.binning import bin_column

    bins = np.empty(len(values), np.uint8)
    counts, tops = np.empty(len(values), np.int64), np.empty(layout.MISSING)
    bin_column(values, np.sort(values), n_more_zeros, counts, tops, bins)
    return bins


def bin_table(table: Table) -> layout.BinnedColumns:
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
    common_bin = np.full(table.n_columns, layout.NO_BIN, np.int16)
    rows, bins, lengths = [], [], np.zeros(table.n_columns + 1, np.int64)
    for index in numeric:
        if table.is_sparse:
            listed, values = table.stored(index)
            n_zeros = table.n_rows - len(values)
            binned = bin_values(np.append(values, [0.0][:n_zeros]), n_zeros - 1)
            common_bin[index], binned = binned[-1], binned[: len(values)]
        else:
            binned = dense[slot[index]] = bin_values(table.column(index))
            counts = np.bincount(binned)
            if (share := counts[commonest := counts.argmax()] / table.n_rows) >= COMMON_SHARE:
                common_bin[index] = commonest
            if share < LISTED_SHARE:
                continue
            listed = np.flatnonzero(binned != np.uint8(commonest)).astype(np.uint32)
            binned = binned[listed]
        rows.append(listed)
        bins.append(binned)
        lengths[index + 1] = len(listed)
    return layout.BinnedColumns(
        kind=kind,
        slot=slot,
        dense=dense,
        common_bin=common_bin,
        list_start=np.cumsum(lengths),
        list_rows=_joined(rows, np.uint32),
        list_bins=_joined(bins, np.uint8),
        levels=levels,
        n_levels=n_levels,
    )


def _joined(pieces: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
    return np.concatenate(pieces or [np.empty(0)]).astype(dtype, copy=False)
