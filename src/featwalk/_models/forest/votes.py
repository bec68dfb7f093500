"""A forest's votes, as predictions and losses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats, Indices
from featwalk._models.forest.binned import BinnedData
from featwalk._models.predictions import Predictions

CERTAIN_LOSS = 1e-12  # Under this on every row, all the trees are certain and right.


@dataclass(frozen=True)
class Votes(Predictions):
    """The summed votes on some rows. A variant is a leaf size."""

    data: BinnedData  # Of the whole table.
    counts: Floats  # How many trees voted on each row.
    sums: NDArray[np.float32]  # As ``VoteSums.votes``. It may hold other rows too.
    places: Indices  # Where each row is in ``sums``.

    def values(self, variant: int = 0) -> Floats:
        sums = self.sums[self.places, variant, :-1].astype(float)
        # Probabilities must add up to one more closely than sums in float32 do.
        totals = sums.sum(axis=1) if self.data.target.n_classes else self.counts
        return self.data.in_target_units(sums / totals[:, None])

    def probabilities(self, variant: int = 0) -> tuple[Floats, Floats]:
        """With one more vote, for the classes' shares: few trees cannot rule a class out."""
        values = self.values(variant)
        own_losses = self.target.row_losses(values, self.rows)
        if not len(own_losses) or own_losses.max() < CERTAIN_LOSS:
            return values, np.zeros(len(self.rows))
        shares = self.target.null_prediction(self.rows, self.weights)
        of_trees = self.counts / (self.counts + 1)
        variances = of_trees**2 * np.maximum(own_losses - self.losses()[variant], 0)
        return shares + of_trees[:, None] * (values - shares), variances

    def variant_losses(self) -> Floats:
        """With rare classes the squared losses differ by less than their noise, so the log loss.

        It leaves out the logarithm of the number of votes, which is the same for every variant.
        """
        if self.data.rows_per_rare_class is None or not len(self.rows):
            return self.losses()
        labels = self.data.target.label[self.rows]
        shares = self.target.null_prediction(self.rows, self.weights)
        return np.asarray(-np.log(self.sums[self.places, :, labels].T + shares[labels]))

    def losses(self) -> Floats:
        """The losses that infinitely many trees would have, estimated from two or more."""
        return self._losses

    @cached_property
    def _losses(self) -> Floats:
        from featwalk._kernels.forest_losses import infinite_forest_losses

        losses = np.empty((self.sums.shape[1], len(self.rows)))
        infinite_forest_losses(
            self.data.target, self.rows, self.counts, self.sums, self.places, losses
        )
        losses *= self.data.loss_unit
        return losses
