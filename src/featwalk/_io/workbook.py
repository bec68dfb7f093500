"""Read one sheet of an Excel workbook."""

import io
import zipfile
from datetime import timedelta
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from featwalk._core.checks import InputError, listing, suggestion
from featwalk._io.grid import MAX_TITLE_LINES, Sheet, check_bytes, check_cells, find_header


def read_workbook(content: bytes, known: str, wanted: str | None) -> Sheet:
    """Unless a sheet is named, take the only one whose header holds the known name."""
    try:
        if content.startswith(b"PK"):
            check_bytes(
                sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).filelist)
            )
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        names = names if wanted is None else [_sheet_named(wanted, names)]
        headers = {name: _header(book.get_sheet_by_name(name), known) for name in names}
        filled = [name for name in names if headers[name][0] is not None]
        fitting = [name for name in filled if headers[name][1]] or filled
        if len(fitting) != 1:
            raise InputError(_no_one_sheet(fitting, known, headers))
        rows = _rows(book.get_sheet_by_name(fitting[0]), None)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read the file as a workbook: {error}. Save it as xlsx or CSV."
        ) from None
    first = headers[fitting[0]][0] or 0
    kept = ((line, row) for line, row in rows if line >= first and any(map(str.strip, row)))
    return Sheet(f"sheet {fitting[0]!r}", kept)


def _sheet_named(wanted: str, names: list[str]) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    hint = suggestion(wanted, names) or f" The sheets are {listing(names)}."
    raise InputError(f"--sheet {wanted!r} is not a sheet.{hint}")


def _no_one_sheet(fitting: list[str], known: str, headers: dict[str, Any]) -> str:
    if not fitting:
        return f"The sheet's first {MAX_TITLE_LINES} rows are empty."
    how_many = "Several sheets have" if headers[fitting[0]][1] else "No sheet has"
    return f"{how_many} a column {known!r}. Choose one of {listing(fitting)} with --sheet."


def _header(sheet: Any, known: str) -> tuple[int | None, bool]:
    return find_header(_rows(sheet, MAX_TITLE_LINES), known)


def _rows(sheet: Any, most: int | None) -> Any:
    check_cells(sheet.height * sheet.width)
    rows, first = sheet.to_python(nrows=most), (sheet.start or (0, 0))[0] + 1
    return ((line, list(map(_as_text, row))) for line, row in enumerate(rows, first))


def _as_text(cell: Any) -> str:
    """As a CSV file of the sheet would have it, but with every digit."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
