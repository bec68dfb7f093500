"""Paired comparisons of two lists of columns, by the objective's own model and the user's metric.

A list that these rows chose scores too well on them. So the columns are also ranked inside each
fold, on its training rows alone, and the top of that ranking is scored on the fold's test rows.
That *nested* score has no such optimism, and its gap to the usual one measures the optimism.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from featwalk._data.folds import Fold
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.extend._problem import Problem
from featwalk.extend._trial import Outcome, Steps, Trial
from featwalk.objectives._scorer import MIN_ROWS_FOR_METRIC
from featwalk.searches._guided.rank import Eliminate, Paths

STAGE = "review"
ROUGH_EFFORT = 0.3  # Of the fits that pick one of several lists to be scored in full.

Scores = list[Outcome]  # Of one list, or of each fold's own list, on each usable fold.


@dataclass(frozen=True)
class Gap:
    """How much more one list scores than another on the same rows. NaN if it is unknown."""

    mean: float = math.nan
    error: float = math.nan  # The standard error.
    freedom: float = math.inf  # Its degrees of freedom.

    def margin(self, confidence: float) -> float:
        """The distance from the mean to its one-sided confidence limit."""
        return float(stats.t.ppf(confidence, self.freedom)) * self.error

    def high(self, confidence: float) -> float:
        return self.mean + self.margin(confidence)

    def low(self, confidence: float) -> float:
        return self.mean - self.margin(confidence)

    def plus(self, amount: float) -> "Gap":
        return Gap(self.mean + amount, self.error, self.freedom)

    def with_error_from(self, least: float) -> "Gap":
        """An unknown error stays unknown."""
        return Gap(self.mean, float(np.maximum(self.error, least)), self.freedom)


class Evidence:
    """Asks for single fits, which the engine caches and journals, and which no limit bars."""

    def __init__(self, problem: Problem, folds: Sequence[Fold]) -> None:
        self.problem = problem
        self.priority = np.zeros(len(problem.candidates))  # The folds' consensus, once ranked.
        self._priority_in: dict[int, Floats] = {}
        target = problem.data.target
        self._folds = [
            number
            for number, fold in enumerate(folds)
            if len(fold.test) >= MIN_ROWS_FOR_METRIC and not target.is_constant(fold.test)
        ]
        tested = np.concatenate([np.empty(0, int), *(folds[each].test for each in self._folds)])
        distinct = np.unique(tested)
        # A row that is tested again, as in repeated folds, is no new evidence.
        self._repetition = math.sqrt(len(tested) / max(len(distinct), 1))
        # The rows outside the largest class, or all those of a target without classes.
        n_common = np.bincount(target.strata[distinct]).max(initial=0) * target.is_categorical
        self.n_telling_rows = max(len(distinct) - int(n_common), 1)
        self.score_range = problem.scale.perfect - problem.scale.null

    @property
    def has_rows(self) -> bool:
        """Whether any fold tests enough rows for a metric."""
        return bool(self._folds)

    def rank(self) -> Steps[None]:
        """Eliminate in each fold, with the guided search's trials, so that its fits are reused."""
        problem = self.problem
        plans = [Eliminate().own_rounds(problem), Eliminate().forest_rounds(problem)]
        for rounds in plans if problem.advising.ranker == "objective" else plans[1:]:
            rounds.folds.extend(fold for fold in self._folds if fold not in rounds.folds)
            paths = Paths(problem, rounds)
            for _ in rounds.sizes:
                if not (yield from paths.next_round(STAGE)):
                    break  # The model has no importances.
            else:
                break
        by_fold = dict(zip(rounds.folds, paths.priorities, strict=True))
        self._priority_in = {fold: by_fold[fold] for fold in self._folds}
        self.priority = paths.consensus()

    def favouring(self, *subsets: Mask) -> Floats:
        """The ranking, with these lists' columns before all others, and the first list's first."""
        lifts = [2**place * subset for place, subset in enumerate(reversed(subsets))]
        return np.asarray(self.priority + len(self.priority) * np.sum(lifts, axis=0))

    def ranked(self, units: Mask) -> Indices:
        """From the best down."""
        indices = np.flatnonzero(units)
        return indices[np.argsort(-self.priority[indices], kind="stable")]

    def scores(self, subset: Mask) -> Steps[Scores]:
        (scores,) = yield from self.scores_of_each([subset])
        return scores

    def scores_of_each(self, subsets: list[Mask], effort: float = 1.0) -> Steps[list[Scores]]:
        outcomes = yield [_trial(each, fold, effort) for each in subsets for fold in self._folds]
        n_folds = len(self._folds)
        return [outcomes[n * n_folds : (n + 1) * n_folds] for n in range(len(subsets))]

    def nested_scores(self, size: int) -> Steps[Scores]:
        """Of each fold's own best columns."""
        return (
            yield [
                _trial(self.problem.top(priority, size), fold, 1.0)
                for fold, priority in self._priority_in.items()
            ]
        )

    def optimism(self, size: int) -> Steps[float]:
        """How much the best columns of this size gain from having been chosen on the test rows."""
        chosen = yield from self.scores(self.problem.top(self.priority, size))
        nested = yield from self.nested_scores(size)
        return float(np.maximum(self.gap(chosen, nested).mean, 0))

    def most_promising(self, subsets: list[Mask]) -> Steps[Mask]:
        """The list of the best rough score."""
        if len(subsets) == 1:
            return subsets[0]
        scores = yield from self.scores_of_each(subsets, ROUGH_EFFORT)
        return subsets[int(self.problem.loss([mean_score(each) for each in scores]).argmin())]

    def association(self, unit: int) -> Steps[float]:
        """How well a forest on this unit alone predicts held-out rows, as a z-score."""
        alone = np.arange(len(self.priority)) == unit
        outcomes = yield [
            Trial(alone, STAGE, ROUGH_EFFORT, fold=fold, with_importances=True, model="forest")
            for fold in self._folds
        ]
        return sum(outcome.agreement for outcome in outcomes) / math.sqrt(len(outcomes))

    def error_of(self, scores: Scores) -> float:
        """The standard error of one list's own score, or NaN."""
        parts = np.concatenate([outcome.parts for outcome in scores])
        parts = parts[np.isfinite(parts)]
        return self._repetition * float(stats.sem(parts)) if len(parts) > 1 else math.nan

    def gap(self, first: Scores, second: Scores) -> Gap:
        """The first's score less the second's.

        Parts of the folds give a steady standard error, but only the folds' own spread shows what
        their training rows add. The larger of the two counts.
        """
        pairs = list(zip(first, second, strict=True))
        by_fold = np.array([one.score - other.score for one, other in pairs])
        if not len(pairs) or not np.isfinite(by_fold).all():
            return Gap()
        by_part = np.concatenate([one.parts - other.parts for one, other in pairs])
        by_part = by_part[np.isfinite(by_part)]
        samples = [each for each in (by_fold, by_part) if len(each) > 1]
        if not samples:
            return Gap(float(by_fold.mean()))
        error = self._repetition * max(float(stats.sem(each)) for each in samples)
        return Gap(float(by_fold.mean()), error, max(map(len, samples)) - 1)


def mean_score(scores: Scores) -> float:
    return float(np.mean([outcome.score for outcome in scores])) if scores else math.nan


def without(subset: Mask, unit: int) -> Mask:
    return np.asarray(subset & (np.arange(len(subset)) != unit))


def _trial(subset: Mask, fold: int, effort: float) -> Trial:
    return Trial(subset, STAGE, effort, with_parts=True, fold=fold)
