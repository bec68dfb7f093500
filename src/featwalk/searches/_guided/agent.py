"""The guided search's agent: off-policy Monte Carlo control with one gain for each column."""

from collections import deque
from typing import NamedTuple

import numpy as np

from featwalk._utils.arrays import Floats, Mask
from featwalk.extend._problem import Problem
from featwalk.searches._guided import settings
from featwalk.searches._guided.eliminate import ranks_of

# (penalty, 1) The grid from which each fit of the gains takes the likeliest.
RIDGE_PENALTIES = np.logspace(-1, 3, 25)[:, None]


class Batch(NamedTuple):
    """Episodes that shared their random draws, less their means, since only differences count."""

    actions: Floats  # (episode, active column): 1 for keep, and 0 for drop.
    returns: Floats


class Agent:
    """An episode decides every column, and its return is minus the subset's penalised loss.

    Q, the expected return, is the sum of a *gain* for each kept column. It is fitted by Bayesian
    ridge regression on the episodes of all recent policies, so every episode teaches about every
    column. The policy keeps a column about as often as its gain is believed to be positive. The
    advisor's rank stands in for what is unknown, and a column that ranks very low is not *active*:
    it is not explored.
    """

    def __init__(self, problem: Problem, priority: Floats, importance: Floats, size: int) -> None:
        ranks = 1 + ranks_of(priority)
        # At first the greedy policy keeps the ``size`` best columns.
        logits = -settings.ADVICE_SLOPE * np.log(ranks / (size + 0.5))
        logits = np.minimum(logits, settings.MAX_ADVICE_LOGIT)
        self._problem = problem
        self._active = np.flatnonzero(problem.candidates & (logits > -settings.MAX_LOGIT))
        self._advised_logits = logits[self._active]
        self._logits = self._advised_logits
        self._inactive_priority = -1e6 - ranks / len(ranks)  # Below any logit, in order of rank.
        # A column that the model leans on can help or harm more than one that it hardly uses.
        importance = np.maximum(importance[self._active], 1e-12)
        variances = importance / importance.mean() + settings.MIN_PRIOR_VARIANCE
        self._prior_deviations = np.sqrt(variances / variances.mean())
        self._batches: deque[Batch] = deque(maxlen=settings.N_BATCHES_KEPT)

    @property
    def n_active(self) -> int:
        """The decisions in an episode."""
        return len(self._active)

    def explore(self, rng: np.random.Generator) -> Mask:
        """One episode of the behaviour policy."""
        logits = np.clip(self._logits, -settings.MAX_LOGIT, settings.MAX_LOGIT)
        return self._subset(logits + rng.logistic(size=len(self._active)))

    def greedy(self) -> Mask:
        return self._subset(self._logits)

    def learn(self, subsets: list[Mask], penalised_losses: Floats) -> None:
        """Learn from one batch. An abandoned or failed episode has an infinite loss."""
        finite = penalised_losses[np.isfinite(penalised_losses)]
        if not len(finite):
            return
        worst = np.median(finite) + settings.RETURN_FLOOR_DEVIATIONS * robust_deviation(finite)
        returns = -np.minimum(penalised_losses, worst + 1e-6)
        if np.ptp(returns) < 1e-12:
            return
        actions = np.array(subsets, float)[:, self._active]
        self._batches.append(Batch(actions - actions.mean(axis=0), returns - returns.mean()))
        z_scores, unknown_shares = self._posterior()
        advice = self._advised_logits * np.sqrt(unknown_shares)
        self._logits = advice + settings.LOGITS_PER_ERROR * z_scores

    def _posterior(self) -> tuple[Floats, Floats]:
        """Each column's gain in standard errors, and the share of its prior variance left."""
        design, returns = self._weighted_episodes()
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        projected = left.T @ returns
        n_free = len(returns) - len(self._batches)  # Each batch's mean was taken off.

        # The ridge penalty with the greatest marginal likelihood.
        explained = singular**2 / (singular**2 + RIDGE_PENALTIES)  # (penalty, direction)
        residuals = returns @ returns - (explained * projected**2).sum(axis=1)
        best = np.argmin(n_free * np.log(residuals) - np.log1p(-explained).sum(axis=1))
        penalty = RIDGE_PENALTIES[best, 0]
        prior_variance = residuals[best] / n_free / penalty

        gains = right.T @ (singular * projected / (singular**2 + penalty))
        unknown_shares = np.maximum(1 - explained[best] @ right**2, 1e-9)
        return gains / np.sqrt(prior_variance * unknown_shares), unknown_shares

    def _weighted_episodes(self) -> tuple[Floats, Floats]:
        """The regression's design and returns. An old or noisy batch weighs less."""
        latest_deviation = self._batches[-1].returns.std()
        design = []
        returns = []
        for age, batch in enumerate(reversed(self._batches)):
            weight = settings.BATCH_DECAY ** (age / 2) / batch.returns.std()
            design.append(weight * latest_deviation * batch.actions * self._prior_deviations)
            returns.append(weight * batch.returns)
        return np.vstack(design), np.concatenate(returns)

    def _subset(self, logits: Floats) -> Mask:
        """The allowed subset that is nearest to keeping the columns with positive logits."""
        priority = self._inactive_priority.copy()
        priority[self._active] = logits
        return self._problem.top(priority, int((logits > 0).sum()))


def robust_deviation(values: Floats) -> float:
    """A standard deviation that ignores outliers, yet is not zero when most values tie."""
    deviations = np.abs(values - np.median(values))
    # The median absolute deviation of a normal variable is 1 / 1.48 of its standard deviation.
    return float(max(1.48 * np.median(deviations), deviations.mean() / 3))
