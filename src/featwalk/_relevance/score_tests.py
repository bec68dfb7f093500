"""Score tests of a column's terms against the residuals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from featwalk._core.arrays import Floats
from featwalk._core.dataset import Dataset
from featwalk._core.targets.survival import Survival
from featwalk._relevance.adjustment import Adjustment, ColumnTerms
from featwalk._relevance.cox import fit_cox
from featwalk._relevance.terms import Terms, are_used, orthonormal
from featwalk._stats.ranks import normal_scores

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
