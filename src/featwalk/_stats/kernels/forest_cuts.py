"""The forest's step 5: find a column's best cut in a node.

Most columns have their cuts listed, from histograms or from pairs of rows, and then tried. A list
has each cut's last bin on the left, and for each half of the histograms the sum over its left side.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from featwalk._stats.kernels import lanes
from featwalk._stats.kernels.compiler import inlined_step, step
from featwalk._stats.kernels.forest_histograms import (
    column_bins,
    fill_histograms,
    mark_occupied,
    reads_list,
    stamp_rows,
)
from featwalk._stats.kernels.forest_terms import (
    BIN_BITS,
    BIN_MASK,
    BITS_PER_WORD,
    CUT_MASK,
    HALF_BITS,
    LOW_HALF_MASK,
    MISSING_LEFT,
    MISSING_RIGHT,
    MISSING_UNSEEN,
    N_SIDE_CODES,
    NO_CUT,
    Bins,
    NodeSummary,
    Rows,
    as_cut,
    half_of,
    signed,
    unsigned,
)
from featwalk._stats.kernels.layout import (
    BINARY,
    CUT_STRIDE,
    HISTOGRAM_STRIDE,
    MAX_FEW_ROWS,
    MISSING,
    N_BIN_WORDS,
    N_LANES,
    SPREAD,
    BinnedColumns,
    SplitSearch,
)

# With at least so many classes in a node, and at most so many rows for each, most cells of the
# classes' histograms would be empty. It is then quicker to go through the rows in order of bin.
MIN_CLASSES_TO_CHAIN = 16
MAX_ROWS_TO_CHAIN = 24
NONE_MISSING = -1


class CutList(NamedTuple):
    """What is known of the list in ``cut_bins`` and ``left_sums``."""

    n_cuts: int  # Counting those that send every row left, which are passed over.
    last_known: int  # The cut that has only the missing values on its right, or NONE_MISSING.


@step
def write_halves(left_sums: NDArray[np.int32], index: int, word: int) -> None:
    left_sums[unsigned(index)] = word
    left_sums[unsigned(index + CUT_STRIDE)] = word >> HALF_BITS


@step
def cuts_from_histograms(search: SplitSearch, n_histograms: int) -> CutList:
    """List a cut above each occupied bin, and clear the histograms on the way."""
    n_cuts = 0
    left = 0
    bin_ = 0
    for word in range(N_BIN_WORDS):
        bits = search.occupied_bins[word]
        search.occupied_bins[word] = 0
        while bits:
            bin_ = BITS_PER_WORD * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)  # Clears the lowest bit that is set.
            left += search.histograms[unsigned(bin_)]
            search.histograms[unsigned(bin_)] = 0
            search.cut_bins[unsigned(n_cuts)] = bin_
            write_halves(search.left_sums, n_cuts, left)
            n_cuts += 1
    for histogram in range(n_histograms):
        start = 2 * histogram * CUT_STRIDE
        if histogram:  # The first is done.
            left = 0
            for cut in range(n_cuts):
                index = unsigned(histogram * HISTOGRAM_STRIDE + search.cut_bins[cut])
                left += search.histograms[index]
                search.histograms[index] = 0
                write_halves(search.left_sums, start + cut, left)
        # Any spare lanes repeat the last cut.
        lanes.store(search.left_sums, start + n_cuts, left)
        lanes.store(search.left_sums, start + CUT_STRIDE + n_cuts, left >> HALF_BITS)
    return CutList(n_cuts, n_cuts - 2 if bin_ == MISSING else NONE_MISSING)


@step
def has_few_rows(rows: Rows, n_histograms: int) -> bool:
    return len(rows) * n_histograms <= MAX_FEW_ROWS


@step
def copy_few_rows(search: SplitSearch, rows: Rows, n_histograms: int) -> None:
    """Prepare a node of few rows for `cuts_from_pairs`. Any spare lanes repeat its last row."""
    lanes.store(search.few_rows, len(rows), rows[len(rows) - 1])
    for histogram in range(n_histograms):
        for place in range(len(rows)):
            row = rows[place]
            search.few_rows[place] = row
            is_own = (n_histograms == 1) | (search.row_offset[row] == histogram * HISTOGRAM_STRIDE)
            increment = is_own * search.row_increment[row]
            index = 2 * (histogram * len(rows) + place)
            search.few_increments[unsigned(index)] = increment
            search.few_increments[unsigned(index + 1)] = increment >> HALF_BITS


@step
def cuts_from_pairs(bins: Bins, search: SplitSearch, n_rows: int, n_histograms: int) -> CutList:
    """List a cut above each of a few rows, by comparing it with all of them.

    That is more work than a histogram, but is the same for every column, so no branch is missed.
    """
    first_bin = bins[search.few_rows[0]]
    varies = lanes.flags()
    is_missing = lanes.flags()
    for first in range(0, n_rows, N_LANES):
        own_bins = lanes.take(bins, search.few_rows, first)
        lanes.store(search.cut_bins, first, own_bins)
        varies |= own_bins != first_bin
        is_missing |= own_bins == MISSING
    if not lanes.as_bits(varies):
        return CutList(0, NONE_MISSING)

    for histogram in range(n_histograms):
        for first in range(0, n_rows, N_LANES):
            own_bins = lanes.load(search.cut_bins, first)
            low = lanes.repeated(0)
            high = lanes.repeated(0)
            for place in range(n_rows):
                index = 2 * (histogram * n_rows + place)
                is_left = own_bins >= search.cut_bins[place]
                low += lanes.where(is_left, search.few_increments[unsigned(index)], 0)
                high += lanes.where(is_left, search.few_increments[unsigned(index + 1)], 0)
            lanes.store(search.left_sums, 2 * histogram * CUT_STRIDE + first, low)
            lanes.store(search.left_sums, (2 * histogram + 1) * CUT_STRIDE + first, high)
    if not lanes.as_bits(is_missing):
        return CutList(n_rows, NONE_MISSING)
    last_known = 0
    for place in range(n_rows):
        with_missing_first = (search.cut_bins[place] + 1) & BIN_MASK
        last_known = max(last_known, (with_missing_first << BIN_BITS) + place)
    return CutList(n_rows, last_known & BIN_MASK)


@step
def move_missing_left(search: SplitSearch, cuts: CutList, n_histograms: int) -> None:
    """Add the rows that lack the value to the left of every listed cut."""
    for half in range(2 * n_histograms):
        start = half * CUT_STRIDE
        known = search.left_sums[unsigned(start + cuts.last_known)]
        missing = half_of(search.node_total, half) - known
        for first in range(start, start + cuts.n_cuts, N_LANES):
            lanes.store(search.left_sums, first, lanes.load(search.left_sums, first) + missing)


@step
def squared_contrast(left: Any, total: int, left_weight: Any, right_weight: Any) -> Any:
    """Return the squared difference of the two sides' means, times their squared weights."""
    contrast = lanes.as_floats(left) * right_weight - lanes.as_floats(total - left) * left_weight
    return contrast * contrast


