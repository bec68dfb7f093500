"""Keep a model's libraries to one thread."""

import sys
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> Any:
    """Finding the pools is slow, so it is repeated only after an import, which may add one."""
    return ThreadpoolController()


def one_thread() -> Any:
    """A context in which sums do not depend on n_jobs, and workers do not fight for cores.

    Pools that the engine has limited are left alone, or a fit that outlives the run would restore
    that limit.
    """
    pools = _thread_pools(len(sys.modules))
    threaded = [pool["filepath"] for pool in pools.info() if pool["num_threads"] > 1]
    return pools.select(filepath=threaded).limit(limits=1)
