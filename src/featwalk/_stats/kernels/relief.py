"""ReliefF's loops: Manhattan distances, nearest neighbours by class, and their differences.

``queries`` are the rows whose neighbours are wanted. ``distances`` is (query, row), and each
``add_..._distances`` adds the part of one kind of column to it. ``columns`` is (column, row), with
numbers scaled from 0 to 1. Unsigned indices spare numba's check for a negative one.
"""

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import kernel, step

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# So many rows of four columns stay in the fastest cache while all the queries pass over them.
ROWS_PER_TILE = 512


@step
def difference(a: float, b: float, if_missing: float) -> float:
    """Return how much two cells of a column differ, from 0 to 1.

    For categories, ``if_missing`` is the difference where either cell is missing. A negative value
    marks a column of numbers, where a missing cell is as far from the other as it could be.
    """
    is_categorical = if_missing >= 0
    if is_categorical:
        return if_missing if np.isnan(a) or np.isnan(b) else 1.0 * (a != b)
    if np.isnan(a):
        return 1.0 if np.isnan(b) else max(b, 1 - b)
    if np.isnan(b):
        return max(a, 1 - a)
    return abs(a - b)


@kernel
def add_plain_distances(columns: Floats, queries: Integers, distances: Floats) -> None:
    """Add the distances in numeric columns that have no missing cell.

    There must be a multiple of four columns: taking four at once spares reading and writing the
    sums. They are added in order, so that ties fall as in Weka.
    """
    n_rows = columns.shape[1]
    for start in range(0, n_rows, ROWS_PER_TILE):
        rows = range(np.uint64(start), np.uint64(min(start + ROWS_PER_TILE, n_rows)))
        for first in range(0, len(columns), 4):
            a = columns[first]
            b = columns[first + 1]
            c = columns[first + 2]
            d = columns[first + 3]
            for index, query in enumerate(queries):
                query_a = a[query]
                query_b = b[query]
                query_c = c[query]
                query_d = d[query]
                sums = distances[index]
                for row in rows:
                    sums[row] = (
                        sums[row]
                        + abs(a[row] - query_a)
                        + abs(b[row] - query_b)
                        + abs(c[row] - query_c)
                        + abs(d[row] - query_d)
                    )


@kernel
def add_other_distances(
    columns: Floats, if_missing: Floats, queries: Integers, distances: Floats
) -> None:
    """Add the distances in categories, and in numbers with missing cells.

    ``if_missing`` has, for each column, what `difference` takes.
    """
    for column in range(len(columns)):
        values = columns[column]
        column_if_missing = if_missing[column]
        for index, query in enumerate(queries):
            query_value = values[query]
            sums = distances[index]
            for row in range(len(values)):
                sums[row] += difference(query_value, values[row], column_if_missing)


@kernel
def add_sparse_distances(
    row_start: Integers,
    row_columns: Integers,
    row_cells: Floats,
    column_start: Integers,
    column_rows: Integers,
    column_cells: Floats,
    norms: Floats,
    queries: Integers,
    distances: Floats,
) -> None:
    """Add the distances in sparse columns, given in CSR form, in CSC form, and as rows' L1 norms.

    Two rows are as far apart as the sum of their norms, but for the columns where neither is zero.
    Only those are visited, to correct the sum.
    """
    for index, query in enumerate(queries):
        sums = distances[index]
        for row in range(len(norms)):
            sums[row] += norms[row] + norms[query]
        for query_cell in range(row_start[query], row_start[query + 1]):
            query_value = row_cells[query_cell]
            column = row_columns[query_cell]
            for cell in range(column_start[column], column_start[column + 1]):
                value = column_cells[cell]
                sums[column_rows[cell]] += abs(query_value - value) - abs(query_value) - abs(value)


@kernel
def find_neighbours(
    distances: Floats,
    queries: Integers,
    class_start: Integers,
    rows_by_class: Integers,
    neighbours: Integers,
) -> None:
    """Write each query's nearest rows of each class to ``neighbours``: (query, class, slot).

    A class's rows are ``rows_by_class[class_start[label] : class_start[label + 1]]``. If they are
    too few, the remaining slots stay as they were. Ties fall as in Weka: a strictly closer row
    takes the first slot with the greatest distance.
    """
    n_slots = neighbours.shape[2]
    for index, query in enumerate(queries):
        distance_to = distances[index]
        for label in range(len(class_start) - 1):
            slots = neighbours[index, label]
            n_taken = 0
            farthest_slot = 0
            distance_to_beat = np.inf
            for member in range(np.uint64(class_start[label]), np.uint64(class_start[label + 1])):
                row = rows_by_class[member]
                if distance_to[np.uint64(row)] >= distance_to_beat or row == query:
                    continue
                slots[n_taken if n_taken < n_slots else farthest_slot] = row
                n_taken += 1
                if n_taken >= n_slots:
                    distance_to_beat = -np.inf
                    for slot in range(n_slots):
                        if distance_to[slots[slot]] > distance_to_beat:
                            farthest_slot = slot
                            distance_to_beat = distance_to[slots[slot]]


@kernel
def sum_differences(
    column: Floats,
    if_missing: float,
    is_plain: bool,
    queries: Integers,
    neighbours: NDArray[np.uint32],
    factors: Floats,
    sums: Floats,
) -> None:
    """Add up one column's differences between queries and neighbours, each times its factor.

    ``neighbours`` and ``factors`` are (query, slot). ``sums`` has an entry for each slot, so that
    no addition waits for the one before. A plain column is numeric and has no missing cell.
    """
    for index, query in enumerate(queries):
        query_value = column[query]
        rows = neighbours[index]
        weights = factors[index]
        if is_plain:
            for slot in range(len(rows)):
                sums[slot] += weights[slot] * abs(query_value - column[rows[slot]])
        else:
            for slot in range(len(rows)):
                value = column[rows[slot]]
                sums[slot] += weights[slot] * difference(query_value, value, if_missing)
