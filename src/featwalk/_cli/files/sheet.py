"""A table's header and cells before their types are inferred, and how the header is found."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.content import check_cells
from featwalk._cli.files.roles import folded
from featwalk._data.table.text import MISSING, TextColumn, as_mask, tidied
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.checks import InputError, counted, warn

MAX_TITLE_LINES = 50  # The header is looked for in this many lines.
MAX_SHOWN_CHARACTERS = 60  # Of a cell, in a message.
# Rows that Python has split are handed to Arrow in blocks of about this many cells,
CELLS_PER_BLOCK = 200_000
# but a block costs some microseconds for each column, so it has at least this many rows.
MIN_ROWS_PER_BLOCK = 256
# So many blocks' cells are copied together for each column, so that each can be freed on its own.
BLOCKS_PER_CHUNK = 16
CELLS_PER_PIECE = 2**21  # Of a table that is streamed.
LINES_PER_PART = 2**40  # A folder's lines are numbered as if each file had this many.
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

TRANSPOSE_HINT = "If each row of the file is a variable, such as a gene, add --transpose."
NO_HEADER_HINT = "If the file has no header, add --no-header and give the column's number."

_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)([eE][-+]?\d++)?", re.ASCII)


class TableError(InputError):
    """It is about the whole table, and not about the file of it that is being written."""


class Cells(NamedTuple):
    """Some columns, by their places in the header. Only Parquet's are other than strings."""

    columns: dict[int, pa.ChunkedArray]
    lines: Indices  # Each row's line in the file, for messages.


@dataclass(frozen=True)
class Sheet:
    """A header and the rows under it that are not empty, from any format but libsvm's.

    Columns are known by their places, since a name may stand twice.
    """

    form: str  # The format's name for messages, such as "CSV in cp1252".
    header: list[str]
    read: Callable[[Collection[int]], Cells]  # Only the columns that are asked for take memory.
    row_word: str = "line"  # What ``Cells.lines`` count.
    notes: Sequence[str] = ()  # What the user should know of how the file was read.
    set_aside: Collection[int] = ()  # Columns that are no features unless a flag says so.

    # Of a format that can be streamed:
    stream: Callable[[Collection[int]], Iterator[Cells]] | None = None  # As ``read``, in pieces.
    n_rows: int = 0  # About as many as it has.
    n_bytes: int = 0  # Of text.

    # Of a folder:
    parts: Sequence[str] = ()  # The names of its files.

    # Of a CSV file:
    separator: str = ","
    encoding: str = "utf-8"
    line_end: str = "\n"
    verbatim: "Sheet | None" = None  # The same cells with their quotes.

    # What a format with types declares:
    has_types: bool = False  # Then it also marks missing values, so a category may be called NA.
    schema: pa.Schema | None = None
    categorical: Collection[int] = ()
    ordered: Collection[int] = ()  # Categories with an order, such as low, medium and high.
    numeric: Collection[int] = ()
    decimal_points: Collection[int] = ()  # Columns in which 1.234 cannot be over a thousand.
    date_formats: Mapping[int, str] = field(default_factory=dict)  # As for ``strptime``.

    @cached_property
    def names(self) -> list[str]:
        """The header's cells, with ``column 3`` for a third column that has no name."""
        names = [cell if self.has_types and cell.strip() else cell.strip() for cell in self.header]
        taken = set(names)
        for place, name in enumerate(names):
            if not name:
                made_up = f"column {place + 1}"
                names[place] = f"unnamed {made_up}" if made_up in taken else made_up
        return names

    @property
    def missing(self) -> list[str]:
        """The spellings of a missing category."""
        return [""] if self.has_types else MISSING

    def locate(self, line: int) -> str:
        """One of ``Cells.lines`` in words, such as "line 7 of part-2.csv"."""
        part, line = divmod(line, LINES_PER_PART)
        return f"{self.row_word} {line}" + (f" of {self.parts[part]}" if self.parts else "")

    def pieces(self, places: Collection[int]) -> Iterator[Cells]:
        """Those columns, some rows at a time if the format allows."""
        return self.stream(places) if self.stream else iter([self.read(places)])

    def with_note(self, note: str) -> "Sheet":
        return replace(self, notes=[*self.notes, note])

    def with_header_at(self, line: int) -> "Sheet":
        if line == 1:
            return self
        return self.with_note(f"Took line {line} as the header, and skipped what is above.")

    def first_column(self) -> pa.Array:
        """As text, without the spaces around each cell."""
        return pc.utf8_trim_whitespace(as_text(self.read([0]).columns[0]))


