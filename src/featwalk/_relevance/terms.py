"""Turn columns into terms. An array of terms has the rows as its last axis."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from featwalk._core.arrays import Floats, Indices
from featwalk._core.table import Table

Terms = NDArray[np.float32]

N_NUMERIC_TERMS = 5
MAX_LEVELS = 200  # Of a category, the commonest. The rarer ones are taken together.
CELLS_PER_CHUNK = 750_000  # Of terms: 3 MB.
# A direction with less than this share of the greatest variance rests on rounding or a few rows.
MIN_VARIANCE_SHARE = 1e-4


class Chunk(NamedTuple):
    """Columns whose terms are made together: numeric ones, or a single category of many levels."""

    columns: Indices
    has_levels: bool


def chunks_of(table: Table, columns: Indices) -> list[Chunk]:
    """A category of two levels counts as a number, so that it has a trend."""
    has_levels = np.array(
        [table.categorical[each] and len(np.unique(table.column(each))) > 2 for each in columns],
        bool,
    )
    numeric = columns[~has_levels]
    width = max(1, CELLS_PER_CHUNK // (N_NUMERIC_TERMS * table.n_rows))
    chunks = [Chunk(numeric[i : i + width], False) for i in range(0, len(numeric), width)]
    return chunks + [Chunk(np.array([each]), True) for each in columns[has_levels]]


def raw_terms(table: Table, chunk: Chunk) -> Terms:
    """As (column, term, row). A numeric column's first term is its trend."""
    values = np.array([table.column(each) for each in chunk.columns])
    if chunk.has_levels:
        return indicators(values[0], MAX_LEVELS)[None]
    is_missing = np.isnan(values)
    n_known = np.maximum(np.sum(~is_missing, axis=1, keepdims=True), 1)
    ranks = rankdata(np.where(is_missing, np.inf, values), axis=1)
    shares = np.where(is_missing, 0.5, (ranks - 0.5) / n_known).astype(np.float32)
    centred = 2 * shares - 1
    squared = centred * centred
    # Ranks, so that no outlier counts. The powers follow a curve of up to three bends.
    terms = [ndtri(shares), squared, squared * centred, squared * squared, is_missing]
    return np.stack(terms, axis=1, dtype=np.float32)


def indicators(values: Floats, max_levels: int) -> Terms:
    """One for each of the commonest levels, as (term, row). Missing is a level."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:max_levels]
    return np.asarray(commonest[:, None] == levels, np.float32)


def orthonormal(terms: Terms, min_variance: float = 1e-8) -> Terms:
    """Terms that span what each column's do. Those that it has too many of become zero."""
    variances, directions = np.linalg.eigh((terms @ terms.mT).astype(float))
    is_kept = variances > np.maximum(MIN_VARIANCE_SHARE * variances[..., -1:], min_variance)
    scales = is_kept / np.sqrt(np.where(is_kept, variances, 1))
    return np.asarray((directions * scales[..., None, :]).mT.astype(np.float32) @ terms)


def are_used(terms: Terms) -> NDArray[np.bool_]:
    """Which of some orthonormal terms are not zero."""
    return np.asarray(np.einsum("...i,...i", terms, terms) > 0.5)
