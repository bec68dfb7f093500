"""What every way of running tasks offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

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
