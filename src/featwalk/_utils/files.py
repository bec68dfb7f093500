"""Write results: as plain data for JSON, and to a file whole or not at all."""

import math
import secrets
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from featwalk._utils.checks import InputError

# A program that removes a draft once its standard input closes, which is when its parent is gone.
_REMOVE_AFTER_PARENT = (
    "import os, sys; sys.stdin.read(); import shutil; draft = sys.argv[1];"
    "shutil.rmtree(draft) if os.path.isdir(draft) else os.remove(draft)"
)

MAX_NAME_LENGTH = 60  # Characters, which any file system takes.
PLOT_CREATOR = "Drawn by featwalk"  # In a plot's metadata.


def write_atomically(out: Path, content: bytes) -> None:
    with atomic_path(out) as draft:
        draft.write_bytes(content)


@contextmanager
def atomic_path(out: Path) -> Iterator[Path]:
    """Give the path of a draft to write. It takes the place of ``out`` only if all goes well.

    The draft is an ordinary file in the same folder. So it gets the permissions of any new file
    there, whereas one from ``tempfile`` would be its owner's alone, even after the move.
    """
    try:
        if out.exists() and not out.is_file():  # A pipe or a device cannot be replaced.
            yield out
            return
        final = out.resolve()  # Replace the file that a link points to, and keep the link.
        draft = final.with_name(f".featwalk-{secrets.token_hex(8)}{out.suffix}")
        with _removed_afterwards(draft):
            if final.exists():
                # The draft of a private file must be private too.
                draft.touch(mode=stat.S_IMODE(final.stat().st_mode) | stat.S_IWUSR)
            yield draft
            if final.exists():
                shutil.copymode(final, draft)
            draft.replace(final)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from None


@contextmanager
def atomic_folder(out: Path, may_replace: Callable[[Path], None]) -> Iterator[Path]:
    """As `atomic_path`, for a folder. ``may_replace`` raises if the old one must stay."""
    final = out.resolve()
    draft = final.with_name(f".featwalk-{secrets.token_hex(8)}")
    # A folder with files cannot be replaced in one step. If we are killed between two, this stays.
    old = draft.with_name(f"{draft.name}-{final.name}"[:MAX_NAME_LENGTH])
    try:
        with _removed_afterwards(draft):
            draft.mkdir()
            if final.exists():
                shutil.copymode(final, draft)
            yield draft
            try:
                if final.exists():
                    may_replace(out)  # Again, since it may have gained files in the meantime.
                    final.rename(old)
                draft.rename(final)
            finally:
                if old.exists() and draft.exists():
                    old.rename(final)
                shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from None


@contextmanager
def _removed_afterwards(path: Path) -> Iterator[None]:
    """Remove the draft when the block ends, even if it ends because this process is killed."""
    with ExitStack() as cleanup:
        with suppress(OSError):  # Where no process can be started, the file is still worth writing.
            remover = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _REMOVE_AFTER_PARENT, path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Out of reach of a signal to our whole process group.
            )
            cleanup.enter_context(remover)
            cleanup.callback(remover.kill)
        cleanup.callback(lambda: shutil.rmtree(path) if path.is_dir() else path.unlink(True))
        yield


def plain(value: Any) -> Any:
    """JSON has neither NaN nor NumPy's types. NaN and infinity become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