class SheetColumn(TextColumn):
    """A column of text that can say on which line a cell is."""

    def __init__(
        self,
        name: str,
        cells: pa.Array,
        lines: Indices,
        locate: Callable[[int], str],
        missing: list[str],
    ) -> None:
        super().__init__(cells, missing)
        self.name = name
        self.lines = lines
        self.locate = locate

    def at(self, rows: Mask) -> str:
        """The start of a message about the first of these rows."""
        row = int(np.argmax(rows))
        text = self.cells[row].as_py().strip()
        shown = text if len(text) <= MAX_SHOWN_CHARACTERS else f"{text[:MAX_SHOWN_CHARACTERS]}..."
        return f"Column {self.name!r}, {self.locate(self.lines[row])}: {shown!r}"

    def at_text(self, texts: Mask | int) -> str:
        """The same for the first of these distinct texts."""
        return self.at(self.codes == (texts if isinstance(texts, int) else np.argmax(texts)))


def concatenated(pieces: Sequence[Cells]) -> Cells:
    """At least one, with the same columns and types."""
    columns = {
        place: pa.chunked_array(
            [chunk for piece in pieces for chunk in piece.columns[place].chunks], first.type
        )
        for place, first in pieces[0].columns.items()
    }
    return Cells(columns, np.concatenate([piece.lines for piece in pieces]))


def with_a_value(cells: Cells, place: int, missing: list[str]) -> Cells:
    """The rows with a value in that column. To save memory, this changes ``cells``."""
    has_value = tidied(as_text(cells.columns[place]), missing).is_valid()
    if not has_value.false_count:
        return cells
    for each, column in cells.columns.items():
        cells.columns[each] = column.filter(has_value)
    return Cells(cells.columns, cells.lines[as_mask(has_value)])