@step
def best_listed_cut(
    search: SplitSearch, n_cuts: int, summary: NodeSummary, missing_side: int
) -> int:
    """Try the listed cuts, eight at a time.

    The gain is the squared error that a cut removes, times the node's weight. For classes that is
    the Gini impurity, and with two of them it is enough to count the second.
    """
    best = lanes.repeated(NO_CUT)
    for first in range(0, n_cuts, N_LANES):
        left_weight = lanes.load(search.left_sums, first)
        if summary.n_histograms > 1:
            for half in range(1, summary.n_outputs):
                left_weight += lanes.load(search.left_sums, half * CUT_STRIDE + first)
        right_weight = summary.weight - left_weight
        on_left = lanes.as_floats(left_weight)
        on_right = lanes.as_floats(right_weight)

        left = lanes.load(search.left_sums, CUT_STRIDE + first)
        squares = squared_contrast(left, search.node_total[0] >> HALF_BITS, on_left, on_right)
        if summary.n_histograms > 1:
            for half in range(summary.n_outputs):
                if half != 1:
                    left = lanes.load(search.left_sums, half * CUT_STRIDE + first)
                    total = half_of(search.node_total, half)
                    squares += squared_contrast(left, total, on_left, on_right)

        places = lanes.load(search.cut_bins, first) * N_SIDE_CODES + missing_side
        cuts = (lanes.bit_patterns(squares / (on_left * on_right)) | CUT_MASK) - places
        best = lanes.where((left_weight > 0) & (right_weight > 0) & (cuts > best), cuts, best)
    return int(signed(lanes.highest(best)))


