"""Score the stopping rule beside the fixed subsets, and keep it only if it is clearly better."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from featwalk._utils.arrays import Floats, Indices
from featwalk.acquisition._stopping import (
    FINE_HALVINGS,
    ROUGH_HALVINGS,
    OutOfFold,
    Rule,
    RuleLearner,
)

CLEAR_LEAD = 2.0  # Standard errors.
MAX_LAG = 1.0  # Standard errors, by which the AUC or the recall may fall behind.
N_CURVE_BUDGETS = 16
# Without a budget, a policy matches all columns if it is within a standard error of them. On a tall
# table that is next to nothing, so it may also lose a share of their log loss, and a little score.
MATCH_SHARE = 0.01
MATCH_SCORE = 0.001
MAX_COST_SHARE = 0.9  # Of a matching fixed subset's cost. A smaller saving is not worth the stages.
TOO_FEW_FOLDS = "The folds test too few rows, groups or times to judge stopping early."


@dataclass(frozen=True)
class Result:
    """The out-of-fold predictions, if each row stops at its stage in ``stops``."""

    rows: OutOfFold
    stops: Indices

    @property
    def probabilities(self) -> Floats:
        return np.asarray(self.rows.probabilities[self.stops, np.arange(len(self.stops))])

    @cached_property
    def losses(self) -> Floats:
        return self.rows.losses(self.probabilities)

    @cached_property
    def hits(self) -> Floats:
        return np.asarray(self.probabilities.argmax(axis=1) == self.rows.codes, float)

    @property
    def cost(self) -> float:
        least = self.rows.costs[self.stops.min()]  # So that a fixed subset's cost is exact.
        return float(least + self.rows.mean(self.rows.costs[self.stops] - least))

    @property
    def log_loss(self) -> float:
        return self.rows.mean(self.losses)

    @property
    def recall(self) -> float:
        """The mean over the classes."""
        return float(np.average(self.hits, weights=_balanced(self.rows)))

    @cached_property
    def misrankings(self) -> Floats:
        return self.rows.misrankings(self.probabilities, self.probabilities)

    @property
    def auc(self) -> float:
        """Each class against the rest, and the mean over the classes."""
        return 1 - self.rows.mean(self.misrankings) / 2


class Verdict(NamedTuple):
    """The rule to keep, which may be a fixed stage's, and why."""

    rule: Rule
    is_adaptive: bool
    reason: str


