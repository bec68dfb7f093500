"""Cut a CSV file into cells, a block of lines at a time.

Arrow cuts a block whose lines are all regular rows. It cannot say on which line a row fails, nor
notice a stray quote, so any other block goes through Python's csv module.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from featwalk._cli.files.content import Text
from featwalk._cli.files.dialect import N_FIRST_LINES, SPACE, csv_reader, find_dialect
from featwalk._cli.files.file import File
from featwalk._cli.files.header import column_names, with_header_checks
from featwalk._cli.files.limits import check_cells, checked_line
from featwalk._cli.files.sheet import Block, Row, Sheet, as_mask, blocks_of_rows, columns_of
from featwalk._data.table import check_shape
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, warn

# Characters in a block: enough to hide Python's overhead, and little memory.
BLOCK_CHARACTERS = 2**20
# A block costs some microseconds for each column, so a wide table's is this many for each.
BLOCK_CHARACTERS_PER_COLUMN = 2**9
# Arrow reserves a whole block's size for each column, which from about this many takes several
# times the table's memory. So a wider table's cells are read as one long column.
MAX_ARROW_COLUMNS = 500


class CsvFile:
    """A text file of cells, whose header holds a known name, such as the target's."""

    def __init__(self, text: Text, file: File, known_name: str) -> None:
        self.text = text
        self._has_header = not file.no_header
        with text.open() as stream:
            first_lines = list(map(checked_line, islice(stream, N_FIRST_LINES)))
        self.dialect = find_dialect(first_lines, known_name, file)
        self.separator = self.dialect.separator
        first_line = first_lines[self.dialect.first_line - 1]
        self.line_end = first_line[len(first_line.rstrip("\r\n")) :] or "\n"
        check_shape(0, self.dialect.width)
        check_cells(self.dialect.width * text.n_lines)

    def sheet(self, missing: Collection[str] = (), verbatim: bool = False) -> Sheet:
        """The cells, with a null for most of those that are spelled as one of ``missing``.

        Verbatim cells keep their quotes and spaces.
        """
        sheet = Sheet(
            form="CSV" if self.text.is_ascii else f"CSV in {self.text.encoding}",
            header=column_names([""] * self.dialect.width),
            blocks=partial(self._blocks, missing, verbatim),
            expected_rows=self.text.n_lines + 1,
            separator=self.separator,
        )
        if not self._has_header:
            if self.dialect.first_line == 1:
                return sheet
            return sheet.with_note(f"Skipped what is above line {self.dialect.first_line}.")
        with self.text.open() as stream:
            header, _ = self._start(stream, verbatim)
        if self.dialect.has_row_names:
            header = ["", *header]
            sheet = sheet.with_note("The header is one cell short, so each row starts with a name.")
        sheet = replace(sheet, header=header)
        return with_header_checks(sheet, self.dialect.first_line)

    def _start(self, stream: IO[str], verbatim: bool) -> tuple[list[str], int]:
        """Read up to the data. Return the header's cells, and the number of the next line."""
        line = self.dialect.first_line
        for _ in range(line - 1):
            stream.readline()
        if not self._has_header:
            return [], line
        header, n_lines = next(self._records(stream, line, verbatim))
        return header, line + n_lines

    def _blocks(self, missing: Collection[str], verbatim: bool) -> Iterator[Block]:
        width = self.dialect.width
        block_size = max(BLOCK_CHARACTERS, BLOCK_CHARACTERS_PER_COLUMN * width)
        with self.text.open() as stream:
            _, line = self._start(stream, verbatim)
            while text := stream.read(block_size) + stream.readline():
                columns = self._cut_by_arrow(text, missing, verbatim)
                if columns is None:
                    rows, line = self._cut_by_python(text, stream, line, verbatim)
                    yield from blocks_of_rows(iter(rows), width)
                else:
                    lines = np.arange(line, line + len(columns[0]))
                    line += len(lines)
                    yield Block(columns, lines).where(~self._empty_rows(text, columns[0]))

    def _empty_rows(self, text: str, first_column: pa.Array) -> Mask:
        """For a block with a row on each line. A row of NA is not empty, so the text decides."""
        is_empty = ~as_mask(pc.not_equal(pc.utf8_trim(first_column, ' \t"'), ""))
        if is_empty.any():
            lines = io.StringIO(text, newline="").readlines()
            empty = re.compile(rf'(?:[\s{self.separator}]++|"\s*+")*+')
            for row in np.flatnonzero(is_empty):
                is_empty[row] = bool(empty.fullmatch(lines[row]))
        return is_empty

    def _cut_by_arrow(
        self, text: str, missing: Collection[str], verbatim: bool
    ) -> list[pa.Array] | None:
        """The columns, or None unless each line is a row of the right width."""
        has_quotes = '"' in text
        if self.separator == SPACE and not has_quotes:
            lines = io.StringIO(text, newline="")
            text = "".join(" ".join(line.split()) + "\n" for line in lines)
        content = text.encode()
        width = self.dialect.width
        cut = partial(_read_by_arrow, separator=self.separator, missing=missing)
        cuts_at_each_separator = not has_quotes or self._has_simple_quotes(
            content, separators=False
        )
        if cuts_at_each_separator and width > MAX_ARROW_COLUMNS:
            separator = self.separator.encode()
            rows = content.splitlines()
            if any(row.count(separator) != width - 1 for row in rows):
                return None
            cell_per_line = b"\n".join([*rows, b""]).replace(separator, b"\n")
            long_column = cut(cell_per_line, width=1, unquotes=not verbatim)
            return long_column and columns_of(long_column[0], width)
        if cuts_at_each_separator:
            return cut(content, width=width, unquotes=has_quotes and not verbatim)
        if not verbatim and self._has_simple_quotes(content, separators=True):
            return cut(content, width=width, unquotes=True)
        return None

    def _has_simple_quotes(self, content: bytes, separators: bool) -> bool:
        """Whether each quote encloses a whole cell within a line, with separators or without."""
        separator = self.separator
        quoted = rf'"(?:[^"\r\n{"" if separators else separator}]|"")*"'
        bare = rf'[^"\r\n{separator}]*'
        if separator == SPACE:  # Arrow would take two spaces for an empty cell.
            bare = r'[^"\r\n\t ]+'
        cell = f"(?:{quoted}|{bare})"
        pattern = rf"\A(?:{cell}(?:[{separator}\r\n]|\r\n))*{cell}?\z"
        return bool(pc.match_substring_regex(pa.scalar(content), pattern).as_py())

    def _cut_by_python(
        self, text: str, rest: IO[str], line: int, verbatim: bool
    ) -> tuple[list[Row], int]:
        """The rows, and the number of the next line. A last quoted cell may go on in ``rest``."""
        lines = list(map(checked_line, io.StringIO(text, newline="")))
        end = line + len(lines)
        rows = []
        for cells, n_lines in self._records(chain(lines, rest), line, verbatim):
            if cells:
                rows.append((line, cells))
            line += n_lines
            if line >= end:
                break
        return rows, line

    def _records(
        self, lines: Iterable[str], line: int, verbatim: bool
    ) -> Iterator[tuple[list[str], int]]:
        """Each row's cells, or none if it is empty, and the number of lines that it takes."""
        taken: list[str] = []

        def taking() -> Iterator[str]:
            for text in lines:
                if self.dialect.has_row_names:
                    # R's write.table puts a backslash before a quote, but a path may end in one.
                    text = re.sub(rf'\\"(?![{self.separator}\r\n])|\\"(?= )', '""', text)
                taken.append(text)
                yield text

        try:
            for cells in csv_reader(taking(), self.separator):
                self._warn_if_rows_merged(taken, line)
                if not any(map(str.strip, cells)):
                    cells = []
                elif verbatim:
                    cells = self._verbatim_cells("".join(taken))
                yield cells, len(taken)
                line += len(taken)
                taken.clear()
        except csv.Error as error:
            raise InputError(
                f"Line {line} cannot be read ({error}). Look for a stray or unclosed quote."
            ) from None

    def _verbatim_cells(self, record: str) -> list[str]:
        quoted = r'"[^"]*+(?:""[^"]*+)*+"'
        if self.separator == SPACE:
            return re.findall(rf"{quoted}|[^ \t\r\n]+", record)
        separator = re.escape(self.separator)
        cell = rf"( *+{quoted} *|[^{separator}]*){separator}"
        return re.findall(cell, record.rstrip("\r\n") + self.separator)

    def _warn_if_rows_merged(self, record: list[str], line: int) -> None:
        width = self.dialect.width
        if len(record) > 1 and all(text.count(self.separator) + 1 == width for text in record):
            warn(
                "reading",
                f"Quotes join lines {line} to {line + len(record) - 1} into one row, though each "
                "looks like a row of its own. If they are, remove the lone quotes.",
            )


def _read_by_arrow(
    content: bytes, separator: str, missing: Collection[str], width: int, unquotes: bool
) -> list[pa.Array] | None:
    """The columns as text, or None if some row has another width."""
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(content) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if unquotes else False,
                ignore_empty_lines=False,  # So that the rows count the lines.
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=list(missing),
                strings_can_be_null=bool(missing),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.combine_chunks().to_batches()[0].columns) if len(table) else None


def unquoted(cell: str) -> str:
    """The value of a verbatim cell."""
    bare = cell.strip(" ")
    return bare[1:-1].replace('""', '"') if bare.startswith('"') else cell
