"""A table as cells of text, which is how CSV files, workbooks and ARFF files are handed on."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.limits import check_cells
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.checks import InputError, counted

# Rows that Python has cut into cells are handed to Arrow in blocks of about this many cells.
CELLS_PER_BLOCK = 200_000
# A block costs some microseconds for each column, so a wide table needs this many rows in one.
MIN_ROWS_PER_BLOCK = 256

Row = tuple[int, list[str]]  # Its line in the file, and its cells.


@dataclass(frozen=True)
class Block:
    """Some consecutive rows."""

    columns: list[pa.Array]  # Of strings. A null is a missing cell.
    lines: Indices  # Each row's line in the file.

    def where(self, kept: Mask) -> "Block":
        if kept.all():
            return self
        mask = pa.array(kept)
        return Block([column.filter(mask) for column in self.columns], self.lines[kept])

    def row(self, index: int) -> list[str]:
        return [column[index].as_py() or "" for column in self.columns]


@dataclass(frozen=True)
class Sheet:
    """A header, and the rows under it that are not empty. Columns are known by their place."""

    form: str  # The format's name for messages, such as "CSV in cp1252".
    header: list[str]
    blocks: Callable[[], Iterable[Block]]  # Each call starts from the first row.
    expected_rows: int  # Memory is reserved for this many, so too many is better than too few.
    separator: str = ","
    row_word: str = "line"  # What a block's ``lines`` count, for messages.
    notes: Sequence[str] = ()  # What the user should know of how it was read.
    set_aside: Collection[int] = ()  # Columns that are no features unless a flag says so.
    # What the format itself knows:
    has_nulls: bool = False  # It marks missing cells, so a category may be called NA.
    categorical: Collection[int] = ()
    numeric: Collection[int] = ()
    decimal_points: Collection[int] = ()  # Columns where 1.234 cannot be a thousand.
    date_formats: Mapping[int, str] = field(default_factory=dict)  # As for ``strptime``.

    def with_note(self, note: str) -> "Sheet":
        return replace(self, notes=[*self.notes, note])

    def column(self, place: int) -> pa.Array:
        """All the cells of one column, without the spaces around them."""
        pieces = [block.columns[place] for block in self.blocks()]
        return pc.utf8_trim_whitespace(pa.chunked_array(pieces, pa.string()).combine_chunks())


def blocks_of_rows(rows: Iterator[Row], width: int) -> Iterator[Block]:
    """Check each row's width, and gather the rows into blocks."""
    rows_per_block = max(MIN_ROWS_PER_BLOCK, CELLS_PER_BLOCK // width)
    while some := list(islice(rows, rows_per_block)):
        cells: list[str] = []
        for line, row in some:
            _check_width(row, width, line)
            cells += row[:width]
        by_column = columns_of(pa.array(cells, pa.string()), width)
        yield Block(by_column, np.array([line for line, _ in some]))


def _check_width(row: list[str], width: int, line: int) -> None:
    """Empty cells past the header's end are harmless."""
    if len(row) < width or any(cell.strip(' \t"') for cell in row[width:]):
        raise InputError(
            f"Line {line} has {counted(len(row), 'cell')}, but the header has {width}. "
            "Mend or remove that row, and quote any cell that holds the separator."
        )


def columns_of(cells: pa.Array, width: int) -> list[pa.Array]:
    """The columns of cells that are listed row by row."""
    height = len(cells) // width
    reordered = cells.take(np.arange(len(cells)).reshape(height, width).T.ravel())
    return [reordered.slice(place * height, height) for place in range(width)]


def transposed(sheet: Sheet) -> Sheet:
    """Make each row a column, named by the row's first cell. The header names the new rows.

    The whole text is kept in memory. Rows that share a name, as genes do, get a number each.
    """
    n_rows = len(sheet.header) - 1
    if not n_rows:
        raise InputError("Found one column only, so --transpose leaves no rows.")
    names = [sheet.header[0]]
    columns = [pa.array(sheet.header[1:], pa.string())]
    for block in sheet.blocks():
        if len(block.lines):
            names += block.columns[0].fill_null("").to_pylist()
            check_cells(len(names) * n_rows)
            columns += columns_of(pa.concat_arrays(block.columns[1:]), len(block.lines))
    block = Block(columns, lines=np.arange(2, n_rows + 2))
    return Sheet(
        form=f"{sheet.form}, transposed",
        header=names,
        blocks=lambda: [block],
        expected_rows=n_rows,
        separator=sheet.separator,
        row_word="cell",
        notes=sheet.notes,
        set_aside=[0],
        has_nulls=sheet.has_nulls,
        decimal_points=range(len(names)) if sheet.decimal_points else (),
    )


def numbering_repeats(names: list[str]) -> list[str]:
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


def as_mask(booleans: pa.Array) -> Mask:
    """Arrow's booleans for NumPy, with False for a null."""
    return np.asarray(booleans.fill_null(False).to_numpy(zero_copy_only=False))
