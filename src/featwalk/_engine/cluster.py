"""Run tasks on a Dask cluster.

What they share travels in a worker plugin. The scheduler hands a plugin once to each worker, also
to one that joins later, whereas scattered data dies with its worker, and copies of a task's result
are dropped between batches and sent again.
"""

import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import cloudpickle
import distributed
from sklearn import config_context, get_config

from featwalk._core.checks import InputError

PREFIX = "featwalk"
CONNECT_SECONDS = 5


class _Cargo(distributed.WorkerPlugin):  # type: ignore[misc]
    def __init__(self, shared: Any) -> None:
        self._packed = cloudpickle.dumps((shared, get_config()))

    def setup(self, worker: Any) -> None:
        self.shared, self.config = pickle.loads(self._packed)
        self._packed = b""


def _run(name: str, packed: bytes) -> Any:
    cargo: Any = distributed.get_worker().plugins[name]
    function, item = pickle.loads(packed)
    with config_context(**cargo.config):
        return function(cargo.shared, item)


def _orphans(dask_scheduler: Any) -> list[str]:
    """The cargo of clients that were killed before they could clear it."""
    ours = [name for name in dask_scheduler.worker_plugins if name.startswith(f"{PREFIX}/")]
    return [name for name in ours if name.split("/")[1] not in dask_scheduler.clients]


def connect(address: str) -> Any:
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


class Cluster(ExitStack):
    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        self._sent: dict[int, tuple[str, Any]] = {}  # It holds the object, so its id stays its own.
        self._futures: list[Any] = []
        self.callback(self._clear)

    def map(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        """Each item's place and ``function(shared, item)``, as they finish."""
        try:
            name = self._send(shared)
            # As bytes, since Dask would take dataclasses apart in search of futures.
            packed = [cloudpickle.dumps((function, item)) for item in items]
            self._futures = self._client.map(_run, [name] * len(items), packed, pure=False)
            places = {future.key: place for place, future in enumerate(self._futures)}
            arriving = distributed.as_completed(self._futures, self._client.loop, with_results=True)
            for future, result in arriving:
                if isinstance(result, distributed.CancelledError):
                    raise result
                yield places[future.key], result
        except (distributed.CancelledError, distributed.comm.CommClosedError) as error:
            raise InputError(f"The Dask cluster was lost during the run: {error}") from error

    def _send(self, shared: Any) -> str:
        if not self._sent:
            if self._client.status != "running":
                raise InputError("The Dask client is not connected to a scheduler.")
            for orphan in self._client.run_on_scheduler(_orphans):
                self._client.unregister_worker_plugin(orphan)
        if id(shared) not in self._sent:
            name = f"{PREFIX}/{self._client.id}/{uuid.uuid4().hex}"
            self._sent[id(shared)] = name, shared
            self._client.register_plugin(_Cargo(shared), name=name)
        return self._sent[id(shared)][0]

    def _clear(self) -> None:
        if self._client.status == "running":
            self._client.cancel([future for future in self._futures if not future.done()])
            for name, _ in self._sent.values():
                with suppress(ValueError, KeyError):  # A worker that has only just joined lacks it.
                    self._client.unregister_worker_plugin(name)