class Comparison:
    """The rule is cross-fitted: a fold's rows are stopped by a rule learned from the other folds.

    ``blocks`` numbers the rows that are not independent, for the standard errors.
    """

    def __init__(self, rows: OutOfFold, fold_of_row: Indices, blocks: Indices) -> None:
        self._rows = rows
        self._blocks = np.unique(blocks, return_inverse=True)[1]
        n_stages, n_rows, _ = rows.probabilities.shape
        self.fixed = [Result(rows, np.full(n_rows, stage)) for stage in range(n_stages)]
        if not fold_of_row.any():  # One split: its test rows are halved.
            fold_of_row = self._blocks % 2
        parts = [fold_of_row == fold for fold in np.unique(fold_of_row)]
        can_learn = n_stages > 1 and len(parts) > 1
        self._parts = [(part, RuleLearner(rows.take(~part))) for part in parts if can_learn]
        self._curve = []
        if can_learn:
            least = rows.costs[0] or rows.costs[1] / 4
            budgets = np.geomspace(least, rows.costs[-1], N_CURVE_BUDGETS + 1)[1:]
            self._curve = [self.adaptive(budget, ROUGH_HALVINGS) for budget in budgets]

    def adaptive(self, budget: float, n_halvings: int = FINE_HALVINGS) -> Result:
        stops = np.empty(len(self._blocks), np.intp)
        for part, learner in self._parts:
            stops[part] = learner.within(budget, n_halvings).stops(self._rows.states[:, part])
        return Result(self._rows, stops)

    def at_budget(self, budget: float, selected: int, room_to_gain: float) -> Verdict:
        """``selected`` is the stage of the selector's subset. See `Ranking.room_to_gain`."""
        affordable = np.flatnonzero(self._rows.costs <= budget)
        best = min(affordable[selected:].tolist(), key=lambda stage: self.fixed[stage].log_loss)
        is_wider_better = self._is_clearly_better(self.fixed[best], self.fixed[selected])
        fixed = best if is_wider_better else selected
        if len(affordable) == len(self.fixed):
            return self._keep_fixed(fixed, "The budget covers every column that was found to help.")
        if not self._parts:
            return self._keep_fixed(fixed, TOO_FEW_FOLDS)
        adaptive = self.adaptive(budget)
        # The order of the columns was chosen on these rows, which flatters the later stages. So
        # the rule is credited with no more than those stages gain on rows that had no say in it.
        most = room_to_gain * self.fixed[fixed].log_loss
        rule = self._learner.within(budget)
        if objection := self._objection(adaptive, rule, self.fixed[fixed], most):
            return self._keep_fixed(fixed, objection)
        self._curve.append(adaptive)
        gain = 1 - adaptive.log_loss / self.fixed[fixed].log_loss
        reason = (
            f"That has {gain:.0%} less log loss than the best fixed subset within the budget, "
            "by an optimistic estimate."
        )
        return Verdict(rule, True, reason)

    def cheapest_match(self, selected: int) -> Verdict:
        """The cheapest policy that does as well as the last stage, which holds all columns."""
        goal = self.fixed[-1]
        # Then all columns overfit, or the early stages are flattered. Either way they are no goal.
        if self._is_clearly_better(self.fixed[selected], goal):
            goal = self.fixed[selected]
        # A stage below the selection was found wanting by the selector, on held-out rows.
        stages = range(selected, len(self.fixed))
        fixed = next(stage for stage in stages if self._matches(self.fixed[stage], goal))
        if len(self.fixed) > 1 and not self._parts:
            return self._keep_fixed(fixed, TOO_FEW_FOLDS)
        fixed_cost = self.fixed[fixed].cost
        curve = sorted(self._curve, key=lambda each: each.cost)
        for point, dearer in pairwise(curve):
            if point.cost > MAX_COST_SHARE * fixed_cost:
                break
            affordable = [each for each in self.fixed if each.cost <= point.cost]
            rival = min(affordable, key=lambda each: each.log_loss)
            # The next point must match too, or one lucky point of many would be taken.
            if not (self._matches(point, goal) and self._matches(dearer, goal)):
                continue
            rule = self._learner.within(point.cost)
            if not self._objection(point, rule, rival):
                reason = f"That matches all columns. The fixed subset would cost {fixed_cost:g}."
                return Verdict(rule, True, reason)
        return self._keep_fixed(fixed, "Stopping early did not match all columns at a lower cost.")

    def curve(self) -> dict[str, Any]:
        """The classifier's ``curve_``."""
        by_cost = {each.cost: each for each in self._curve}
        results = [*self.fixed, *(by_cost[cost] for cost in sorted(by_cost))]
        fields = ("cost", "log_loss", "auc", "recall")
        return {
            "kind": np.repeat(["fixed", "adaptive"], [len(self.fixed), len(by_cost)]),
            **{field: np.array([getattr(each, field) for each in results]) for field in fields},
        }

    @cached_property
    def _learner(self) -> RuleLearner:
        return RuleLearner(self._rows)

    def _keep_fixed(self, stage: int, reason: str) -> Verdict:
        return Verdict(Rule.fixed(stage, self._rows), False, reason)

    def _objection(self, adaptive: Result, rule: Rule, fixed: Result, most: float = np.inf) -> str:
        """Why the fixed subset should stay, or nothing. ``most`` limits the gain that counts.

        ``rule``, which is learned from all the rows, must be better too. Where many rows tie, it
        may not be able to spend the budget as the folds' rules did.
        """
        final = Result(self._rows, rule.stops(self._rows.states))
        is_better = self._is_clearly_better(adaptive, fixed, most)
        if not (is_better and np.ptp(final.stops) and self._is_clearly_better(final, fixed)):
            return "Stopping early was not clearly better at the same mean cost."
        if score := self._lagging_score(adaptive, fixed):
            return f"Stopping early lowered the log loss, but also the {score}."
        return ""

    def _is_clearly_better(self, new: Result, old: Result, most_gain: float = np.inf) -> bool:
        gain, error = self._mean_and_error(old.losses - new.losses, self._rows.weights)
        return min(gain, most_gain) > CLEAR_LEAD * error

    def _matches(self, result: Result, goal: Result) -> bool:
        lag, error = self._mean_and_error(result.losses - goal.losses, self._rows.weights)
        is_close = lag <= max(MATCH_SHARE * goal.log_loss, MAX_LAG * error)
        return is_close and not self._lagging_score(result, goal, MATCH_SCORE)

    def _lagging_score(self, new: Result, old: Result, allowed: float = 0) -> str:
        """The name of a score in which ``new`` falls behind, if any. They show a rare class."""
        # Twice the lag, with DeLong's standard error of the lag itself.
        twice, error = self._mean_and_error(new.misrankings - old.misrankings, self._rows.weights)
        if twice / 2 > max(MAX_LAG * error, allowed):
            return "AUC"
        lag, error = self._mean_and_error(old.hits - new.hits, _balanced(self._rows))
        return "recall" if lag > max(MAX_LAG * error, allowed) else ""

    def _mean_and_error(self, differences: Floats, weights: Floats) -> tuple[float, float]:
        """With the cluster-robust standard error."""
        shares = weights / weights.sum()
        mean = float(shares @ differences)
        sums = np.bincount(self._blocks, shares * (differences - mean))
        if len(sums) < 2:
            return mean, np.inf
        return mean, float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)))


def _balanced(rows: OutOfFold) -> Floats:
    """Weights under which every class counts the same."""
    return np.asarray(rows.weights / np.bincount(rows.codes, rows.weights)[rows.codes])
