"""A forest's votes, as predictions and losses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats
from featwalk._models.forest.binned import BinnedData
from featwalk._models.predictions import Predictions


@dataclass(frozen=True)
class Votes(Predictions):
    """The summed votes on some rows. A variant is a leaf size."""

    data: BinnedData  # Of the whole table.
    counts: Floats  # How many trees voted on each row.
    sums: NDArray[np.float32]  # As ``VoteSums.votes``, for these rows.

    def values(self, variant: int = 0) -> Floats:
        sums = self.sums[:, variant, :-1].astype(float)
        # Probabilities must add up to one more closely than sums in float32 do.
        totals = sums.sum(axis=1) if self.data.target.n_classes else self.counts
        return self.data.in_target_units(sums / totals[:, None])

    def losses(self) -> Floats:
        """The losses that infinitely many trees would have, estimated from two or more."""
        from featwalk._kernels.forest import infinite_forest_losses

        n_rows, n_variants, _ = self.sums.shape
        losses = np.empty((n_variants, n_rows))
        infinite_forest_losses(self.data.target, self.rows, self.counts, self.sums, losses)
        losses *= self.data.loss_unit
        return losses
