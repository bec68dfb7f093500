"""What calamine does not tell of an xlsx sheet, read from the sheet's XML.

It gives an empty cell for an error such as ``#REF!`` and for a formula that was never calculated,
and it does not say what is hidden.
"""

import io
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from xml.etree import ElementTree
from zipfile import ZipFile

from featwalk._cli.files.limits import check_cells
from featwalk._utils.checks import listing, warn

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


@dataclass(frozen=True)
class XlsxSheet:
    """Rows and columns count from 0, as calamine's do."""

    archive: ZipFile
    part: str  # The path of its XML within the archive.

    @classmethod
    def find(cls, archive: ZipFile, name: str) -> "XlsxSheet | None":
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
