"""Where output may go, and how a result gets there."""

import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from featwalk._cli.files.file import STANDARD_INPUT
from featwalk._cli.files.result_file import write_result
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import InputError
from featwalk._utils.files import PLOT_CREATOR

# What only featwalk's own files hold near one of their ends, and their name, by the flag that
# writes them. A table from ``apply`` has no such mark.
_OWN_FILES = {
    "out": (rb'\A\{\s*"format": \d+,\s*"featwalk": "', "result"),
    "report": (rb"(?s)\A<!doctype html>.*default-src 'none'.*<title>Which columns ", "report"),
    "plot": (rb"(?s)\A(\x89PNG|%PDF|<\?xml).*" + PLOT_CREATOR.encode(), "plot"),
}
_END_BYTES = 2**16


def claim_outputs(
    terminal: Terminal,
    inputs: Sequence[Path],
    force: bool,
    checkpoint: Path | None = None,
    **outputs: Path | None,
) -> None:
    """Check a command's outputs before its work starts, so that a mistake costs no file.

    Without ``force``, a flag replaces only what featwalk wrote for that same flag. The terminal
    is told of them all, so that after Ctrl-C it can say what was saved.
    """
    check_destinations(inputs, **outputs)
    for flag, out in outputs.items():
        mark, kind = _OWN_FILES[flag]
        if out and not force and holds_data(out) and not _is_own(out, mark):
            raise InputError(
                f"--{flag} {out} exists, and is not a featwalk {kind}. Choose another file, or add "
                "--force to replace it."
            )
    terminal.watch(*outputs.values(), checkpoint)


def holds_data(out: Path) -> bool:
    """Whether to write there would lose something. A pipe or an empty file has nothing to lose."""
    return out.is_file() and out.stat().st_size > 0


def _is_own(path: Path, mark: bytes) -> bool:
    with suppress(OSError, ValueError), path.open("rb") as file:
        ends = file.read(_END_BYTES)
        file.seek(max(file.tell(), path.stat().st_size - _END_BYTES))  # A PDF's metadata is last.
        if re.search(mark, ends + file.read()):
            if ends.startswith(b"{"):
                json.loads(path.read_bytes())  # This fails for a log of several results.
            return True
    return False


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
