"""One outer fold: select on its training rows, and score subsets on its test rows."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from featwalk._engine.engine import Progress
from featwalk._engine.workers import Workers
from featwalk.assessment._caught_warnings import Caught, catching_warnings
from featwalk.assessment._judging import FoldJudge, RunTasks, Task, judge_selection
from featwalk.assessment._measurements import (
    BEST_SO_FAR,
    SECONDS,
    SUPPORT,
    UNFINISHED,
    Measurements,
)
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._refits import Refits
from featwalk.assessment._selection import select


class FoldJob(NamedTuple):
    number: int
    refits: Refits | None  # None without the evidence.
    known: Measurements | None = None  # Holds the fold's selection, if that is made already.


class FoldOutput(NamedTuple):
    measurements: Measurements
    caught: Caught  # The warnings that were drawn on the way.


def run_fold(nested: NestedCV, job: FoldJob, progress: Progress | None = None) -> FoldOutput:
    """Do all of it in this process."""
    with catching_warnings(in_a_fold=True) as caught, Workers(nested.n_threads) as workers:
        judge = FoldJudge(nested, job.number)
        local = "threads" if nested.judge.scorer.releases_gil else None

        def run(tasks: Sequence[Task]) -> list[Any]:
            results = dict(workers.map(lambda _, task: task(judge), None, tasks, local))
            return [results[place] for place in range(len(tasks))]

        selected = job.known
        if selected is None or nested.construction is not None:
            selected = select_in_fold(judge.nested, job.number, progress)
        measurements = measure_selection(judge, selected, job.refits, run)
    return FoldOutput(measurements, caught)


def select_in_fold(nested: NestedCV, number: int, progress: Progress | None = None) -> Measurements:
    """Select on the fold's training rows."""
    train = nested.data.take(nested.outer.folds[number].train)
    started = time.perf_counter()
    selection = select(
        nested.selector,
        train,
        left_out=nested.left_out,
        progress=progress,
        with_last_check=not nested.is_comparison,
    )
    measurements = {
        SUPPORT: np.flatnonzero(selection.support).astype(float),
        SECONDS: np.array([time.perf_counter() - started]),
    }
    if nested.is_comparison and selection.search:
        measurements[BEST_SO_FAR] = selection.search.history.best_so_far()
    if selection.ran_out_of_time:
        measurements[UNFINISHED] = np.ones(1)
    return measurements


def measure_selection(
    judge: FoldJudge, selected: Measurements, refits: Refits | None, run: RunTasks
) -> Measurements:
    """All the fold's measurements, given those of `select_in_fold`."""
    table = judge.nested.data.table
    support = np.isin(np.arange(table.n_columns), selected[SUPPORT])
    kept = (SUPPORT, SECONDS, BEST_SO_FAR, UNFINISHED)  # An earlier run's entry holds more.
    measurements = {key: selected[key] for key in kept if key in selected}
    if judge.whole.construction is not None:
        # Constructed columns are matched with the whole table's by name.
        is_chosen = np.isin(judge.whole.data.table.column_names(), table.column_names()[support])
        measurements[SUPPORT] = np.flatnonzero(is_chosen).astype(float)
    return measurements | judge_selection(judge, support, refits, run)
