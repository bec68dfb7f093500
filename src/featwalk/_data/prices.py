"""What a set of columns costs, from the user's ``costs`` and ``sources``."""

import math
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, check_number, counted, listing

NO_SOURCE = -1


@dataclass(frozen=True)
class Prices:
    """A set of columns costs the sum of their own costs, and once the fee of each of their sources.

    The methods take the columns as a mask or as indices.
    """

    own: Floats  # For each column.
    source: Indices  # Each column's place among the sources, or NO_SOURCE.
    fees: Floats  # For each source.
    names: list[str]  # Of the sources.

    @classmethod
    def read(cls, table: Table, costs: Any, sources: Any) -> "Prices | None":
        """Check the two parameters against the table. None if neither is given.

        Unless ``costs`` says otherwise a source costs 1, a column in it nothing more, and any other
        column 1.
        """
        if costs is None and sources is None:
            return None
        names, source = _read_sources(table, {} if sources is None else sources)
        own = np.where(source == NO_SOURCE, 1.0, 0.0)
        fees = np.ones(len(names))
        places = {name: place for place, name in enumerate(names)}
        for key, cost in _given_costs(table, {} if costs is None else costs, names):
            if isinstance(key, str) and key in places:
                check_number(f"In costs, source {key!r}", cost)
                fees[places[key]] = cost
            else:
                index = key.index if isinstance(key, _Position) else _column_of(table, key, names)
                check_number(f"In costs, {table.name(index)}", cost)
                own[index] = cost
        return cls(own, source, fees, names)

    def of(self, columns: Mask | Indices) -> float:
        """The price. The sum is exact, so that equal prices tie."""
        return math.fsum([*self.own[columns], *self.fees[self.sources_of(columns)]])

    def to_add(self, columns: Mask | Indices) -> Floats:
        """What each column of the table would add to the price of these."""
        fees = np.append(self.fees, 0.0)  # The last is read for NO_SOURCE.
        fees[self.sources_of(columns)] = 0
        added = self.own + fees[self.source]
        added[columns] = 0
        return np.asarray(added)

    def sources_of(self, columns: Mask | Indices) -> Indices:
        """The places of the sources that these columns need."""
        places = self.source[columns]
        return np.unique(places[places != NO_SOURCE])

    def bought(self, columns: Mask | Indices) -> list[str]:
        """The names of those sources."""
        return [self.names[place] for place in self.sources_of(columns)]


@dataclass(frozen=True)
class _Position:
    """A column by its place in a list of costs, which cannot be taken for a label."""

    index: int


def _read_sources(table: Table, sources: Any) -> tuple[list[str], Indices]:
    if not isinstance(sources, dict) or not all(isinstance(name, str) for name in sources):
        raise InputError(
            "sources must be a dict from a name to a list of columns, such as "
            f"{{'bureau': ['score', 'inquiries']}}, not {sources!r}."
        )
    names = list(sources)
    column_names = set(table.names or ())
    source = np.full(table.n_columns, NO_SOURCE, np.intp)
    for place, name in enumerate(names):
        if name in column_names:
            raise InputError(
                f"sources has the name {name!r}, and so has a column. Rename the source, so that "
                "costs can tell them apart."
            )
        members = table.indices(sources[name], f"sources[{name!r}]")
        if len(repeated := members[source[members] != NO_SOURCE]):
            index = int(repeated[0])
            raise InputError(
                f"sources puts {table.name(index)} in both {names[source[index]]!r} and {name!r}."
            )
        source[members] = place
    return names, source


def _given_costs(table: Table, costs: Any, source_names: list[str]) -> list[tuple[Any, Any]]:
    """Pairs of a column or a source, and its unchecked cost."""
    if isinstance(costs, dict) or nw.dependencies.is_pandas_series(costs):
        return list(costs.items())
    if source_names:
        raise InputError("With sources, costs must be a dict from a source or a column to a cost.")
    listed = list(costs) if np.iterable(costs) else []
    if len(listed) != table.n_columns:
        raise InputError(
            f"costs must have a number for each of the {counted(table.n_columns, 'column')}, "
            "or be a dict from column to cost."
        )
    return [(_Position(index), cost) for index, cost in enumerate(listed)]


def _column_of(table: Table, key: Any, source_names: list[str]) -> int:
    try:
        return int(table.indices([key], "costs")[0])
    except InputError as error:
        if not source_names:
            raise
        raise InputError(f"{error} The sources are {listing(source_names)}.") from None
