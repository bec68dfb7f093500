"""Score tests against the residuals: of a column's terms, and of the product of two columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr
from scipy.stats import chi2

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._data.targets.survival import Survival
from featwalk._stats.ranks import normal_scores
from featwalk._utils.arrays import Floats, Indices
from featwalk.relevance._adjustment import (
    Adjustment,
    ColumnTerms,
    Terms,
    are_used,
    chunks_of,
    orthonormal,
)
from featwalk.relevance._cox import fit_cox

MAX_OUTPUTS = 30  # Of a target with more classes or numbers, the leading principal components.
# Bonferroni's weights of a column's two tests. Most real effects rise or fall.
TREND_WEIGHT = 0.7
SHAPE_WEIGHT = 0.3


def target_terms(data: Dataset, adjustment: Adjustment) -> Terms:
    """The normal scores of the target's ranks, adjusted, as orthonormal (output, row) terms."""
    truth = data.target.truth()
    scores = normal_scores(truth)
    # Each output keeps its variance, so that a very rare class is among the last components.
    scores *= truth.std(axis=0) / np.maximum(scores.std(axis=0), 1e-300) / truth.std(axis=0).max()
    weighted = (scores.T * adjustment.root_weights / np.sqrt(data.n_rows)).astype(np.float32)
    terms = orthonormal(adjustment.without(weighted), min_variance=1e-6)
    return np.asarray(terms[are_used(terms)][::-1][:MAX_OUTPUTS])


def residuals_of(target: Terms, adjustment: Adjustment) -> Terms:
    """As (output, row), scaled so that a product with a unit term is standard normal by chance."""
    terms = orthonormal(adjustment.without(target), min_variance=1e-6)
    n_free = max(target.shape[1] - len(adjustment.basis), 1)
    return np.asarray(terms[are_used(terms)] * np.float32(np.sqrt(n_free)))


@dataclass(frozen=True)
class ScoreTests:
    """The tests for one dataset's rows.

    Shuffling the target shows what chance gives only if the rows are alike and independent. With
    groups, weights, censoring or an adjustment they are not. Each score is then also set against
    its own spread over the groups (the sandwich estimate), and the weaker of the two counts.
    """

    membership: Any  # A sparse (block, row) array of ones. None if each row is a block of its own.
    needs_sandwich: bool
    survival: Survival | None = None  # The target, if it is censored times.

    @classmethod
    def of(cls, data: Dataset, is_adjusted: bool) -> "ScoreTests":
        distinct, blocks = np.unique(data.blocks, return_inverse=True)
        survival = data.target if isinstance(data.target, Survival) else None
        if len(distinct) == data.n_rows:
            are_unlike = is_adjusted or bool(np.ptp(data.weights)) or survival is not None
            return cls(None, are_unlike, survival)
        ones = np.ones(data.n_rows, np.float32)
        return cls(sparse.csr_array((ones, (blocks, np.arange(data.n_rows)))), True, survival)

    def residuals(self, target: Terms, adjustment: Adjustment) -> Terms:
        """What the adjustment leaves of the target, as `residuals_of` scales it."""
        if self.survival is not None:
            target = fit_cox(self.survival, adjustment).residuals
        return residuals_of(target, adjustment)

    def evidence(self, terms: ColumnTerms, residuals: Terms) -> Floats:
        """As (test, column): that of the trend, and that of the shape, each less its weight's."""
        statistics = [self.chi_squared(each, residuals, self.needs_sandwich) for each in terms]
        return _weighted_evidence(terms, statistics, len(residuals))

    def chi_squared(self, terms: Terms, residuals: Terms, with_sandwich: bool) -> Floats:
        """For each column, the sum of squared scores over its terms and the outputs."""
        flat = terms.reshape(-1, terms.shape[-1])
        squares = (flat @ residuals.T).astype(float) ** 2
        if with_sandwich:
            squares = np.minimum(squares, self._by_sandwich(flat, residuals, squares))
        return np.asarray(squares.reshape(len(terms), -1).sum(axis=1))

    def _by_sandwich(self, terms: Terms, residuals: Terms, squares: Floats) -> Floats:
        """Student's t of the blocks' parts of each score, as the equivalent squared z-score."""
        if self.membership is None:
            n_blocks = terms.shape[1]
            spreads = (terms**2) @ (residuals.T**2)
        else:
            n_blocks = self.membership.shape[0]
            by_output = [((self.membership @ (terms * r).T) ** 2).sum(axis=0) for r in residuals]
            spreads = np.reshape(by_output, squares.T.shape).T
        explained = np.minimum(squares / np.maximum(n_blocks * spreads, 1e-30), 1 - 1e-9)
        return np.asarray(-max(n_blocks - 1.5, 0) * np.log1p(-explained))


def shuffled_evidence(terms: ColumnTerms, shuffled: Terms) -> Floats:
    """The greater test's, as (shuffle, column). ``shuffled`` is (shuffle, output, row)."""
    n_shuffles, n_outputs, n_rows = shuffled.shape
    statistics = []
    for each in terms:
        scores = shuffled.reshape(-1, n_rows) @ each.reshape(-1, n_rows).T
        scores *= scores
        statistics.append(scores.reshape(n_shuffles, n_outputs, *each.shape[:2]).sum(axis=(1, 3)))
    return np.asarray(_weighted_evidence(terms, statistics, n_outputs).max(axis=0))


def _weighted_evidence(terms: ColumnTerms, statistics: list[Floats], n_outputs: int) -> Floats:
    n_trends, n_shapes = (are_used(each).sum(axis=1) for each in terms)
    of_trend = _chi_squared_evidence(statistics[0], n_trends * n_outputs)
    of_shape = _chi_squared_evidence(statistics[1], n_shapes * n_outputs)
    shape_weights = np.where(n_trends, SHAPE_WEIGHT, 1.0)
    return np.array([of_trend + np.log(TREND_WEIGHT), of_shape + np.log(shape_weights)])


def _chi_squared_evidence(statistics: Floats, freedom: Any) -> Floats:
    """By the signed root of the deviance, which is quick, and never underflows as the tail does."""
    freedom = np.maximum(freedom, 1)
    ratios = np.maximum(statistics / freedom, 1e-12)
    deviances = np.maximum(freedom * (ratios - 1 - np.log(ratios)), 0)
    z_scores = np.sign(ratios - 1) * np.sqrt(deviances) + np.sqrt(2 / freedom) / 3
    return np.asarray(-log_ndtr(-z_scores))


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
