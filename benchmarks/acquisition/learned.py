"""The cascade's peer: a stopping rule that is learned from Monte Carlo returns.

From the last stage back to the first, two regressions on a row's predicted probabilities estimate
how much loss going on would remove, and what it would cost. The row goes on if the first is worth
the second at some price (Longstaff and Schwartz 2001). It gets the cascade's stages and models, and
must pass the same tests against the fixed subset.
"""

import numpy as np

from featwalk.acquisition._cascade import Tested
from featwalk.acquisition._comparison import MAX_STAGES_OVER_BUDGET, Result

GAIN_PENALTY = 30.0  # Ridge penalties, as numbers of rows. One row's gain is mostly noise.
COST_PENALTY = 1.0
LOG_PRICES = (-14.0, 7.0)  # The range of the price, in loss for a column.
N_HALVINGS = 13


def learned_stages(training, budget):
    """The stages that the learned rule would deploy, or None if the fixed subset should stay."""
    comparison, costs, rival = training.comparison, training.costs, training.verdict.rival
    folds = comparison.folds
    last = min(np.sum(costs <= budget) + MAX_STAGES_OVER_BUDGET, len(costs)) - 1
    others = [Tested.joined(folds[:i] + folds[i + 1 :]) for i in range(len(folds))]
    stops = [
        LearnedRule(rows, last, budget).stops(fold.probabilities, fold.weights)
        for rows, fold in zip(others, folds, strict=True)
    ]
    if comparison.result(stops).objection(comparison.fixed[rival]):
        return None
    fitted = training.fit_stages(0, last)
    rule = LearnedRule(fitted.rows, last, budget)
    result = Result(fitted.rows, rule.stops(fitted.rows.probabilities, fitted.rows.weights), budget)
    return (fitted, rule) if training.confirms(result, rival) else None


class LearnedRule:
    """It is learned on ``rows``, up to stage ``last``, and chooses its own first stage."""

    def __init__(self, rows, last, budget):
        self.budget, self.costs = budget, rows.costs[: last + 1]
        self.losses, self.terms = rows.mixed_losses[: last + 1], terms_of(rows.probabilities[:last])
        shares = rows.weights / rows.weights.sum()
        self.gain_solvers = [ridge(each[:, 1:], shares, GAIN_PENALTY) for each in self.terms]
        self.cost_solvers = [ridge(each, shares, COST_PENALTY) for each in self.terms]
        self.by_price = {}

        def loss_from(first):
            stops = self.spending(self.terms, rows.weights, first)
            return self.losses[stops, np.arange(len(stops))] @ shares

        self.first = min(np.flatnonzero(self.costs <= budget), key=loss_from)

    def stops(self, probabilities, weights):
        """At the price that spends the budget on these rows. It reads no labels."""
        return self.spending(terms_of(probabilities[: len(self.terms)]), weights, self.first)

    def spending(self, terms, weights, first):
        low, high = LOG_PRICES
        best = np.full(len(weights), first)
        for _ in range(N_HALVINGS):
            middle = (low + high) / 2
            coefficients = self.induction(np.exp(middle))
            going = [goes_on(coefficients[i], terms[i]) for i in range(first, len(terms))]
            stops = first + np.argmin([*going, np.zeros(len(weights), bool)], axis=0)
            if np.average(self.costs[stops], weights=weights) > self.budget + 1e-9:
                low = middle
            else:
                high, best = middle, stops
        return best

    def induction(self, price):
        """For each stage, the coefficients of `goes_on`."""
        if price not in self.by_price:
            n_stages, n_rows, n_terms = self.terms.shape
            coefficients = np.zeros((n_stages, 2, n_terms))
            # What each row ends with, if it reaches the stage at hand.
            losses, costs = self.losses[-1], np.full(n_rows, self.costs[-1])
            for stage in reversed(range(n_stages)):
                paid, own = self.costs[stage], coefficients[stage]
                own[:, 1:] = self.gain_solvers[stage] @ (self.losses[stage] - losses)
                own[0] -= price * (self.cost_solvers[stage] @ (costs - paid))
                # The regression may fall below the next stage's cost, which is certain to be paid.
                own[1, 0] = -price * (self.costs[stage + 1] - paid)
                going = goes_on(own, self.terms[stage])
                losses = np.where(going, losses, self.losses[stage])
                costs = np.where(going, costs, paid)
            self.by_price[price] = coefficients
        return self.by_price[price]


def terms_of(probabilities):
    """What the regressions read: a constant, and terms that vanish as a row becomes certain."""
    variances = probabilities * (1 - probabilities)
    doubt = variances.sum(axis=-1, keepdims=True)
    return np.concatenate([np.ones_like(doubt), doubt**0.5, doubt, doubt**2, variances], axis=-1)


def goes_on(coefficients, terms):
    return (coefficients @ terms.T > 0).all(axis=0)


def ridge(terms, shares, penalty):
    """The matrix that takes a value for each row to the coefficients of its ridge regression."""
    weighted = terms.T * shares
    gram = weighted @ terms
    return np.linalg.solve(gram + np.diag(np.diag(gram) * penalty / len(terms) + 1e-12), weighted)
