"""Run tasks on a Dask cluster. Dask is optional, so import this module only where it is used.

What the tasks share travels in a worker plugin. The scheduler hands a plugin once to each worker,
also to one that joins later. Dask's usual ways do worse: scattered data dies with its worker, and
copies of a task's result are dropped between batches and sent again.
"""

import math
import pickle
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any

import cloudpickle
import distributed
from sklearn import config_context, get_config

from featwalk._engine.executors import Executor, Results, TaskFunction, finishes_by, in_background
from featwalk._utils.checks import InputError
from featwalk._utils.deadline import Deadline

# Our plugins are named "featwalk/<client's id>/<random>".
PLUGIN_PREFIX = "featwalk/"

# Seconds without a result, after which the scheduler is asked whether it still has workers. Dask
# restarts a crashed worker in less, and that needs no notice.
QUIET_SECONDS = 5.0


# A Dask task costs the client, the scheduler and a worker some milliseconds in all. So quick items
# are sent several to a task, which then works for about this many seconds.
TASK_SECONDS = 0.04
MIN_ITEM_SECONDS = 0.002  # As assumed. It bounds the items in a task.


@dataclass
class _Sent:
    plugin_name: Future[str]  # Done once every worker has the plugin.
    shared: Any  # Held so that no other object can get its id.
    seconds_per_item: float = math.inf  # In the latest task that used it.


class ClusterExecutor(Executor):
    """For a connected Dask client, which stays the caller's to close. Threads may share it."""

    def __init__(self, client: Any) -> None:
        if client.status != "running":
            raise InputError("The Dask client is not connected to a scheduler.")
        self.client = client
        self._lock = Lock()  # For the three below.
        self._sent: dict[int, _Sent] = {}  # By the id of the shared object.
        self._unfinished: set[Any] = set()  # Dask's futures.
        self._is_closed = False

    def map(self, function: TaskFunction, shared: Any, items: Sequence[Any]) -> Results:
        plugin_name = self.send(shared)
        sent = self._sent[id(shared)]
        # Always two tasks at least, in case these items are much slower than the last.
        per_task = max(1, min(round(TASK_SECONDS / sent.seconds_per_item), len(items) // 2))
        starts = range(0, len(items), per_task)
        # As bytes, since Dask would take dataclasses apart in search of futures.
        tasks = [cloudpickle.dumps((function, items[start : start + per_task])) for start in starts]
        with _explaining_failures():
            with self._lock:
                self._raise_if_closed()
                futures = self.client.map(_run_task, [plugin_name] * len(tasks), tasks, pure=False)
                self._unfinished.update(futures)
            for task, (results, seconds) in self._as_finished(futures):
                sent.seconds_per_item = max(seconds / len(results), MIN_ITEM_SECONDS)
                yield from enumerate(results, starts[task])

    def send(self, shared: Any) -> str:
        """Return the name of the plugin that holds ``shared`` on every worker. It is sent once."""
        with self._lock:
            self._raise_if_closed()
            if id(shared) not in self._sent:
                is_first = not self._sent
                name = in_background(lambda: self._register(shared, removes_orphans=is_first))
                self._sent[id(shared)] = _Sent(name, shared)
        plugin_name = self._sent[id(shared)].plugin_name
        finishes_by(plugin_name, Deadline())
        with _explaining_failures():
            return plugin_name.result()

    def close(self) -> None:
        with self._lock:
            if self._is_closed or self.client.status != "running":
                return
            self._is_closed = True
            unfinished = list(self._unfinished)
        self.client.cancel(unfinished)
        wait([in_background(partial(self._unregister, sent)) for sent in self._sent.values()])

    def _raise_if_closed(self) -> None:
        if self._is_closed:
            raise CancelledError

    def _as_finished(self, futures: list[Any]) -> Results:
        indices = {future.key: index for index, future in enumerate(futures)}
        arrivals = distributed.as_completed(futures, loop=self.client.loop)

        def fetch_finished() -> list[tuple[Any, Any]]:
            finished = arrivals.next_batch()
            return list(zip(finished, self.client.gather(finished), strict=True))

        while indices:
            arrival = in_background(fetch_finished)
            self._wait_for(arrival)
            for future, result in arrival.result():
                with self._lock:
                    self._unfinished.remove(future)
                yield indices.pop(future.key), result

    def _wait_for(self, arrival: Future[Any]) -> None:
        """Wait however long it takes, since workers may join, but say so if none is left."""
        has_warned = False
        while not finishes_by(arrival, Deadline(QUIET_SECONDS)):
            if not has_warned and self.client.status == "running" and not self.client.nthreads():
                has_warned = True
                warnings.warn(
                    "The Dask cluster has no workers, so the run waits. It goes on when one joins "
                    f"(dask worker {self.client.scheduler.address}). Ctrl-C stops it.",
                    stacklevel=2,
                )

    def _register(self, shared: Any, removes_orphans: bool) -> str:
        if removes_orphans:
            for orphan in self.client.run_on_scheduler(_orphaned_plugins):
                self.client.unregister_worker_plugin(orphan)
        plugin_name = f"{PLUGIN_PREFIX}{self.client.id}/{uuid.uuid4().hex}"
        self.client.register_plugin(_SharedPlugin(shared), name=plugin_name)
        return plugin_name

    def _unregister(self, sent: _Sent) -> None:
        with suppress(ValueError, KeyError):  # A worker that has only just joined lacks it.
            self.client.unregister_worker_plugin(sent.plugin_name.result())


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except (distributed.CancelledError, distributed.comm.CommClosedError) as error:
        raise InputError(f"The Dask cluster was lost during the run: {error}") from error
    except distributed.KilledWorker as error:
        raise InputError(
            "One task was tried on several Dask workers, and each of them died. They may have "
            "run out of memory: their logs will say."
        ) from error


class _SharedPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries the shared object, and scikit-learn's settings, to a worker."""

    def __init__(self, shared: Any) -> None:
        self._pickled = cloudpickle.dumps((shared, get_config()))

    def setup(self, worker: Any) -> None:
        self.shared, self.sklearn_config = pickle.loads(self._pickled)
        self._pickled = b""  # Or the worker would hold the data twice.


def _run_task(plugin_name: str, task: bytes) -> tuple[list[Any], float]:
    """Runs on a worker. Return each item's result, and the seconds that they took together."""
    plugin: Any = distributed.get_worker().plugins[plugin_name]
    function, items = pickle.loads(task)
    started = time.perf_counter()
    with config_context(**plugin.sklearn_config):
        results = [function(plugin.shared, item) for item in items]
    return results, time.perf_counter() - started


def _orphaned_plugins(dask_scheduler: Any) -> list[str]:
    """Runs on the scheduler. Name the plugins of clients that were killed before they closed."""
    ours = [name for name in dask_scheduler.worker_plugins if name.startswith(PLUGIN_PREFIX)]
    return [name for name in ours if name.split("/")[1] not in dask_scheduler.clients]


# Seconds to wait for the scheduler, and again for a first worker. A mistyped address should fail
# sooner than after Dask's own thirty.
CONNECT_SECONDS = 5


def connect(address: str) -> Any:
    """Return a client of a cluster that has at least one worker."""
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check the address, or start one "
            "with: dask scheduler"
        ) from None
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(
            f"The Dask scheduler at {address} has no workers. Start one with: dask worker ADDRESS"
        ) from None
    return client
