"""The cascade: calibrate each stage's prediction, and stop a row once it is certain enough."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, softmax

from featwalk._data.constraints import COST_TOLERANCE
from featwalk._data.dataset import Dataset
from featwalk._data.targets.calibration import INTERCEPT_VARIANCE, SLOPE_VARIANCE
from featwalk._utils.arrays import Floats, Indices

FLOOR = 1e-3  # A share of its class's frequency that is added to a probability, for its logarithm.
# A normal prior on the weights of a stage's own model and of the stage before it.
POOLED_SLOPES = [0.6, 0.35]
POOLED_VARIANCE = 0.05
DECIMALS = 10  # Of an uncertainty, so that rounding error cannot part equal rows.


@dataclass(frozen=True)
class Tested:
    """Some rows, as each stage predicts them without having learned from them."""

    codes: Indices
    weights: Floats
    blocks: Indices  # Rows that share a number are not independent.
    costs: Floats  # Of each stage, with all those before it.
    probabilities: Floats  # (stage, row, class)

    @classmethod
    def of(
        cls, data: Dataset, rows: Indices, weights: Floats, costs: Floats, probabilities: Floats
    ) -> Self:
        return cls(data.target.strata[rows], weights, data.blocks[rows], costs, probabilities)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """With the most that each stage costs in any part."""
        return cls(
            codes=np.concatenate([part.codes for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            blocks=np.concatenate([part.blocks for part in parts]),
            costs=np.max([part.costs for part in parts], axis=0),
            probabilities=np.hstack([part.probabilities for part in parts]),
        )

    def calibrated(self, calibrations: list["Calibration"]) -> Self:
        stages: list[Floats] = []
        for calibration, own in zip(calibrations, self.probabilities, strict=True):
            stages.append(calibration.apply(own, stages[-1] if stages else None))
        return replace(self, probabilities=np.array(stages))

    @cached_property
    def losses(self) -> Floats:
        """The log loss, as (stage, row)."""
        of_truth = self.probabilities[:, np.arange(len(self.codes)), self.codes]
        return np.asarray(-np.log(np.maximum(of_truth, np.finfo(float).eps)))

    @cached_property
    def brier_scores(self) -> Floats:
        """As (stage, row)."""
        return np.asarray((self.probabilities**2).sum(axis=2) - 2 * np.exp(-self.losses) + 1)

    @cached_property
    def mixed_losses(self) -> Floats:
        """What the first and last stages are chosen by. The two parts are of about one size."""
        return self.losses + 2 * self.brier_scores

    @cached_property
    def uncertainties(self) -> Floats:
        return uncertainty(self.probabilities)


@dataclass(frozen=True)
class Calibration:
    """Platt scaling of a stage's model, pooled with the prediction of the stage before it.

    One row's last stage is not another's, so all must be on one scale. The pooling evens out the
    noise of the single models, at no cost in columns.
    """

    shares: Floats  # Of the classes.
    slopes: Floats
    intercepts: Floats

    def apply(self, own: Floats, earlier: Floats | None) -> Floats:
        logits = np.tensordot(self.slopes, _evidence(self.shares, own, earlier), 1).T
        return np.asarray(softmax(logits + np.log(self.shares) + self.intercepts, axis=1))

    @classmethod
    def of_stages(cls, rows: Tested) -> list[Self]:
        calibrations, earlier = [], None
        for own in rows.probabilities:
            calibrations.append(cls._fit(rows, own, earlier))
            earlier = calibrations[-1].apply(own, earlier)
        return calibrations

    @classmethod
    def _fit(cls, rows: Tested, own: Floats, earlier: Floats | None) -> Self:
        """The priors matter only on few rows."""
        weights, n_classes = rows.weights / rows.weights.mean(), own.shape[1]
        counts = np.bincount(rows.codes, weights, n_classes) + 0.5
        shares = counts / counts.sum()
        evidence = _evidence(shares, own, earlier)
        n_slopes = len(evidence)
        slopes, variance = POOLED_SLOPES, POOLED_VARIANCE
        if earlier is None:
            slopes, variance = [1.0], SLOPE_VARIANCE
        prior = np.append(slopes, np.zeros(n_classes))
        precisions = 1 / np.repeat([variance, INTERCEPT_VARIANCE], [n_slopes, n_classes])
        truth = rows.codes, np.arange(len(weights))

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            logits = np.tensordot(point[:n_slopes], evidence, 1)
            logits += (np.log(shares) + point[n_slopes:])[:, None]
            logits -= logits.max(axis=0)
            residuals = np.exp(logits)
            totals = residuals.sum(axis=0)
            residuals *= weights / totals
            residuals[truth] -= weights
            pull = precisions * (point - prior)
            loss = pull @ (point - prior) / 2 + weights @ (np.log(totals) - logits[truth])
            return loss, pull + np.append(np.tensordot(evidence, residuals), residuals.sum(axis=1))

        bounds = [(0, None)] * n_slopes + [(None, None)] * n_classes
        best = minimize(
            loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6
        ).x
        return cls(shares, best[:n_slopes], best[n_slopes:])


def _evidence(shares: Floats, own: Floats, earlier: Floats | None) -> Floats:
    """As (model, class, row), since sums over the classes are then fast."""
    both = [own] if earlier is None else [own, earlier]
    logs = np.log(np.array([(each / shares).T for each in both], order="C") + FLOOR)
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def uncertainty(probabilities: Floats) -> Floats:
    """The entropy, which is the log loss that a row can expect if it stops."""
    return np.asarray(entr(probabilities).sum(axis=-1).round(DECIMALS))


def stops_of(uncertainties: Floats, thresholds: Floats) -> Indices:
    """Each row's last stage: the first at which it is no more uncertain than the threshold."""
    return np.asarray((uncertainties <= thresholds[:, None]).argmax(axis=0))


