"""Learn when a row should stop, by least-squares Monte Carlo (Longstaff and Schwartz 2001).

A row's state is its predicted probabilities. Its return is minus its out-of-fold loss at the stage
where it stops, less a *price* times its cost. From the last stage back to the first, two
regressions on the state estimate how much loss going on would remove, and what it would cost. The
row goes on if the first is worth the second. The price is then set to meet the budget.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from featwalk._utils.arrays import Floats, Indices, Mask

GAIN_PENALTY = 30.0  # Ridge penalties, as numbers of rows. One row's gain is mostly noise.
COST_PENALTY = 1.0
AUC_WEIGHT = 0.3  # Of the loss of AUC against the log loss, each as a share of its own mean.
MIN_AUC_LOSS = 0.01  # A smaller one rests on too few rows to set a scale.
# The prices that are tried, in log loss for the dearest stage and for the cheapest step.
LOWEST_PRICE = 1e-5
HIGHEST_PRICE = 1e3
FINE_HALVINGS = 13  # Of that range, on a log scale. They find the price to 0.3%.
ROUGH_HALVINGS = 6


@dataclass(frozen=True)
class OutOfFold:
    """Some rows, as each stage predicts them without having seen them."""

    probabilities: Floats  # (stage, row, class)
    states: Floats  # The same, as the stopping rule sees them. See `_training._states`.
    codes: Indices
    weights: Floats
    costs: Floats  # Of each stage, with all those before it.

    def take(self, rows: Mask) -> Self:
        return replace(
            self,
            probabilities=self.probabilities[:, rows],
            states=self.states[:, rows],
            codes=self.codes[rows],
            weights=self.weights[rows],
        )

    def mean(self, by_row: Floats) -> float:
        return float(np.average(by_row, weights=self.weights))

    def losses(self, probabilities: Floats) -> Floats:
        """Each row's log loss. The last axis is that of the classes."""
        of_truth = probabilities[..., np.arange(len(self.codes)), self.codes]
        return np.asarray(-np.log(np.maximum(of_truth, np.finfo(float).eps)))

    def misrankings(self, probabilities: Floats, reference: Floats) -> Floats:
        """Each row's part in one minus the AUC, taken for each class against the rest.

        A row is ranked among the other rows' ``reference`` probabilities. Where those are its own,
        the parts' mean is twice one minus the AUC, since a pair counts for both of its rows.
        """
        present = np.unique(self.codes).tolist()
        ranked = present[1:] if len(present) <= 2 else present  # Two classes have one AUC.
        parts = np.zeros(probabilities.shape[:-1])
        for code in ranked:
            values, is_own = probabilities[..., code], self.codes == code
            others_below = _share_below(values, reference[~is_own, code], self.weights[~is_own])
            own_below = _share_below(values, reference[is_own, code], self.weights[is_own])
            share = self.mean(is_own)
            parts += np.where(is_own, (1 - others_below) / share, own_below / (1 - share))
        return parts / max(len(ranked), 1)


def _share_below(values: Floats, among: Floats, weights: Floats) -> Floats:
    """A tie counts half."""
    order = np.argsort(among)
    totals = np.append(0, np.cumsum(weights[order])) / weights.sum()
    left = np.searchsorted(among[order], values)
    right = np.searchsorted(among[order], values, "right")
    return np.asarray((totals[left] + totals[right]) / 2)


def state_terms(probabilities: Floats) -> Floats:
    """What the regressions read: a constant, and terms that vanish as a row becomes certain.

    Each class has its own, since doubt about a rare class may be worth more to settle.
    """
    variances = probabilities * (1 - probabilities)
    doubt = variances.sum(axis=-1, keepdims=True)
    return np.concatenate([np.ones_like(doubt), doubt**0.5, doubt, doubt**2, variances], axis=-1)


def goes_on(coefficients: Floats, terms: Floats) -> Mask:
    """A row goes on if two linear functions of its terms are both positive."""
    first, second = coefficients @ terms.T
    return np.asarray((first > 0) & (second > 0))


class Rule(NamedTuple):
    """Every row is taken as far as stage ``first``, and from there on by `goes_on`."""

    first: int
    coefficients: Floats  # (stage, 2, term). The last stage's are zero, so every row stops.

    @classmethod
    def fixed(cls, stage: int, rows: OutOfFold) -> Self:
        """Every row stops at this stage."""
        n_stages, _, n_terms = state_terms(rows.states[:, :1]).shape
        return cls(stage, np.zeros((n_stages, 2, n_terms)))

    def stops(self, states: Floats) -> Indices:
        """The stage at which each row stops."""
        later = zip(self.coefficients[self.first :], states[self.first :], strict=True)
        going = [goes_on(coefficients, state_terms(each)) for coefficients, each in later]
        return np.asarray(self.first + np.argmin(going, axis=0))


