"""What a command prints, and how it ends.

Results go to standard output; progress, notices and errors to standard error. A write to either
never raises: the run goes on and saves its files, and a lost output is reported at the end.
"""

import errno
import io
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from featwalk._utils.checks import FeatwalkWarning, InputError, counted, logger, printable
from featwalk._utils.files import plain

# Exit codes.
USER_ERROR = 2  # As for a wrong flag.
INTERRUPTED = 130  # What a shell gives after Ctrl-C.
PIPE_CLOSED = 141  # What a shell gives after SIGPIPE.

LOGGED_STEPS = 4  # Where there is no bar, a long stage prints a line at each quarter of the run.

# What Python and the system's loader say when memory runs out, but not with a MemoryError.
_SIGNS_OF_NO_MEMORY = ("can't start new thread", "failed to map segment", "allocate memory")


class Terminal(ExitStack):
    """All that a command prints. Run the command in its ``with`` block.

    There a warning is shown once and plainly, and an `InputError` or Ctrl-C ends the program
    without a traceback. Control characters in a user's text are shown, never obeyed.
    """

    def __init__(self, is_for_scripts: bool = False) -> None:
        """For scripts, standard output holds one JSON object and nothing else."""
        super().__init__()
        self.is_for_scripts = is_for_scripts
        self._warned: set[str] = set()
        self._noticed: set[str] = set()
        self.warnings: list[Warning] = []  # Those shown so far.
        self._watched: dict[Path, set[tuple[int, int]]] = {}  # Each one's state at the start.

    def __enter__(self) -> Self:
        super().__enter__()
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", FeatwalkWarning)  # They are part of the result.
        warnings.showwarning = lambda message, *_, **__: self._warn(message)
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)
        if isinstance(error, InputError):
            self.note(f"Error: {error}")
            sys.exit(USER_ERROR)
        if isinstance(error, KeyboardInterrupt):
            saved = [str(path) for path, old in self._watched.items() if _state(path) != old]
            outcome = f"Saved {' and '.join(saved)}." if saved else "Nothing was saved."
            self.note(f"Interrupted. {outcome}")
            sys.exit(INTERRUPTED)

    def watch(self, *outputs: Path | None) -> None:
        """After Ctrl-C, say which of these files and folders the command had written to."""
        self._watched |= {path: _state(path) for path in outputs if path}

    def say(self, text: str = "") -> None:
        """Print a line of the result, unless the output is for scripts."""
        if self.is_for_scripts:
            return
        encoding = sys.stdout.encoding or "utf-8"
        line = printable(text).encode(encoding, "backslashreplace").decode(encoding)
        print(line, flush=True)

    def say_lines(self, text: str) -> None:
        for line in text.split("\n"):
            self.say(line)

    def say_table(self, rows: Sequence[Sequence[str]]) -> None:
        """Print aligned columns. Widths are counted on the screen, where some letters take two."""
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = [set_cell_size(text, width) for text, width in zip(row, widths, strict=True)]
            self.say(f"  {'  '.join(cells)}".rstrip())

    def for_scripts(self, result: dict[str, Any]) -> None:
        """Print the result as JSON, if the output is for scripts."""
        if self.is_for_scripts:
            print(json.dumps(plain(result), indent=2, allow_nan=False), flush=True)

    @property
    def warned(self) -> list[FeatwalkWarning]:
        return [warning for warning in self.warnings if isinstance(warning, FeatwalkWarning)]

    def _warn(self, warning: Warning | str) -> None:
        if str(warning) not in self._warned:
            self._warned.add(str(warning))
            self.warnings.append(warning if isinstance(warning, Warning) else UserWarning(warning))
            self.note(f"Warning: {warning}")

    def note(self, text: str) -> None:
        """Print a line that is no part of the result, to standard error."""
        self._console.print(printable(text), soft_wrap=True)

    @contextmanager
    def progress(self, title: str, has_stages: bool = True) -> Iterator[None]:
        """Show what the library logs: its notices, and a bar or, in a pipe, a line per stage."""
        is_live = self._console.is_interactive
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        bar = Progress(*columns, console=self._console, transient=True, disable=not is_live)
        task = bar.add_task(title, total=None)
        logged = set()

        def show(record: Any) -> None:
            if not hasattr(record, "stage"):
                # The folds repeat a notice with their own figures.
                if record.msg not in self._noticed:
                    self._noticed.add(record.msg)
                    self.note(record.getMessage())
            elif has_stages:
                scored = f", {counted(record.n_evals, 'subset')} scored" if record.n_evals else ""
                text = printable(f"{title} ({record.stage}{scored})")
                bar.update(task, total=1, completed=record.done, description=text)
                step = record.stage, min(int(record.done * LOGGED_STEPS), LOGGED_STEPS - 1)
                if not is_live and step not in logged:
                    logged.add(step)
                    self.note(f"{title}: {record.done:.0%} ({record.stage})")

        handler = logging.Handler()
        handler.emit = show  # type: ignore[method-assign]
        with bar, ExitStack() as stack:
            stack.callback(logger.setLevel, logger.level)
            stack.callback(logger.removeHandler, handler)
            stack.callback(setattr, logger, "propagate", logger.propagate)
            logger.propagate = False  # A user's --method module may have set up logging too.
            logger.setLevel(logging.DEBUG)
            logger.addHandler(handler)
            yield


def _state(path: Path) -> set[tuple[int, int]]:
    """The identity and the time of a file, or of each file in a folder."""
    with suppress(OSError):
        files = path.iterdir() if path.is_dir() else [path]
        return {(status.st_ino, status.st_mtime_ns) for status in map(Path.stat, files)}
    return set()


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
        sys.exit(USER_ERROR)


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
        sys.exit(USER_ERROR)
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