def thresholds_for(uncertainties: Floats, costs: Floats, weights: Floats, budget: float) -> Floats:
    """Lower one threshold for all the stages, until the mean cost reaches the budget.

    Equal rows all stop or all go on. Where a stage cannot afford the next such group, its threshold
    stays there, and the other stages spend the rest.
    """
    thresholds = np.append(np.full(len(costs) - 1, -np.inf), np.inf)
    levels = uncertainties[:-1].copy()
    for _ in range(len(levels)):
        (level,) = _Steps(levels, costs, weights).first_unpaid([budget])
        if level == -np.inf:
            break
        stage = int((levels == level).sum(axis=1).argmax())
        thresholds[stage] = level
        levels[stage] = np.where(levels[stage] > level, np.inf, -np.inf)
    return thresholds


def losses_by_budget(rows: Tested, first: int, last: int, budgets: Floats) -> Floats:
    """The summed mixed loss at each budget, with one threshold between these stages."""
    steps = _Steps(rows.uncertainties[first:last], rows.costs[first : last + 1], rows.weights)
    losses = rows.mixed_losses[first : last + 1] * rows.weights
    totals = np.cumsum(np.append(losses[0].sum(), np.diff(losses, axis=0).ravel()[steps.order]))
    return np.asarray(totals[np.searchsorted(-steps.levels, -steps.first_unpaid(budgets))])


class _Steps:
    """Every step of a row to the next stage, in the order that a falling threshold allows them."""

    def __init__(self, uncertainties: Floats, costs: Floats, weights: Floats) -> None:
        levels = np.minimum.accumulate(uncertainties, axis=0).ravel()
        self.order = np.argsort(-levels)
        self.levels = np.append(levels[self.order], -np.inf)
        shares = np.outer(np.diff(costs), weights / weights.sum())
        self._spent = costs[0] + np.cumsum(shares.ravel()[self.order])

    def first_unpaid(self, budgets: Any) -> Floats:
        """For each budget, the level of the first step that it does not cover."""
        limits = np.multiply(budgets, 1 + COST_TOLERANCE)
        return np.asarray(self.levels[np.searchsorted(self._spent, limits, "right")])
