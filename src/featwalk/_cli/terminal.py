"""Results go to standard output; progress, notices and errors to standard error."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from featwalk._utils.checks import Doubt, InputError, printable
from featwalk.extend._trial import Status

# Exit codes.
USER_ERROR = 2  # As for a wrong flag.
INTERRUPTED = 130  # What a shell gives after Ctrl-C.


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
        self.warnings: list[Warning] = []  # Those shown so far.
        self._watched: dict[Path, set[tuple[int, int]]] = {}  # Each one's state at the start.

    def __enter__(self) -> Self:
        super().__enter__()
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", Doubt)  # They are part of the result.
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

    def say_table(self, rows: Sequence[Sequence[str]]) -> None:
        """Print aligned columns. Widths are counted on the screen, where some letters take two."""
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = [set_cell_size(text, width) for text, width in zip(row, widths, strict=True)]
            self.say(f"  {'  '.join(cells)}".rstrip())

    def for_scripts(self, result: dict[str, Any]) -> None:
        """Print the result as JSON, if the output is for scripts."""
        if self.is_for_scripts:
            from featwalk._cli.files.result_file import as_json

            print(as_json(result), flush=True)

    @property
    def doubts(self) -> list[Doubt]:
        return [warning for warning in self.warnings if isinstance(warning, Doubt)]

    def _warn(self, warning: Warning | str) -> None:
        if str(warning) not in self._warned:
            self._warned.add(str(warning))
            self.warnings.append(warning if isinstance(warning, Warning) else UserWarning(warning))
            self.note(f"Warning: {warning}")

    def note(self, text: str) -> None:
        """Print a line that is no part of the result, to standard error."""
        self._console.print(printable(text), soft_wrap=True)

    def waiting(self, text: str) -> Any:
        """A spinner, on a terminal only."""
        return self._console.status(text)

    @contextmanager
    def progress(self) -> Iterator[Any]:
        """A bar on a terminal; in a log or a pipe, a line for each stage."""
        columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
        is_live = self._console.is_interactive
        shown_stages = set()
        with Progress(*columns, console=self._console, transient=True, disable=not is_live) as bar:
            task = bar.add_task("starting", total=1)

            def show(status: Status, n_evals: int) -> None:
                scored = f" {n_evals:4} subsets scored" if n_evals else ""
                description = f"{status.stage:9}{scored}"
                bar.update(task, completed=status.done, description=description)
                if not is_live and status.stage not in shown_stages:
                    shown_stages.add(status.stage)
                    self.note(f"{status.done:4.0%} {status.stage}")

            yield show


def _state(path: Path) -> set[tuple[int, int]]:
    """The identity and the time of a file, or of each file in a folder."""
    with suppress(OSError):
        files = path.iterdir() if path.is_dir() else [path]
        return {(status.st_ino, status.st_mtime_ns) for status in map(Path.stat, files)}
    return set()
