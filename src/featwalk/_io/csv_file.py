"""Cut a CSV file into cells."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any

import chardet

from featwalk._core.checks import InputError
from featwalk._io.grid import MAX_TITLE_LINES, Rows, Sheet, check_cells, find_header

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp932"]
SEPARATORS = ",;\t|"


def decode(content: bytes, encoding: str | None) -> tuple[list[str], str]:
    """Return the lines, with their ends, and the encoding."""
    encoding = encoding or chardet.detect(
        content, max_bytes=len(content), prefer_superset=True, include_encodings=ENCODINGS
    ).get("encoding")
    if not encoding:
        raise InputError(
            "The file is not text, Parquet or a workbook. Save it as one, or set --encoding."
        )
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding, newline="").readlines() or [""]
    except (LookupError, UnicodeError) as error:
        raise InputError(f"Cannot read the file as {encoding} ({error}). Set --encoding.") from None
    lines[0] = lines[0].removeprefix("\ufeff")
    return lines, encoding


class CsvFile:
    """The header is the row that holds a known name, such as the target's."""

    def __init__(self, lines: list[str], encoding: str, known: str) -> None:
        csv.field_size_limit(2**31 - 1)
        self._lines, self.encoding = lines, encoding
        starts = product(range(min(len(lines), MAX_TITLE_LINES)), SEPARATORS)
        found, _ = find_header(((each, self._row_at(*each)) for each in starts), known)
        if not found:
            raise InputError(f"The file's first {MAX_TITLE_LINES} lines are empty.")
        self._start, self.separator = found
        self.width = len(self._row_at(*found))
        header = lines[self._start]
        self.line_end = header[len(header.rstrip("\r\n")) :] or "\n"

    def sheet(self) -> Sheet:
        if self.width == 1:
            raise InputError(
                "Found one column only. Separate cells by commas, semicolons, tabs or |."
            )
        check_cells(self.width * len(self._lines))
        is_ascii = all(map(str.isascii, self._lines))
        rows = ((first + 1, row) for first, _, row in self._records())
        return Sheet("CSV" if is_ascii else f"CSV in {self.encoding}", rows, self.separator)

    def verbatim_rows(self) -> Rows:
        """With the quotes and spaces that the csv module takes off."""
        mark = re.escape(self.separator)
        cell = re.compile(rf'( *"[^"]*(?:""[^"]*)*" *|[^{mark}]*){mark}')
        for first, end, _ in self._records():
            text = "".join(self._lines[first:end]).rstrip("\r\n")
            yield first + 1, cell.findall(text + self.separator)

    def _row_at(self, start: int, separator: str) -> list[str]:
        try:
            return list(next(_reader(self._lines[start : start + 5], separator, strict=True), []))
        except csv.Error:  # Under the wrong separator, a quote would gather several lines' cells.
            return list(next(_reader([self._lines[start]], separator), []))

    def _records(self) -> Iterator[tuple[int, int, list[str]]]:
        """Each row with its span of lines. Strict, or an unclosed quote would swallow the rest."""
        first, lines = self._start, self._lines[self._start :]
        reader = _reader(lines, self.separator, strict=True)
        try:
            for row in reader:
                end = self._start + reader.line_num
                if end > first + 1:
                    self._warn_if_rows_merged(first, end)
                if any(map(str.strip, row)):
                    yield first, end, row
                first = end
        except csv.Error as error:
            raise InputError(
                f"Line {first + 1} cannot be read ({error}). Look for a stray or unclosed quote."
            ) from None

    def _warn_if_rows_merged(self, first: int, end: int) -> None:
        if {line.count(self.separator) + 1 for line in self._lines[first:end]} == {self.width}:
            warnings.warn(
                f"Quotes join lines {first + 1} to {end} into one row, though each looks like a "
                "row of its own. If they are, remove the lone quotes.",
                stacklevel=1,
            )


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    """The csv module allows spaces before an opening quote, but none after a closing one."""
    padded = re.compile(rf'(?<!")((?:"")*") +(?=[{separator}\r\n]|$)')
    tight = (padded.sub(r"\1", line) if '" ' in line else line for line in lines)
    return csv.reader(tight, delimiter=separator, skipinitialspace=True, strict=strict)


def unquoted(cell: str) -> str:
    bare = cell.strip(" ")
    return bare[1:-1].replace('""', '"') if bare.startswith('"') else cell
