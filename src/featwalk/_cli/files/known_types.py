"""Read rows whose columns' types are known: a piece of a large table, or new rows for a result.

A few rows on their own might suggest another type, or leave in doubt what all of them settled.
"""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pyarrow as pa

from featwalk._cli.files.columns import (
    ColumnType,
    as_dates,
    as_dictionary,
    check_units,
    kind_of,
    texts_of,
)
from featwalk._cli.files.dates import LIKE_A_DATE, read_dates, years_of
from featwalk._cli.files.file import File
from featwalk._cli.files.parquet_file import as_quantities, is_nested
from featwalk._cli.files.sheet import Sheet, SheetColumn
from featwalk._data.table.integers import exceeds_float_precision
from featwalk._data.table.text import MARKS, MISSING, matching
from featwalk._utils.arrays import Indices
from featwalk._utils.checks import InputError


def read_as(
    wanted: ColumnType, name: str, cells: pa.ChunkedArray, lines: Indices, sheet: Sheet
) -> tuple[pa.Array, Hashable]:
    """Read some rows of a column whose type is known, and refuse a cell that is not of it.

    With them come their traits. Rows with the same traits as others would not alter the inference.
    """
    if wanted.kind == "ordered" and getattr(cells.type, "ordered", False):
        return cells.combine_chunks(), None
    if wanted.kind in ("category", "ordered"):
        column = SheetColumn(name, texts_of(cells), lines, sheet.locate, sheet.missing)
        return as_dictionary(column), None
    typed = None if cells.type == pa.string() or is_nested(cells.type) else as_quantities(cells)
    if typed is not None and kind_of(typed) == wanted.kind:
        return typed, cells.null_count == len(cells)
    column = SheetColumn(name, texts_of(cells), lines, sheet.locate, MISSING)
    return (
        _read_as_dates(wanted, column)
        if wanted.kind == "date"
        else _read_as_numbers(wanted, column)
    )


def _read_as_dates(wanted: ColumnType, column: SheetColumn) -> tuple[pa.Array, Hashable]:
    if not len(column.texts):
        return pa.nulls(len(column.cells), pa.timestamp("us")), None
    flags = File(Path(), date_order=wanted.date_order, first_year=wanted.first_year)
    dates = read_dates(column, flags)
    if dates is None:
        is_unlike = ~matching(column.texts, LIKE_A_DATE)
        raise InputError(f"{column.at_text(is_unlike)} is not a date, as the column's values were.")
    if wanted.date_order and dates.date_order not in (None, wanted.date_order):
        raise InputError(
            f"{column.at_text(0)} is among dates in the order {dates.date_order}, but the column's "
            f"were {wanted.date_order}. If they are right, give --date-order {dates.date_order}."
        )
    decades = frozenset(np.unique(years_of(dates.seconds) // 10).tolist())
    return as_dates(column, dates.seconds), (dates.date_order, decades)


def _read_as_numbers(wanted: ColumnType, column: SheetColumn) -> tuple[pa.Array, Hashable]:
    mark = MARKS[wanted.decimal]
    if mark not in column.marks:
        other = "" if not column.marks else f" with a decimal {wanted.decimal}"
        remedy = "Say which mark is decimal with --decimal" if other else "Correct or empty it"
        raise InputError(
            f"{column.at(~column.fits(mark))} is not a number{other}, as the column's values were. "
            f"{remedy}."
        )
    numbers = column.numbers(mark)
    check_units(column, numbers)
    units = [
        (unit, rows[np.abs(numbers) > 0].all()) for unit, rows in column.units(numbers).items()
    ]
    traits = (
        *map(frozenset, (column.punctuation, column.marks, units)),
        column.is_missing.all(),
        column.are_padded().any(),
        exceeds_float_precision(numbers),
    )
    return pa.array(numbers), traits
