"""Read one sheet of a workbook, as a spreadsheet program shows it.

calamine reads the cells. It gives an empty one for an error such as ``#REF!`` and for a formula
that was never calculated, and does not say what is hidden, so those are found in the sheet's XML.
"""

import io
import re
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from featwalk._cli.files.content import check_bytes, check_cells
from featwalk._cli.files.file import File
from featwalk._cli.files.sheet import (
    MAX_TITLE_LINES,
    Candidate,
    Sheet,
    blocks_of,
    find_header,
    first_row_of_data,
    gather,
    numbered_header,
    refuse_data_as_header,
)
from featwalk._utils.checks import InputError, listing, suggestion, warn

ZIP_START = b"PK\x03\x04"
XLS_START = b"\xd0\xcf\x11\xe0"
# Of empty rows or columns. calamine reserves memory for every cell up to the farthest one.
MAX_GAP = 30

# A cell with a formula: its column, row, other attributes and stored value.
_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,9})"([^<>]*+)>\s*+<f\b[^<>]*+>(?:[^<]*+</f>)?\s*+(?:<v>([^<]*+))?'
)
# From a cell's type to its stored value, with any formula between. Tags may have a prefix.
_ERROR = re.compile(rb' t="e"[^<>]*+(?<!/)>(?:[^<]*+</?(?:\w+:)?f\b[^<>]*+>)*+\s*+<[\w:]+>([^<]++)')
_ADDRESS = re.compile(rb' r="([A-Z]{0,3})(\d{1,9})"(?=[^<>]*+>)')  # Of a cell or a row.
_WITHOUT_ADDRESS = re.compile(rb'<(?:\w+:)?(?:c|row)(?![^<>]* r=")[ />]')
_HIDDEN = re.compile(rb' hidden="(?:1|true)"')

Rows = dict[int, list[Any]]  # The values of the rows that are not empty, by their line.