@step
def binary_cut(columns: BinnedColumns, column: int, search: SplitSearch, rows: Rows) -> int:
    """Return the one cut of a column of 0 and 1, with the gain that `best_listed_cut` gives it."""
    one_side = 0
    if reads_list(columns, column, rows):
        stamp = search.node_stamp[0]
        stamp_rows(search.row_stamp, stamp, rows)
        start = unsigned(columns.list_start[column])
        for cell in range(start, unsigned(columns.list_start[column + 1])):
            row = columns.list_rows[cell]
            one_side += search.row_increment[row] & -signed(search.row_stamp[row] == stamp)
    else:
        bins = columns.dense[columns.slot[column]]
        for place in range(len(rows)):
            one_side += search.row_increment[rows[place]] * signed(bins[rows[place]])
    other_side = search.node_total[0] - one_side
    one_weight = np.float32(one_side & LOW_HALF_MASK)
    other_weight = np.float32(other_side & LOW_HALF_MASK)
    contrast = np.float32(one_side >> HALF_BITS) * other_weight
    contrast -= np.float32(other_side >> HALF_BITS) * one_weight
    cut = as_cut(float(contrast * contrast / (one_weight * other_weight)), signed(0))
    is_constant = (one_side == 0) | (other_side == 0)
    return int(cut | (NO_CUT * is_constant))


@step
def has_many_classes(rows: Rows, summary: NodeSummary) -> bool:
    return summary.n_outputs >= max(MIN_CLASSES_TO_CHAIN, len(rows) // MAX_ROWS_TO_CHAIN)


@step
def chain_rows(bins: Bins, search: SplitSearch, rows: Rows) -> None:
    """Link each bin's rows into a chain, which starts in the first histogram.

    A link is a row plus one, so that the zero of an empty bin ends every chain.
    """
    for row in rows:
        bin_ = bins[row]
        search.next_link[row] = search.histograms[bin_]
        search.histograms[bin_] = row + 1
        mark_occupied(search.occupied_bins, bin_)


@step
def best_chained_cut(search: SplitSearch, summary: NodeSummary) -> int:
    """Return the best cut of a complete column from the chains of `chain_rows`.

    A row that moves left changes one class's square on each side, so the time does not grow with
    the number of classes.
    """
    all_squares = 0
    for output in range(summary.n_outputs):
        search.left_sums[output] = 0
        total = half_of(search.node_total, output)
        all_squares += total * total
    best = NO_CUT
    left_weight = 0
    left_squares = 0
    right_squares = all_squares
    for word in range(N_BIN_WORDS):
        bits = search.occupied_bins[word]
        search.occupied_bins[word] = 0
        while bits:
            bin_ = BITS_PER_WORD * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)
            link = search.histograms[unsigned(bin_)]
            search.histograms[unsigned(bin_)] = 0
            while link:
                row = unsigned(link - 1)
                is_high = search.row_increment[row] > LOW_HALF_MASK
                output = 2 * signed(search.row_offset[row] // unsigned(HISTOGRAM_STRIDE)) + is_high
                moved = search.row_increment[row] >> (HALF_BITS * is_high)
                left = search.left_sums[unsigned(output)]
                right = half_of(search.node_total, output) - left
                left_squares += moved * (2 * left + moved)
                right_squares -= moved * (2 * right - moved)
                search.left_sums[unsigned(output)] = left + moved
                left_weight += moved
                link = search.next_link[row]
            if left_weight < summary.weight:
                purity = left_squares / left_weight + right_squares / (summary.weight - left_weight)
                best = max(best, as_cut(max(summary.weight * purity - all_squares, 0.0), bin_))
    return best


@inlined_step
def best_cut_of(
    columns: BinnedColumns, column: int, search: SplitSearch, rows: Rows, summary: NodeSummary
) -> int:
    """Return a column's best cut, or NO_CUT if it is constant in the node."""
    n_histograms = summary.n_histograms
    if n_histograms == 1:
        if columns.shape[column] == BINARY:
            return binary_cut(columns, column, search, rows)
    elif has_many_classes(rows, summary) and columns.shape[column] == SPREAD:
        chain_rows(column_bins(columns, column, search, rows), search, rows)
        return best_chained_cut(search, summary)

    if has_few_rows(rows, n_histograms) and not reads_list(columns, column, rows):
        bins = column_bins(columns, column, search, rows)
        cuts = cuts_from_pairs(bins, search, len(rows), n_histograms)
    elif fill_histograms(columns, column, search, rows, n_histograms):
        cuts = cuts_from_histograms(search, n_histograms)
    else:
        return NO_CUT
    if cuts.n_cuts < 2:
        return NO_CUT
    if cuts.last_known == NONE_MISSING:
        return best_listed_cut(search, cuts.n_cuts, summary, signed(MISSING_UNSEEN))
    cut = best_listed_cut(search, cuts.n_cuts, summary, signed(MISSING_RIGHT))
    move_missing_left(search, cuts, n_histograms)
    return max(cut, best_listed_cut(search, cuts.n_cuts, summary, signed(MISSING_LEFT)))
