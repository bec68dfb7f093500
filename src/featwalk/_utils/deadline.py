"""The clock, which scorers may read and searches may not."""

import math
import time


class Deadline:
    """A moment ``seconds`` from now, or with None never.

    It is picklable and goes by the wall clock, so a worker process can honour it too. Only threads
    see a later ``extend`` or ``end_now``, since a process holds a copy.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else time.time() + seconds

    @property
    def passed(self) -> bool:
        return time.time() >= self._end

    @property
    def seconds_left(self) -> float:
        """Infinite if there is no limit, and never negative."""
        return max(0.0, self._end - time.time())

    def extend(self, seconds: float) -> None:
        self._end += seconds

    def end_now(self) -> None:
        """Tell whoever reads this deadline to stop."""
        self._end = -math.inf
