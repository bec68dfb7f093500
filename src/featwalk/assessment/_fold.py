"""One outer fold: select on its training set, then score subsets on its test set."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from operator import methodcaller
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from featwalk._engine.engine import Progress
from featwalk._engine.workers import Workers
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import FeatwalkWarning, collecting_warnings, issue
from featwalk.assessment._budgets import Shortlister
from featwalk.assessment._evaluation_model import EvaluationModel, Holdout, familiar_scores
from featwalk.assessment._evidence import EvidenceRequest, refit_effort
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    LAST_VALUE,
    NO_COLUMNS,
    RANKING,
    RAW,
    SELECTION,
    USERS_METRIC,
    Change,
    FoldResult,
    FoldSelection,
    stated_lists,
)
from featwalk.assessment._nested_cv import NestedCV, select
from featwalk.assessment._result import Subset

# A call of one of `FoldRun`'s methods. It holds no data, and so is cheap to send to a cluster.
Task = Callable[["FoldRun"], Any]
# Returns the tasks' results, in order.
RunTasks = Callable[[Sequence[Task]], list[Any]]

# Codes of warnings that a fold's share of the rows may draw though the whole table does not.
ABOUT_THE_ROWS = (
    *("rare_classes", "copies", "wild_value", "extreme_weights", "possible_groups"),
    *("selection_replaced", "behind_constant", "tolerance_few_rows", "tolerance_not_met"),
    *("tolerance_too_wide", "drift_barred", "drift_few_rows", "group_barred"),
)
# A selector's fit draws these from a quick look. An assessment finds out for itself.
ABOUT_THE_RESULT = ("no_signal", "leak", "dominant", "no_new_features")

# Scoring changes the filters of ``warnings``, which all threads share.
_scoring = Lock()


class FoldJob(NamedTuple):
    number: int
    request: EvidenceRequest | None  # None in a comparison, which scores each fold's own selection.
    selection: FoldSelection | None = None  # If a checkpoint holds it already.


def run_fold(nested: NestedCV, job: FoldJob, progress: Progress | None = None) -> FoldResult:
    """Do all of a fold's work in this process."""
    with catching_warnings(in_a_fold=True) as caught, Workers(nested.n_threads) as workers:
        fold = FoldRun(nested, job.number, progress)
        local = "threads" if nested.model.releases_gil else None

        def run(tasks: Sequence[Task]) -> list[Any]:
            results = dict(workers.map(lambda _, task: task(fold), None, tasks, local))
            return [results[place] for place in range(len(tasks))]

        # A stored selection is among the whole table's columns, and not the fold's own.
        stored = job.selection if nested.folds_share_columns else None
        result = fold.evaluate(stored or fold.select(progress), job.request, run)
    return replace(result, warnings=caught)


class _SubsetResult(NamedTuple):
    scores: dict[str, Floats]  # By metric.
    variant: int
    rows: Indices
    predictions: Floats  # (row, output)


