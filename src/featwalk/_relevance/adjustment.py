"""Take out of the target, and of every term, what the columns to adjust for explain."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.stats import rankdata
from sklearn.preprocessing import SplineTransformer

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset
from featwalk._core.table import Table
from featwalk._relevance.terms import Chunk, Terms, are_used, indicators, orthonormal, raw_terms

MAX_TERMS = 1000  # Of the adjustment. Every column's terms are multiplied with them all.
MIN_ROWS_LEFT = 3  # Beyond those that the adjustment fits exactly.
ROWS_PER_PRODUCT = 10  # Products of two adjusting columns are added only with so many rows each.
MAX_KNOTS = 20
# A term that keeps less of its variance is a function of the adjusting columns. What is left of it
# is only the error of their fit, which the target shares.
MIN_VARIANCE_LEFT = 0.01


class ColumnTerms(NamedTuple):
    """Orthonormal terms, as (column, term, row)."""

    trend: Terms  # One term, which is zero for a category.
    shape: Terms  # All that the column has.


@dataclass(frozen=True)
class Adjustment:
    """Weighted least squares on some terms. Its results hold each row times the root of its weight.

    With no columns to adjust for it only centres.
    """

    basis: Terms  # (term, row) Orthonormal.
    root_weights: Terms  # (row,)

    @classmethod
    def of(cls, data: Dataset, columns: Indices) -> "Adjustment":
        root_weights = np.sqrt(data.weights)
        terms = np.vstack([np.ones((1, data.n_rows)), *_adjusting_terms(data.table, columns)])
        basis = orth((terms * root_weights).T).T
        if len(columns) and len(basis) > data.n_rows - MIN_ROWS_LEFT:
            raise InputError(
                f"adjust_for takes {len(basis):,} terms to fit, which leaves nothing of the "
                f"{data.n_rows:,} rows. Adjust for fewer columns, or for fewer levels."
            )
        return cls(basis.astype(np.float32), root_weights.astype(np.float32))

    def without(self, weighted: NDArray[np.floating]) -> NDArray[Any]:
        """What the basis does not explain of some terms that hold the weights already."""
        flat = weighted.reshape(-1, weighted.shape[-1])
        return np.asarray(flat - (flat @ self.basis.T) @ self.basis).reshape(weighted.shape)

    def with_terms(self, terms: Terms) -> "Adjustment":
        """Also adjust for these, which are (term, row) and hold the weights."""
        added = orthonormal(self.without(terms), MIN_VARIANCE_LEFT)
        return Adjustment(np.vstack([self.basis, added[are_used(added)]]), self.root_weights)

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


def _adjusting_terms(table: Table, columns: Indices) -> list[Floats]:
    """Each level of a category, a spline of each number, and the products of pairs of columns."""
    main: list[Floats] = []
    curves = []
    for column in columns.tolist():
        values = table.column(column)
        if table.categorical[column]:
            main.append(indicators(values, MAX_TERMS + 1).astype(float))
        else:
            trend, curve = _numeric_terms(values)
            main.append(trend)
            curves.append(curve)
    n_terms = sum(map(len, main + curves))
    if n_terms > MAX_TERMS:
        raise InputError(
            f"adjust_for takes over {MAX_TERMS:,} terms to fit: one for each level of a category. "
            "For the repeated rows of one patient or the like, use groups."
        )
    pairs = list(combinations(main, 2))
    n_products = sum(len(one) * len(other) for one, other in pairs)
    if n_products > min(MAX_TERMS, table.n_rows / ROWS_PER_PRODUCT):
        pairs = []
    products = [(one[:, None] * other).reshape(-1, table.n_rows) for one, other in pairs]
    return [*main, *curves, *products]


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
