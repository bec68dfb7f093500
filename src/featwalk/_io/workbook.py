"""Read one sheet of a workbook."""

import io
import zipfile
import zlib
from datetime import timedelta
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from featwalk._core.checks import InputError, listing, suggestion
from featwalk._io.file import File
from featwalk._io.formulas import warn_of_formulas_without_values
from featwalk._io.header import (
    MAX_TITLE_LINES,
    Candidate,
    column_names,
    find_header,
    first_row_of_data,
    refuse_data_as_header,
    with_header_checks,
)
from featwalk._io.limits import check_bytes, check_cells
from featwalk._io.sheet import Sheet, blocks_of_rows

ZIP_START = b"PK\x03\x04"
XLS_START = b"\xd0\xcf\x11\xe0"


def read_workbook(content: bytes, file: File, known_name: str) -> Sheet:
    """Unless --sheet names one, take the only sheet whose header holds the known name."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(ZIP_START) else None
        if archive:
            check_bytes(sum(part.file_size for part in archive.filelist))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name, cells, first = _choose_sheet(book, file, known_name)
        sheet = _as_sheet(name, cells, first, has_header=not file.no_header)
        if archive:
            _, left = cells.start
            names = dict(enumerate(column_names(sheet.header), left))
            warn_of_formulas_without_values(archive, name, names, first.line)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read the file as a workbook: {error}. Save it as xlsx or CSV."
        ) from None
    return sheet


def _choose_sheet(book: Any, file: File, known_name: str) -> tuple[str, Any, Candidate]:
    """A sheet's name, its cells, and its header or first row of data."""
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if file.sheet is not None:
        names = [_sheet_named(file.sheet, names)]
    has_known_name = not (file.no_header or file.transpose)
    filled = {}
    fitting = {}
    for name in names:
        cells = book.get_sheet_by_name(name)
        check_cells(cells.height * cells.width)
        rows = [
            Candidate(line, list(map(_as_text, row)))
            for line, row in enumerate(cells.to_python(nrows=MAX_TITLE_LINES), _first_line(cells))
        ]
        if file.no_header:
            first = first_row_of_data(rows)
        else:
            first = find_header(rows, known_name if has_known_name else "")
        if first:
            filled[name] = (cells, first, [row for row in rows if row.line < first.line])
            if has_known_name and first.holds(known_name):
                fitting[name] = filled[name]

    choices = fitting or filled
    if not choices:
        raise InputError(f"The sheet's first {MAX_TITLE_LINES} rows are empty.")
    if len(choices) > 1:
        how_many = "Several sheets have" if fitting else "No sheet has"
        cause = f"{how_many} a column {known_name!r}" if has_known_name else "There are several"
        raise InputError(f"{cause}. Choose one of the sheets {listing(choices)} with --sheet.")
    name, (cells, first, above) = choices.popitem()
    if has_known_name:
        refuse_data_as_header(first, above, known_name)
    return name, cells, first


def _sheet_named(wanted: str, names: list[str]) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    hint = suggestion(wanted, names) or f" The sheets are {listing(names)}."
    raise InputError(f"--sheet {wanted!r} is not a sheet.{hint}")


def _as_sheet(name: str, cells: Any, first: Candidate, has_header: bool) -> Sheet:
    data_line = first.line + has_header
    values = cells.to_python()[data_line - _first_line(cells) :]
    width = len(first.cells)
    texts = ((line, list(map(_as_text, row))) for line, row in enumerate(values, data_line))
    rows = ((line, row) for line, row in texts if any(map(str.strip, row)))
    blocks = list(blocks_of_rows(rows, width))
    sheet = Sheet(
        form=f"sheet {name!r}",
        header=first.cells if has_header else column_names([""] * width),
        blocks=lambda: blocks,
        expected_rows=len(values),
        decimal_points={
            place
            for place in range(width)
            if any(isinstance(row[place], float) and not row[place].is_integer() for row in values)
        },
    )
    return with_header_checks(sheet, first.line) if has_header else sheet


def _first_line(cells: Any) -> int:
    """calamine leaves out the empty rows at the top."""
    return int(cells.start[0]) + 1 if cells.start else 1


def _as_text(cell: Any) -> str:
    """As a CSV file of the sheet would have it, but with every digit."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return str(cell)
