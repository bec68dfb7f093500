"""Where the slices of a log begin."""

from typing import Any

import numpy as np

from featwalk._data.table import is_missing, number_categories
from featwalk._data.vectors import read_vector
from featwalk._utils.arrays import Indices
from featwalk._utils.checks import InputError, check_count

DEFAULT_SLICES = 10
MAX_SLICES = 10_000  # More mean that the rows were cut by a column that changes all the time.
MIN_ROWS = 2  # In the average slice. In one row the target cannot vary.


def slice_starts(n_rows: int, *, n_slices: Any, slice_size: Any, by: Any) -> Indices:
    """The first row of each slice, from at most one of the three ways to cut."""
    if sum(way is not None for way in (n_slices, slice_size, by)) > 1:
        raise InputError("Cut the rows one way: by a number of slices, a size or a column.")
    most_slices = n_rows // MIN_ROWS
    if by is not None:
        starts = _changes(by, n_rows)
    elif slice_size is not None:
        check_count("The slice size", slice_size, MIN_ROWS, n_rows)
        # Rounded, so that a rest of under half a slice joins the last one.
        starts = slice_size * np.arange((n_rows + slice_size // 2) // slice_size)
    else:
        if n_slices is None:
            n_slices = min(DEFAULT_SLICES, most_slices)
        check_count("The number of slices", n_slices, 1, most_slices)
        starts = np.arange(n_slices) * n_rows // n_slices
    if len(starts) > min(MAX_SLICES, most_slices):
        raise InputError(
            f"That cuts {n_rows:,} rows into {len(starts):,} slices. The limit is {MAX_SLICES:,}, "
            f"with {MIN_ROWS} rows each on average. A slice ends wherever a column's value changes."
        )
    return starts


def _changes(by: Any, n_rows: int) -> Indices:
    """The first row, and each whose value differs from the one before. Gaps count as one value."""
    values, _ = read_vector(by, "by", n_rows)
    codes = np.nan_to_num(number_categories(values, is_missing(values)), nan=-1)
    return np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
