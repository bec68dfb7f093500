"""Estimate from a forest's summed votes the loss that infinitely many trees would have."""

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import kernel, step
from featwalk._stats.kernels.layout import EncodedTarget


@step
def target_terms(target: EncodedTarget, row: int, votes: NDArray[np.float32], m: float) -> float:
    """Return ``|y|^2 - 2 y.s / m`` for a row's target y, as a vector, and its summed votes s."""
    if target.n_classes:
        return float(1.0 - 2 * votes[target.label[row]] / m)
    total = 0.0
    for output in range(len(votes) - 1):
        y = target.vectors[row, output] if len(target.vectors) else target.value[row]
        total += y * (y - 2 * votes[output] / m)
    return total


@kernel
def infinite_forest_losses(
    target: EncodedTarget,
    rows: NDArray[np.intp],
    n_votes: NDArray[np.float64],
    votes: NDArray[np.float32],
    places: NDArray[np.intp],
    losses: NDArray[np.float64],
) -> None:
    """Write an unbiased estimate of an infinite forest's squared loss to ``losses``.

    ``n_votes`` has an entry for each of ``rows``, and ``places`` says where each is in ``votes``,
    which is as in `VoteSums`. ``losses`` has the axes (leaf size, row).

    With m votes p_t, their sum s and the target y, the estimate is
    ``|y|^2 - 2 y.s / m + (|s|^2 - sum |p_t|^2) / (m (m - 1))``: pairing each vote only with the
    others leaves out the variance that more trees would average away.
    """
    n_outputs = votes.shape[2] - 1
    for index, row in enumerate(rows):
        m = n_votes[index]
        for size_index in range(votes.shape[1]):
            sums = votes[places[index], size_index]
            pair_products = -np.float64(sums[n_outputs])
            for output in range(n_outputs):
                pair_products += np.float64(sums[output]) ** 2
            mean_product = pair_products / (m * (m - 1))
            losses[size_index, index] = target_terms(target, row, sums, m) + mean_product
