"""From a file and the names of its special columns to a table, a target and groups."""

import gzip
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._cli.cells import type_columns
from featwalk._cli.csv_file import Grid, read_grid
from featwalk._cli.terminal import Terminal
from featwalk._core.checks import InputError, counted, listing, suggestion
from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.table import Table, is_missing, table_of_columns


@dataclass(frozen=True)
class Roles:
    """The columns that the flags name."""

    target: str
    groups: str | None
    ignore: list[str]
    categorical: list[str]
    by: str | None = None

    def as_settings(self) -> dict[str, Any]:
        return {"groups": self.groups, "ignore": self.ignore, "categorical": self.categorical}


@dataclass(frozen=True)
class Source:
    path: Path
    encoding: str | None
    roles: Roles


@dataclass(frozen=True)
class Reading:
    table: Table
    target_name: str
    target: NDArray[Any]
    groups: NDArray[Any] | None
    by: NDArray[Any] | None
    notes: list[str]


def read_dataset(
    terminal: Terminal, source: Source, task: str, scoring: str | None = None
) -> tuple[Dataset, Reading]:
    """Also say what was read."""
    reading = read_file(source.path, source.encoding, source.roles)
    for note in reading.notes:
        terminal.note(note)
    data = make_dataset(
        reading.table,
        reading.target,
        task=task,
        scoring=scoring,
        groups=reading.groups,
        target_name=reading.target_name,
    )
    classes = f" with {len(data.classes)} classes" if len(data.classes) else ""
    inferred = " (inferred; --task overrides)" if task == "auto" else ""
    terminal.note(f"Task: {data.task}{classes}{inferred}.")
    return data, reading


def read_file(path: Path, encoding: str | None, roles: Roles) -> Reading:
    content, notes = _content(path), []
    if content.startswith(b"PAR1"):
        from featwalk._cli.parquet_file import read_parquet

        stored, form = read_parquet(path), "Parquet"
        roles, names = _resolve(roles, list(stored))
    else:
        grid = read_grid(content, roles.target, encoding)
        form = "CSV" if content.isascii() else f"CSV in {grid.encoding}"
        roles, names = _resolve(roles, grid.header)
        labels = [name for name in (roles.target, roles.groups, roles.by) if name is not None]
        stored = type_columns(grid, names, labels, as_text=[*labels[1:], *roles.categorical])
        notes = _skipped(grid)

    target = stored[roles.target]
    if not (has_target := ~is_missing(target)).any():
        raise InputError(f"The target {roles.target!r} is empty in every row.")
    if n_dropped := int(np.sum(~has_target)):
        notes.append(f"Dropped {counted(n_dropped, 'row')} with no {roles.target!r}.")
    dtypes = dict.fromkeys(roles.categorical, object)
    table = table_of_columns(
        {name: np.asarray(stored[name][has_target], dtypes.get(name)) for name in names}
    )
    n_missing = sum(int(np.isnan(column).sum()) for column in table.numbers)
    summary = (
        f"Read {path.name} ({form}): {counted(table.n_rows, 'row')}, "
        f"{counted(table.n_columns, 'column')} to choose from "
        f"({table.categorical.sum()} categorical), {counted(n_missing, 'missing cell')}."
    )
    groups, by = (stored[name][has_target] if name else None for name in (roles.groups, roles.by))
    return Reading(table, roles.target, target[has_target], groups, by, [summary, *notes])


def _resolve(roles: Roles, header: list[str]) -> tuple[Roles, list[str]]:
    """The roles in the header's own spelling, and the columns left to choose from."""
    if repeated := [name for name, n in Counter(header).items() if name and n > 1]:
        raise InputError(f"The header repeats {listing(repeated)}. Give each column its own name.")
    roles = Roles(
        _column_named(roles.target, header, "--target"),
        None if roles.groups is None else _column_named(roles.groups, header, "--groups"),
        [_column_named(name, header, "--ignore") for name in roles.ignore],
        [_column_named(name, header, "--categorical") for name in roles.categorical],
        None if roles.by is None else _column_named(roles.by, header, "--by"),
    )
    left_out = {"", roles.target, roles.groups, roles.by, *roles.ignore}
    if not (names := [name for name in header if name not in left_out]):
        raise InputError("No column is left to choose from, besides the target.")
    return roles, names


def _skipped(grid: Grid) -> list[str]:
    notes = []
    if grid.header_line > 1:
        notes.append(f"Took line {grid.header_line} as the header, and skipped what is above.")
    unnamed = [i + 1 for i, name in enumerate(grid.header) if not name and any(grid.cells[:, i])]
    if unnamed:
        notes.append(f"Left out column {listing(unnamed)}: no name, as with a saved row index.")
    return notes


def _content(path: Path) -> bytes:
    try:
        content = path.read_bytes()
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', '') or error}."
        ) from None


def _column_named(wanted: str, header: list[str], flag: str) -> str:
    alike = [name for name in header if name and name.casefold() == wanted.strip().casefold()]
    if wanted in alike or len(alike) == 1:
        return wanted if wanted in alike else alike[0]
    hint = f" It could be {listing(alike)}." if alike else suggestion(wanted, header)
    raise InputError(
        f"{flag} {wanted!r} is not a column.{hint or f' The columns are {listing(header)}.'}"
    )
