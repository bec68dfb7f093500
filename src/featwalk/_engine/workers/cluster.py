"""Run tasks on a Dask cluster. Dask is optional, so import this module only where it is used.

What the tasks share travels in a worker plugin. The scheduler hands a plugin once to each worker,
also to one that joins later. Dask's usual ways do worse: scattered data dies with its worker, and
copies of a task's result are dropped between batches and sent again.
"""

import pickle
import uuid
import warnings
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle
import distributed
from sklearn import config_context, get_config

from featwalk._core.checks import InputError
from featwalk._core.deadline import Deadline
from featwalk._engine.workers.background import finishes_by, in_background
from featwalk._engine.workers.base import Executor, Results, TaskFunction

# Our plugins are named "featwalk/<client's id>/<random>".
PLUGIN_PREFIX = "featwalk/"

# Seconds without a result, after which the scheduler is asked whether it still has workers. Dask
# restarts a crashed worker in less, and that needs no notice.
QUIET_SECONDS = 5.0


class _Sent(NamedTuple):
    plugin_name: str
    shared: Any  # Held so that no other object can get its id.


class ClusterExecutor(Executor):
    """For a connected Dask client, which stays the caller's to close."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._sent: dict[int, _Sent] = {}  # By the id of the shared object.
        self._futures: list[Any] = []  # Of the latest batch.

    def map(self, function: TaskFunction, shared: Any, items: Sequence[Any]) -> Results:
        try:
            plugin_name = self._send_once(shared)
            # As bytes, since Dask would take dataclasses apart in search of futures.
            tasks = [cloudpickle.dumps((function, item)) for item in items]
            plugin_names = [plugin_name] * len(tasks)
            self._futures = self._client.map(_run_task, plugin_names, tasks, pure=False)
            yield from self._as_finished(self._futures)
        except (distributed.CancelledError, distributed.comm.CommClosedError) as error:
            raise InputError(f"The Dask cluster was lost during the run: {error}") from error
        except distributed.KilledWorker as error:
            raise InputError(
                "One task was tried on several Dask workers, and each of them died. They may have "
                "run out of memory: their logs will say."
            ) from error

    def close(self) -> None:
        if self._client.status != "running":
            return
        self._client.cancel([future for future in self._futures if not future.done()])
        for sent in self._sent.values():
            with suppress(ValueError, KeyError):  # A worker that has only just joined lacks it.
                self._client.unregister_worker_plugin(sent.plugin_name)

    def _as_finished(self, futures: list[Any]) -> Results:
        indices = {future.key: index for index, future in enumerate(futures)}
        arrivals = distributed.as_completed(futures, loop=self._client.loop, with_results=True)
        for _ in futures:
            arrival = in_background(lambda: next(arrivals))
            self._wait_for(arrival)
            future, result = arrival.result()
            if isinstance(result, distributed.CancelledError):  # Dask returns this one.
                raise result
            yield indices[future.key], result

    def _wait_for(self, arrival: Future[Any]) -> None:
        """Wait however long it takes, since workers may join, but say so if none is left."""
        has_warned = False
        while not finishes_by(arrival, Deadline(QUIET_SECONDS)):
            if not has_warned and self._client.status == "running" and not self._client.nthreads():
                has_warned = True
                warnings.warn(
                    "The Dask cluster has no workers, so the run waits. It goes on when one joins "
                    f"(dask worker {self._client.scheduler.address}). Ctrl-C stops it.",
                    stacklevel=2,
                )

    def _send_once(self, shared: Any) -> str:
        """Return the name of the plugin that holds ``shared`` on every worker."""
        if not self._sent:
            if self._client.status != "running":
                raise InputError("The Dask client is not connected to a scheduler.")
            for orphan in self._client.run_on_scheduler(_orphaned_plugins):
                self._client.unregister_worker_plugin(orphan)
        if id(shared) not in self._sent:
            plugin_name = f"{PLUGIN_PREFIX}{self._client.id}/{uuid.uuid4().hex}"
            self._sent[id(shared)] = _Sent(plugin_name, shared)
            self._client.register_plugin(_SharedPlugin(shared), name=plugin_name)
        return self._sent[id(shared)].plugin_name


class _SharedPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries the shared object, and scikit-learn's settings, to a worker."""

    def __init__(self, shared: Any) -> None:
        self._pickled = cloudpickle.dumps((shared, get_config()))

    def setup(self, worker: Any) -> None:
        self.shared, self.sklearn_config = pickle.loads(self._pickled)
        self._pickled = b""  # Or the worker would hold the data twice.


def _run_task(plugin_name: str, task: bytes) -> Any:
    """Runs on a worker."""
    plugin: Any = distributed.get_worker().plugins[plugin_name]
    function, item = pickle.loads(task)
    with config_context(**plugin.sklearn_config):
        return function(plugin.shared, item)


def _orphaned_plugins(dask_scheduler: Any) -> list[str]:
    """Runs on the scheduler. Name the plugins of clients that were killed before they closed."""
    ours = [name for name in dask_scheduler.worker_plugins if name.startswith(PLUGIN_PREFIX)]
    return [name for name in ours if name.split("/")[1] not in dask_scheduler.clients]
