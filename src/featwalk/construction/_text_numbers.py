"""Read numbers that are held as text in the way that fit read them.

A few rows cannot show it: alone, ``3,141`` may have a decimal comma or a thousands separator.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from featwalk._data.table import Origin, Table, read_table
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import listing, warn


def decimal_marks_of(table: Table, names: Collection[str]) -> dict[str, str]:
    """Of those among these columns of numbers that were text."""
    is_wanted = table.came_from(Origin.TEXT) & np.isin(table.column_names(), list(names))
    if not is_wanted.any():
        return {}
    as_numbers = table.take_columns(is_wanted)
    as_text = read_table(as_numbers.source, np.ones(as_numbers.n_columns, bool))
    marks = {}
    for index, name in enumerate(as_numbers.column_names().tolist()):
        with_point, _ = _parsed(as_text, index, ".")
        has_point = np.array_equal(with_point, as_numbers.column(index), equal_nan=True)
        marks[name] = "." if has_point else ","
    return marks


def with_numbers_parsed(table: Table, marks: Mapping[str, str]) -> Table:
    """``table`` has read the columns of these marks as categories, if they are text again."""
    numbers, codebooks = list(table.numbers), list(table.codebooks)
    categorical = table.categorical.copy()
    is_text = table.came_from(Origin.TEXT)
    for index, name in enumerate(table.column_names().tolist()):
        if name not in marks:
            continue
        categorical[index] = False
        if is_text[index]:
            numbers[index], words = _parsed(table, index, marks[name])
            codebooks[index] = None
            if words:
                warn(
                    "reading",
                    f"Column {name!r} holds {listing(words, most=3)} in place of numbers, and "
                    "those cells are read as missing values.",
                )
    return replace(table, numbers=numbers, codebooks=codebooks, categorical=categorical)


def _parsed(table: Table, index: int, mark: str) -> tuple[Floats, list[str]]:
    """The numbers that a column's categories spell, and the categories that spell none."""
    import pyarrow as pa  # It is slow to import.

    from featwalk._data.table.text import MISSING_IN_FRAMES, TextColumn

    texts = table.codebook(index) or []
    cells = pa.array([text.encode(errors="replace") for text in texts], pa.large_string())
    column = TextColumn(cells, MISSING_IN_FRAMES)
    by_code = column.numbers(mark)
    is_number = np.isfinite(by_code)
    words = [texts[code] for code in np.flatnonzero(~is_number & ~column.is_missing)]
    codes = np.nan_to_num(table.column(index), nan=-1).astype(np.intp)
    return np.append(np.where(is_number, by_code, np.nan), np.nan)[codes], words
