"""Cut a numeric column into at most 255 bins for the forest: equal ones, but in its tails."""

import math

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import kernel, step
from featwalk._stats.kernels.layout import MISSING

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

N_BINS = MISSING  # For known values, which take every bin below the missing one.
# A value is frequent if it fills one in this many rows. Each takes two edges, so there must be
# few enough to leave edges for the other values.
ROWS_PER_FREQUENT_VALUE = 50
# With at least so many rows, a bin would hold ten, and hide a signal in the last few. Each tail
# then gets bins of its own, which grow from a few rows by a fixed factor.
MIN_ROWS_FOR_TAILS = 2550
TAIL_SHARE = 1 / 64  # Of the rows. There the growing bins reach the size of the others.
TAIL_GROWTH = 1.25
FIRST_TAIL_ROWS = 2
MAX_TAIL_EDGES = 30  # At each end. On a very tall table the bins grow faster.
# The steps of a binary search among N_BINS edges.
SEARCH_STEPS = (128, 64, 32, 16, 8, 4, 2, 1)


@step
def count_distinct(ordered: Floats, counts: Integers, n_more_zeros: int) -> int:
    """Move the distinct known values to the front, count each, and return how many there are."""
    n_distinct = 0
    for value in ordered:
        if np.isnan(value):  # Sorting puts these last.
            break
        if n_distinct == 0 or value != ordered[n_distinct - 1]:
            ordered[n_distinct] = value
            counts[n_distinct] = n_more_zeros if value == 0 else 0
            n_distinct += 1
        counts[n_distinct - 1] += 1
    return n_distinct


@step
def tail_share(n_from_end: float, n_rows: int) -> float:
    """Return the share of a tail's edges that lie within so many rows of its end."""
    tail_rows = TAIL_SHARE * n_rows
    if n_from_end >= tail_rows:
        return 1.0
    offset = FIRST_TAIL_ROWS / (TAIL_GROWTH - 1)
    return math.log1p(n_from_end / offset) / math.log1p(tail_rows / offset)


@step
def edges_due(n_passed: int, n_rows: int, n_edges: int, n_tail_edges: int) -> int:
    """Return how many of ``n_edges`` lie within the first ``n_passed`` of the sorted rows."""
    due = n_passed * ((n_edges - 2 * n_tail_edges) / max(n_rows, 1))
    if n_tail_edges:
        shares = tail_share(n_passed, n_rows) + 1 - tail_share(n_rows - n_passed, n_rows)
        due += n_tail_edges * shares
    return int(due)


@step
def choose_upper_edges(distinct: Floats, counts: Integers, upper_edges: Floats) -> None:
    """Write the greatest value of each bin, and infinity for the last bin and any unused ones.

    A frequent value gets a bin to itself, as does every value if there are bins enough. The
    remaining edges are spread over the rows that have other values.
    """
    n_rows = 0
    for count in counts:
        n_rows += count
    min_frequent_count = max(2, n_rows // ROWS_PER_FREQUENT_VALUE)
    n_frequent_values = 0
    n_other_rows = 0
    for count in counts:
        n_frequent_values += count >= min_frequent_count
        n_other_rows += count * (count < min_frequent_count)
    n_other_edges = N_BINS - 1 - 2 * n_frequent_values
    n_tail_edges = 0
    if n_other_rows >= MIN_ROWS_FOR_TAILS:
        n_growths = math.log(TAIL_SHARE * n_other_rows / FIRST_TAIL_ROWS) / math.log(TAIL_GROWTH)
        n_tail_edges = min(int(n_growths), MAX_TAIL_EDGES)

    n_edges = 0
    n_rows_passed = 0
    n_due = 0
    for index in range(len(distinct) - 1):
        n_due_before = n_due
        n_rows_passed += counts[index] * (counts[index] < min_frequent_count)
        n_due = edges_due(n_rows_passed, n_other_rows, n_other_edges, n_tail_edges)
        is_beside_frequent = max(counts[index], counts[index + 1]) >= min_frequent_count
        if len(distinct) <= N_BINS or is_beside_frequent or n_due > n_due_before:
            upper_edges[n_edges] = distinct[index]
            n_edges += 1
    for index in range(n_edges, len(upper_edges)):
        upper_edges[index] = np.inf


@kernel
def bin_column(
    values: Floats,
    ordered: Floats,
    n_more_zeros: int,
    counts: Integers,
    upper_edges: Floats,
    bins: NDArray[np.uint8],
) -> None:
    """Write the bin of each of ``values`` to ``bins``.

    ``ordered`` is a sorted copy of the values, and is overwritten. ``counts`` (one for each value)
    and ``upper_edges`` (N_BINS) are scratch space. A sparse column passes its stored cells and one
    zero, and says how many more zeros it has.
    """
    n_distinct = count_distinct(ordered, counts, n_more_zeros)
    choose_upper_edges(ordered[:n_distinct], counts[:n_distinct], upper_edges)
    for row, value in enumerate(values):
        # Count the edges below the value, by a binary search that has no branch.
        bin_ = 0
        for span in SEARCH_STEPS:
            bin_ += span * (upper_edges[np.uint64(bin_ + span - 1)] < value)
        bins[row] = MISSING if np.isnan(value) else bin_
