"""Wait for a call in another thread, so that the wait can be given up.

The user's model reads no deadline, and while it is in native code Python does not act on Ctrl-C.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import copy_context
from threading import Thread
from typing import Any, TypeVar

from sklearn import config_context, get_config

from featwalk._core.deadline import Deadline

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
