"""Choose how many columns to keep, from losses on rows that had no say in the ranking."""

import math
from dataclasses import dataclass

import numpy as np

from featwalk._utils.arrays import Floats, Indices
from featwalk.extend._problem import Problem
from featwalk.searches._guided import settings


@dataclass(frozen=True)
class HeldOutCurve:
    """The loss of each fold's best columns at each size, on that fold's test rows."""

    sizes: Indices  # Descending.
    fold_losses: Floats  # (size, fold)
    # At each size, the agreement of the held-out predictions with the target, as a z-score.
    agreements: Floats
    unanimous_sizes: Indices  # Those at which every fold has the same columns, but not all columns.
    # How many standard errors a size must gain for each unit of ln(size), beside its penalty.
    errors_per_log_size: float

    @property
    def losses(self) -> Floats:
        return np.asarray(self.fold_losses.mean(axis=1))

    @property
    def error(self) -> float:
        """The standard error of one size's loss against its neighbours', near the best."""
        distances = np.abs(np.log(self.sizes / self.sizes[self.losses.argmin()]))
        near = self.fold_losses[distances < settings.ERROR_WINDOW]
        return _typical_error(near - near.mean(axis=0))

    def best_size(self, problem: Problem) -> int:
        """Whatever the upper limit on the size, so that the caller can tell whether that binds."""
        # Allowing for the standard error suits a ranking that changes with the rows. Where every
        # fold finds the same columns, it would only add noise.
        size_ignoring_error = best_size(problem, self.sizes, self.losses)
        distances = np.abs(np.log(self.unanimous_sizes / size_ignoring_error))
        if len(distances) and distances.min() < settings.UNANIMITY_WINDOW:
            return int(self.unanimous_sizes[distances.argmin()])
        added_penalty = self.errors_per_log_size * self.error
        return best_size(problem, self.sizes, self.losses, self.error, added_penalty)

    def is_no_worse(self, problem: Problem, size: int, other_size: int) -> bool:
        """In penalised loss. It is not known of a size below those that were tried."""
        if min(size, other_size) < self.sizes[-1]:
            return False
        # The first is not smoothed, since it may lie at the very edge of a cliff.
        own = np.interp(size, self.sizes[::-1], self.losses[::-1])
        other = np.interp(other_size, self.sizes[::-1], smooth(self.sizes, self.losses)[::-1])
        return bool(problem.penalised_loss(own, size) <= problem.penalised_loss(other, other_size))

    def sees_signal(self) -> bool:
        """Whether at some size the predictions agree with held-out rows, or beat the null model.

        The second test is for folds too small or too uniform for the first, such as one subject.
        """
        over_two_sizes = np.convolve(self.agreements, [0.5, 0.5])
        if over_two_sizes.max() > settings.MIN_SIGNAL_AGREEMENT:
            return True
        if self.fold_losses.shape[1] <= 2:
            return False
        least_loss = smooth(self.sizes, self.losses).min()
        return bool(least_loss + settings.MIN_SIGNAL_LEAD * _typical_error(self.fold_losses) < 1)


def _typical_error(fold_losses: Floats) -> float:
    """The median over the sizes, since a few folds give a shaky standard error at any one."""
    n_folds = fold_losses.shape[1]
    return float(np.median(fold_losses.std(axis=1)) / math.sqrt(max(n_folds - 1, 1)))


def best_size(
    problem: Problem, sizes: Indices, losses: Floats, error: float = 0.0, added_penalty: float = 0.0
) -> int:
    """The middle of the sizes whose penalised loss cannot be told from the least.

    ``error`` is the standard error of a loss, if it is known to be more than the curve's noise.
    ``added_penalty`` is a loss for each unit of ln(size), on top of the problem's.
    """
    is_scored = np.isfinite(losses)
    if not is_scored.any():
        return problem.max_features
    sizes = sizes[is_scored]
    losses = losses[is_scored]
    penalised = problem.penalised_loss(smooth(sizes, losses), sizes)
    penalised += added_penalty * np.log(sizes)
    tolerance = max(_noise(losses) / 2, settings.SIZE_DOUBT * error)
    weights = np.exp((penalised.min() - penalised) / tolerance)
    log_sizes = np.log(sizes)
    if len(sizes) > 1:  # Each size stands for those around it that were not tried.
        weights *= np.abs(np.gradient(log_sizes))
    return round(math.exp(np.average(log_sizes, weights=weights)))


def smooth(sizes: Indices, losses: Floats) -> Floats:
    """Average each loss with those near it in both size and value, which keeps a cliff sharp."""
    in_size = np.log(sizes[:, None] / sizes) / settings.SMOOTHING_WIDTH
    in_value = (losses[:, None] - losses) / (settings.SMOOTHING_HEIGHT * _noise(losses))
    weights = np.exp(-0.5 * (in_size**2 + in_value**2))
    return np.asarray((weights * losses).sum(axis=1) / weights.sum(axis=1))


def _noise(losses: Floats) -> float:
    """The standard deviation of one loss about the smooth curve, from the second differences."""
    second_differences = np.abs(np.diff(losses, 2))
    if len(second_differences) <= 2:
        return settings.SHORT_CURVE_NOISE
    # Their median is 1.65 standard deviations, for independent normal noise.
    noise = 0.6 * np.median(second_differences)
    return float(np.clip(noise, settings.MIN_CURVE_NOISE, settings.MAX_CURVE_NOISE))
