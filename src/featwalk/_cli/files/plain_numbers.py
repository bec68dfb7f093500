"""Read columns of plain numbers as their blocks go by, without keeping their text.

A number is *plain* if Arrow can cast it to a float, with a point or a comma as its decimal *mark*.

This is the quick path, which most columns take. It notes what ``columns`` needs to tell whether
it was right: ``1.234`` may be a thousand, and ``007`` may be a code.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.sheet import Block
from featwalk._data.table.text import tidied
from featwalk._utils.arrays import Floats, Indices

# From here on, floats cannot tell all whole numbers apart.
MAX_EXACT_INTEGER = 2**53
# Columns are converted together up to this many cells, since each call to Arrow has a cost.
CELLS_PER_BATCH = 2**16

_COMMAS_TO_POINTS = bytes.maketrans(b",", b".")


@dataclass
class PlainColumn:
    """What is known so far of a column that may hold only plain numbers."""

    place: int  # In the sheet.
    index: int  # Among the columns that are read.
    is_plain: bool = True
    mark: str | None = None  # A point or a comma, once one is seen. It was read as decimal.
    proof: tuple[int, str] | None = None  # A line and its text, where the mark can only be decimal.
    has_integer: bool = False  # Other than zero. It is looked for only until there is a proof.


def read_block(block: Block, columns: list[PlainColumn], out: Floats) -> None:
    """Write each column's numbers to ``out[column.index]``, or find that it is not plain."""
    plain = [column for column in columns if column.is_plain]
    batch_size = max(1, CELLS_PER_BATCH // len(block.lines))
    for start in range(0, len(plain), batch_size):
        batch = plain[start : start + batch_size]
        if not _read_batch(block, batch, out):
            for column in batch:
                if len(batch) == 1 or not _read_batch(block, [column], out):
                    column.is_plain = False


def _read_batch(block: Block, batch: list[PlainColumn], out: Floats) -> bool:
    """Return whether all were plain numbers with one decimal mark. If not, nothing is changed."""
    texts = pa.concat_arrays([block.columns[column.place] for column in batch])
    characters = _characters(texts)
    mark = "," if b"," in characters else "." if b"." in characters else None
    if mark == "," and b"." in characters:
        return False
    if mark and any(column.mark not in (None, mark) for column in batch):
        return False
    numbers = None if b" " in characters else _as_floats(texts, mark)
    if numbers is None:
        texts = tidied(texts)
        numbers = _as_floats(texts, mark)
    if numbers is None:
        return False

    n_rows = len(block.lines)
    by_column = numbers.reshape(len(batch), n_rows)
    out[[column.index for column in batch]] = by_column
    unproven = [index for index, column in enumerate(batch) if column.proof is None]
    if unproven:
        if len(unproven) < len(batch):
            texts = pa.concat_arrays([texts.slice(index * n_rows, n_rows) for index in unproven])
            by_column = by_column[unproven]
        _take_notes([batch[index] for index in unproven], texts, by_column, mark, block.lines)
    return True


def _characters(texts: pa.Array) -> bytes:
    """All the cells run together, for an array that is no slice of another."""
    buffer = texts.buffers()[2]
    return b"" if buffer is None else bytes(buffer.to_pybytes())


def _as_floats(texts: pa.Array, mark: str | None) -> Floats | None:
    if mark == ",":  # Five times as fast as Arrow's replace_substring.
        nulls, offsets, _ = texts.buffers()
        with_points = pa.py_buffer(_characters(texts).translate(_COMMAS_TO_POINTS))
        texts = pa.Array.from_buffers(pa.string(), len(texts), [nulls, offsets, with_points])
    try:
        return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _take_notes(
    columns: list[PlainColumn], texts: pa.Array, values: Floats, mark: str | None, lines: Indices
) -> None:
    """Note the marks, and give up on what may be codes. ``values`` has a row for each column."""
    lengths = pc.binary_length(texts).fill_null(0).to_numpy().reshape(values.shape)
    is_whole = np.ones(values.shape, bool)
    if mark:
        positions = pc.find_substring(texts, mark).fill_null(-1).to_numpy().reshape(values.shape)
        is_whole = positions < 0
        sizes = np.abs(values)
        may_be_thousands = (lengths - positions == len(".000")) & (sizes >= 1) & (sizes < 1000)
        is_proof = ~is_whole & ~may_be_thousands
        for index in np.flatnonzero(~is_whole.all(axis=1)):
            columns[index].mark = mark
            row = int(is_proof[index].argmax())
            if is_proof[index, row]:
                columns[index].proof = (int(lines[row]), texts[index * len(lines) + row].as_py())
    for index in np.flatnonzero((is_whole & ((values > 0) | (values < 0))).any(axis=1)):
        columns[index].has_integer = True

    long_cells = np.flatnonzero(is_whole & (lengths > 1))
    numbers = values.ravel()[long_cells]
    n_digits = np.minimum(lengths.ravel()[long_cells], 20)
    has_leading_zero = (numbers >= 0) & (numbers < 10.0 ** (n_digits - 1))
    may_be_code = has_leading_zero | (np.isfinite(numbers) & (abs(numbers) >= MAX_EXACT_INTEGER))
    for index in np.unique(long_cells[may_be_code] // len(lines)):
        if columns[index].proof is None:
            columns[index].is_plain = False
