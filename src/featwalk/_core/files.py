"""Write a file whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from featwalk._core.checks import InputError


@contextmanager
def atomic_path(out: Path) -> Iterator[Path]:
    """Give a path to write to. It takes the place of ``out`` only if all goes well."""
    try:
        if out.exists() and not out.is_file():  # A pipe or a device cannot be replaced.
            yield out
            return
        with TemporaryDirectory(dir=out.resolve().parent) as folder:
            draft = Path(folder) / out.name
            yield draft
            if out.exists():
                shutil.copymode(out, draft)
            draft.replace(out.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None


def write_atomically(out: Path, content: bytes) -> None:
    with atomic_path(out) as draft:
        draft.write_bytes(content)
