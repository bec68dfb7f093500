"""The result file."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from featwalk._core.checks import InputError

FORMAT = 1


def check_destination(out: Path, table: Path) -> None:
    """Before the search, so that a slip costs no time."""
    if out.is_dir() or not os.access(out if out.exists() else f"{out.parent}/.", os.W_OK):
        raise InputError(f"--out {out} must be a file in a folder that exists and is writable.")
    if out.exists() and table.exists() and out.samefile(table):
        raise InputError("--out names the table itself. Choose another file.")


def write_result(out: Path, fields: dict[str, Any]) -> None:
    """Whole or not at all."""
    text = json.dumps({"format": FORMAT, **fields}, indent=2, ensure_ascii=False, allow_nan=False)
    text += "\n"
    try:
        if out.exists() and not out.is_file():  # A pipe or a device cannot be replaced.
            out.write_text(text, encoding="utf-8")
            return
        with TemporaryDirectory(dir=out.resolve().parent) as folder:
            draft = Path(folder) / out.name
            draft.write_text(text, encoding="utf-8")
            draft.replace(out.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
