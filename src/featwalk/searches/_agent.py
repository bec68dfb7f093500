"""The guided search's agent: off-policy Monte Carlo with one gain for each column."""

from collections import deque

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.problem import Problem
from featwalk.searches._elimination import Advice

SURE = 4.5  # No logit goes past this while exploring; a column that starts below sits out.
LOGITS_PER_ERROR = 2.0  # The logistic curve then follows the normal one.
BATCHES_KEPT, DECAY = 16, 0.9  # Gains drift as the policy moves.
RIDGES = np.logspace(-1, 3, 25)[:, None]


class Agent:
    """An episode decides every column, and its return is minus the subset's cost.

    Q is additive and is fitted by Bayesian ridge regression on the episodes of all recent
    policies, so every episode teaches about every column. The policy keeps a column about as
    often as its gain is believed to be positive; the advisor's rank stands in for what is unknown.
    """

    def __init__(self, problem: Problem, advice: Advice, size: int) -> None:
        logits = np.minimum(-2.5 * np.log(-advice.priority / (size + 0.5)), 2)
        self._problem = problem
        self._active = np.flatnonzero(problem.candidates & (logits > -SURE))
        self._advised = self._logits = logits[self._active]
        self._tie_break = advice.priority / len(logits) * 1e-6
        # A column that the trees lean on can help or harm more than one they hardly use.
        importance = np.maximum(advice.importance[self._active], 1e-12)
        reach = importance / importance.mean() + 0.1
        self._reach = np.sqrt(reach / reach.mean())
        self._batches: deque[tuple[Floats, Floats]] = deque(maxlen=BATCHES_KEPT)

    def explore(self, rng: np.random.Generator) -> Mask:
        noise = rng.logistic(size=len(self._active))
        return self._subset(np.clip(self._logits, -SURE, SURE) + noise)

    def greedy(self) -> Mask:
        return self._subset(self._logits)

    def learn(self, subsets: list[Mask], costs: Floats) -> None:
        """An abandoned or failed episode has infinite cost."""
        finite = costs[np.isfinite(costs)]
        if not len(finite):
            return
        # A few disasters would drown the small gains, so returns have a floor.
        returns = -np.minimum(costs, np.median(finite) + 3 * robust_spread(finite) + 1e-6)
        if np.ptp(returns) < 1e-12:
            return
        # Each batch has its own forest seed, so only differences within it count.
        actions = np.array(subsets, float)[:, self._active]
        self._batches.append((actions - actions.mean(axis=0), returns - returns.mean()))
        evidence, unknown = self._posterior()
        self._logits = self._advised * np.sqrt(unknown) + LOGITS_PER_ERROR * evidence

    def _posterior(self) -> tuple[Floats, Floats]:
        """Each gain in standard errors, and the share of its prior variance that is left."""
        design, returns = [], []
        for age, (actions, batch_returns) in enumerate(reversed(self._batches)):
            weight = DECAY ** (age / 2) / batch_returns.std()
            design.append(weight * actions * self._reach)
            returns.append(weight * batch_returns)
        weighted, unit = np.concatenate(returns), self._batches[-1][1].std()
        left, singular, right = np.linalg.svd(unit * np.vstack(design), full_matrices=False)
        projected, n_free = left.T @ weighted, len(weighted) - len(self._batches)
        # The ridge penalty with the greatest marginal likelihood.
        explained = singular**2 / (singular**2 + RIDGES)
        residuals = weighted @ weighted - (explained * projected**2).sum(axis=1)
        best = np.argmin(n_free * np.log(residuals) - np.log1p(-explained).sum(axis=1))
        ridge, noise = RIDGES[best, 0], residuals[best] / n_free
        gains = right.T @ (singular * projected / (singular**2 + ridge))
        unknown = np.maximum(1 - explained[best] @ right**2, 1e-9)
        return gains / np.sqrt(noise / ridge * unknown), unknown

    def _subset(self, logits: Floats) -> Mask:
        priority = self._tie_break - 1e6
        priority[self._active] = logits
        return self._problem.top(priority, int((logits > 0).sum()))


def robust_spread(values: Floats) -> float:
    """A standard deviation that ignores outliers, yet is not zero when most values tie."""
    deviations = np.abs(values - np.median(values))
    return float(max(1.48 * np.median(deviations), deviations.mean() / 3))
