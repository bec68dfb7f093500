"""The forest's step 4: fill a column's histograms over a node's rows, and mark their bins."""

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels import lanes
from featwalk._stats.kernels.compiler import inlined_step, step
from featwalk._stats.kernels.forest_terms import (
    BITS_PER_WORD,
    Bins,
    Integers,
    Rows,
    signed,
    unsigned,
)
from featwalk._stats.kernels.layout import (
    DENSE,
    HISTOGRAM_STRIDE,
    N_LANES,
    NO_BIN,
    SPARSE,
    BinnedColumns,
    SplitSearch,
)

# Listed cells for each of a node's rows, up to which reading a sparse column's whole list is
# quicker than a binary search for each row.
MAX_CELLS_TO_SCAN = 16


@step
def look_up_sparse_bins(
    columns: BinnedColumns, column: int, search: SplitSearch, rows: Rows
) -> None:
    """Write a sparse column's bins at these rows to ``sparse_bins``."""
    start = columns.list_start[column]
    end = columns.list_start[column + 1]
    listed_rows = columns.list_rows[start:end]
    listed_bins = columns.list_bins[start:end]
    for row in rows:
        search.sparse_bins[row] = columns.common_bin[column]
    if len(listed_rows) <= MAX_CELLS_TO_SCAN * len(rows):
        for cell in range(len(listed_rows)):
            search.sparse_bins[listed_rows[cell]] = listed_bins[cell]
        return
    for row in rows:
        # A binary search for the last listed row that is not above this one.
        cell = 0
        span = len(listed_rows)
        while span > 1:
            half = span >> 1
            cell += half * (listed_rows[unsigned(cell + half)] <= row)
            span -= half
        if listed_rows[cell] == row:
            search.sparse_bins[row] = listed_bins[cell]


@inlined_step
def column_bins(columns: BinnedColumns, column: int, search: SplitSearch, rows: Rows) -> Bins:
    """Return a column's bins, indexed by row. They are valid at least at these rows."""
    slot = columns.slot[column]
    if columns.kind[column] == SPARSE:
        look_up_sparse_bins(columns, column, search, rows)
        return search.sparse_bins
    bins: Bins = (
        columns.dense[slot] if columns.kind[column] == DENSE else search.category_bins[slot]
    )
    return bins


@step
def mark_occupied(occupied_bins: NDArray[np.uint64], bin_: int) -> None:
    """Set the bin's bit. The search for a cut visits only such bins, and most nodes have few."""
    word = unsigned(bin_) // unsigned(BITS_PER_WORD)
    bit = unsigned(bin_) % unsigned(BITS_PER_WORD)
    occupied_bins[word] |= unsigned(1) << bit


