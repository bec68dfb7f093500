"""Let one long task hand parts of its work to the idle threads of the pool that runs it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")

_pool: ContextVar[Executor | None] = ContextVar("pool", default=None)


def call_in_pool(pool: Executor, function: Callable[..., Result], *arguments: Any) -> Result:
    """Run as a task of ``pool``, in which `map_with_spare_threads` may use the pool's others."""
    _pool.set(pool)
    return function(*arguments)


def map_with_spare_threads(
    function: Callable[[Any], Result], items: Sequence[Any]
) -> Iterator[Result]:
    """As ``map``. This thread does whatever no other has begun, so a busy pool cannot block it."""
    pool = _pool.get()
    if pool is None:
        yield from map(function, items)
        return
    futures: list[Future[Result]] = [pool.submit(function, item) for item in items]
    own: dict[int, Result] = {}
    try:
        for place, future in enumerate(futures):
            for later in range(place, len(items)):  # Work ahead, and not just wait for it.
                if place in own or (future.done() and not future.cancelled()):
                    break
                if later not in own and futures[later].cancel():
                    own[later] = function(items[later])
            yield own[place] if place in own else future.result()
    finally:
        for future in futures:
            future.cancel()
