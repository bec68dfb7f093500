"""The order of a log's rows: which unit each belongs to, and which rows come before it there."""

from typing import Any, NamedTuple

import numpy as np

from featwalk._core.arrays import Indices
from featwalk._core.checks import InputError, counted
from featwalk._core.table import Table


class Panel(NamedTuple):
    """A table's rows, unit after unit, and within each in the order of time."""

    order: Indices
    n_earlier: Indices  # For each place in ``order``, the rows of its unit before it.

    @classmethod
    def of(cls, table: Table, unit: int | None, time: int | None) -> "Panel":
        """Without a ``unit`` column all rows are of one, and without ``time`` they are in order."""
        places = np.arange(table.n_rows)
        units = np.zeros(table.n_rows) if unit is None else _complete(table, unit, "unit")
        times = places if time is None else _complete(table, time, "time")
        if time is not None and table.categorical[time]:
            raise InputError(
                f"time must hold numbers or dates, but {table.name(time)} has text. Convert it."
            )
        order = np.lexsort((times, units))
        starts_unit = np.append(True, np.diff(units[order]) != 0)
        n_repeats = int(np.sum(~starts_unit[1:] & (np.diff(times[order]) == 0)))
        if time is not None and n_repeats:
            remedy = "Name the unit's column with unit=" if unit is None else "Merge those rows"
            raise InputError(
                f"In {counted(n_repeats, 'row')}, {table.name(time)} repeats a time of the same "
                f"unit, so their order is unknown. {remedy}."
            )
        return cls(order, places - np.maximum.accumulate(places * starts_unit))


def column_named(table: Table, given: Any, parameter: str) -> int | None:
    """The index of the one column that a parameter names, if it is set."""
    return None if given is None else int(table.indices([given], parameter)[0])


def _complete(table: Table, index: int, parameter: str) -> Any:
    values = table.column(index)
    n_missing = int(np.isnan(values).sum())
    if n_missing:
        raise InputError(
            f"The {parameter}, {table.name(index)}, is empty in {counted(n_missing, 'row')}. Drop "
            "or mend those."
        )
    return values
