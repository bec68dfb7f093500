"""Score the cascade beside the fixed subsets, and keep it only if it is clearly better."""

from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats

from featwalk._data.constraints import COST_TOLERANCE
from featwalk._utils.arrays import Floats, Indices
from featwalk.acquisition._cascade import (
    Calibration,
    Tested,
    losses_by_budget,
    stops_of,
    thresholds_for,
)

GAIN_CONFIDENCE = 0.95  # One-sided, that the Brier score is lower.
LAG_CONFIDENCE = 0.9  # That the AUC or the recall is.
MAX_LAG = 0.005  # Of either. On a tall table even a much smaller one is clear.
MIN_GAIN = 0.01  # A share of the Brier score. Any less is not worth the stages.
MAX_STAGES_OVER_BUDGET = 3
CURVE_GROWTH = 1.2  # From one budget on the curve to the next.
FINE_CURVE_GROWTH = 1.07  # Where the budget is to be read from it.
# Without a budget, a policy matches all columns if it is within a standard error of them. On a tall
# table that is next to nothing, so it may also lose a share of their loss, and a little score.
MATCH_SHARE = 0.01
MATCH_SCORE = 0.001
MAX_COST_SHARE = 0.9  # Of a matching fixed subset's cost. A smaller saving is not worth the stages.
NOT_BETTER = "Stopping early was not clearly better at the same mean cost."


class Estimate(NamedTuple):
    """A weighted mean, with its cluster-robust standard error."""

    mean: float
    error: float
    n_blocks: int

    @classmethod
    def of(cls, values: Floats, weights: Floats, blocks: Indices) -> Self:
        shares = weights / weights.sum()
        mean = float(shares @ values)
        sums = np.bincount(np.unique(blocks, return_inverse=True)[1], shares * (values - mean))
        variance = sums @ sums * len(sums) / (len(sums) - 1) if len(sums) > 1 else np.inf
        return cls(mean, float(np.sqrt(variance)), len(sums))

    def margin(self, confidence: float) -> float:
        """By Student's t, which is wider where there are few rows, groups or times."""
        return float(stats.t.ppf(confidence, max(self.n_blocks - 1, 1))) * self.error


class Result:
    """The predictions and scores of the rows, if each stops at its stage in ``stops``."""

    def __init__(self, rows: Tested, stops: Indices, cost: float) -> None:
        self.rows, self.stops, self.cost = rows, stops, cost
        at = stops, np.arange(len(stops))
        self.losses, self.brier_scores = rows.losses[at], rows.brier_scores[at]
        self.hits = rows.probabilities[at].argmax(axis=1) == rows.codes
        self.log_loss = float(np.average(self.losses, weights=rows.weights))
        self.brier_score = float(np.average(self.brier_scores, weights=rows.weights))
        self._balanced_weights = rows.weights / np.bincount(rows.codes, rows.weights)[rows.codes]
        self.recall = float(np.average(self.hits, weights=self._balanced_weights))

    @property
    def auc(self) -> float:
        """Each class against the rest, and the mean over the classes."""
        return 1 - float(np.average(self._misrankings, weights=self.rows.weights)) / 2

    def is_clearly_better(self, other: Self) -> bool:
        """The test is of the Brier score, since a few confident errors decide the log loss."""
        gains = other.brier_scores - self.brier_scores
        gain = Estimate.of(gains, self.rows.weights, self.rows.blocks)
        return gain.mean > gain.margin(GAIN_CONFIDENCE) and self.log_loss < other.log_loss

    def lagging_score(self, other: Self, allowed: float) -> str:
        """The name of a score in which it falls behind, if any. They show a rare class."""
        # Twice the lag, with DeLong's standard error of the lag itself.
        rows = self.rows
        twice = Estimate.of(self._misrankings - other._misrankings, rows.weights, rows.blocks)
        if twice.mean / 2 > max(twice.margin(LAG_CONFIDENCE), allowed):
            return "AUC"
        lag = Estimate.of(1.0 * other.hits - self.hits, self._balanced_weights, rows.blocks)
        return "recall" if lag.mean > max(lag.margin(LAG_CONFIDENCE), allowed) else ""

    def objection(self, fixed: Self, min_gain: float = MIN_GAIN) -> str:
        """Why the fixed subset should stay, or nothing."""
        is_enough = self.brier_score <= (1 - min_gain) * fixed.brier_score
        if not (is_enough and self.is_clearly_better(fixed)):
            return NOT_BETTER
        score = self.lagging_score(fixed, MAX_LAG)
        return score and f"Stopping early lowered the log loss, but also the {score}."

    def matches(self, goal: Self, is_strict: bool = False) -> bool:
        """A standard error counts in its favour, or with ``is_strict`` against it."""
        weights = self.rows.weights
        lag = Estimate.of(self.brier_scores - goal.brier_scores, weights, self.rows.blocks)
        allowed = MATCH_SHARE * goal.brier_score
        is_close = lag.mean <= (allowed - lag.error if is_strict else max(allowed, lag.error))
        return is_close and not self.lagging_score(goal, MATCH_SCORE)

    @cached_property
    def _misrankings(self) -> Floats:
        """Their mean is twice one minus the AUC, since a pair counts for both of its rows."""
        codes, weights = self.rows.codes, self.rows.weights
        probabilities = self.rows.probabilities[self.stops, np.arange(len(codes))]
        present = np.unique(codes).tolist()
        ranked = present[1:] if len(present) <= 2 else present  # Two classes have one AUC.
        parts = np.zeros(len(codes))
        for code in ranked:
            level = np.unique(probabilities[:, code], return_inverse=True)[1]
            is_own = codes == code
            others, own = (np.bincount(level, weights * side) for side in (~is_own, is_own))
            others_above = np.cumsum(others[::-1])[::-1] - others / 2  # A tie counts half.
            own_below = np.cumsum(own) - own / 2
            wrong = np.where(is_own, others_above[level], own_below[level])
            parts += wrong * weights.sum() / (own.sum() * others.sum())
        return parts / max(len(ranked), 1)


