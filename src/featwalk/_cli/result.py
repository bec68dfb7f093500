"""The result file."""

import json
import os
from pathlib import Path
from typing import Any

from featwalk._core.checks import InputError

FORMAT = 1


def check_destination(out: Path, table: Path) -> None:
    """Before the search, so that a slip costs no time."""
    if out.is_dir() or not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"--out {out} must be a file in a folder that exists and is writable.")
    if out.exists() and table.exists() and out.samefile(table):
        raise InputError("--out names the table itself. Choose another file.")


def write_result(out: Path, fields: dict[str, Any]) -> None:
    """Whole or not at all."""
    text = json.dumps({"format": FORMAT, **fields}, indent=2, ensure_ascii=False, allow_nan=False)
    out = out.resolve()
    draft = (
        out if out.exists() and not out.is_file() else out.with_name(f".{out.name}.{os.getpid()}")
    )
    try:
        draft.write_text(text + "\n", encoding="utf-8")
        if draft != out:
            draft.replace(out)
    except OSError as error:
        if draft != out:
            draft.unlink(missing_ok=True)
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
