"""The curve of loss against size, on rows that had no say in the ranking."""

import math
from dataclasses import dataclass

import numpy as np

from featwalk.extend import Problem
from featwalk.extend.typing import Floats, Indices

SMOOTHING_WIDTH = 0.3  # In ln(size).
SMOOTHING_HEIGHT = 4.0  # In units of the curve's noise. A higher step is a cliff, and stays sharp.
MIN_NOISE = 1e-4  # A loss.
MAX_NOISE = 0.03
SHORT_CURVE_NOISE = 1e-3  # Assumed where there are too few sizes to measure it.
ERROR_WINDOW = 1.5  # In ln(size): the sizes around the best that give the curve's standard error.
MIN_SIGNAL_AGREEMENT = 2.3  # A z-score. Pure noise passes it at some size in under a tenth of runs.
MIN_SIGNAL_LEAD = 2.0  # Over the null model.
# A list that all folds chose may replace a longer one only if it has so many columns, and this
# share of the other's. On a weak signal they agree on the strongest one or two, though others help.
MIN_UNANIMOUS_SIZE = 3
MIN_UNANIMOUS_SHARE = 0.4


@dataclass(frozen=True)
class HeldOutCurve:
    """The loss of each fold's best columns at each size, on that fold's test rows."""

    sizes: Indices  # Descending.
    fold_losses: Floats  # (size, fold)
    # At each size, the agreement of the held-out predictions with the target, as a z-score.
    agreements: Floats
    unanimous_sizes: Indices  # Those at which every fold has the same columns, but not all columns.
    # At each size, how much lower the loss is on the rows that ranked the columns. It is zero for
    # a model that cannot score those rows.
    optimism: Floats

    @property
    def losses(self) -> Floats:
        return np.asarray(self.fold_losses.mean(axis=1))

    @property
    def error(self) -> float:
        """The standard error of one size's loss against its neighbours', near the best."""
        distances = np.abs(np.log(self.sizes / self.sizes[self.losses.argmin()]))
        near = self.fold_losses[distances < ERROR_WINDOW]
        return _typical_error(near - near.mean(axis=0))

    def optimism_at(self, sizes: Indices) -> Floats:
        smoothed = smooth(self.sizes, self.optimism)
        return np.asarray(np.interp(sizes, self.sizes[::-1], smoothed[::-1]))

    def is_no_worse(self, size: int, other_size: int, problem: Problem | None = None) -> bool:
        """In loss, or in the problem's penalised loss. False for a size that was not reached."""
        if min(size, other_size) < self.sizes[-1]:
            return False
        # The first is not smoothed, since it may lie at the very edge of a cliff.
        own = np.interp(size, self.sizes[::-1], self.losses[::-1])
        other = np.interp(other_size, self.sizes[::-1], smooth(self.sizes, self.losses)[::-1])
        if problem is None:
            return bool(own <= other)
        return bool(problem.penalised_loss(own, size) <= problem.penalised_loss(other, other_size))

    def sees_signal(self) -> bool:
        """Whether at some size the predictions agree with held-out rows, or beat the null model.

        The second test is for folds too small or too uniform for the first, such as one subject.
        """
        over_two_sizes = np.convolve(self.agreements, [0.5, 0.5])
        if over_two_sizes.max() > MIN_SIGNAL_AGREEMENT:
            return True
        if self.fold_losses.shape[1] <= 2:
            return False
        least_loss = smooth(self.sizes, self.losses).min()
        return bool(least_loss + MIN_SIGNAL_LEAD * _typical_error(self.fold_losses) < 1)


def is_worth_shortening(size: int, unanimous_size: int) -> bool:
    return bool(unanimous_size >= max(MIN_UNANIMOUS_SIZE, MIN_UNANIMOUS_SHARE * size))


def _typical_error(fold_losses: Floats) -> float:
    """The median over the sizes, since a few folds give a shaky standard error at any one."""
    n_folds = fold_losses.shape[1]
    return float(np.median(fold_losses.std(axis=1)) / math.sqrt(max(n_folds - 1, 1)))


def smooth(sizes: Indices, losses: Floats) -> Floats:
    """Average each loss with those near it in both size and value, which keeps a cliff sharp."""
    in_size = np.log(sizes[:, None] / sizes) / SMOOTHING_WIDTH
    in_value = (losses[:, None] - losses) / (SMOOTHING_HEIGHT * noise_of(losses))
    weights = np.exp(-0.5 * (in_size**2 + in_value**2))
    return np.asarray((weights * losses).sum(axis=1) / weights.sum(axis=1))


def noise_of(losses: Floats) -> float:
    """The standard deviation of one loss about the smooth curve, from the second differences."""
    second_differences = np.abs(np.diff(losses, 2))
    if len(second_differences) <= 2:
        return SHORT_CURVE_NOISE
    # Their median is 1.65 standard deviations, for independent normal noise.
    noise = 0.6 * np.median(second_differences)
    return float(np.clip(noise, MIN_NOISE, MAX_NOISE))
