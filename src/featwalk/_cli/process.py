"""What can befall the process: a signal, an output that takes no more, or too little memory.

None of these may cost the result. So a write to standard output or standard error never raises:
the run goes on and saves its files, and a lost output is reported at the end.
"""

import errno
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Exit codes.
FAILED = 2
PIPE_CLOSED = 141  # What a shell gives after SIGPIPE.

# What Python and the system's loader say when memory runs out, but not with a MemoryError.
_SIGNS_OF_NO_MEMORY = ("can't start new thread", "failed to map segment", "allocate memory")


class _Output(io.FileIO):
    """A standard stream that keeps its first error, and from then on drops what it is given."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        if self.error is None:
            try:
                return super().write(content)
            except OSError as error:
                self.error = error
        return len(content)


@contextmanager
def guarding_the_process() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # It raises KeyboardInterrupt.
    sys.stdout = _never_failing(sys.stdout)
    sys.stderr = _never_failing(sys.stderr)
    try:
        yield
    except SystemExit as leaving:
        if not leaving.code:
            exit_if_output_failed()
        raise
    except Exception as error:
        if not _is_lack_of_memory(error):
            raise
        print(
            "Error: Out of memory. Use fewer --jobs, --ignore some columns, or take a sample of "
            "the rows.",
            file=sys.stderr,
        )
        sys.exit(FAILED)


def exit_if_output_failed(is_all_wanted: bool = False) -> None:
    """End the program if something that was printed did not arrive.

    A reader that closes its pipe, as ``head`` does, has what it wants, and gets no message.
    """
    sys.stdout.flush()
    error = getattr(getattr(sys.stdout.buffer, "raw", None), "error", None)
    if error is None:
        return
    # Windows reports a closed pipe as an invalid argument.
    if error.errno not in (errno.EPIPE, errno.EINVAL):
        print(f"Error: Cannot write to standard output: {error.strerror}.", file=sys.stderr)
        sys.exit(FAILED)
    if is_all_wanted:
        sys.exit(PIPE_CLOSED)


def _never_failing(stream: Any) -> Any:
    """The buffer also repeats a write that took only a part, which a raw stream would not."""
    if stream is None:  # The program was started with it closed.
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8")
    if stream.isatty():  # Windows' console needs Python's own stream, and a terminal never fills.
        return stream
    output = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(output, stream.encoding, stream.errors, line_buffering=True)


def _is_lack_of_memory(error: BaseException | None) -> bool:
    """A library may have wrapped the cause in an error of its own."""
    while error is not None:
        if isinstance(error, MemoryError) or any(s in str(error) for s in _SIGNS_OF_NO_MEMORY):
            return True
        error = error.__cause__
    return False
