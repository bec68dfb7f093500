"""Run tasks in threads of this process."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from featwalk._engine.workers.base import Executor, Results, TaskFunction, map_serially


class ThreadExecutor(Executor):
    """For code that releases the GIL. Nothing is copied, but a running task cannot be stopped."""

    def __init__(self, n_jobs: int) -> None:
        self._n_jobs = n_jobs
        self._pool = ThreadPoolExecutor(n_jobs)  # It starts threads only when it is given work.

    def map(self, function: TaskFunction, shared: Any, items: Sequence[Any]) -> Results:
        if self._n_jobs == 1 or len(items) == 1:
            yield from map_serially(function, shared, items)
            return
        indices = {
            self._pool.submit(function, shared, item): index for index, item in enumerate(items)
        }
        for future in as_completed(indices):
            yield indices.pop(future), future.result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