class Verdict(NamedTuple):
    """A cascade from stage ``first`` to ``last``, or a fixed subset if they are equal, and why."""

    first: int
    last: int
    budget: float
    rival: int  # The best fixed stage within the budget.
    fixed: int  # The stage to fall back on. Without a budget, it is a dearer one.
    reason: str


class Comparison:
    """Each fold is scored with a calibration, and first and last stages, from the other folds.

    Its threshold needs no labels, so that is set on its own rows, to compare at equal cost.
    """

    def __init__(self, folds: list[Tested], costs: Floats, budget: float | None) -> None:
        """``costs`` are those of the stages to deploy."""
        others = [folds[:i] + folds[i + 1 :] or folds for i in range(len(folds))]
        calibrations = [Calibration.of_stages(Tested.joined(each)) for each in others]
        self.folds = [fold.calibrated(each) for fold, each in zip(folds, calibrations, strict=True)]
        self.rows = Tested.joined(self.folds)
        self.fixed = [
            self.result([np.full(len(fold.codes), stage) for fold in folds])
            for stage in range(len(costs))
        ]
        self._costs, self._budget = costs, budget
        dearest = np.maximum(costs, self.rows.costs)
        self._budgets = np.empty(0)
        if len(costs) > 1 and len(folds) > 1:
            low = dearest[0] or costs[1] / 4
            growth = FINE_CURVE_GROWTH if budget is None else CURVE_GROWTH
            n_budgets = round(np.log(dearest[-1] / low) / np.log(growth))
            spread = np.geomspace(low, dearest[-1], n_budgets + 2)[1:-1]
            self._budgets = np.union1d(spread, [] if budget is None else [budget])
        self._ends = list(combinations_with_replacement(range(len(costs)), 2))
        self._losses = np.array(  # As (first and last stage, fold, budget).
            [
                [losses_by_budget(fold, *ends, self._budgets) for fold in self.folds]
                for ends in self._ends
            ]
        )
        firsts, lasts = np.transpose(self._ends)
        to_start = np.maximum(dearest[firsts], costs[np.maximum(lasts - MAX_STAGES_OVER_BUDGET, 0)])
        self._is_too_dear = to_start[:, None] > self._budgets * (1 + COST_TOLERANCE)
        self.adaptive = {each: self._held_out(each) for each in self._budgets.tolist()}

    def verdict(self, selected: int) -> Verdict:
        """``selected`` is the stage of the selector's subset."""
        if self._budget is None:
            return self._cheapest_match(selected)
        affordable = np.flatnonzero(self._costs <= self._budget * (1 + COST_TOLERANCE))
        best = min(affordable[selected:].tolist(), key=lambda stage: self.fixed[stage].log_loss)
        fixed = best if self.fixed[best].is_clearly_better(self.fixed[selected]) else selected
        if len(affordable) == len(self.fixed):
            return self.keep(fixed, "The budget covers every column.")
        if not self.adaptive:
            return self.keep(fixed, NOT_BETTER)
        first, last = self._best_ends(self._budget)
        adaptive = self.adaptive[self._budget]
        objection = NOT_BETTER if last in affordable else adaptive.objection(self.fixed[fixed])
        if objection:
            return self.keep(fixed, objection)
        gain = 1 - adaptive.brier_score / self.fixed[fixed].brier_score
        reason = f"On held-out rows its Brier score was {gain:.0%} below a fixed subset's."
        return Verdict(first, last, self._budget, fixed, fixed, reason)

    def curve(self) -> dict[str, Any]:
        """The classifier's ``curve_``."""
        by_cost = {each.cost: each for each in self.adaptive.values()}
        results = [*self.fixed, *(by_cost[cost] for cost in sorted(by_cost))]
        fields = ("cost", "log_loss", "auc", "recall")
        return {
            "kind": np.repeat(["fixed", "adaptive"], [len(self.fixed), len(by_cost)]),
            **{field: np.array([getattr(each, field) for each in results]) for field in fields},
        }

    def cascade(self, ends: list[tuple[int, int]], budget: float) -> Result:
        """With a first and a last stage for each fold."""
        stops = []
        for fold, (first, last) in zip(self.folds, ends, strict=True):
            uncertainties, costs = (
                fold.uncertainties[first : last + 1],
                fold.costs[first : last + 1],
            )
            thresholds = thresholds_for(uncertainties, costs, fold.weights, budget)
            stops.append(first + stops_of(uncertainties, thresholds))
        return self.result(stops)

    def result(self, stops: list[Indices]) -> Result:
        """From the stages at which each fold's rows stop."""
        costs = np.concatenate([fold.costs[at] for fold, at in zip(self.folds, stops, strict=True)])
        extra = np.average(
            costs - costs.min(), weights=self.rows.weights
        )  # Exact if all are equal.
        return Result(self.rows, np.concatenate(stops), float(costs.min() + extra))

    def _held_out(self, budget: float) -> Result:
        return self.cascade([self._best_ends(budget, i) for i in range(len(self.folds))], budget)

    def _best_ends(self, budget: float, left_out: int | None = None) -> tuple[int, int]:
        place = np.searchsorted(self._budgets, budget)
        losses = self._losses[:, np.arange(len(self.folds)) != left_out, place].sum(axis=1)
        return self._ends[np.where(self._is_too_dear[:, place], np.inf, losses).argmin()]

    def _cheapest_match(self, selected: int) -> Verdict:
        """The cheapest policy that does as well as the last stage, which holds all columns."""
        goal = self.fixed[-1]
        if self.fixed[selected].is_clearly_better(goal):  # Then all columns overfit.
            goal = self.fixed[selected]
        # A stage below the selection was found wanting by the selector, so it must prove itself.
        fixed = next(i for i, each in enumerate(self.fixed) if each.matches(goal, i < selected))
        for (budget, point), (_, dearer) in pairwise(self.adaptive.items()):
            if budget > MAX_COST_SHARE * self._costs[fixed]:
                break
            first, last = self._best_ends(budget)
            # The next point must match too, or one lucky point of many would be taken.
            if self._costs[last] > budget and point.matches(goal) and dearer.matches(goal):
                affordable = np.flatnonzero(self._costs <= max(budget, self._costs[0])).tolist()
                rival = min(affordable, key=lambda stage: self.fixed[stage].log_loss)
                if not point.objection(self.fixed[rival], min_gain=0):
                    cost = self._costs[fixed]
                    reason = f"That matches all columns. The fixed subset would cost {cost:g}."
                    return Verdict(first, last, budget, rival, fixed, reason)
        return self.keep(fixed, "Stopping early did not match all columns at a lower cost.")

    def keep(self, stage: int, reason: str) -> Verdict:
        if len(self.folds) == 1 < len(self.fixed):
            reason = "The folds test too few rows, groups or times to judge stopping early."
        return Verdict(stage, stage, float(self._costs[stage]), stage, stage, reason)
