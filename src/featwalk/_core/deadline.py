"""The clock, which scorers may read and searches may not."""

import math
import time


class Deadline:
    """Picklable, so a worker process can honour it too."""

    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else time.time() + seconds

    @property
    def passed(self) -> bool:
        return time.time() >= self._end

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._end - time.time())

    def extend(self, seconds: float) -> None:
        self._end += seconds

    def end_now(self) -> None:
        self._end = -math.inf
