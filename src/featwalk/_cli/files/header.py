"""Find a table's header among its first rows, and name its columns."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from featwalk._cli.files.names import folded
from featwalk._cli.files.sheet import Block, Row, Sheet, as_mask
from featwalk._utils.checks import InputError, warn

# The header is looked for in this many lines.
MAX_TITLE_LINES = 50

TRANSPOSE_HINT = "If each row of the file is a variable, such as a gene, add --transpose."
NO_HEADER_HINT = "If the file has no header, add --no-header and give the column's number."

_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)([eE][-+]?\d++)?", re.ASCII)


@dataclass(frozen=True)
class Candidate:
    """An early row, which may be the header."""

    line: int
    cells: list[str]
    separator: str = ","

    @cached_property
    def n_filled(self) -> int:
        return len(self.cells) - list(map(str.strip, self.cells)).count("")

    def holds(self, name: str) -> bool:
        """A title may be that name alone, so a header needs a second cell."""
        wanted = folded(name)
        if not wanted or wanted not in folded("/".join(self.cells)):  # Quick, for a wide table.
            return False
        return self.n_filled > 1 and wanted in map(folded, self.cells)


def find_header(candidates: list[Candidate], known_name: str) -> Candidate | None:
    """The fullest row with the known name, or else the fullest. Titles have fewer cells."""
    best = None
    best_size = 0
    for candidate in [each for each in candidates if each.holds(known_name)] or candidates:
        # A row of data has one more cell than a header that leaves its first column unnamed.
        margin = 1 if best_size > 2 else 0
        if candidate.n_filled > best_size + margin:
            best = candidate
            best_size = candidate.n_filled
    return best


def first_row_of_data(candidates: list[Candidate]) -> Candidate | None:
    """Without a header: the first row that is no title of one cell, and no ``# comment``."""
    for candidate in candidates:
        is_comment = candidate.cells[0].partition(" ")[0] == "#"
        if candidate.n_filled > 1 and not is_comment:
            return candidate
    return None


def refuse_data_as_header(header: Candidate, above: Iterable[Candidate], known_name: str) -> None:
    """The known name may also be a cell of the data, where the table has another layout."""
    if not header.holds(known_name) or not looks_like_data(header.cells[1:]):
        return
    is_below_a_row = any(each.n_filled >= header.n_filled - 1 > 1 for each in above)
    found = f"Line {header.line} holds {known_name!r}, but it looks like data and not a header."
    if is_number(known_name) and (is_below_a_row or not all(map(str.isdigit, header.cells))):
        raise InputError(f"{found} {NO_HEADER_HINT}")
    if is_below_a_row and folded(header.cells[0]) == folded(known_name):
        raise InputError(f"{found} {TRANSPOSE_HINT}")
    if is_number(known_name):  # Whole numbers may also name columns that were shuffled.
        warn("reading", f"{found} {NO_HEADER_HINT}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def looks_like_data(cells: list[str]) -> bool:
    """Whether they are mostly repeats, or numbers in no order. Years or wavelengths are sorted."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    numbers = [float(cell.replace(",", ".")) for cell in filled if is_number(cell)]
    steps = {np.sign(later - earlier) for earlier, later in pairwise(numbers)}
    is_unsorted = len(steps) > 1 or 0 in steps
    if is_unsorted and len(numbers) > len(filled) / 2:
        return True
    return len(set(filled)) < len(filled) / 2


def column_names(header: list[str]) -> list[str]:
    """The header's cells, with ``column 3`` for a third column that has no name."""
    names = [cell.strip() for cell in header]
    taken = set(names)
    for place, name in enumerate(names):
        if not name:
            made_up = f"column {place + 1}"
            names[place] = f"unnamed {made_up}" if made_up in taken else made_up
    return names


def with_header_checks(sheet: Sheet, header_line: int) -> Sheet:
    """Say that a title was skipped, and refuse a second header, as joined files have."""

    def blocks() -> Iterator[Block]:
        last_name = sheet.header[-1].strip()
        for block in sheet.blocks():
            ends_alike = pc.equal(pc.utf8_trim_whitespace(block.columns[-1]), last_name)
            for index in np.flatnonzero(as_mask(ends_alike) & bool(last_name)):
                if _repeats_header(block.row(int(index)), sheet.header):
                    raise InputError(
                        f"Lines {header_line} and {block.lines[index]} both look like the header. "
                        "Keep one."
                    )
            yield block

    checked = replace(sheet, blocks=blocks)
    if header_line == 1:
        return checked
    return checked.with_note(f"Took line {header_line} as the header, and skipped what is above.")


def _repeats_header(row: list[str], header: list[str]) -> bool:
    """The first header may be a comment that lists the columns after some words of its own."""
    cells = [cell.strip() for cell in row]
    names = [cell.strip() for cell in header]
    has_words = any(cell[:1].isalpha() for cell in cells)
    starts_alike = bool(cells[0]) and names[0].endswith(cells[0])
    return has_words and starts_alike and len(cells) > 1 and cells[1:] == names[1:]


def has_row_names(header: Candidate, rows: list[Row]) -> bool:
    """Whether each row starts with a name of its own that the header lacks, as R writes them."""
    if not rows or any(len(cells) != len(header.cells) + 1 for _, cells in rows):
        return False
    if not any(cells[-1].strip() for _, cells in rows):  # They only end in a separator.
        return False
    names = [cells[0].strip() for _, cells in rows]
    has_fractions = any(is_number(name) and not name.isdigit() for name in names)
    return len(rows) > 1 and all(names) and len(set(names)) == len(names) and not has_fractions
