"""Turn a forest's votes into losses and predictions."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats, Indices
from featwalk._kernels.layout import Tally, Target
from featwalk.objectives._sample import Sample


@dataclass(frozen=True)
class Ballot:
    """The votes on some rows."""

    rows: Indices
    count: Floats
    votes: NDArray[np.float32]  # (row, leaf size, output + 1), as in the tally
    boosts: Floats | None = None  # How many rows each stands for, in an uneven sample.

    @classmethod
    def of(cls, tally: Tally, rows: Indices, min_votes: int) -> "Ballot":
        rows = rows[tally.n_votes[rows] >= min_votes]
        return cls(rows, tally.n_votes[rows].astype(float), tally.votes.take(rows, axis=0))

    def in_table(self, sample: Sample) -> "Ballot":
        boosts = None if sample.boosts is None else sample.boosts[self.rows]
        return replace(self, rows=sample.in_table(self.rows), boosts=boosts)

    def weights(self, target: Target) -> Floats:
        return target.weight[self.rows] * (1.0 if self.boosts is None else self.boosts)

    def predictions(self, leaf_size: int = 0) -> Floats:
        sums = self.votes[:, leaf_size, :-1].astype(float)
        # Shares must add up to one more closely than the tally's precision has them.
        return np.asarray(sums / (sums.sum(axis=1) if sums.shape[1] > 1 else self.count)[:, None])

    def squared_losses(self, target: Target) -> Floats:
        """By leaf size and row."""
        from featwalk._kernels.forest import infinite_forest_losses

        losses = np.empty(self.votes.shape[1::-1])
        infinite_forest_losses(target, self.rows, self.count, self.votes, losses)
        return losses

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
