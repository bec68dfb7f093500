"""Manhattan distances, nearest neighbours by class, and differences between neighbours."""

import numpy as np
from numpy.typing import NDArray

from featwalk._kernels.compiler import kernel, step

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

TILE = 512  # Rows of four columns that stay in the fastest cache while the queries pass.


@step
def difference(a: float, b: float, if_missing: float) -> float:
    """Of scaled numbers if ``if_missing`` is negative; otherwise of categories."""
    if if_missing >= 0:
        return if_missing if np.isnan(a) or np.isnan(b) else 1.0 * (a != b)
    if np.isnan(a):
        return 1.0 if np.isnan(b) else max(b, 1 - b)
    return max(a, 1 - a) if np.isnan(b) else abs(a - b)


@kernel
def add_plain_distances(columns: Floats, queries: Integers, distances: Floats) -> None:
    """For complete numeric columns, a multiple of four of them, summed in order as Weka does."""
    n_rows = columns.shape[1]
    for start in range(0, n_rows, TILE):
        rows = range(np.uint64(start), np.uint64(min(start + TILE, n_rows)))
        for first in range(0, len(columns), 4):
            a, b, c, d = columns[first], columns[first + 1], columns[first + 2], columns[first + 3]
            for place, query in enumerate(queries):
                own_a, own_b, own_c, own_d = a[query], b[query], c[query], d[query]
                sums = distances[place]
                for row in rows:
                    sums[row] = (
                        sums[row]
                        + abs(a[row] - own_a)
                        + abs(b[row] - own_b)
                        + abs(c[row] - own_c)
                        + abs(d[row] - own_d)
                    )


@kernel
def add_other_distances(
    columns: Floats, if_missing: Floats, queries: Integers, distances: Floats
) -> None:
    """For categories, and for numbers with missing cells."""
    for index in range(len(columns)):
        column, penalty = columns[index], if_missing[index]
        for place, query in enumerate(queries):
            own, sums = column[query], distances[place]
            for row in range(len(column)):
                sums[row] += difference(own, column[row], penalty)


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
    """Two rows are as far apart as their norms, but for the columns where neither is zero."""
    for place, query in enumerate(queries):
        sums = distances[place]
        for row in range(len(norms)):
            sums[row] += norms[row] + norms[query]
        for stored in range(row_start[query], row_start[query + 1]):
            own, column = row_cells[stored], row_columns[stored]
            for cell in range(column_start[column], column_start[column + 1]):
                other = column_cells[cell]
                sums[column_rows[cell]] += abs(own - other) - abs(own) - abs(other)


@kernel
def find_neighbours(
    distances: Floats,
    queries: Integers,
    class_start: Integers,
    rows_by_class: Integers,
    neighbours: Integers,
) -> None:
    """Fill (query, class, slot), and leave a slot that no row is left for as it is.

    Ties fall as in Weka: a strictly closer row takes the first slot with the greatest distance.
    """
    n_slots = neighbours.shape[2]
    for place, query in enumerate(queries):
        away = distances[place]
        for label in range(len(class_start) - 1):
            slots, n_filled, farthest, limit = neighbours[place, label], 0, 0, np.inf
            for at in range(np.uint64(class_start[label]), np.uint64(class_start[label + 1])):
                row = rows_by_class[at]
                if away[np.uint64(row)] >= limit or row == query:
                    continue
                slots[n_filled if n_filled < n_slots else farthest] = row
                n_filled += 1
                if n_filled >= n_slots:
                    limit = -np.inf
                    for slot in range(n_slots):
                        if away[slots[slot]] > limit:
                            farthest, limit = slot, away[slots[slot]]


@kernel
def sum_differences(
    column: Floats,
    if_missing: float,
    limits_size_only: bool,
    queries: Integers,
    neighbours: NDArray[np.uint32],
    factors: Floats,
    sums: Floats,
) -> None:
    """Over (query, neighbour), each difference times its factor. ``sums`` has one a neighbour."""
    for place, query in enumerate(queries):
        own, rows, weights = column[query], neighbours[place], factors[place]
        if limits_size_only:
            for slot in range(len(rows)):
                sums[slot] += weights[slot] * abs(own - column[rows[slot]])
        else:
            for slot in range(len(rows)):
                sums[slot] += weights[slot] * difference(own, column[rows[slot]], if_missing)
