"""What each binned column says of the target by itself."""

import numpy as np
from scipy import sparse

from featwalk._core.arrays import Floats, Indices
from featwalk._kernels.layout import DENSE, SPARSE, Columns, Target

CELLS_PER_CHUNK = 1_000_000


def squared_correlations(
    columns: Columns, target: Target, subset: Indices, rows: Indices
) -> Floats:
    """Of the bin's number with the target, or eta squared with the classes. Categories get zero."""
    weights = np.zeros(len(target.weight))
    weights[rows] = target.weight[rows] / target.weight[rows].sum()
    if target.n_classes:
        shares = np.maximum(np.bincount(target.label, weights, target.n_classes), 1e-300)
        cells = weights / np.sqrt(shares[target.label]), (np.arange(len(weights)), target.label)
        contrasts = sparse.csr_array(cells, (len(weights), target.n_classes))
    else:
        centred = target.value - weights @ target.value
        contrasts = (weights * centred / (np.sqrt(weights @ centred**2) or 1))[:, None]
    found = np.zeros(len(subset))

    def measure(places: Indices, bins: Floats) -> None:
        means = bins @ weights
        between = ((bins @ contrasts) ** 2).sum(axis=1) - (means**2 if target.n_classes else 0)
        found[places] = between / np.maximum((bins * bins) @ weights - means**2, 1e-3)

    dense, listed = (np.flatnonzero(columns.kind[subset] == kind) for kind in (DENSE, SPARSE))
    for places in np.array_split(dense, 1 + len(dense) * len(weights) // CELLS_PER_CHUNK):
        measure(places, columns.dense[columns.slot[subset[places]]].astype(float))
    if len(listed):
        offsets = np.repeat(columns.common_bin, np.diff(columns.list_start)).astype(float)
        lists = columns.list_bins - offsets, columns.list_rows, columns.list_start
        measure(listed, sparse.csr_array(lists, (len(columns.kind), len(weights)))[subset[listed]])
    return found.round(7)  # So that a sparse column ties with its dense twin.