class FoldRun:
    """The work of one fold. Its fits are independent tasks; the caller decides where they run."""

    def __init__(self, nested: NestedCV, number: int, progress: Progress | None = None) -> None:
        self._number = number
        self._split = nested.outer.folds[number]
        self._part = nested.outer.parts(nested.data, number)
        self._nested = nested.for_fold(number, progress)
        # If the columns are constructed, the final selection is among those made from all rows.
        self._final = nested

    def select(self, progress: Progress | None = None) -> FoldSelection:
        nested = self._nested
        train = nested.data.take(self._split.train)
        started = time.perf_counter()
        selection = nested.made_selection or select(
            nested.selector,
            train,
            left_out=nested.left_out,
            progress=progress,
            with_last_check=not nested.is_comparison,
            is_in_fold=True,
        )
        seconds = time.perf_counter() - started
        search = selection.search if nested.is_comparison else None
        best_so_far = search.history.best_so_far() if search else None
        is_cut_short = selection.ran_out_of_time or bool(
            nested.constructed and nested.constructed.is_unfinished
        )
        return FoldSelection(selection.support, seconds, is_cut_short, best_so_far)

    def evaluate(
        self, selection: FoldSelection, request: EvidenceRequest | None, run: RunTasks
    ) -> FoldResult:
        """Score the fold's selection, the baselines and the refits, in batches of tasks."""
        nested, support = self._nested, selection.support
        subsets: dict[Subset, Mask] = {
            ALL_COLUMNS: nested.usable,
            NO_COLUMNS: np.zeros(len(support), bool),
        }
        subsets.update(stated_lists(nested).items())
        subsets |= run([methodcaller("shortlists", support, request)])[0]
        # Equal subsets are fitted once, and the selection's failure is raised.
        own_key = subsets[SELECTION].tobytes()
        distinct = {each.tobytes(): each for each in (subsets[SELECTION], *subsets.values())}
        tasks: list[Task] = [
            methodcaller("score_subset", each, key != own_key) for key, each in distinct.items()
        ]
        others: dict[Subset, Task] = {}  # The baselines that are no subset of these columns.
        if nested.constructed:
            others[RAW] = FoldRun.score_raw
        if nested.last_value:
            others[LAST_VALUE] = FoldRun.score_last_value
        # The refits need the selection's variant, so one other fit keeps it company.
        results = run(tasks[:2])
        own = results[0]
        results += run([*tasks[2:], *others.values(), *self._refit_tasks(request, own.variant)])
        by_key = dict(zip([*distinct, *others], results, strict=False))
        refits = results[len(by_key) :]
        keys = {name: each.tobytes() for name, each in subsets.items()} | {
            name: name for name in others
        }
        scored = {name: by_key[key] for name, key in keys.items() if by_key[key]}
        return FoldResult(
            selection=self._among_final_columns(selection),
            rows=own.rows,
            predictions={
                name: scored[name].predictions
                for name in (SELECTION, ALL_COLUMNS, RAW)
                if name in scored
            },
            scores={name: each.scores for name, each in scored.items()},
            refit_scores={change: values for each in refits for change, values in each.items()},
        )

    def score_subset(self, subset: Mask, may_fail: bool) -> _SubsetResult | None:
        """Fit and score. A model may well refuse the columns that the selection dropped."""
        model = self._nested.model
        with suppress(Exception) if may_fail else nullcontext():
            return self._scored(model, self._predict(model, subset), may_fail)
        return None

    def score_raw(self) -> _SubsetResult | None:
        """None if the model cannot take the raw table without the pipeline's steps."""
        with suppress(Exception):
            model, columns = self._nested.raw()
            return self._scored(model, self._predict(model, columns), may_fail=True)
        return None

    def score_last_value(self) -> _SubsetResult | None:
        """On the rows that the model is tested on, which may be a sample."""
        model, last_value = self._nested.model, self._nested.last_value
        assert last_value is not None
        tested = model.predict(np.zeros(len(self._nested.usable), bool), self._split).predictions
        predictions = last_value.predictions(tested)
        if not len(predictions.rows):
            return None
        result = self._scored(model, Holdout(predictions, 0, predictions.values()), may_fail=True)
        # A part that holds only first rows gets the mean, so that the parts can still be paired.
        has_rows = np.isin(np.unique(self._part[tested.rows]), self._part[predictions.rows])
        for metric, values in result.scores.items():
            result.scores[metric] = np.full(len(has_rows), values.mean())
            result.scores[metric][has_rows] = values
        return result

    def _predict(self, model: EvaluationModel, subset: Mask) -> Holdout:
        is_test_set = self._nested.outer.is_test_set
        return (model.testing_every_row() if is_test_set else model).predict(subset, self._split)

    def _scored(self, model: EvaluationModel, holdout: Holdout, may_fail: bool) -> _SubsetResult:
        with _scoring:
            scores = familiar_scores(model.data, holdout, self._part)
            # A scorer that looks inside the model cannot score the null model.
            with suppress(Exception) if may_fail else nullcontext():
                scores[USERS_METRIC] = model.scores(holdout, self._part)
        return _SubsetResult(scores, holdout.variant, holdout.predictions.rows, holdout.values)

    def shortlists(self, support: Mask, request: EvidenceRequest | None) -> dict[Subset, Mask]:
        """The selection within the final one's budget and each other, and the ranking baseline."""
        nested = self._nested
        size = request.budget.size if request else int(support.sum())
        shortlister = Shortlister(nested, support, self._number, size)
        if nested.made_selection:
            support = self._like_final_search(support)
        elif request:
            support = nested.current if request.is_current else shortlister.within(request.budget)
        ranking = np.isin(np.arange(len(support)), shortlister.by_relevance[: support.sum()])
        subsets: dict[Subset, Mask] = {SELECTION: support, RANKING: ranking}
        for budget in reversed(request.budgets if request else ()):
            subsets[budget.size] = support if budget.size == size else shortlister.within(budget)
        return subsets

    def _like_final_search(self, support: Mask) -> Mask:
        """A search's list is not cut or filled, which might break its limit on the cost.

        But if the final search adds nothing, it must not get the credit for this fold's features.
        """
        own, final = self._nested.constructed, self._final.constructed
        if not (own and final) or own is final or final.steps[-1].features_:
            return support
        is_given = np.isin(own.table.column_names(), final.table.column_names())
        if final.steps[-1].support_[self._final.usable].all():
            return is_given & self._nested.usable
        inputs = np.isin(own.table.column_names(), own.steps[-1]._features.needed)
        return inputs & self._nested.usable

    def score_refits(
        self, kept: Sequence[int], changes: list[Change], variant: int, effort: float
    ) -> dict[Change, Floats]:
        """Score the final selection, ``kept``, with each of the changes."""
        model = self._final_model
        scores = {}
        for change in changes:
            subset = np.zeros(model.data.table.n_columns, bool)
            subset[[*kept, *change.added]] = True
            subset[list(change.removed)] = False
            scores[change] = model.evidence_scores(
                subset,
                self._split,
                self._part,
                variant=variant,
                effort=effort,
                paired_size=len(kept) or None,
            )
        return scores

    def _refit_tasks(self, request: EvidenceRequest | None, variant: int) -> Iterator[Task]:
        """Refits of low effort are put together, so that a task is about one standard fit."""
        if request is None or not request.changes:
            return
        model = self._final_model
        for _, group in groupby(request.changes, lambda change: change.is_quick):
            changes = list(group)
            effort = refit_effort(changes, len(self._split.train), model.needs_many_trees)
            per_task = round(1 / effort) if model.is_noisy else 1
            for start in range(0, len(changes), per_task):
                some = changes[start : start + per_task]
                yield methodcaller("score_refits", request.kept, some, variant, effort)

    @cached_property
    def _final_model(self) -> EvaluationModel:
        return self._final.model_for_evidence(self._number)

    def _among_final_columns(self, selection: FoldSelection) -> FoldSelection:
        """Match the fold's constructed columns with the whole table's."""
        if self._nested is self._final or not (
            self._nested.constructed and self._final.constructed
        ):
            return selection
        own = self._nested.constructed.forms()[selection.support]
        final = self._final.constructed.forms()
        others = tuple(own[~np.isin(own, final)].tolist())
        return replace(selection, support=np.isin(final, own), other_features=others)