@dataclass(frozen=True)
class _Worksheet:
    name: str
    cells: Any  # calamine's sheet.
    lines: list[int]  # For each of its rows, the number that a spreadsheet shows.
    columns: list[int]  # For each of its columns, the place in the spreadsheet, where A is 0.
    xlsx: "_XlsxSheet | None"

    @classmethod
    def of(cls, book: Any, archive: ZipFile | None, name: str) -> "_Worksheet":
        xlsx = _XlsxSheet.find(archive, name) if archive else None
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
        archive = ZipFile(io.BytesIO(content)) if content.startswith(ZIP_START) else None
        if archive:
            check_bytes(sum(part.file_size for part in archive.filelist))
            _refuse_plain_archive(archive, file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        worksheet, first = _choose_sheet(book, archive, file, known_name)
        sheet = _as_sheet(worksheet, first.line, has_header=not file.no_header)
    except (CalamineError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read the file as a workbook: {error}. Save it as xlsx or CSV."
        ) from None
    if worksheet.xlsx:
        names = dict(zip(worksheet.columns, sheet.names, strict=False))
        worksheet.xlsx.warn_of_formulas_without_values(names, first.line)
        if worksheet.xlsx.hides_cells():
            return sheet.with_note("The sheet's hidden rows and columns are read like the others.")
    return sheet


def _refuse_plain_archive(archive: ZipFile, file: File) -> None:
    parts = archive.namelist()
    if not any(part.lower().startswith(("xl/", "xl\\", "content.xml")) for part in parts):
        raise InputError(
            f"{file.name} is a zip archive that holds {listing(parts, 3)}. Unpack it, and give the "
            "table inside. A gzipped table needs no unpacking."
        )


def _choose_sheet(
    book: Any, archive: ZipFile | None, file: File, known_name: str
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
    blocks = list(blocks_of(texts, width))
    levels = [rows[line][:width] for line in header_lines if line in rows]
    header = _joined(levels) if has_header else numbered_header(width)
    header_line = header_lines.start if has_header else None
    sheet = Sheet(
        form=f"sheet {worksheet.name!r}",
        header=header,
        read=partial(gather, blocks, header=header, header_line=header_line),
        decimal_points={
            place
            for place in range(width)
            if any(isinstance(row[place], float) and row[place] % 1 for row in data.values())
        },
    )
    return sheet.with_header_at(header_line or 1)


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


@dataclass(frozen=True)
class _XlsxSheet:
    """A sheet's XML. Rows and columns count from 0, as calamine's do."""

    archive: ZipFile
    part: str  # The path of its XML within the archive.

    @classmethod
    def find(cls, archive: ZipFile, name: str) -> "_XlsxSheet | None":
        """None for an archive of another format, such as ods."""
        with suppress(KeyError, ElementTree.ParseError):
            workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            sheets = {
                sheet.get("name"): value
                for sheet in workbook.iterfind(".//{*}sheet")
                for key, value in sheet.items()
                if key.endswith("}id")
            }
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = {link.get("Id"): link.get("Target", "") for link in links}[sheets[name]]
            part = target[1:] if target.startswith("/") else f"xl/{target}"
            return cls(archive, archive.getinfo(part).filename)
        return None

    @cached_property
    def _xml(self) -> bytes:
        return self.archive.read(self.part)

    def without_gaps(self) -> tuple[bytes, dict[int, int], dict[int, int]] | None:
        """The workbook with this sheet's far cells moved near, or None if it has none.

        With it come the rows and the columns that the new ones stand for. One stray space in the
        last row would otherwise cost a gigabyte.
        """
        rows = _closed_up(int(row) - 1 for row in re.findall(rb' r="(\d{1,9})"', self._xml))
        columns = _closed_up(map(_place, set(re.findall(rb' r="([A-Z]{1,3})\d', self._xml))))
        has_gaps = any(old != new for each in (rows, columns) for old, new in each.items())
        if not has_gaps or _WITHOUT_ADDRESS.search(self._xml):
            return None
        check_cells(max(rows.values(), default=0) * max(columns.values(), default=0))
        letters = {_letters(old): _letters(new) for old, new in columns.items()}

        def moved(address: re.Match[bytes]) -> bytes:
            row = int(address[2]) - 1
            return b' r="%b%d"' % (letters.get(address[1], b""), rows.get(row, row) + 1)

        content = io.BytesIO()
        with ZipFile(content, "w") as copy:
            for part in set(self.archive.namelist()) - {self.part}:
                copy.writestr(part, self.archive.read(part))
            copy.writestr(self.part, _ADDRESS.sub(moved, self._xml))
        return content.getvalue(), _inverse(rows), _inverse(columns)

    def errors(self) -> dict[tuple[int, int], str]:
        """The text of each cell that shows an error, by its row and column."""
        errors = {}
        for error in _ERROR.finditer(self._xml):
            address = _ADDRESS.search(
                self._xml, self._xml.rfind(b"<", 0, error.start()), error.end()
            )
            if address and address[1]:
                errors[int(address[2]) - 1, _place(address[1])] = error[1].decode(errors="replace")
        return errors

    def hides_cells(self) -> bool:
        """Whether a row or a column is hidden, by hand or by a filter."""
        return bool(_HIDDEN.search(self._xml))

    def warn_of_formulas_without_values(self, names: dict[int, str], first_line: int) -> None:
        """A program that writes a formula stores no value with it, or a zero.

        ``names`` has the name of each column by its place.
        """
        formulas = _FORMULA.findall(self._xml)
        is_stale = b'fullCalcOnLoad="1"' in self.archive.read("xl/workbook.xml")
        are_zeros = is_stale and all(each[-1] == b"0" for each in formulas)
        cells: dict[str, str] = {}
        for letters, row, attributes, value in formulas:
            lacks_value = are_zeros or not (value or b't="str"' in attributes)
            if lacks_value and int(row) >= first_line:
                name = names.get(_place(letters), f"column {letters.decode()}")
                cells.setdefault(name, (letters + row).decode())
        if cells:
            warn(
                "reading",
                f"Formulas in {listing(cells)}, as in cell {next(iter(cells.values()))}, have no "
                f"stored value, and are read as {'zero' if are_zeros else 'missing'}. "
                "Open the workbook in a spreadsheet program and save it, to calculate them.",
            )


def _closed_up(places: Iterable[int]) -> dict[int, int]:
    """Each place's new one, once no gap between them is longer than ``MAX_GAP``."""
    moved = {}
    old = new = 0
    for place in sorted(set(places)):
        new += min(place - old, MAX_GAP)
        moved[place] = new
        old = place
    return moved


def _inverse(places: dict[int, int]) -> dict[int, int]:
    return {new: old for old, new in places.items()}


def _place(letters: bytes) -> int:
    place = 0
    for letter in letters:
        place = 26 * place + letter - ord("A") + 1
    return place - 1


def _letters(place: int) -> bytes:
    return b"" if place < 0 else _letters(place // 26 - 1) + bytes([ord("A") + place % 26])
