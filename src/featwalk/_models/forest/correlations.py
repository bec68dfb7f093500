"""What each binned column says of the target by itself."""

from typing import Any

import numpy as np
from scipy import sparse

from featwalk._core.arrays import Floats, Indices
from featwalk._kernels.layout import DENSE, SPARSE, BinnedColumns, EncodedTarget

CELLS_PER_CHUNK = 1_000_000  # Of dense columns, held as floats at one time.
MIN_VARIANCE = 1e-3  # In squared bins, so that a nearly constant column cannot score high.
DECIMALS = 7  # Rounded, a sparse column ties with its dense twin.


def squared_correlations(
    columns: BinnedColumns, target: EncodedTarget, subset: Indices, rows: Indices
) -> Floats:
    """Of the bin's number with the target, or eta squared with the classes. Categories get zero."""
    weights = np.zeros(len(target.weight))
    weights[rows] = target.weight[rows] / target.weight[rows].sum()
    contrasts = _contrasts(target, weights)

    def measure(bins: Any) -> Floats:
        means = bins @ weights
        explained = ((bins @ contrasts) ** 2).sum(axis=1)
        if target.n_classes:  # Their contrasts are not centred.
            explained -= means**2
        variances = (bins * bins) @ weights - means**2
        return np.asarray(explained / np.maximum(variances, MIN_VARIANCE))

    correlations = np.zeros(len(subset))
    dense_places = np.flatnonzero(columns.kind[subset] == DENSE)
    n_chunks = 1 + len(dense_places) * len(weights) // CELLS_PER_CHUNK
    for places in np.array_split(dense_places, n_chunks):
        correlations[places] = measure(columns.dense[columns.slot[subset[places]]].astype(float))
    sparse_places = np.flatnonzero(columns.kind[subset] == SPARSE)
    if len(sparse_places):
        bins = _listed_bins(columns, len(weights))
        correlations[sparse_places] = measure(bins[subset[sparse_places]])
    return correlations.round(DECIMALS)


def _contrasts(target: EncodedTarget, weights: Floats) -> Any:
    """As (row, output). A column's squared products with them sum to its explained variance."""
    if not target.n_classes:
        values = target.vectors if len(target.vectors) else target.value[:, None]
        centred = values - weights @ values
        deviation = np.sqrt((weights @ centred**2).sum()) or 1
        return weights[:, None] * centred / deviation
    shares = np.maximum(np.bincount(target.label, weights, target.n_classes), 1e-300)
    values = weights / np.sqrt(shares[target.label])
    cells = (np.arange(len(weights)), target.label)
    return sparse.csr_array((values, cells), (len(weights), target.n_classes))


def _listed_bins(columns: BinnedColumns, n_rows: int) -> Any:
    """As a sparse (column, row) array, with each column shifted so that its common bin is zero."""
    common_bins = np.repeat(columns.common_bin, np.diff(columns.list_start)).astype(float)
    shifted = columns.list_bins - common_bins
    shape = (len(columns.kind), n_rows)
    return sparse.csr_array((shifted, columns.list_rows, columns.list_start), shape)
