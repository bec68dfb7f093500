"""Score a fold's selection, the baselines and the evidence's refits on the fold's test rows.

The fits are independent tasks, in two batches. The caller decides where they run.
"""

from collections.abc import Callable, Sequence
from operator import methodcaller
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.assessment._budgets import by_relevance, subsets_within
from featwalk.assessment._familiar_metrics import familiar_scores
from featwalk.assessment._measurements import (
    ALL_COLUMNS,
    INCLUDED,
    NO_COLUMNS,
    RANKING,
    SELECTION,
    TESTED_ROWS,
    USERS_METRIC,
    Measurements,
    predictions_key,
    score_key,
    size_key,
)
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._refits import Refit, Refits, refits_in_fold

# A call of one of `FoldJudge`'s methods. It holds no data, and so is cheap to send to a cluster.
Task = Callable[["FoldJudge"], Any]
# Returns the tasks' results, in order.
RunTasks = Callable[[Sequence[Task]], list[Any]]

# Scoring changes the filters of ``warnings``, which all threads share.
_scoring = Lock()


class Judged(NamedTuple):
    """How the judge did with one subset."""

    by_metric: dict[str, Floats]
    variant: int
    rows: Indices
    predictions: Floats  # (row, output)


class FoldJudge:
    """The judge's fits in one fold."""

    def __init__(self, whole: NestedCV, number: int) -> None:
        self.whole = whole
        self.nested = whole.for_fold(number)  # It differs if the columns are constructed.
        self.fold = whole.outer.folds[number]
        self._number = number
        self._part = whole.outer.parts(whole.data, number)

    def judge(self, subset: Mask, may_fail: bool) -> Judged | None:
        """Fit and score. A model may well refuse the columns that the selection dropped."""
        judge = self.nested.judge
        try:
            holdout = judge.predict(subset, self.fold)
        except Exception:
            if not may_fail:
                raise
            return None
        with _scoring:
            by_metric = familiar_scores(self.nested.data, holdout, self._part)
            try:
                by_metric[USERS_METRIC] = judge.scores(holdout, self._part)
            except Exception:  # A scorer that looks inside the model cannot score the null model.
                if not may_fail:
                    raise
        return Judged(by_metric, holdout.variant, holdout.predictions.rows, holdout.values)

    def ranked_subsets(self, support: Mask, budgets: list[int]) -> dict[str, Mask]:
        """The ranking's top, and the selection cut or filled to each budget, by training rows."""
        nested = self.nested
        ranked = by_relevance(nested, nested.data.take(self.fold.train))
        by_budget = subsets_within(budgets, nested, support, ranked, self._number)
        top = np.isin(np.arange(len(support)), ranked[: support.sum()])
        return {RANKING: top} | {size_key(budget): each for budget, each in by_budget.items()}

    def refit(self, refits: list[Refit], variant: int, paired_size: int) -> Measurements:
        return {
            refit.key: self.whole.judge.quick_scores(
                refit.subset,
                self.fold,
                self._part,
                variant=variant,
                effort=refit.effort,
                paired_size=paired_size,
            )
            for refit in refits
        }


def judge_selection(
    judge: FoldJudge, support: Mask, refits: Refits | None, run: RunTasks
) -> Measurements:
    """Measure ``support``, which the fold chose. Subsets that are equal are fitted once."""
    subsets = _fixed_subsets(judge.nested, support)
    judging = _judging_tasks(subsets, support, known={})
    ranking = methodcaller("ranked_subsets", support, refits.budgets if refits else [])
    *results, ranked_subsets = run([*judging.values(), ranking])
    judged = dict(zip(judging, results, strict=True))
    selection = judged[support.tobytes()]

    subsets |= ranked_subsets
    judging = _judging_tasks(subsets, support, known=judged)
    refitting = _refitting_tasks(judge, refits, selection.variant) if refits else []
    results = run([*judging.values(), *refitting])
    judged |= dict(zip(judging, results[: len(judging)], strict=True))

    measurements = {TESTED_ROWS: selection.rows.astype(float)}
    for name, subset in subsets.items():
        if (result := judged[subset.tobytes()]) is not None:
            measurements |= _measurements_of(name, result)
    for of_refits in results[len(judging) :]:
        measurements |= of_refits
    return measurements


def _fixed_subsets(nested: NestedCV, support: Mask) -> dict[str, Mask]:
    """The selection, and the baselines that need no ranking."""
    subsets = {
        SELECTION: support,
        ALL_COLUMNS: nested.usable,
        NO_COLUMNS: np.zeros(len(support), bool),
    }
    if nested.included.any():
        subsets[INCLUDED] = nested.included
    return subsets


def _judging_tasks(
    subsets: dict[str, Mask], support: Mask, known: dict[bytes, Any]
) -> dict[bytes, Task]:
    """A task for each distinct subset that is not known yet, by the bytes of its mask."""
    return {
        subset.tobytes(): methodcaller("judge", subset, not np.array_equal(subset, support))
        for subset in subsets.values()
        if subset.tobytes() not in known
    }


def _refitting_tasks(judge: FoldJudge, wanted: Refits, variant: int) -> list[Task]:
    """Refits of low effort are put together, so that a task is about one standard fit."""
    refits = refits_in_fold(wanted, len(judge.whole.usable), len(judge.fold.train))
    per_task = round(1 / refits[0].effort) if judge.whole.judge.scorer.is_noisy else 1
    return [
        methodcaller("refit", refits[start : start + per_task], variant, len(wanted.kept))
        for start in range(0, len(refits), per_task)
    ]


def _measurements_of(name: str, judged: Judged) -> Measurements:
    measurements = {score_key(name, metric): each for metric, each in judged.by_metric.items()}
    if name in (SELECTION, ALL_COLUMNS):
        measurements[predictions_key(name)] = judged.predictions.ravel()
    return measurements