def as_text(cells: pa.ChunkedArray) -> pa.Array:
    """As a CSV file would hold them. A duration is in seconds, as one from a workbook is."""
    if cells.type == pa.string():
        return pa.concat_arrays(cells.chunks or [pa.array([], pa.string())])
    if pa.types.is_duration(cells.type):
        counts = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        cells = pc.divide(counts, PER_SECOND[cells.type.unit])
    if not isinstance(cells.type, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            texts = as_text(cells.cast(pa.string()))
            if pa.types.is_timestamp(cells.type) or pa.types.is_time(cells.type):
                return pc.replace_substring_regex(texts, r"\.0+(Z|[-+]\d+|)$", r"\1")
            return texts
    values = cells.to_pylist()
    return pa.array([None if value is None else str(value) for value in values], pa.string())


# From rows to columns.


class Block(NamedTuple):
    """Some consecutive rows."""

    rows: pa.ListArray  # Of strings.
    lines: Indices


def blocks_of(rows: Iterator[tuple[int, list[str]]], width: int) -> Iterator[Block]:
    """From each row's line and cells."""
    while some := list(islice(rows, max(MIN_ROWS_PER_BLOCK, CELLS_PER_BLOCK // width))):
        lines, cells = zip(*some, strict=True)
        yield Block(pa.array(cells, pa.list_(pa.string())), np.array(lines))


def gather(
    blocks: Iterable[Block], places: Collection[int], header: list[str], header_line: int | None
) -> Cells:
    """Take those columns. Refuse a ragged row and, given ``header_line``, a second header."""
    pieces: dict[int, list[pa.Array]] = {place: [] for place in places}
    lines = [np.zeros(0, np.intp)]
    n_rows = 0
    for n_blocks, block in enumerate(blocks, 1):
        n_rows += len(block.lines)
        check_cells(n_rows * len(places))
        _refuse_ragged_rows(block, len(header))
        if header_line:
            _refuse_second_header(block, header, header_line)
        starts = block.rows.offsets.to_numpy()[:-1]
        by_column = block.rows.values.take(
            np.add.outer(np.array([*pieces], np.int32), starts).ravel()
        )
        for index, column in enumerate(pieces.values()):
            column.append(by_column.slice(index * len(starts), len(starts)))
            if n_blocks % BLOCKS_PER_CHUNK == 0:
                column[-BLOCKS_PER_CHUNK:] = [pa.concat_arrays(column[-BLOCKS_PER_CHUNK:])]
        lines.append(block.lines)
    columns = {place: pa.chunked_array(pieces.pop(place), pa.string()) for place in list(pieces)}
    return Cells(columns, np.concatenate(lines))


def _refuse_ragged_rows(block: Block, width: int) -> None:
    """Empty cells past the header's end are harmless."""
    widths = np.diff(block.rows.offsets)
    is_ragged = widths < width
    if (widths > width).any():
        excess = pc.binary_join(pc.list_slice(block.rows, width), "")
        is_ragged |= as_mask(pc.not_equal(pc.utf8_trim(excess, ' \t"'), ""))
    if is_ragged.any():
        row = int(np.argmax(is_ragged))
        raise InputError(
            f"Line {block.lines[row]} has {counted(int(widths[row]), 'cell')}, but the header has "
            f"{width}. Fix or remove that row, and quote any cell that holds the separator."
        )


def _refuse_second_header(block: Block, header: list[str], header_line: int) -> None:
    """Joined files have one. The first may be a comment that has words of its own in front."""
    last_name = header[-1].strip()
    last_cells = pc.utf8_trim_whitespace(pc.list_element(block.rows, len(header) - 1))
    if not last_name or len(header) == 1:
        return
    for row in np.flatnonzero(as_mask(pc.equal(last_cells, last_name))).tolist():
        first, *others = (cell.strip() for cell in block.rows[row].as_py()[: len(header)])
        has_words = any(cell.lstrip('"')[:1].isalpha() for cell in (first, *others))
        starts_alike = bool(first) and header[0].strip().endswith(first)
        if has_words and starts_alike and others == [name.strip() for name in header[1:]]:
            raise InputError(
                f"Lines {header_line} and {block.lines[row]} both look like the header. Keep one."
            )


def transposed(sheet: Sheet) -> Sheet:
    """Make each row a column, named by the row's first cell. The header names the new rows."""
    n_rows = len(sheet.header) - 1
    if not n_rows:
        raise InputError("Found one column only, so --transpose leaves no rows.")
    header = [sheet.header[0], *sheet.first_column().fill_null("").to_pylist()]

    def read(places: Collection[int]) -> Cells:
        old = sheet.read(range(1, n_rows + 1)).columns
        cells = pa.concat_arrays([as_text(old.pop(place)) for place in list(old)])
        starts = np.arange(n_rows) * (len(header) - 1)
        columns = {
            place: pa.chunked_array([cells.take(starts + place - 1) if place else sheet.header[1:]])
            for place in places
        }
        return Cells(columns, lines=np.arange(2, n_rows + 2))

    turned = Sheet(
        form=f"{sheet.form}, transposed",
        header=header,
        read=read,
        row_word="cell",
        notes=sheet.notes,
        set_aside=[0],
        separator=sheet.separator,
        has_types=sheet.has_types,
        decimal_points=range(len(header)) if sheet.decimal_points else (),
    )
    distinct = _numbering_repeats(turned.names)  # Genes may share a name.
    if renamed := [new for old, new in zip(turned.names, distinct, strict=True) if old != new]:
        turned = turned.with_note(f"Numbered the rows that repeat a name, such as {renamed[0]!r}.")
    names = [new if old.strip() else "" for old, new in zip(header, distinct, strict=True)]
    return replace(turned, header=names)


def _numbering_repeats(names: list[str]) -> list[str]:
    """Call the second ``a`` of the names ``a (2)``, and so on."""
    taken = set(names)
    counts: Counter[str] = Counter()
    distinct = []
    for name in names:
        counts[name] += 1
        numbered = name
        if counts[name] > 1:
            while (numbered := f"{name} ({counts[name]})") in taken:
                counts[name] += 1
        distinct.append(numbered)
    return distinct


# Finding the header.


def numbered_header(width: int) -> list[str]:
    """For a file without a header."""
    return [f"column {place + 1}" for place in range(width)]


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
        """A title may be that name alone, so a header needs a second cell.

        That may be the empty one above an index, as in a pandas series.
        """
        wanted = folded(name)
        if not wanted or wanted not in folded("/".join(self.cells)):  # Quick, for a wide table.
            return False
        is_series = len(self.cells) == 2 and not self.cells[0].strip()
        return (self.n_filled > 1 or is_series) and wanted in map(folded, self.cells)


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
