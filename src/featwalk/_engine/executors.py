"""Run tasks on this machine, in threads or in processes, with a wait that can be given up.

The user's model reads no deadline, and while it is in native code Python does not act on Ctrl-C.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack
from contextvars import copy_context
from functools import partial
from pickle import PicklingError
from threading import Thread
from typing import Any, TypeVar

from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from featwalk._engine.watchdog import start_watchdog
from featwalk._utils.deadline import Deadline
from featwalk._utils.spare_threads import call_in_pool

# Called as ``function(shared, item)``.
TaskFunction = Callable[[Any, Any], Any]
# Each item's index and result, in the order of finishing.
Results = Iterator[tuple[int, Any]]


class Executor(ABC):
    """Calls one function on many items. It serves any number of batches, until it is closed."""

    @abstractmethod
    def map(self, function: TaskFunction, shared: Any, items: Sequence[Any]) -> Results:
        """Yield each item's index and ``function(shared, item)``, as they finish.

        ``shared`` is the large part, such as a scorer with its data. It is given apart from the
        items so that an executor can avoid copying it for each.
        """

    @abstractmethod
    def close(self) -> None:
        """Drop the tasks that have not finished, and free what the executor holds."""


def map_serially(function: TaskFunction, shared: Any, items: Sequence[Any]) -> Results:
    """``Executor.map`` without workers: each task runs when its result is asked for."""
    for index, item in enumerate(items):
        yield index, function(shared, item)


class ThreadExecutor(Executor):
    """For code that releases the GIL. Nothing is copied, but a running task cannot be stopped."""

    def __init__(self, n_jobs: int) -> None:
        self._n_jobs = n_jobs
        self._pool = ThreadPoolExecutor(n_jobs)  # It starts threads only when it is given work.

    def map(self, function: TaskFunction, shared: Any, items: Sequence[Any]) -> Results:
        if self._n_jobs == 1:
            yield from map_serially(function, shared, items)
            return
        task = partial(call_in_pool, self._pool, function, shared)
        indices = {self._pool.submit(task, item): index for index, item in enumerate(items)}
        for future in as_completed(indices):
            yield indices.pop(future), future.result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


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


# Seconds in one wait. On Windows, Ctrl-C takes effect only when a wait ends.
POLL_SECONDS = 0.2

Result = TypeVar("Result")


def interruptibly(function: Callable[[], Result]) -> Result:
    """Call the function so that Ctrl-C need not wait for it to return."""
    future = in_background(function)
    finishes_by(future, Deadline())
    return future.result()


def in_background(function: Callable[[], Result]) -> Future[Result]:
    """Start the call in a daemon thread, which unlike a pool's does not hold up the exit."""
    future: Future[Result] = Future()
    sklearn_config = get_config()  # It is local to each thread.

    def run() -> None:
        try:
            with config_context(**sklearn_config):
                future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=[run], daemon=True).start()
    return future


def as_finished(futures: Sequence[Future[Result]]) -> Iterator[tuple[int, Result]]:
    """Yield each future's index and result, as they finish."""
    indices = {future: index for index, future in enumerate(futures)}
    while indices:
        for future in wait(indices, timeout=POLL_SECONDS, return_when=FIRST_COMPLETED).done:
            yield indices.pop(future), future.result()


def finishes_by(future: Future[Any], deadline: Deadline) -> bool:
    """Wait until the future is done or the deadline has passed. Say whether it is done."""
    while not wait([future], timeout=POLL_SECONDS).done:
        if deadline.passed:
            return False
    return True