class _Induction(NamedTuple):
    coefficients: Floats
    losses: Floats  # The mean, if every row is first taken as far as each stage.
    costs: Floats


class RuleLearner:
    """Gives the rule for any budget. The regressions are factored once for all the prices."""

    def __init__(self, rows: OutOfFold) -> None:
        self._costs = rows.costs
        self._shares = rows.weights / rows.weights.sum()
        self._losses = _row_losses(rows)
        self._terms = state_terms(rows.states)
        self._gain_solvers = [_ridge(z[:, 1:], self._shares, GAIN_PENALTY) for z in self._terms]
        self._cost_solvers = [_ridge(z, self._shares, COST_PENALTY) for z in self._terms]
        self._by_price: dict[float, _Induction] = {}

    def within(self, budget: float, n_halvings: int = FINE_HALVINGS) -> Rule:
        """The rule of least loss whose mean cost on these rows is at most the budget.

        The first stages may tell too little to stop on, so each is tried as the first chance.
        """
        tried = [
            (self._spending(budget, first, n_halvings), first)
            for first in np.flatnonzero(self._costs <= budget).tolist()
        ]
        best, first = min(tried, key=lambda each: each[0].losses[each[1]])
        return Rule(first, best.coefficients)

    def _spending(self, budget: float, first: int, n_halvings: int) -> _Induction:
        """At the lowest price that keeps within the budget."""
        low = math.log(LOWEST_PRICE / self._costs[-1])
        high = math.log(HIGHEST_PRICE / np.diff(self._costs).min())
        for _ in range(n_halvings):
            middle = (low + high) / 2
            if self._induction(math.exp(middle)).costs[first] > budget:
                low = middle
            else:
                high = middle
        return self._induction(math.exp(high))

    def _induction(self, price: float) -> _Induction:
        if price in self._by_price:
            return self._by_price[price]
        n_stages, n_rows, n_terms = self._terms.shape
        coefficients = np.zeros((n_stages, 2, n_terms))
        mean_losses, mean_costs = np.zeros((2, n_stages))
        # What each row ends with, if it reaches the stage at hand.
        losses, costs = self._losses[-1], np.full(n_rows, self._costs[-1])
        mean_losses[-1], mean_costs[-1] = self._shares @ losses, self._costs[-1]
        for stage in reversed(range(n_stages - 1)):
            paid = self._costs[stage]
            coefficients[stage, :, 1:] = self._gain_solvers[stage] @ (self._losses[stage] - losses)
            coefficients[stage, 0] -= price * (self._cost_solvers[stage] @ (costs - paid))
            # The regression may fall below the next stage's cost, which is certain to be paid.
            coefficients[stage, 1, 0] = -price * (self._costs[stage + 1] - paid)
            going = goes_on(coefficients[stage], self._terms[stage])
            losses = np.where(going, losses, self._losses[stage])
            costs = np.where(going, costs, paid)
            mean_losses[stage] = self._shares @ losses
            mean_costs[stage] = paid + self._shares @ (costs - paid)
        self._by_price[price] = _Induction(coefficients, mean_losses, mean_costs)
        return self._by_price[price]


def _row_losses(rows: OutOfFold) -> Floats:
    """The log loss and the loss of AUC, as (stage, row).

    By the log loss alone, rows that are unlikely to be of a rare class would stop at once, and the
    few of them that are would be ranked among the clear cases.
    """
    log_losses = rows.losses(rows.probabilities)
    best = np.argmin(log_losses @ rows.weights)
    misrankings = rows.misrankings(rows.probabilities, rows.probabilities[best])
    scale = rows.mean(log_losses[best]) / max(rows.mean(misrankings[best]) / 2, MIN_AUC_LOSS)
    return np.asarray(log_losses + AUC_WEIGHT * scale * misrankings)


def _ridge(terms: Floats, shares: Floats, penalty: float) -> Floats:
    """The matrix that takes a value for each row to the coefficients of its ridge regression."""
    weighted = terms.T * shares
    gram = weighted @ terms
    ridge = np.diag(np.diag(gram) * penalty / len(terms) + 1e-12)
    return np.asarray(np.linalg.solve(gram + ridge, weighted))
