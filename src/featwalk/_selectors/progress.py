"""What ``verbose`` prints."""

import sys

from featwalk._core.trial import Status

LINES_PER_RUN = 10  # Besides one for each new stage.


class StagePrinter:
    """Prints a line to standard error for each stage, and each tenth of the run."""

    def __init__(self) -> None:
        self._last_printed: tuple[str, int] | None = None

    def __call__(self, status: Status, n_evals: int) -> None:
        position = (status.stage, int(LINES_PER_RUN * status.done))
        if position != self._last_printed:
            self._last_printed = position
            scored = f" ({n_evals} scored)" if n_evals else ""
            print(f"featwalk {status.done:4.0%} {status.stage}{scored}", file=sys.stderr)
