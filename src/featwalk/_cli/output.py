"""Files that the commands write, whole or not at all."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset

FORMAT = 1


def check_destination(out: Path, table: Path, flag: str = "--out") -> None:
    """Before the search, so that a slip costs no time."""
    if out.is_dir() or not os.access(out if out.exists() else f"{out.parent}/.", os.W_OK):
        raise InputError(f"{flag} {out} must be a file in a folder that exists and is writable.")
    if out.exists() and table.exists() and out.samefile(table):
        raise InputError(f"{flag} names the table itself. Choose another file.")


def write_result(out: Path, selected: list[str], target: str, data: Dataset, **fields: Any) -> None:
    result = {
        "format": FORMAT,
        "featwalk": version("featwalk"),
        "selected": selected,
        "target": target,
        "task": data.task,
        "n_rows": data.n_rows,
        "n_columns": data.table.n_columns,
        **fields,
    }
    text = json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False)
    write_whole(out, f"{text}\n".encode())


def write_whole(out: Path, content: bytes) -> None:
    try:
        if out.exists() and not out.is_file():  # A pipe or a device cannot be replaced.
            out.write_bytes(content)
            return
        with TemporaryDirectory(dir=out.resolve().parent) as folder:
            draft = Path(folder) / out.name
            draft.write_bytes(content)
            draft.replace(out.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
