"""Cut a CSV file into cells. The header is the row that names the target."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import chardet
import numpy as np
from numpy.typing import NDArray

from featwalk._core.checks import InputError, counted

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp932"]
SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
CELLS_PER_CHUNK = 500_000
TEXT = np.dtypes.StringDType()


@dataclass(frozen=True)
class Grid:
    header: list[str]
    cells: NDArray[Any]  # (row, column), stripped of spaces.
    lines: list[int]  # Where each row starts in the file.
    header_line: int
    separator: str
    encoding: str


def read_grid(content: bytes, target: str, encoding: str | None) -> Grid:
    if not content:
        raise InputError("The file is empty.")
    encoding = encoding or chardet.detect(
        content, max_bytes=len(content), prefer_superset=True, include_encodings=ENCODINGS
    ).get("encoding")
    if not encoding:
        raise InputError("The file is neither text nor Parquet. Save it as CSV or Parquet.")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"Cannot read the file as {encoding} ({error}). Set --encoding.") from None
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(text, newline="").readlines()
    separator, start = _find_header(lines, target)
    rows = _rows(lines, start, separator)
    _, header = next(rows)
    chunks, numbers = [], []
    while chunk := list(islice(rows, max(1, CELLS_PER_CHUNK // len(header)))):
        for line, row in chunk:
            _check_width(row, len(header), line)
            numbers.append(line)
        chunks.append(np.strings.strip(np.array([row for _, row in chunk], TEXT)))
    if not chunks:
        raise InputError("The file has a header but no rows.")
    names = [name.strip() for name in header]
    return Grid(names, np.concatenate(chunks), numbers, start + 1, separator, encoding)


def _find_header(lines: list[str], target: str) -> tuple[str, int]:
    """The fullest early row that names the target, else the fullest. Titles have fewer cells."""
    best, found = (False, 0), None
    for start in range(min(len(lines), MAX_TITLE_LINES)):
        for separator in SEPARATORS:
            reader = csv.reader(
                lines[start : start + 5], delimiter=separator, skipinitialspace=True
            )
            names = [cell.strip().casefold() for cell in next(reader) if cell.strip()]
            merit = (len(names) > 1 and target.strip().casefold() in names, len(names))
            # Data can be fuller than a header with an unnamed column, but not twice as full.
            if merit[0] > best[0] or (merit[0] == best[0] and merit[1] > best[1] + (best[1] > 2)):
                best, found = merit, (separator, start)
    if not found:
        raise InputError(f"The file's first {MAX_TITLE_LINES} lines are empty.")
    if best[1] == 1:
        raise InputError("Found one column only. Separate cells by commas, semicolons, tabs or |.")
    return found


def _rows(lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line. Strict, or an unclosed quote would swallow the rows below."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} cannot be read ({error}). Look for a stray or unclosed quote."
        ) from None


def _check_width(row: list[str], width: int, line: int) -> None:
    """Empty cells past the header's end are harmless, and are cut off."""
    if len(row) < width or any(map(str.strip, row[width:])):
        raise InputError(
            f"Line {line} has {counted(len(row), 'cell')}, but the header has {width}. "
            "Mend or remove that row, and quote any cell that holds the separator."
        )
    del row[width:]
