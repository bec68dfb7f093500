"""Connect to a Dask scheduler by its address. ``workers/cluster.py`` runs the tasks."""

from typing import Any

import distributed

from featwalk._utils.checks import InputError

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
