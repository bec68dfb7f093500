"""Find how a CSV file is laid out: its separator, its header, and any names of rows."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from featwalk._cli.files.file import File
from featwalk._cli.files.header import (
    MAX_TITLE_LINES,
    Candidate,
    find_header,
    first_row_of_data,
    has_row_names,
    refuse_data_as_header,
)
from featwalk._cli.files.names import folded
from featwalk._utils.checks import InputError

SEPARATORS = ",;\t|"
SPACE = " "  # As a separator, it stands for any run of spaces and tabs.
# Without a header to go by, the first of these that fits is taken. Numbers may hold the last two.
SEPARATORS_BY_CERTAINTY = "\t;|, "
# Quoted names may hold line ends, so a header may take this many lines.
MAX_HEADER_LINES = 5
# The lines that are looked at. Those past the last possible header show what the data is like.
N_FIRST_LINES = MAX_TITLE_LINES + 10
# A width is steady if over this share of the rows have it. A footer or a faulty row may not.
STEADY_SHARE = 0.8


@dataclass(frozen=True)
class Dialect:
    separator: str
    first_line: int  # Of the header, or of the data if there is none.
    width: int  # Of a row of data.
    has_row_names: bool  # Then the header is one cell short.


def find_dialect(lines: list[str], known_name: str, file: File) -> Dialect:
    """Judge by a file's first lines, and by a name in its header, such as the target's."""
    rows = {separator: _candidates(lines, separator) for separator in SEPARATORS + SPACE}
    if file.no_header or file.transpose:
        known_name = ""  # It is not in the first row.
    first = _header_with_name(rows, known_name)
    if first is None:
        candidates = _possible_headers(rows[_steadiest_separator(rows)])
        first = first_row_of_data(candidates) if file.no_header else None
        first = first or find_header(candidates, "")
    if first is None:
        raise InputError(f"The file's first {MAX_TITLE_LINES} lines are empty.")

    above = [row for row in rows[first.separator] if row.line < first.line]
    below = [(row.line, row.cells) for row in rows[first.separator] if row.line > first.line]
    refuse_data_as_header(first, above, known_name)
    are_rows_named = (
        not file.no_header
        and has_row_names(first, below)
        and not _has_a_split_cell(lines[below[0][0] - 1], lines[first.line - 1], first.separator)
    )
    return Dialect(
        separator=first.separator,
        first_line=first.line,
        width=len(first.cells) + are_rows_named,
        has_row_names=are_rows_named,
    )


def _has_a_split_cell(line: str, header: str, separator: str) -> bool:
    """Rows are also too long where a cell with a decimal comma or a space lacks quotes."""
    unquoted = re.sub(r'"[^"]*+"', '""', line.strip())
    if separator == SPACE:
        has_a_time = bool(re.search(r"[-/.]\d{1,4} \d\d?:\d\d", unquoted))
        # Where columns are aligned, the header is blank above the rows' names.
        first_cell_end = len(line) - len(line.lstrip()) + len(unquoted.split()[0])
        is_first_column_named = "  " in unquoted and bool(header[:first_cell_end].strip())
        return has_a_time or is_first_column_named
    return separator == "," and unquoted[:1].isdigit()  # R would have quoted a row's number.


def _header_with_name(rows: dict[str, list[Candidate]], name: str) -> Candidate | None:
    """Spaces count as the separator only if no other will do, since titles are full of them."""
    candidates = [row for separator in SEPARATORS for row in _possible_headers(rows[separator])]
    named = sorted((row for row in candidates if row.holds(name)), key=lambda row: row.line)
    if named:
        return find_header(named, name)
    if name and candidates and list(map(folded, candidates[0].cells)) == [folded(name)]:
        return candidates[0]  # A table of one column.
    width = _steady_width(rows[SPACE])
    aligned = [row for row in _possible_headers(rows[SPACE]) if 0 <= width - len(row.cells) <= 1]
    return find_header([row for row in aligned if row.holds(name)], name)


def _steadiest_separator(rows: dict[str, list[Candidate]]) -> str:
    """The one that gives the rows the same number of cells, or failing that the most cells."""
    widths = {separator: _steady_width(rows[separator]) for separator in SEPARATORS_BY_CERTAINTY}
    if widths[SPACE] > 1 and widths[","] > 1:
        cells = rows[SPACE][-1].cells
        if all(re.fullmatch(r"[^,]+(,\d+)?", cell) for cell in cells):  # Only decimal commas.
            return SPACE
    for separator, width in widths.items():
        if width > 1:
            return separator
    return max(SEPARATORS, key=lambda separator: sum(len(row.cells) for row in rows[separator]))


def _steady_width(rows: list[Candidate]) -> int:
    """The number of cells that most rows of the later half have, or 0 if there is none."""
    widths = sorted(len(row.cells) for row in rows[len(rows) // 2 :])
    if not widths:
        return 0
    median = widths[len(widths) // 2]
    return median if widths.count(median) > STEADY_SHARE * len(widths) else 0


def _possible_headers(rows: list[Candidate]) -> list[Candidate]:
    return [row for row in rows if row.line <= MAX_TITLE_LINES]


def _candidates(lines: list[str], separator: str) -> list[Candidate]:
    """The row that starts at each line, unless it is empty."""
    rows = []
    for start, line in enumerate(lines):
        if separator != SPACE and separator not in line and '"' not in line:
            cells = [line]
        else:
            try:
                cells = next(csv_reader(lines[start : start + MAX_HEADER_LINES], separator), [])
            except csv.Error:  # Under the wrong separator, a quote gathers several lines' cells.
                cells = next(csv_reader([line], separator, strict=False), [])
        if any(map(str.strip, cells)):
            rows.append(Candidate(start + 1, cells, separator))
    return rows


def csv_reader(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    """The csv module's reader, made to allow spaces around a quoted cell.

    If it is not strict, an unclosed quote swallows the rest of the file.
    """
    csv.field_size_limit(2**31 - 1)
    if separator == SPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    else:
        padded = re.compile(rf'(?<!")((?:"")*+") ++(?=[{separator}\r\n]|$)')
        lines = (padded.sub(r"\1", line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
