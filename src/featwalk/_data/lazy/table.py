"""All that is asked of a table that is not in memory: one pass over some of its columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import narwhals.stable.v2 as nw

from featwalk._utils.checks import InputError

T = TypeVar("T")
Frame = nw.DataFrame[Any]
# From a batch of rows, and the position of its first in the table, to the little that is kept.
Pick = Callable[[Frame, int], T]

BATCH_CELLS = 8_000_000


class LazyTable(ABC):
    """Its engine does the reading. A row is known by its position, whatever batch it comes in."""

    columns: list[str]
    n_rows: int | None = None  # Only for progress, so an estimate will do.
    # Whether `fit` is to leave the test rows unread, so that its result can be assessed as it is.
    reserves_test_rows = False

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        """Data frames of these columns, of bounded size, and in the same order on each call."""

    def scan(
        self, columns: Sequence[str], pick: Pick[T], report: Callable[[float], None]
    ) -> Iterator[T]:
        """What ``pick`` keeps of each batch, in order. ``report`` is told the share done."""
        start = 0
        report(0.0)
        for batch in self.batches(columns):
            if len(batch):
                yield pick(nw.from_native(batch, eager_only=True), start)
                start += len(batch)
                report(min(1.0, start / self.n_rows) if self.n_rows else 0.0)
        self.n_rows = start


def batch_rows(columns: Sequence[str]) -> int:
    return max(1, BATCH_CELLS // len(columns))


@contextmanager
def naming_the_cause(what: str = "X") -> Iterator[None]:
    """Engines have no common error. Their own messages say what they could not read."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read {what}: {str(error).strip() or repr(error)}") from error
