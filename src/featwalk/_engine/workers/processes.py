"""Run tasks in other processes of this machine, through joblib."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pickle import PicklingError
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from featwalk._engine.workers.base import Executor, Results, TaskFunction
from featwalk._engine.workers.watchdog import start_watchdog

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
        self._pool = self._resources.enter_context(_make_pool(self._n_processes))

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


def _make_pool(n_processes: int) -> Any:
    """A ``Parallel`` on the backend that the user has chosen, or on joblib's default."""
    chosen, _ = get_active_backend()
    # Results are needed as they finish, and "multiprocessing" gives them only all at once. A Dask
    # backend comes this far only with n_jobs=1, which asks to stay off the cluster.
    is_usable = chosen.supports_return_generator and not hasattr(chosen, "client")
    options = getattr(chosen, "backend_kwargs", {})
    return Parallel(
        n_processes,
        backend=None if is_usable else "loky",
        return_as="generator_unordered",
        batch_size=1,
        # Backends that start no processes ignore these two.
        initializer=_set_up_worker,
        initargs=(os.getpid(), options.get("initializer"), options.get("initargs", ())),
    )


def _set_up_worker(
    parent_pid: int, users_initializer: Callable[..., None] | None, users_arguments: Sequence[Any]
) -> None:
    start_watchdog(parent_pid)
    if users_initializer is not None:
        users_initializer(*users_arguments)


def _run_task(function: TaskFunction, shared: Any, index: int, item: Any) -> tuple[int, Any]:
    return index, function(shared, item)
