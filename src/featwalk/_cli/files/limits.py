"""Refuse a file that cannot fit in memory, before it is read."""

from functools import cache

import numpy as np

from featwalk._data.table import check_shape
from featwalk._utils import memory
from featwalk._utils.checks import InputError

# Bytes of memory for a byte of the file. Text with short cells grows this much as floats.
MEMORY_PER_BYTE = 8
# Bytes of memory for a cell: a float, its copy in the table, and a sample for the model.
MEMORY_PER_CELL = 30
# Characters. A shorter line cannot hold more cells than a table may have columns.
LONG_LINE = 2**20


@cache
def memory_limit() -> int:
    """The machine's or the container's. It is read once."""
    return memory.memory_limit()


def check_bytes(n_bytes: int) -> None:
    limit = memory_limit() // MEMORY_PER_BYTE
    if n_bytes > limit:
        raise InputError(
            f"The file holds over {limit / 1e6:,.0f} MB once unpacked, which is the limit "
            "for the memory at hand. Use a sample of its rows, or Parquet."
        )


def check_cells(n_cells: int) -> None:
    limit = memory_limit() // MEMORY_PER_CELL
    if n_cells > limit:
        raise InputError(
            f"The table has over {limit:,} cells, which is the limit for the memory at hand. "
            "Use a sample of its rows, or libsvm's format if most cells are zero."
        )


def checked_line(line: str) -> str:
    """Refuse a line of too many cells by counting them, since to cut it would take gigabytes."""
    if len(line) > LONG_LINE:
        characters = np.frombuffer(line.encode(errors="replace"), np.uint8)
        bare = characters[~np.logical_xor.accumulate(characters == ord('"'))]
        is_space = bare == ord(" ")
        n_separators = max(np.count_nonzero(bare == separator) for separator in b",;\t|")
        check_shape(0, 1 + int(n_separators or np.count_nonzero(is_space[1:] > is_space[:-1])))
    return line
