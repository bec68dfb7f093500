"""Where output may go, and how a result gets there."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from featwalk._cli.terminal import Terminal
from featwalk._core.checks import InputError
from featwalk._io.file import STANDARD_INPUT
from featwalk._io.result_file import write_result


def check_destinations(inputs: Sequence[Path], **outputs: Path | None) -> None:
    """Refuse an output that cannot be written or would replace an input, before the work starts.

    The first input is the table. The keywords are the flags.
    """
    given = {f"--{flag}": out for flag, out in outputs.items() if out}
    for flag, out in given.items():
        if not _is_writable(out):
            raise InputError(
                f"{flag} {out} must be a file in a folder that exists and is writable."
            )
        for path in inputs:
            if out.is_file() and _is_same_file(out, path):
                which = "the table" if path == inputs[0] else f"the input {path}"
                raise InputError(f"{flag} names {which} itself. Choose another file.")
    for one, other in combinations(given, 2):
        if given[one].resolve() == given[other].resolve():
            raise InputError(f"{one} and {other} name the same file.")


def _is_writable(out: Path) -> bool:
    if out.is_dir() or out.parent.is_file():
        return False
    if out.exists() and not os.access(out, os.W_OK):
        return False
    # A file is drafted in its folder first. A pipe or a device is written directly.
    return not is_replaceable(out) or os.access(out.resolve().parent, os.W_OK)


def is_replaceable(out: Path) -> bool:
    """Whether a second write takes the place of the first, which in a pipe it does not."""
    return out.is_file() or not out.exists()


def _is_same_file(out: Path, path: Path) -> bool:
    with suppress(OSError):
        read = os.fstat(sys.stdin.fileno()) if path == STANDARD_INPUT else path.stat()
        return os.path.samestat(out.stat(), read)
    return False


def deliver_result(terminal: Terminal, out: Path | None, result: dict[str, Any]) -> None:
    """Write it for --out and print it for --json. A full disk does not cost the printed one."""
    try:
        write_result(out, result)
    finally:
        terminal.for_scripts(result)
