"""Turn columns into terms, and take out of them and of the target what other columns explain.

An array of terms has the rows as its last axis.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.preprocessing import SplineTransformer

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError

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


MAX_TERMS = 1000  # Of the adjustment. Their products with one another are held and inverted.
MIN_ROWS_LEFT = 3  # Beyond those that the adjustment fits exactly.
ROWS_PER_PRODUCT = 10  # Products of two adjusting columns are added only with so many rows each.
MAX_KNOTS = 20
# A term that keeps less of its variance is a function of the adjusting columns. What is left of it
# is only the error of their fit, which the target shares.
MIN_VARIANCE_LEFT = 0.01
NEGLIGIBLE = 1e-10  # A direction of this relative size is only rounding.


class ColumnTerms(NamedTuple):
    """Orthonormal terms, as (column, term, row)."""

    trend: Terms  # One term, which is zero for a category.
    shape: Terms  # All that the column has.


@dataclass(frozen=True)
class Basis:
    """Orthonormal terms, as many as its length.

    Those of categories are never written out, which would take a number for each level and row.
    They are ``whitening @ levels``, where ``levels`` has one number for each category and row.
    """

    levels: Any  # (term, row) A sparse array.
    whitening: Floats  # (orthonormal term, term)
    dense: NDArray[np.floating]  # (term, row) The others.

    @classmethod
    def spanning(cls, levels: Any, dense: Floats) -> "Basis":
        gram = (levels @ levels.T).toarray()
        scales = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        variances, directions = np.linalg.eigh(gram * np.outer(scales, scales))
        is_kept = variances > NEGLIGIBLE
        whitening = (directions[:, is_kept] / np.sqrt(variances[is_kept])).T * scales
        of_levels = cls(levels, whitening, dense[:0])
        # The second pass takes out the rounding of the first, which would pass for a direction.
        rest = of_levels.without(of_levels.without(dense))
        others, sizes, _ = np.linalg.svd(rest.T, full_matrices=False)
        is_new = sizes > NEGLIGIBLE * np.linalg.norm(dense)
        return replace(of_levels, dense=others.T[is_new].astype(np.float32))

    def __len__(self) -> int:
        return len(self.whitening) + len(self.dense)

    def without(self, terms: NDArray[np.floating]) -> NDArray[Any]:
        """What is left of these, as (term, row), once they are fitted by least squares."""
        left = terms - (terms @ self.dense.T) @ self.dense
        if len(self.whitening):
            effects = self.whitening.T @ (self.whitening @ (self.levels @ terms.T))
            left -= (self.levels.T @ effects).T
        return np.asarray(left)


@dataclass(frozen=True)
class Adjustment:
    """Weighted least squares on some terms. Its results hold each row times the root of its weight.

    With no columns to adjust for it only centres.
    """

    basis: Basis
    root_weights: Terms  # (row,)

    @classmethod
    def of(cls, data: Dataset, columns: Indices) -> "Adjustment":
        root_weights = np.sqrt(data.weights)
        terms = [np.ones((1, data.n_rows)), *_adjusting_terms(data.table, columns)]
        levels = [sparse.csr_array((0, data.n_rows)), *filter(sparse.issparse, terms)]
        basis = Basis.spanning(
            levels=sparse.vstack(levels).multiply(root_weights).tocsc(),
            dense=np.vstack([each for each in terms if not sparse.issparse(each)]) * root_weights,
        )
        if len(columns) and len(basis) > data.n_rows - MIN_ROWS_LEFT:
            raise InputError(
                f"adjust_for takes {len(basis):,} terms to fit, which leaves nothing of the "
                f"{data.n_rows:,} rows. Adjust for fewer columns, or for fewer levels."
            )
        return cls(basis, root_weights.astype(np.float32))

    def without(self, weighted: NDArray[np.floating]) -> NDArray[Any]:
        """What the basis does not explain of some terms that hold the weights already."""
        flat = weighted.reshape(-1, weighted.shape[-1])
        return self.basis.without(flat).reshape(weighted.shape)

    def with_terms(self, terms: Terms) -> "Adjustment":
        """Also adjust for these, which are (term, row) and hold the weights."""
        added = orthonormal(self.without(terms), MIN_VARIANCE_LEFT)
        dense = np.vstack([self.basis.dense, added[are_used(added)]])
        return replace(self, basis=replace(self.basis, dense=dense))

    def column_terms(self, table: Table, chunk: Chunk) -> ColumnTerms:
        terms = raw_terms(table, chunk)
        weights = self.root_weights**2
        terms -= (terms @ weights / weights.sum())[..., None]
        terms *= self.root_weights
        trend = np.zeros_like(terms[:, :1]) if chunk.has_levels else orthonormal(terms[:, :1])
        shape = orthonormal(terms)
        if len(self.basis) > 1:
            trend = orthonormal(self.without(trend), MIN_VARIANCE_LEFT)
            shape = orthonormal(self.without(shape), MIN_VARIANCE_LEFT)
        return ColumnTerms(trend, shape)


def _adjusting_terms(table: Table, columns: Indices) -> list[Any]:
    """Each level of a category, a spline of each number, and the products of pairs of columns.

    Each is (term, row), and sparse if it comes from a category.
    """
    main: list[Any] = []
    curves = []
    for column in columns.tolist():
        values = table.column(column)
        if table.categorical[column]:
            levels = np.unique(values, return_inverse=True)[1]  # Missing is a level.
            main.append(sparse.csr_array((np.ones(len(levels)), (levels, np.arange(len(levels))))))
        else:
            trend, curve = _numeric_terms(values)
            main.append(trend)
            curves.append(curve)
    n_terms = sum(each.shape[0] for each in main + curves)
    if n_terms > MAX_TERMS:
        raise InputError(
            f"adjust_for takes over {MAX_TERMS:,} terms to fit: one for each level of a category. "
            "For the repeated rows of one patient or the like, use groups."
        )
    pairs = list(combinations(main, 2))
    n_products = sum(one.shape[0] * other.shape[0] for one, other in pairs)
    if n_products > min(MAX_TERMS, table.n_rows / ROWS_PER_PRODUCT):
        pairs = []
    return [*main, *curves, *(_products(one, other) for one, other in pairs)]


def _products(one: Any, other: Any) -> Any:
    """Of each term of one column with each of the other's. A number has a single term."""
    if not (sparse.issparse(one) or sparse.issparse(other)):
        return one * other
    # In each row, at most one term of a column is not zero.
    places = [np.arange(each.shape[0]) @ (each != 0) for each in (one, other)]
    cells = (places[0] * other.shape[0] + places[1], np.arange(one.shape[1]))
    shape = (one.shape[0] * other.shape[0], one.shape[1])
    return sparse.csr_array((one.sum(axis=0) * other.sum(axis=0), cells), shape=shape)


def _numeric_terms(values: Floats) -> tuple[Floats, Floats]:
    """The number itself; and a spline of its rank, with a term for being missing."""
    is_missing = np.isnan(values)
    filled = np.where(
        is_missing, np.median(values[~is_missing]) if not is_missing.all() else 0, values
    )
    scaled = (filled - filled.min()) / (np.ptp(filled) or 1)
    n_knots = int(np.clip(len(values) ** (1 / 3), 2, MAX_KNOTS))
    spline = SplineTransformer(n_knots).fit_transform(rankdata(filled)[:, None])
    return scaled[None], np.vstack([spline.T, is_missing])
