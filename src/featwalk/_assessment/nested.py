"""Rerun the selection inside each outer fold, and judge it on the rows that it never saw."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from featwalk._assessment.estimates import Estimate
from featwalk._assessment.figures import figures
from featwalk._assessment.holdout import HoldoutEvaluator
from featwalk._assessment.outer import OuterFolds
from featwalk._assessment.selection import (
    Caught,
    catching_warnings,
    is_ours,
    is_unfinished,
    select,
    warn_once,
)
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.protocols import ScoringConfig
from featwalk._core.trial import ImportanceRequest, Status
from featwalk._engine.engine import Progress
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._engine.workers import Workers
from featwalk._models.forest.model import STANDARD_TREES
from featwalk._stats.likeness import relevances
from featwalk.objectives._advisor import Advisors, ModelAdvisor

RIVALS = ("selection", "all", "ranking", "none")
REFIT_ROW_TREES, REFIT_TREES = 2_000_000, (600, 1500)  # In each fold.

# By "rival:figure", "removed:column" and so on. All are arrays of floats, which a journal can keep.
Measured = dict[str, Floats]


class Refits(NamedTuple):
    """What the evidence asks of each fold."""

    removals: list[int]
    swaps: list[tuple[int, int]]  # A kept column, and one to put in its place.
    sizes: list[int]


@dataclass(frozen=True)
class Study:
    """All that a fold needs, so that it can run anywhere."""

    selector: Any
    outer: OuterFolds
    judge: HoldoutEvaluator
    advisor: ModelAdvisor
    left_out: Mask  # Kept from the selector.
    usable: Mask  # What "all columns" means.
    n_threads: int = 1
    refits: Refits | None = None

    @classmethod
    def of(
        cls, selector: Any, data: Dataset, objective: Any, scoring: Any, cv: Any, seed: int
    ) -> "Study":
        outer, nothing = OuterFolds.of(data, cv, seed), np.zeros(data.table.n_columns, bool)
        config = ScoringConfig(
            scoring, outer.folds, outer.is_ordered or data.groups is not None, seed
        )
        judge = HoldoutEvaluator.of(objective, data, config)
        advisor = Advisors(data, config, judge.scorer).forest
        return cls(selector, outer, judge, advisor, nothing, ~nothing)

    @property
    def data(self) -> Dataset:
        return self.judge.data

    def estimate(self, by_fold: list[Floats]) -> Estimate:
        return Estimate.of(by_fold, self.outer.reuse, self.outer.is_ordered)

    def by_importance(self, subset: Mask, fold: int | None) -> Indices:
        trial = ImportanceRequest(subset, effort=0.3, fold=fold)
        importances = self.advisor.score(trial, Deadline()).importances
        return np.flatnonzero(subset)[np.argsort(-importances, kind="stable")]


def run_folds(
    study: Study, n_jobs: Any, journal: Journal | None = None, progress: Progress | None = None
) -> list[Measured]:
    n_folds, asked = len(study.outer.folds), sha256(repr(study.refits).encode()).hexdigest()[:16]
    done: dict[int, Measured] = {}
    for fold in range(n_folds):
        if journal and (entry := journal.recall(f"fold {fold} {asked}")):
            done[fold] = {name: from_text(text) for name, text in entry.items()}
    waiting, caught = [fold for fold in range(n_folds) if fold not in done], []

    def report(status: Status, n_evals: int) -> None:
        if progress:
            progress(Status("assessing", (len(done) + status.done) / n_folds), n_evals)

    with Workers(n_jobs) as workers:
        # Our selectors spread their own work, in threads that share the data.
        is_local = not workers.on_cluster and (is_ours(study.selector) or workers.n_jobs == 1)
        study = replace(study, n_threads=workers.n_jobs if is_local else 1)
        run = partial(_run_fold, progress=report if is_local else None)
        report(Status("assessing", 0.0), 0)
        for place, result in workers.map(run, study, waiting, None if is_local else "processes"):
            measured, warned = result
            done[waiting[place]] = measured
            caught += warned
            if journal and "unfinished" not in measured:
                entry = {name: to_text(values) for name, values in measured.items()}
                journal.write(f"fold {waiting[place]} {asked}", entry)
    warn_once(caught)
    return [done[fold] for fold in range(n_folds)]


def _run_fold(study: Study, number: int, progress: Progress | None) -> tuple[Measured, Caught]:
    data, fold = study.data, study.outer.folds[number]
    with catching_warnings() as caught, Workers(study.n_threads) as workers:
        train, started = data.take(fold.train), time.perf_counter()
        support, fitted = select(study.selector, train, study.left_out, progress)
        seconds = time.perf_counter() - started
        relevance = np.where(study.usable, relevances(train), -np.inf)
        ranked = np.argsort(-relevance, kind="stable")[: study.usable.sum()]
        subsets = support, study.usable, _mask(ranked[: support.sum()], data), _mask([], data)
        part = study.outer.parts(data, number)

        def each_of(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
            where = "threads" if study.judge.scorer.releases_gil else None
            results = dict(workers.map(lambda _, item: function(item), None, items, where))
            return [results[place] for place in range(len(items))]

        def forecast_with(place: int) -> Any:
            try:
                return study.judge.predict(subsets[place], fold)
            except Exception:  # A model may well refuse the columns that the selection dropped.
                if place == 0:
                    raise

        measured = {
            "support": np.flatnonzero(support).astype(float),
            "seconds": np.array([seconds]),
        }
        forecasts = each_of(forecast_with, list(range(len(RIVALS))))
        for rival, forecast in zip(RIVALS, forecasts, strict=True):
            if forecast is not None:
                found = figures(data, forecast, fold, part, study.outer.is_ordered)
                found["score"] = _scores(study.judge, forecast, part, rival == RIVALS[0])
                measured |= {f"{rival}:{name}": values for name, values in found.items()}
        if study.refits:
            order = [*study.by_importance(support, number), *ranked[~support[ranked]]]
            wanted = _subsets_to_refit(study.refits, support, order, data)
            n_trees = _trees_per_refit(len(wanted), len(fold.train))
            # Every removal is compared with the whole, so that gets more trees.
            jobs = [
                (each, n_trees * (3 if name == "chosen" else 1) / STANDARD_TREES)
                for name, each in wanted.items()
            ]
            refit = partial(study.judge.quick_scores, fold, part, forecasts[0].variant)
            measured.update(zip(wanted, each_of(lambda job: refit(*job), jobs), strict=True))
    return measured | ({"unfinished": np.ones(1)} if is_unfinished(fitted) else {}), caught


def _trees_per_refit(n_refits: int, n_rows: int) -> int:
    """With few rows, trees are noisy but cheap."""
    in_all = np.clip(REFIT_ROW_TREES / n_rows, *REFIT_TREES)
    return int(np.clip(in_all / n_refits, 12, 100))


def _scores(judge: HoldoutEvaluator, forecast: Any, part: Indices, is_needed: bool) -> Floats:
    try:
        return judge.scores(forecast, part)
    except Exception:  # A scorer that looks inside the model cannot judge having none.
        if is_needed:
            raise
        return np.empty(0)


def _subsets_to_refit(
    refits: Refits, support: Mask, order: list[int], data: Dataset
) -> dict[str, Mask]:
    """A column is tested only in folds that chose it, so no test row had a say in the subset."""
    members = set(np.flatnonzero(support).tolist())
    wanted = {"chosen": members}
    wanted |= {f"removed:{old}": members - {old} for old in refits.removals if support[old]}
    for old, new in refits.swaps:
        if support[old]:
            wanted[f"swapped:{old}:{new}"] = members - {old} | {new}
    wanted |= {f"size:{size}": set(order[:size]) for size in refits.sizes}
    return {name: _mask(list(columns), data) for name, columns in wanted.items()}


def _mask(columns: Any, data: Dataset) -> Mask:
    return np.isin(np.arange(data.table.n_columns), columns)


def across(folds: list[Measured], name: str, less: str | None = None) -> list[Floats]:
    """One measure, or its lead over another, in the folds that have it."""
    having = [each for each in folds if all(len(each.get(key, ())) for key in (name, less or name))]
    return [each[name] - (each[less] if less else 0) for each in having]


def chosen_in(folds: list[Measured], data: Dataset) -> Mask:
    """(fold, column)"""
    return np.array([_mask(each["support"], data) for each in folds])
