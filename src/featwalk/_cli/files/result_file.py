"""The JSON file that ``select``, ``rank`` and ``relevant`` write, and ``apply`` reads."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from featwalk._data.dataset import Dataset
from featwalk._utils.checks import InputError
from featwalk._utils.files import plain, write_atomically

FORMAT = 1  # It changes only if an older featwalk could no longer apply a result.


def make_result(
    selected: list[str], target: str | list[str], data: Dataset, **fields: Any
) -> dict[str, Any]:
    """The fields that every result has, followed by the command's own."""
    return {
        "format": FORMAT,
        "featwalk": version("featwalk"),
        "selected": selected,
        "target": target,
        "task": data.task,
        "n_rows": data.n_rows,
        "n_columns": data.table.n_columns,
        **fields,
    }


def as_json(result: Any, ensure_ascii: bool = True) -> str:
    return json.dumps(plain(result), indent=2, ensure_ascii=ensure_ascii, allow_nan=False)


def write_result(out: Path | None, result: dict[str, Any]) -> None:
    if out:
        write_atomically(out, f"{as_json(result, ensure_ascii=False)}\n".encode())


def read_result(path: Path) -> dict[str, Any]:
    """Check only what ``apply`` needs, so that a result may be written by hand."""
    wanted = "Give the file that select, rank or relevant wrote with --out, and then the table."
    try:
        result = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not JSON. {wanted}") from None
    if not isinstance(result, dict) or "format" not in result:
        raise InputError(f"{path} is not a featwalk result. {wanted}")
    if result["format"] != FORMAT:
        raise InputError(
            f"{path} has format {result['format']!r}, and this featwalk reads format {FORMAT}. "
            "Upgrade featwalk."
        )
    names = result.get("selected")
    if names == [] and "fdr" in result:
        raise InputError(f"{path} has no discovery, so there is no column to keep.")
    if not (names and isinstance(names, list) and all(isinstance(each, str) for each in names)):
        raise InputError(f'{path} has no list of column names under "selected". {wanted}')
    return result
