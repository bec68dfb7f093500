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
from featwalk._cli.csv_file import read_grid
from featwalk._core.checks import InputError, counted, listing, suggestion
from featwalk._core.table import Table, is_missing, table_of_columns


@dataclass(frozen=True)
class Reading:
    table: Table
    target_name: str
    target: NDArray[Any]
    groups: NDArray[Any] | None
    notes: list[str]


def read_file(
    path: Path, encoding: str | None, target: str, groups: str | None, ignore: list[str]
) -> Reading:
    content, notes = _content(path), []
    if content.startswith(b"PAR1"):
        from featwalk._cli.parquet_file import read_parquet

        stored = read_parquet(path)
        header, form = list(stored), "Parquet"
    else:
        grid = read_grid(content, target, encoding)
        header, form = grid.header, "CSV" if content.isascii() else f"CSV in {grid.encoding}"
        if grid.header_line > 1:
            notes.append(f"Took line {grid.header_line} as the header, and skipped what is above.")
    if repeated := [name for name, n in Counter(header).items() if name and n > 1]:
        raise InputError(f"The header repeats {listing(repeated)}. Give each column its own name.")
    target = _column_named(target, header, "--target")
    special = [target] + ([] if groups is None else [_column_named(groups, header, "--groups")])
    left_out = {"", *special, *(_column_named(name, header, "--ignore") for name in ignore)}
    names = [name for name in header if name not in left_out]
    if not names:
        raise InputError("No column is left to choose from, besides the target.")
    if form == "Parquet":
        columns = [stored[name] for name in special + names]
    else:
        places = {name: index for index, name in enumerate(header)}
        wanted = [places[name] for name in special + names]
        columns = type_columns(grid, wanted, wanted[0], None if groups is None else wanted[1])
        unnamed = [i + 1 for i, name in enumerate(header) if not name and any(grid.cells[:, i])]
        if unnamed:
            notes.append(f"Left out column {listing(unnamed)}: no name, as with a saved row index.")

    if (no_target := is_missing(columns[0])).all():
        raise InputError(f"The target {target!r} is empty in every row.")
    if no_target.any():
        notes.append(f"Dropped {counted(int(no_target.sum()), 'row')} with no {target!r}.")
        columns = [column[~no_target] for column in columns]
    table = table_of_columns(dict(zip(names, columns[len(special) :], strict=True)))
    n_missing = sum(int(np.isnan(column).sum()) for column in table.numbers)
    summary = (
        f"Read {path.name} ({form}): {counted(table.n_rows, 'row')}, "
        f"{counted(table.n_columns, 'column')} to choose from "
        f"({table.categorical.sum()} categorical), {counted(n_missing, 'missing cell')}."
    )
    group_values = None if groups is None else columns[1]
    return Reading(table, target, columns[0], group_values, [summary, *notes])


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
