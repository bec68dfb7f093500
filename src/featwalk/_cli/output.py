"""Where output may go."""

import os
import sys
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from featwalk._core.checks import InputError
from featwalk._io.opening import STANDARD_INPUT


def check_destinations(inputs: list[Path], **outputs: Path | None) -> None:
    """Before the work, so that a slip costs no time. The keywords are the flags."""
    given = {f"--{flag}": out for flag, out in outputs.items() if out}
    for flag, out in given.items():
        places = [out] if out.exists() else []
        if out.is_file() or not places:  # It is drafted in its folder.
            places.append(out.resolve().parent)
        if out.is_dir() or out.parent.is_file() or not all(os.access(p, os.W_OK) for p in places):
            raise InputError(
                f"{flag} {out} must be a file in a folder that exists and is writable."
            )
        for place, path in enumerate(inputs):
            if out.is_file() and _is_same(out, path):
                which = "the result file" if place else "the table"
                raise InputError(f"{flag} names {which} itself. Choose another file.")
    for one, other in combinations(given, 2):
        if given[one].resolve() == given[other].resolve():
            raise InputError(f"{one} and {other} name the same file.")


def _is_same(out: Path, path: Path) -> bool:
    with suppress(OSError):
        read = os.fstat(sys.stdin.fileno()) if path == STANDARD_INPUT else path.stat()
        return os.path.samestat(out.stat(), read)
    return False
