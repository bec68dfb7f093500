"""A forest's votes, as predictions and losses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats, Indices
from featwalk._models.forest.binned import BinnedData
from featwalk._models.predictions import Predictions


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

    def losses(self) -> Floats:
        """The losses that infinitely many trees would have, estimated from two or more."""
        from featwalk._kernels.forest_losses import infinite_forest_losses

        losses = np.empty((self.sums.shape[1], len(self.rows)))
        infinite_forest_losses(
            self.data.target, self.rows, self.counts, self.sums, self.places, losses
        )
        losses *= self.data.loss_unit
        return losses
