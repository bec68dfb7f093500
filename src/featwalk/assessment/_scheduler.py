"""Decide where the outer folds run: in threads, in processes or on a cluster.

A fold is one task, unless a cluster has more workers than there are folds. Then each fold is
*spread*: a thread of this process drives it, and each of its fits is a task. No fold then waits
for another, and none waits for the selection on all the rows until it needs the refits.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from featwalk._engine.engine import Progress
from featwalk._engine.executors import as_finished
from featwalk._engine.workers import Workers
from featwalk._utils.checks import collecting_warnings
from featwalk._utils.threads import one_thread
from featwalk.assessment._checkpoint import Checkpoint
from featwalk.assessment._evidence import EvidenceRequest
from featwalk.assessment._fold import (
    ABOUT_THE_ROWS,
    FoldJob,
    FoldRun,
    Task,
    catching_warnings,
    run_fold,
    warn_once,
    without_codes,
)
from featwalk.assessment._fold_results import FoldResult, FoldResults, FoldSelection
from featwalk.assessment._nested_cv import NestedCV, settings_of
from featwalk.extend._trial import Status

# A search that is driven from here takes this process's time, and every worker gets a copy of its
# rows. Beyond these limits, the selection of a spread fold is one task.
MAX_DRIVEN_FOLDS = 10
MAX_DRIVEN_CELLS = 100_000_000  # Of the table, times the folds.


class FoldScheduler(ExitStack):
    """Runs each fold that the checkpoint does not hold yet. Closing it ends the work that is left.

    Spread folds go on in the background between the calls. Others run in `results`.
    """

    def __init__(
        self,
        nested: NestedCV,
        n_jobs: Any,
        checkpoint: Checkpoint | None = None,
        progress: Progress | None = None,
    ) -> None:
        super().__init__()
        self._workers = workers = self.enter_context(Workers(n_jobs))
        if workers.on_cluster:
            nested = nested.without_checkpoints()
        self._nested = nested
        self._checkpoint = checkpoint or Checkpoint(nested, journal=None)
        self._progress = progress
        self._folds = range(len(nested.outer.folds))
        self._done: dict[int, FoldResult] = {}
        self._jobs: list[FoldJob] = []
        self._finishing: Iterator[tuple[int, FoldResult]] = iter(())  # By place among the jobs.
        self._selecting: dict[int, Future[tuple[FoldSelection, list[Warning]]]] = {}
        has_spare_workers = workers.count_on_cluster() > len(self._folds)
        self._is_spread = has_spare_workers and nested.folds_share_columns
        if self._is_spread:
            self._start_selections()

    def start(self, request: EvidenceRequest | None = None) -> None:
        """Say what the evidence asks of each fold, once the selection on all the rows is known."""
        for fold in self._folds:
            if stored := self._checkpoint.result(fold, request):
                self._done[fold] = stored
            else:
                self._jobs.append(FoldJob(fold, request, self._checkpoint.selection(fold)))
        self._report()
        workers, nested, jobs = self._workers, self._nested, self._jobs
        # A selector that spreads its own work does so in threads, which share the data.
        needs_no_processes = settings_of(nested.selector).is_parallel or workers.n_jobs == 1
        needs_no_processes |= nested.outer.is_test_set
        if self._is_spread:
            threads = [self._start_thread(partial(self._evaluate, job)) for job in jobs]
            self._finishing = as_finished(threads)
        elif needs_no_processes and not workers.on_cluster:
            threaded = replace(nested, n_threads=workers.n_jobs)
            self._finishing = workers.map(partial(run_fold, progress=self._report), threaded, jobs)
        else:
            self._finishing = workers.map(run_fold, nested, jobs, "processes")

    def results(self) -> FoldResults:
        """Wait for the folds, and pass on their warnings."""
        for place, result in self._finishing:
            job = self._jobs[place]
            self._done[job.number] = result
            self._checkpoint.write(job, result)
            self._report()
        folds = [self._done[fold] for fold in self._folds]
        warn_once([warning for fold in folds for warning in fold.warnings])
        return FoldResults(self._nested, folds)

    def _report(self, within_fold: Status | None = None, n_evals: int = 0) -> None:
        if self._progress:
            n_done = len(self._done) + (within_fold.done if within_fold else 0)
            self._progress(Status("assessing", n_done / len(self._folds)), n_evals)

    def _start_selections(self) -> None:
        """Put the spare workers on the folds' selections, which do not depend on the evidence."""
        # Now, since a later thread might pickle it while the caller fills its caches.
        self._workers.send_to_cluster(self._nested)
        # Set once for all, or the searches would undo each other's limits as they end.
        self.enter_context(one_thread())
        self._start_thread = self.enter_context(self._workers.sharing_the_cluster())
        for fold in self._folds:
            if self._checkpoint.selection(fold) is None:
                self._selecting[fold] = self._start_thread(partial(self._select, fold))

    def _select(self, fold: int) -> tuple[FoldSelection, list[Warning]]:
        """Drive the search from this thread, if that pays. Otherwise it is one task."""
        nested, n_folds = self._nested, len(self._folds)
        n_cells = n_folds * nested.data.n_rows * nested.data.table.n_columns
        is_affordable = n_folds <= MAX_DRIVEN_FOLDS and n_cells <= MAX_DRIVEN_CELLS
        # A comparison times its searches, so each needs a worker to itself.
        pays = settings_of(nested.selector).gains_from_cluster and not nested.is_comparison
        if not (is_affordable and pays):
            (selection,), caught = self._on_cluster(fold, [FoldRun.select])
            return selection, caught
        with collecting_warnings() as warned:
            selection = FoldRun(nested, fold).select()
        return selection, without_codes(warned, ABOUT_THE_ROWS)

    def _evaluate(self, job: FoldJob) -> FoldResult:
        """Wait for the fold's selection, and then send the evaluation model's fits out."""
        caught: list[Warning] = []
        selection = job.selection
        if selection is None:
            selection, caught = self._selecting[job.number].result()

        def run(tasks: Sequence[Task]) -> list[Any]:
            results, drawn = self._on_cluster(job.number, tasks)
            caught.extend(drawn)
            return results

        result = FoldRun(self._nested, job.number).evaluate(selection, job.request, run)
        return replace(result, warnings=caught)

    def _on_cluster(self, fold: int, tasks: Sequence[Task]) -> tuple[list[Any], list[Warning]]:
        """The results in order, and the warnings that they drew."""
        finished = dict(
            self._workers.map(_run_task, self._nested, [(fold, task) for task in tasks])
        )
        in_order = [finished[place] for place in range(len(tasks))]
        return [result for result, _ in in_order], [w for _, drawn in in_order for w in drawn]


def _run_task(nested: NestedCV, fold_and_task: tuple[int, Task]) -> tuple[Any, list[Warning]]:
    fold, task = fold_and_task
    with catching_warnings(in_a_fold=True) as caught:
        result = task(FoldRun(nested, fold))
    return result, caught
