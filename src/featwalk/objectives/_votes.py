"""Turn a forest's votes into losses and predictions."""

from dataclasses import dataclass, replace

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._kernels.layout import Tally, Target
from featwalk.objectives._sample import Sample


@dataclass(frozen=True)
class Ballot:
    """The votes on some rows."""

    rows: Indices
    count: Floats
    votes: Floats  # (leaf size, row, output + 1), as in the tally
    boosts: Floats | None = None  # How many rows each stands for, in an uneven sample.

    @classmethod
    def of(cls, tally: Tally, rows: Indices, min_votes: int) -> "Ballot":
        rows = rows[tally.n_votes[rows] >= min_votes]
        return cls(rows, tally.n_votes[rows].astype(float), tally.votes.take(rows, axis=1))

    def in_table(self, sample: Sample) -> "Ballot":
        boosts = None if sample.boosts is None else sample.boosts[self.rows]
        return replace(self, rows=sample.in_table(self.rows), boosts=boosts)

    def weights(self, target: Target) -> Floats:
        return target.weight[self.rows] * (1.0 if self.boosts is None else self.boosts)

    def predictions(self, leaf_size: int = 0) -> Floats:
        return np.asarray(self.votes[leaf_size, :, :-1] / self.count[:, None])

    def squared_losses(self, target: Target) -> Floats:
        """An unbiased estimate of an infinite forest's loss, by leaf size and row.

        With m votes p_t, their sum s and the target y, it is
        ``|y|^2 - 2 y.s / m + (|s|^2 - sum |p_t|^2) / (m (m - 1))``: pairing each vote only with
        the others leaves out the variance that more trees would average away.
        """
        sums, own_squares, m = self.votes[..., :-1], self.votes[..., -1], self.count
        if target.n_classes:
            y_squared = np.ones(len(m))
            y_dot_sum = sums[:, np.arange(len(m)), target.label[self.rows]]
        else:
            y_squared = target.value[self.rows] ** 2
            y_dot_sum = sums[..., 0] * target.value[self.rows]
        pairs = np.einsum("lro,lro->lr", sums, sums) - own_squares
        return np.asarray(y_squared - 2 * y_dot_sum / m + pairs / (m * (m - 1)))

    def best_leaf_size(self, target: Target) -> int:
        return int(weighted_mean(self.squared_losses(target), self.weights(target)).argmin())

    def agreement(self, target: Target, leaf_size: int) -> float:
        """The covariance of prediction and target, in standard errors.

        It finds a signal too weak to lower the loss, and ignores a shift in the target's level.
        """
        if len(self.rows) < 2:
            return 0.0
        predicted = self.predictions(leaf_size)
        if target.n_classes:
            truth = target.label[self.rows, None] == np.arange(target.n_classes)
        else:
            truth = target.value[self.rows, None]
        products = (predicted - predicted.mean(axis=0)) * (truth - truth.mean(axis=0))
        terms = products.sum(axis=1) * target.weight[self.rows]
        return float(terms.sum() / (np.sqrt(np.sum(terms**2)) + 1e-9))


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Over the last axis; NaN for no rows. It avoids BLAS, whose sums vary with its threads."""
    return np.asarray((values * weights).sum(axis=-1) / (weights.sum() or np.nan))
