"""Notice formulas that were never calculated, which calamine cannot tell from empty cells.

A program that writes a formula stores no value with it, or a zero. Only a spreadsheet does.
"""

import re
from contextlib import suppress
from xml.etree import ElementTree
from zipfile import ZipFile

from featwalk._core.checks import listing
from featwalk._core.doubts import warn

# A cell with a formula: its column, row, other attributes and stored value.
_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,9})"([^<>]*+)>\s*+<f\b[^<>]*+>(?:[^<]*+</f>)?\s*+(?:<v>([^<]*+))?'
)


def warn_of_formulas_without_values(
    archive: ZipFile, sheet_name: str, names: dict[int, str], first_line: int
) -> None:
    """``names`` has the name of each column by its place, where column A is 0."""
    with suppress(KeyError, ElementTree.ParseError):  # It is no xlsx file, but perhaps ods.
        workbook = archive.read("xl/workbook.xml")
        formulas = _FORMULA.findall(archive.read(_part_of(archive, workbook, sheet_name)))
        are_zeros = b'fullCalcOnLoad="1"' in workbook and all(each[-1] == b"0" for each in formulas)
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


def _part_of(archive: ZipFile, workbook: bytes, sheet_name: str) -> str:
    """The path of a sheet's XML within the archive."""
    sheets = {
        sheet.get("name"): value
        for sheet in ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    target = targets[sheets[sheet_name]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _place(letters: bytes) -> int:
    place = 0
    for letter in letters:
        place = 26 * place + letter - ord("A") + 1
    return place - 1
