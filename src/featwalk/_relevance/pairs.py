"""Test whether a column acts together with another: by the product of their trends."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from featwalk._core.arrays import Floats, Indices
from featwalk._core.table import Table
from featwalk._relevance.adjustment import Adjustment
from featwalk._relevance.score_tests import ScoreTests
from featwalk._relevance.terms import Terms, are_used, chunks_of, orthonormal

# Every column is paired with every other if that takes no more multiplications than this, about a
# second's worth. Otherwise it is paired with as many of the best columns as it can be.
MAX_MULTIPLICATIONS = 10_000_000_000
MAX_PARTNER_CELLS = 10_000_000  # 40 MB.
MIN_PARTNERS = 10


class Partners(NamedTuple):
    """The columns with which each is multiplied."""

    columns: Indices
    trends: Terms  # (partner, row) Without the weights, which the other factor brings.

    @classmethod
    def of(
        cls, table: Table, best_first: Indices, adjustment: Adjustment, n_outputs: int
    ) -> "Partners":
        n_affordable = min(
            MAX_MULTIPLICATIONS // (table.n_rows * len(best_first) * n_outputs),
            MAX_PARTNER_CELLS // table.n_rows,
        )
        chunks = chunks_of(table, best_first[: max(MIN_PARTNERS, n_affordable)])
        chunks = [chunk for chunk in chunks if not chunk.has_levels]
        if not chunks:
            return cls(np.empty(0, np.intp), np.empty((0, table.n_rows), np.float32))
        trends = np.vstack([adjustment.column_terms(table, each).trend[:, 0] for each in chunks])
        columns = np.concatenate([chunk.columns for chunk in chunks])
        return cls(columns, trends / adjustment.root_weights)

    def p_values(
        self, columns: Indices, trends: Terms, residuals: Terms, tests: ScoreTests
    ) -> Floats:
        """Of each column with its best partner, times the number of partners (Bonferroni)."""
        if not len(self.columns):
            return np.ones(len(columns))
        strengths = sum(((trends * output) @ self.trends.T) ** 2 for output in residuals)
        strengths = np.where(columns[:, None] == self.columns, -1, strengths)
        products = trends * self.trends[strengths.argmax(axis=1)]
        terms = orthonormal(products[:, None] * np.float32(np.sqrt(trends.shape[1])))
        # No shuffles check these. The sandwich keeps a few rows from making a discovery.
        statistics = tests.chi_squared(terms, residuals, with_sandwich=True)
        p_values = np.minimum(1, len(self.columns) * chi2.sf(statistics, len(residuals)))
        return np.where(are_used(terms)[:, 0] & (strengths.max(axis=1) >= 0), p_values, 1.0)
