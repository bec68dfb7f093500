"""Keep a model's libraries to one thread."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)


def one_thread() -> Any:
    """A context in which sums do not depend on n_jobs, and workers do not fight for cores.

    Pools that the engine has limited are left alone, or a fit that outlives the run would restore
    that limit.
    """
    pools = _thread_pools()
    threaded = [pool["filepath"] for pool in pools.info() if pool["num_threads"] > 1]
    return pools.select(filepath=threaded).limit(limits=1)
