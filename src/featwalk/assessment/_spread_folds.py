"""Spread each outer fold over several workers, on a cluster that has more workers than folds.

Each fold is driven by a thread of this process, which mostly waits for the cluster. So no fold
waits for another, and none waits for the selection on all the rows until it needs the refits.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from typing import Any

from featwalk._engine.executors import as_finished
from featwalk._engine.workers import Workers
from featwalk._utils.checks import collecting_doubts
from featwalk._utils.threads import one_thread
from featwalk.assessment._caught_warnings import Caught, about_the_table, catching_warnings
from featwalk.assessment._fold import FoldJob, FoldOutput, measure_selection, select_in_fold
from featwalk.assessment._judging import FoldJudge, Task
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._selection import settings_of

# A selection that is driven from here takes this process's time, and every worker gets a copy of
# its rows. Beyond these limits, a fold's selection is one task.
MAX_DRIVEN_FOLDS = 10
MAX_DRIVEN_CELLS = 100_000_000  # Of the table, times the folds.


class SpreadFolds(ExitStack):
    """The folds of one run. Closing it ends the work that is left."""

    def __init__(self, nested: NestedCV, workers: Workers) -> None:
        super().__init__()
        self._nested = nested
        self._workers = workers
        self._selections: dict[int, Future[FoldOutput]] = {}
        # Now, since a later thread might pickle it while the caller fills its caches.
        workers.send_to_cluster(nested)
        # Set once for all, or the searches would undo each other's limits as they end.
        self.enter_context(one_thread())
        self._start_thread = self.enter_context(workers.sharing_the_cluster())

    def select_ahead(self, folds: list[int]) -> None:
        nested = self._nested
        n_folds = len(nested.outer.folds)
        n_cells = n_folds * nested.data.n_rows * nested.data.table.n_columns
        is_affordable = n_folds <= MAX_DRIVEN_FOLDS and n_cells <= MAX_DRIVEN_CELLS
        is_driven = is_affordable and settings_of(nested.selector).gains_from_cluster
        select = self._drive_selection if is_driven else self._select_in_one_task
        for fold in folds:
            self._selections[fold] = self._start_thread(partial(select, fold))

    def run(self, jobs: list[FoldJob]) -> Iterator[tuple[int, FoldOutput]]:
        """Start the jobs. Each one's place and output then come as if it had been run whole."""
        return as_finished([self._start_thread(partial(self._measure, job)) for job in jobs])

    def _measure(self, job: FoldJob) -> FoldOutput:
        """Wait for the fold's selection, and then send the judge's fits to the cluster."""
        if job.known is not None:
            selected = FoldOutput(job.known, [])
        elif job.number in self._selections:
            selected = self._selections[job.number].result()
        else:
            selected = self._select_in_one_task(job.number)
        caught = list(selected.caught)

        def run(tasks: Sequence[Task]) -> list[Any]:
            numbered = [(job.number, task) for task in tasks]
            outputs = dict(self._workers.map(_judge_on_worker, self._nested, numbered))
            in_order = [outputs[place] for place in range(len(tasks))]
            caught.extend(warning for _, of_task in in_order for warning in of_task)
            return [result for result, _ in in_order]

        judge = FoldJudge(self._nested, job.number)
        return FoldOutput(measure_selection(judge, selected.measurements, job.refits, run), caught)

    def _drive_selection(self, fold: int) -> FoldOutput:
        """Run the search in this thread. Its batches go to the cluster."""
        with collecting_doubts() as doubts:
            measurements = select_in_fold(self._nested, fold)
        return FoldOutput(measurements, about_the_table(doubts))

    def _select_in_one_task(self, fold: int) -> FoldOutput:
        output: FoldOutput = dict(self._workers.map(_select_on_worker, self._nested, [fold]))[0]
        return output


def _select_on_worker(nested: NestedCV, fold: int) -> FoldOutput:
    with catching_warnings(in_a_fold=True) as caught:
        measurements = select_in_fold(nested, fold)
    return FoldOutput(measurements, caught)


def _judge_on_worker(nested: NestedCV, fold_and_task: tuple[int, Task]) -> tuple[Any, Caught]:
    fold, task = fold_and_task
    with catching_warnings(in_a_fold=True) as caught:
        result = task(FoldJudge(nested, fold))
    return result, caught
