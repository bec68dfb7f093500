"""Refuse a file that cannot fit in memory, before it is read."""

from functools import cache

from featwalk._core import memory
from featwalk._core.checks import InputError

# Bytes of memory for a byte of the file. Text with short cells grows this much as floats.
MEMORY_PER_BYTE = 8
# Bytes of memory for a cell: a float, its copy in the table, and a sample for the model.
MEMORY_PER_CELL = 30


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
