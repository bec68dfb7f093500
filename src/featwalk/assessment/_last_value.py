"""The baseline of a forecast: predict that the target repeats its last value."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.targets.base import SURVIVAL
from featwalk._plan.variables import numbered
from featwalk._utils.arrays import Floats, Indices
from featwalk.extend._model import ArrayPredictions, Predictions

NO_ROW = -1
# The rows form series if nearly all have a time to themselves within their unit...
MAX_TIED_SHARE = 0.02
MIN_FOLLOWING_SHARE = 0.5  # ...and this share have a row before them.
# Where times repeat, the unit is sought in one or two of so many columns. A panel has most of its
# units at its busiest time, which a column of many random values does not.
MAX_UNIT_CANDIDATES = 8
MAX_UNITS_PER_BUSIEST = 2


@dataclass(frozen=True)
class LastValue:
    """For each row, the one before it in the same unit."""

    previous: Indices  # NO_ROW for a unit's first.
    within: str  # Such as " in each 'shop'", or "" for a single series.

    @classmethod
    def of(cls, data: Dataset, unit: int | None, time: int | None, gap: int) -> "LastValue | None":
        """For ordered rows. None if they form no series, as a day's loan applications do not.

        ``unit`` and ``time`` are columns, where they are known. The ``gap`` rows before a row are
        taken to be unknown when it is predicted, as the folds take them.
        """
        if data.task == SURVIVAL:
            return None
        given = data.times if time is None else data.table.column(time)
        times = np.arange(data.n_rows) if given is None else numbered(given)
        for columns, units in _possible_units(data, unit, times):
            order = np.lexsort((times, units))
            follows = np.diff(units[order]) == 0
            is_tied = follows & (np.diff(times[order]) == 0)
            if is_tied.mean() <= MAX_TIED_SHARE and follows.mean() >= MIN_FOLLOWING_SHARE:
                previous = np.full(data.n_rows, NO_ROW)
                previous[order[1:]] = np.where(follows & ~is_tied, order[:-1], NO_ROW)
                names = [repr(name) for name in data.table.column_names()[columns].tolist()]
                names = ["group"] * (unit is None and data.groups is not None) + names
                return cls(
                    _before_gap(previous, gap), f" in each {' and '.join(names)}" if names else ""
                )
        return None

    def predictions(self, like: Predictions) -> ArrayPredictions:
        """Of those of the same rows that have a last value."""
        has_one = self.previous[like.rows] != NO_ROW
        rows, weights = like.rows[has_one], like.weights[has_one]
        values = like.target.truth(self.previous[rows])
        return ArrayPredictions(like.target, rows, weights, like.is_resampled, values[None])


def _before_gap(previous: Indices, gap: int) -> Indices:
    """Step further back, for each row, until at least ``gap`` rows of the table lie between."""
    found = previous.copy()
    rows = np.arange(len(found))
    while len(rows := rows[(found[rows] != NO_ROW) & (abs(rows - found[rows]) <= gap)]):
        found[rows] = previous[found[rows]]
    return found


def _possible_units(
    data: Dataset, unit: int | None, times: Indices
) -> Iterator[tuple[list[int], Indices]]:
    """Columns, and each row's unit by them and by the groups. What was stated comes first."""
    table = data.table
    if unit is not None:
        yield [unit], numbered(table.column(unit))
        return
    groups = np.zeros(data.n_rows, np.intp) if data.groups is None else numbered(data.groups)
    yield [], groups
    busiest = times == np.bincount(times).argmax()

    def is_label(values: Floats) -> bool:
        return bool((values % 1 == 0).all() and np.ptp(values))

    by_type = np.argsort(~table.categorical, kind="stable").tolist()
    labels = (column for column in by_type if is_label(table.column(column)[busiest]))
    codes = {
        column: numbered(table.column(column)) for column in islice(labels, MAX_UNIT_CANDIDATES)
    }
    for columns in (*combinations(codes, 1), *combinations(codes, 2)):
        units = groups
        for column in columns:
            units = np.unique(units * data.n_rows + codes[column], return_inverse=True)[1]
        if units.max() < MAX_UNITS_PER_BUSIEST * busiest.sum():
            yield list(columns), units
