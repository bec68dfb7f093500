"""Read one sheet of a workbook, as a spreadsheet program shows it."""

import io
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from featwalk._cli.files.file import File
from featwalk._cli.files.header import (
    MAX_TITLE_LINES,
    Candidate,
    column_names,
    find_header,
    first_row_of_data,
    refuse_data_as_header,
    with_header_checks,
)
from featwalk._cli.files.limits import check_bytes, check_cells
from featwalk._cli.files.sheet import Sheet, blocks_of_rows
from featwalk._cli.files.xlsx import XlsxSheet
from featwalk._utils.checks import InputError, listing, suggestion

ZIP_START = b"PK\x03\x04"
XLS_START = b"\xd0\xcf\x11\xe0"

Rows = dict[int, list[Any]]  # The values of the rows that are not empty, by their line.


@dataclass(frozen=True)
class _Worksheet:
    name: str
    cells: Any  # calamine's sheet.
    lines: list[int]  # For each of its rows, the number that a spreadsheet shows.
    columns: list[int]  # For each of its columns, the place in the spreadsheet, where A is 0.
    xlsx: XlsxSheet | None

    @classmethod
    def of(cls, book: Any, archive: zipfile.ZipFile | None, name: str) -> "_Worksheet":
        xlsx = XlsxSheet.find(archive, name) if archive else None
        rows: dict[int, int] = {}
        columns: dict[int, int] = {}
        if xlsx and (closed_up := xlsx.without_gaps()):
            content, rows, columns = closed_up
            book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        cells = book.get_sheet_by_name(name)
        check_cells(cells.height * cells.width)
        top, left = cells.start or (0, 0)  # calamine leaves out what is empty before them.
        lines = [row + 1 for row in _true_places(top, cells.height, rows)]
        return cls(name, cells, lines, _true_places(left, cells.width, columns), xlsx)

    def rows(self, n_rows: int | None = None) -> Rows:
        """With each error as its text."""
        values = self.cells.to_python(nrows=n_rows)
        for (row, column), text in self.xlsx.errors().items() if self.xlsx else ():
            index = bisect_left(self.lines, row + 1)
            if index < len(values):
                values[index][bisect_left(self.columns, column)] = text
        numbered = zip(self.lines, values, strict=False)
        return {line: row for line, row in numbered if any(map(_is_filled, row))}

    def merges(self) -> list[tuple[range, range]]:
        """Each merged cell's lines, and its places in a row."""
        return [
            (
                range(top + 1, bottom + 2),
                range(bisect_left(self.columns, left), bisect_right(self.columns, right)),
            )
            for (top, left), (bottom, right) in self.cells.merged_cell_ranges or ()
            if self.columns and left >= self.columns[0]
        ]


def _true_places(start: int, count: int, moved: dict[int, int]) -> list[int]:
    """Where some consecutive rows or columns were, before the ``moved`` ones were moved."""
    places = []
    shift = 0
    for place in range(start, start + count):
        shift = moved.get(place, place + shift) - place
        places.append(place + shift)
    return places