@step
def mark_all_occupied(search: SplitSearch, n_bins: int, n_histograms: int) -> None:
    """Set the bit of every bin that holds anything."""
    for word in range((n_bins + BITS_PER_WORD - 1) // BITS_PER_WORD):
        bits = 0
        for histogram in range(n_histograms):
            first = histogram * HISTOGRAM_STRIDE + BITS_PER_WORD * word
            for bit in range(0, BITS_PER_WORD, N_LANES):
                bits |= lanes.as_bits(lanes.load(search.histograms, first + bit) != 0) << bit
        search.occupied_bins[word] = bits


@step
def fill_from_all_rows(bins: Bins, search: SplitSearch, rows: Rows, n_histograms: int) -> None:
    """Add each of the node's rows to its bin."""
    if n_histograms == 1:
        for place in range(len(rows)):
            search.histograms[bins[rows[place]]] += search.row_increment[rows[place]]
        return
    for place in range(len(rows)):
        row = rows[place]
        search.histograms[search.row_offset[row] + bins[row]] += search.row_increment[row]


@step
def collect_uncommon_from_rows(bins: Bins, common_bin: int, out: Rows, rows: Rows) -> int:
    """List the node's rows that are outside the common bin. Return their count.

    This is quicker than adding to the common bin again and again, since each such addition has to
    wait for the one before.
    """
    n_uncommon = 0
    for place in range(len(rows)):
        row = rows[place]
        out[unsigned(n_uncommon)] = row
        n_uncommon += bins[row] != np.uint8(common_bin)
    return n_uncommon


@step
def stamp_rows(row_stamp: Integers, stamp: int, rows: Rows) -> None:
    """Give the node's rows its stamp, once. No other node has it, so none need be cleared."""
    if row_stamp[rows[0]] != stamp:
        for place in range(len(rows)):
            row_stamp[rows[place]] = stamp


@step
def collect_uncommon_from_list(
    columns: BinnedColumns, column: int, search: SplitSearch, rows: Rows
) -> int:
    """Fill ``uncommon_rows`` and their ``sparse_bins`` from the column's list. Return the count."""
    stamp = search.node_stamp[0]
    stamp_rows(search.row_stamp, stamp, rows)
    start = unsigned(columns.list_start[column])
    end = unsigned(columns.list_start[column + 1])
    n_uncommon = 0
    for cell in range(start, end):
        row = columns.list_rows[cell]
        search.uncommon_rows[unsigned(n_uncommon)] = row
        search.sparse_bins[row] = columns.list_bins[cell]
        n_uncommon += search.row_stamp[row] == stamp
    return n_uncommon


@step
def fill_from_uncommon(
    bins: Bins, common_bin: int, search: SplitSearch, n_uncommon: int, n_histograms: int
) -> None:
    """Start with the whole node in the common bin, and move each uncommon row to its own."""
    for histogram in range(n_histograms):
        offset = histogram * HISTOGRAM_STRIDE
        search.histograms[unsigned(offset + common_bin)] = search.node_total[histogram]
    moved_if_packed = 0
    for index in range(n_uncommon):
        row = search.uncommon_rows[index]
        bin_ = bins[row]
        increment = search.row_increment[row]
        if n_histograms == 1:
            search.histograms[bin_] += increment
            moved_if_packed += increment
        else:
            search.histograms[search.row_offset[row] + bin_] += increment
            search.histograms[search.row_offset[row] + unsigned(common_bin)] -= increment
        mark_occupied(search.occupied_bins, bin_)
    search.histograms[unsigned(common_bin)] -= moved_if_packed


@step
def reads_list(columns: BinnedColumns, column: int, rows: Rows) -> bool:
    """Whether the column's list is quicker than the node's rows. All of it must be read."""
    n_listed = columns.list_start[column + 1] - columns.list_start[column]
    max_listed = len(rows) * (MAX_CELLS_TO_SCAN if columns.kind[column] == SPARSE else 1)
    return bool(unsigned(n_listed - 1) < unsigned(max_listed))  # Zero wraps round: it has no list.


@step
def fill_histograms(
    columns: BinnedColumns, column: int, search: SplitSearch, rows: Rows, n_histograms: int
) -> bool:
    """Fill a column's histograms over the node's rows, in the quickest of three ways.

    Return False, with nothing filled, if all the rows are in the column's common bin.
    """
    common_bin = signed(columns.common_bin[column])
    if reads_list(columns, column, rows):
        n_uncommon = collect_uncommon_from_list(columns, column, search, rows)
        bins = search.sparse_bins
    else:
        bins = column_bins(columns, column, search, rows)
        if common_bin == NO_BIN:
            fill_from_all_rows(bins, search, rows, n_histograms)
            mark_all_occupied(search, signed(columns.n_bins[column]), n_histograms)
            return True
        n_uncommon = collect_uncommon_from_rows(bins, common_bin, search.uncommon_rows, rows)
    if not n_uncommon:
        return False
    fill_from_uncommon(bins, common_bin, search, n_uncommon, n_histograms)
    if n_uncommon < len(rows):
        mark_occupied(search.occupied_bins, common_bin)
    return True
