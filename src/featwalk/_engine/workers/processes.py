"""Run tasks in other processes of this machine, through joblib."""

from collections.abc import Sequence
from contextlib import ExitStack
from pickle import PicklingError
from typing import Any

from sklearn.utils.parallel import Parallel, delayed

from featwalk._engine.workers.base import Executor, Results, TaskFunction

# Asked for one job, joblib starts no process at all.
MIN_PROCESSES = 2


class ProcessExecutor(Executor):
    """For the user's own code, which may hold the GIL or hang. Closing kills a running task.

    Make it in the user's thread, since ``joblib.parallel_config`` is local to a thread.
    """

    def __init__(self, n_jobs: int) -> None:
        self._n_jobs = n_jobs
        self._n_processes = max(n_jobs, MIN_PROCESSES)
        self._is_closed = False
        self._resources = ExitStack()
        # One Parallel for the whole run maps large arrays into shared memory only once.
        pool = Parallel(self._n_processes, return_as="generator_unordered", batch_size=1)
        self._pool = self._resources.enter_context(pool)

    def try_sending(self, shared: Any) -> bool:
        """Start the processes, and say whether ``shared`` can be pickled for them."""
        try:
            list(self._pool(delayed(id)(shared) for _ in range(self._n_processes)))
        except PicklingError:
            return False
        return True

    def map(self, function: TaskFunction, shared: Any, items: Sequence[Any]) -> Results:
        indices = range(len(items))
        # One job means one task at a time, though there are two processes.
        batches: list[Sequence[int]] = [indices] if self._n_jobs > 1 else [[i] for i in indices]
        for batch in batches:
            # Another thread may be closing the pool. A new batch would stop it from killing a
            # task that hangs.
            if self._is_closed:
                return
            yield from self._pool(
                delayed(_run_task)(function, shared, index, items[index]) for index in batch
            )

    def close(self) -> None:
        self._is_closed = True
        self._resources.close()


def _run_task(function: TaskFunction, shared: Any, index: int, item: Any) -> tuple[int, Any]:
    return index, function(shared, item)