@contextmanager
def catching_warnings(in_a_fold: bool = False) -> Iterator[list[Warning]]:
    """Hold back the block's warnings, so that the user sees each once and not once for each fold.

    The list that it gives is filled when the block ends.
    """
    held: list[Warning] = []
    with warnings.catch_warnings(record=True) as caught, collecting_warnings() as warned:
        warnings.simplefilter("always")
        yield held
    drawn = [*warned, *(each.message for each in caught if isinstance(each.message, Warning))]
    held += without_codes(drawn, ABOUT_THE_RESULT + (ABOUT_THE_ROWS if in_a_fold else ()))


def without_codes(drawn: Sequence[Warning], codes: tuple[str, ...]) -> list[Warning]:
    return [each for each in drawn if getattr(each, "code", None) not in codes]


def distinct(caught: list[Warning]) -> list[Warning]:
    """The first of each text. Of our warnings, whose figures differ by fold, one for a code."""
    first: dict[str, Warning] = {}
    for warning in caught:
        is_by_code = isinstance(warning, FeatwalkWarning) and warning.code != "reading"
        first.setdefault(getattr(warning, "code", "") if is_by_code else str(warning), warning)
    return list(first.values())


def warn_once(caught: list[Warning], stacklevel: int = 2) -> None:
    for warning in distinct(caught):
        issue(warning, stacklevel + 1)
