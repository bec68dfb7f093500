"""Spread each outer fold over several workers, on a cluster that has more workers than folds.

Each fold is driven by a thread of this process, which mostly waits for the cluster. So no fold
waits for another, and none waits for the selection on all the rows until it needs the refits.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial

from featwalk._assessment.caught_warnings import about_the_table
from featwalk._assessment.fold import FoldJob, FoldOutput, run_fold, run_selection, select_in_fold
from featwalk._assessment.measurements import Measurements
from featwalk._assessment.nested import NestedCV
from featwalk._assessment.selection import settings_of
from featwalk._core.doubts import collecting_doubts
from featwalk._engine.workers import Workers, as_finished
from featwalk._models.threads import one_thread

MAX_SHARES = 12  # Of one fold. Each repeats a few fits, so more would gain nothing.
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
        self._n_workers = workers.count_on_cluster()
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
        n_shares = min(math.ceil(self._n_workers / max(len(jobs), 1)), MAX_SHARES)
        futures = [self._start_thread(partial(self._measure, job, n_shares)) for job in jobs]
        return as_finished(futures)

    def _measure(self, job: FoldJob, n_shares: int) -> FoldOutput:
        """Wait for the fold's selection, and then deal out the judge's fits."""
        if job.known is not None:
            selected = FoldOutput(job.known, [])
        elif job.number in self._selections:
            selected = self._selections[job.number].result()
        else:
            selected = self._select_in_one_task(job.number)
        job = job._replace(known=selected.measurements, n_shares=n_shares)
        shares = [job._replace(share=share) for share in range(n_shares)]
        outputs = dict(self._workers.map(run_fold, self._nested, shares))
        measurements: Measurements = {}
        caught = list(selected.caught)
        for share in range(n_shares):
            measurements |= outputs[share].measurements
            caught += outputs[share].caught
        return FoldOutput(measurements, caught)

    def _drive_selection(self, fold: int) -> FoldOutput:
        """Run the search in this thread. Its batches go to the cluster."""
        with collecting_doubts() as doubts:
            measurements = select_in_fold(self._nested, fold)
        return FoldOutput(measurements, about_the_table(doubts))

    def _select_in_one_task(self, fold: int) -> FoldOutput:
        output: FoldOutput = dict(self._workers.map(run_selection, self._nested, [fold]))[0]
        return output