def read_workbook(content: bytes, file: File, known_name: str) -> Sheet:
    """Unless --sheet names one, take the only visible sheet whose header holds the known name."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(ZIP_START) else None
        if archive:
            check_bytes(sum(part.file_size for part in archive.filelist))
            _refuse_plain_archive(archive, file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        worksheet, first = _choose_sheet(book, archive, file, known_name)
        sheet = _as_sheet(worksheet, first.line, has_header=not file.no_header)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read the file as a workbook: {error}. Save it as xlsx or CSV."
        ) from None
    if worksheet.xlsx:
        names = dict(zip(worksheet.columns, column_names(sheet.header), strict=False))
        worksheet.xlsx.warn_of_formulas_without_values(names, first.line)
        if worksheet.xlsx.hides_cells():
            return sheet.with_note("The sheet's hidden rows and columns are read like the others.")
    return sheet


def _refuse_plain_archive(archive: zipfile.ZipFile, file: File) -> None:
    parts = archive.namelist()
    if not any(part.lower().startswith(("xl/", "xl\\", "content.xml")) for part in parts):
        raise InputError(f"{file.name} is a zip archive of {listing(parts, 3)}. Unpack it.")


def _choose_sheet(
    book: Any, archive: zipfile.ZipFile | None, file: File, known_name: str
) -> tuple[_Worksheet, Candidate]:
    """A sheet, and its header or first row of data."""
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    hidden = [each.name for each in sheets if each.name not in names]
    if file.sheet is not None:
        names = [_sheet_named(file.sheet, names, hidden)]
    has_known_name = not (file.no_header or file.transpose)
    filled = {}
    fitting = {}
    for name in names:
        worksheet = _Worksheet.of(book, archive, name)
        rows = [
            Candidate(line, list(map(_as_text, row)))
            for line, row in worksheet.rows(MAX_TITLE_LINES).items()
        ]
        if file.no_header:
            first = first_row_of_data(rows)
        else:
            first = find_header(rows, known_name if has_known_name else "")
        if first:
            filled[name] = (worksheet, first, [row for row in rows if row.line < first.line])
            if has_known_name and first.holds(known_name):
                fitting[name] = filled[name]

    choices = fitting or filled
    if hidden and file.sheet is None and not (fitting if has_known_name and known_name else filled):
        raise InputError(
            f"No visible sheet has {f'a column {known_name!r}' if filled else 'a table'}. "
            f"--sheet can name a hidden one: {listing(hidden)}."
        )
    if not choices:
        raise InputError(f"The sheet's first {MAX_TITLE_LINES} rows are empty.")
    if len(choices) > 1:
        how_many = "Several sheets have" if fitting else "No sheet has"
        cause = f"{how_many} a column {known_name!r}" if has_known_name else "There are several"
        raise InputError(f"{cause}. Choose one of the sheets {listing(choices)} with --sheet.")
    _, (worksheet, first, above) = choices.popitem()
    if has_known_name:
        refuse_data_as_header(first, above, known_name)
    return worksheet, first


def _sheet_named(wanted: str, visible: list[str], hidden: list[str]) -> str:
    """A number counts the tabs that the user sees."""
    for name in (*visible, *hidden):
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(visible):
        return visible[int(wanted) - 1]
    hint = suggestion(wanted, visible) or f" The sheets are {listing(visible)}."
    raise InputError(f"--sheet {wanted!r} is not a sheet.{hint}")


def _as_sheet(worksheet: _Worksheet, first_line: int, has_header: bool) -> Sheet:
    rows = worksheet.rows()
    merges = worksheet.merges()
    header_lines = (
        _header_lines(first_line, merges) if has_header else range(first_line, first_line)
    )
    _fill_merged_cells(rows, merges, header_lines)
    width = len(worksheet.columns)
    while not any(_is_filled(row[width - 1]) for row in rows.values()):
        width -= 1
    data = {line: row for line, row in rows.items() if line >= header_lines.stop}
    texts = ((line, list(map(_as_text, row[:width]))) for line, row in data.items())
    blocks = list(blocks_of_rows(texts, width))
    levels = [rows[line][:width] for line in header_lines if line in rows]
    sheet = Sheet(
        form=f"sheet {worksheet.name!r}",
        header=_joined(levels) if has_header else column_names([""] * width),
        blocks=lambda: blocks,
        expected_rows=len(data),
        decimal_points={
            place
            for place in range(width)
            if any(isinstance(row[place], float) and row[place] % 1 for row in data.values())
        },
    )
    return with_header_checks(sheet, header_lines.start) if has_header else sheet


def _header_lines(line: int, merges: list[tuple[range, range]]) -> range:
    """A header has several rows if one of its names is merged over them."""
    spans = [range(line, line + 1), *(lines for lines, _ in merges if line in lines)]
    return max((each for each in spans if len(each) <= MAX_TITLE_LINES), key=len)


def _joined(levels: list[list[Any]]) -> list[str]:
    """Each column's lowest name. Where those repeat, the heading above goes in front."""
    paths = [
        [_as_text(cell) for cell in cells if _is_filled(cell)]
        for cells in zip(*levels, strict=True)
    ]
    lowest = [path[-1] if path else "" for path in paths]
    counts = Counter(lowest)
    return [
        " ".join(dict.fromkeys(path)) if counts[name] > 1 else name
        for name, path in zip(lowest, paths, strict=True)
    ]


def _fill_merged_cells(rows: Rows, merges: list[tuple[range, range]], header: range) -> None:
    """Give a merged cell's value to all that it covers. The file has it in the first alone.

    A caption across an otherwise empty row stays one cell, as does a name in the header's last row.
    """
    filled_lines = list(rows)
    for lines, places in merges:
        if lines.start not in rows or not places:
            continue
        value = rows[lines.start][places.start]
        is_caption = sum(map(_is_filled, rows[lines.start])) == 1
        if is_caption or header.stop - 1 in lines:
            places = places[:1]
        covered = slice(
            bisect_left(filled_lines, lines.start), bisect_left(filled_lines, lines.stop)
        )
        for line in filled_lines[covered]:
            rows[line][places.start : places.stop] = [value] * len(places)


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _as_text(cell: Any) -> str:
    """As a CSV file of the sheet would have it, but with every digit."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return str(cell)
