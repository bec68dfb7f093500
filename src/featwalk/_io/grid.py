"""A table as cells of text, from a CSV file, a workbook or an ARFF file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import psutil
from numpy.typing import NDArray

from featwalk._core.checks import InputError, counted, listing
from featwalk._core.table import check_shape

MAX_TITLE_LINES = 50
CELLS_PER_CHUNK = 500_000
BYTES_PER_CELL, BYTES_PER_BYTE = 60, 8  # Of memory, at the peak of reading.
TEXT = np.dtypes.StringDType()

Key = TypeVar("Key")
Rows = Iterator[tuple[int, list[str]]]  # Each with its line in the file.


@dataclass(frozen=True)
class Sheet:
    form: str  # As the user is told it.
    rows: Rows  # The header, then the rows that are not empty. Cells are as they were saved.
    separator: str = ","
    declared: dict[str, bool] = field(default_factory=dict)  # By name: whether it is categorical.


@dataclass(frozen=True)
class Grid:
    header: list[str]
    unnamed: list[str]  # The names that were made up for columns without one.
    cells: NDArray[Any]  # (row, column), stripped of spaces.
    lines: Sequence[int]
    header_line: int
    separator: str
    declared: dict[str, bool]

    @classmethod
    def of_texts(cls, columns: dict[str, NDArray[Any]]) -> "Grid":
        """From objects, with None for a missing cell. A row's number stands for its line."""
        cells = np.array([[each or "" for each in texts] for texts in columns.values()], TEXT).T
        return cls(list(columns), [], np.strings.strip(cells), range(1, len(cells) + 1), 0, ",", {})

    @classmethod
    def of(cls, sheet: Sheet) -> "Grid":
        header_line, given = next(sheet.rows)
        check_shape(0, len(given))
        chunks, lines = [], []
        while chunk := list(islice(sheet.rows, max(1, CELLS_PER_CHUNK // len(given)))):
            for line, row in chunk:
                check_width(row, len(given), line)
                _refuse_second_header(row, line, given, header_line)
                lines.append(line)
            check_cells(len(lines) * len(given))
            chunks.append(np.strings.strip(np.array([row for _, row in chunk], TEXT)))
        if not chunks:
            raise InputError("The file has a header but no rows.")
        cells, names = np.concatenate(chunks), header_names(given)
        unnamed = [name for name, own in zip(names, given, strict=True) if not own.strip()]
        return cls(names, unnamed, cells, lines, header_line, sheet.separator, sheet.declared)


def _refuse_second_header(row: list[str], line: int, header: list[str], header_line: int) -> None:
    """As in joined files, or under a comment that lists the columns after some words of its own."""
    if row[-1].strip() == header[-1].strip() and row[0].strip() and len(row) > 1:
        own, names = ([cell.strip() for cell in each] for each in (row, header))
        has_words = any(name[:1].isalpha() for name in own)
        if has_words and own[1:] == names[1:] and names[0].endswith(own[0]):
            raise InputError(f"Lines {header_line} and {line} both look like the header. Keep one.")


def header_names(cells: list[str]) -> list[str]:
    names = [cell.strip() for cell in cells]
    taken = set(names)
    for place, name in enumerate(names):
        if not name:
            made_up = f"column {place + 1}"
            names[place] = f"unnamed {made_up}" if made_up in taken else made_up
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise InputError(f"The header repeats {listing(repeated)}. Give each column its own name.")
    return names


def find_header(candidates: Iterable[tuple[Key, list[str]]], known: str) -> tuple[Key | None, bool]:
    """The fullest early row with the known name, else the fullest. Titles have fewer cells.

    Also say whether it has that name.
    """
    best, found = (False, 0), None
    for key, cells in candidates:
        names = [cell.strip().casefold() for cell in cells if cell.strip()]
        merit = (len(names) > 1 and known.strip().casefold() in names, len(names))
        # Data can be fuller than a header with an unnamed column, but not twice as full.
        if merit[0] > best[0] or (merit[0] == best[0] and merit[1] > best[1] + (best[1] > 2)):
            best, found = merit, key
    return found, best[0]


def check_width(row: list[str], width: int, line: int) -> None:
    """Empty cells past the header's end are harmless, and are cut off."""
    if len(row) < width or any(cell.strip(' \t"') for cell in row[width:]):
        raise InputError(
            f"Line {line} has {counted(len(row), 'cell')}, but the header has {width}. "
            "Mend or remove that row, and quote any cell that holds the separator."
        )
    del row[width:]


def max_bytes() -> int:
    return int(psutil.virtual_memory().total // BYTES_PER_BYTE)


def check_bytes(n_bytes: int) -> None:
    if n_bytes > max_bytes():
        raise InputError(
            f"The file holds over {max_bytes() / 1e6:,.0f} MB once unpacked, which is the limit "
            "for this machine's memory. Use a sample of its rows, or Parquet."
        )


def check_cells(n_cells: int) -> None:
    if n_cells > (limit := max_bytes() * BYTES_PER_BYTE // BYTES_PER_CELL):
        raise InputError(
            f"The table has over {limit:,} cells, which is the limit for this machine's memory. "
            "Use a sample of its rows, or pass a sparse matrix in Python."
        )
