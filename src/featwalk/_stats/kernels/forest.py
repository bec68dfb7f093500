"""Grow the trees of a random forest on binned columns, and keep only their votes.

Start reading at `grow_tree`, near the end. The sections above it are its steps, in order:

1. Draw the tree's bootstrap sample.
2. Turn categories into ordered bins.

Then for each node, depth first:

3. Summarise the target.
4. Fill a histogram for each column that is tried.
5. Find the best cut in each histogram, and the best column.
6. Split the node's rows between its children.
7. Add to the votes and the importances.

The terms, beside the axes and arrays that ``layout.py`` describes:

- *Drawn rows* are the bootstrap sample. They alone decide the splits.
- *Eval rows* are the rows to be predicted: test rows, and out-of-bag rows. They are split along
  with the drawn rows, and each gets the vote of the leaf that it ends in. So no tree need be
  stored, and a node that has no eval rows need not be split.
- *Weights* are integers (fixed point), which add up to at most ``FIXED_POINT`` in a tree. Integer
  sums do not depend on their order, so ties are exact and a sparse column gets the same splits as
  its dense form.
- A node's *outputs* are the classes that its drawn rows have, or else the target's numbers. Its
  mean is stored for those alone, so a small node is cheap however many classes the table has.
- A *histogram* has one sum for each bin of a column. A node with three classes or more has one
  histogram of weights for each class. Any other node has a single *packed* histogram, whose 64-bit
  words hold two sums, so that a row costs one addition. The low half sums the weight. The high
  half sums the target: the second class's weight, or the weighted deviation from the mean.

This is one file because numba's cache would not see a step change in another (``compiler.py``).
Where a loop adds a boolean in place of an ``if``, that spares a branch that cannot be predicted.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import inlined_step, kernel, step
from featwalk._stats.kernels.layout import (
    BINARY,
    DENSE,
    FEW_LEVELS,
    HISTOGRAM_STRIDE,
    MANY_LEVELS,
    MISSING,
    N_BIN_WORDS,
    NO_BIN,
    SPARSE,
    SPREAD,
    BinnedColumns,
    EncodedTarget,
    ForestPlan,
    SplitSearch,
    VoteSums,
    Workspace,
)

Rows = NDArray[np.uint32]
Bins = NDArray[np.uint8]
Floats = NDArray[np.float64]

# Casts. An unsigned index spares numba's check for a negative one. But numba makes a float of the
# sum of a signed and an unsigned 64-bit integer, so both sides of a sum are cast alike.
unsigned: Any = np.uint64
signed: Any = np.int64

# The weight of a whole tree. A sum of this size fits either half of a packed word.
FIXED_POINT = 2.0**30
HALF_BITS = 32
LOW_HALF_MASK = 2**HALF_BITS - 1
SPLITMIX_STEP = 0x9E3779B97F4A7C15
BIN_BITS = 8
BIN_MASK = 2**BIN_BITS - 1
BITS_PER_WORD = 64

# The weight, in rows, with which a category's mean is drawn to the mean of all the rows.
PRIOR_ROWS = 2.0
# A node whose standardised targets span less than this is pure.
MIN_TARGET_RANGE = 1e-12
# The share by which rounding may leave a perfect cut's gain short of its exact value.
GAIN_TOLERANCE = 1e-12
# Rows for each histogram, up to which marking each row's bin is quicker than looking at all bins.
MAX_ROWS_TO_MARK = 40
# With at least so many classes in a node, and at most so many rows for each, most cells of the
# classes' histograms would be empty. It is then quicker to go through the rows in order of bin.
MIN_CLASSES_TO_CHAIN = 8
MAX_ROWS_TO_CHAIN = 24
# Listed cells for each of a node's rows, up to which reading a sparse column's whole list is
# quicker than a binary search for each row.
MAX_CELLS_TO_SCAN = 16
# The mean number of columns to draw is rounded up or down at random, in steps of one over this.
ROUNDING_STEPS = 256

# Where a cut sends missing values.
MISSING_RIGHT = 0
MISSING_LEFT = 1
MISSING_UNSEEN = 2  # None of the node's drawn rows lacks the value.

NO_GAIN = -1.0  # Below any real gain.
NO_POSITION = -1  # In place of the column of a node that is not split.
NOT_FOR_IMPORTANCE = -1  # In ``n_draws``.
NO_STAMP = -1

# The entries of ``first_stamps``.
THIS_NODE = 0
NEXT_NODE = 1
# The columns of ``level_sums``.
WEIGHT = 0
ENCODING = 1


class Node(NamedTuple):
    """Where a node's rows are: a range of ``drawn_rows`` and one of ``eval_rows``."""

    buffer: int  # 0 or 1.
    drawn_start: int
    drawn_end: int
    eval_start: int
    eval_end: int


class Parent(NamedTuple):
    """What a node needs to know of its parent."""

    n_constant: int  # Columns found constant there, which come first in ``column_order``.
    position: int  # Of the column that it was split on.
    weight: int
    n_outputs: int


class NodeSummary(NamedTuple):
    """What the search for a split needs to know of a node's target."""

    weight: int
    n_outputs: int
    n_histograms: int  # 1 if packed; 0 if the node is pure, and so is not to be split.
    perfect_gain: float  # A cut with this gain cannot be beaten, and ends the search.


class Mean(NamedTuple):
    """A node's prediction. It is zero at any output that is not listed."""

    outputs: Rows
    values: Floats


class Cut(NamedTuple):
    """A way to split a node on one column. Gains compare only within a node."""

    gain: float
    last_left_bin: int
    missing_side: int


# ---- 1. Draw the bootstrap sample ----


@step
def scrambled(bits: int) -> Any:
    """Return the high half of SplitMix64's output for this state."""
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return bits >> unsigned(HALF_BITS)


@step
def random_below(state: NDArray[np.uint64], bound: int) -> int:
    """Return a random integer from 0 to ``bound - 1``: SplitMix64, scaled by a multiplication."""
    state[0] += unsigned(SPLITMIX_STEP)
    high_half = scrambled(state[0])
    return int(signed((high_half * unsigned(bound)) >> unsigned(HALF_BITS)))


@step
def draw_bootstrap(target: EncodedTarget, plan: ForestPlan, work: Workspace) -> tuple[Node, float]:
    """Draw training rows with replacement. Return the root, and the weight of an average draw.

    A row that is drawn several times is listed once, and weighs that much more.
    """
    for row in plan.train:
        work.n_draws[row] = 0
    sample_weight = 0.0
    for _ in range(len(plan.train)):
        row = plan.train[unsigned(random_below(work.random_state, len(plan.train)))]
        work.n_draws[row] += 1
        sample_weight += target.weight[row]

    to_fixed_point = np.floor(FIXED_POINT / sample_weight)
    n_drawn = 0
    n_eval = 0
    for row in plan.train:
        is_drawn = work.n_draws[row] > 0
        work.row_weight[row] = max(1, int(work.n_draws[row] * target.weight[row] * to_fixed_point))
        # The row is written to both lists, and stays in the one whose length then grows.
        work.drawn_rows[0, unsigned(n_drawn)] = row
        work.eval_rows[0, unsigned(n_eval)] = row
        n_drawn += is_drawn
        n_eval += plan.out_of_bag & (not is_drawn)
    for index, row in enumerate(plan.test):
        work.n_draws[row] = 0 if index < plan.n_importance_rows else NOT_FOR_IMPORTANCE
        work.eval_rows[0, n_eval] = row
        n_eval += 1

    root = Node(buffer=0, drawn_start=0, drawn_end=n_drawn, eval_start=0, eval_end=n_eval)
    return root, sample_weight * to_fixed_point / len(plan.train)


# ---- 2. Turn categories into ordered bins ----


@step
def target_encoding(target: EncodedTarget, work: Workspace, row: int) -> float:
    """Return a row's target as one number from 0 to 1, by which categories are put in order."""
    if target.n_classes:
        return float(work.class_encoding[target.label[row]])
    return float(target.rank[row, work.encoded_output[0]])


@step
def shuffle_class_encoding(target: EncodedTarget, work: Workspace) -> None:
    """Space the classes evenly from 0 to 1. They have no order, so each tree draws its own."""
    for label in range(target.n_classes):
        other = random_below(work.random_state, label + 1)
        work.class_encoding[label] = work.class_encoding[other]
        work.class_encoding[other] = label / (target.n_classes - 1)


@step
def smoothed_mean_bin(level_sums: Floats, level: int) -> float:
    """Return a level's mean encoding so far, stretched over the bins of known values."""
    return float((MISSING - 1) * level_sums[level, ENCODING] / level_sums[level, WEIGHT])


@step
def bin_levels_by_rank(levels: Rows, level_sums: Floats, prior: float, bins: Bins) -> None:
    """Give each of a few levels a bin of its own, in the order of their mean encodings."""
    # The sums are not needed again, so their two columns are reused.
    means = level_sums[:, ENCODING]
    ranks = level_sums[:, WEIGHT]
    for level in range(len(level_sums)):
        weight = level_sums[level, WEIGHT]
        means[level] = level_sums[level, ENCODING] / weight if weight else prior
    for level in range(len(level_sums)):
        ranks[level] = 0
        for other in range(len(level_sums)):
            ranks[level] += (means[other], other) < (means[level], level)
    for row in range(len(levels)):
        bins[row] = ranks[levels[row]]


@step
def bin_categories(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    work: Workspace,
    root: Node,
    category_bins: Bins,
) -> None:
    """Fill ``category_bins`` for one tree, from the targets of its drawn rows alone.

    With many levels, a row's own target would decide its bin and the column would win every
    split. So there a drawn row sees only the rows before it in a random order (the ordered
    target statistics of Prokhorenkova et al. 2018).
    """
    shuffle_class_encoding(target, work)
    if len(target.vectors):  # Each tree orders the categories by one of the targets.
        work.encoded_output[0] = random_below(work.random_state, len(work.node_mean))
    n_drawn = root.drawn_end
    shuffled = work.drawn_rows[1, :n_drawn]  # The second buffer is free until the root is split.
    prior = 0.0
    for index in range(n_drawn):
        other = random_below(work.random_state, index + 1)
        shuffled[index] = shuffled[other]
        shuffled[other] = work.drawn_rows[0, index]
        prior += target_encoding(target, work, work.drawn_rows[0, index]) / n_drawn

    for column in plan.subset:
        if columns.kind[column] < FEW_LEVELS:
            continue
        has_many_levels = columns.kind[column] == MANY_LEVELS
        slot = columns.slot[column]
        levels = columns.levels[slot]
        bins = category_bins[slot]
        level_sums = work.level_sums[: columns.n_levels[slot]]
        for level in range(len(level_sums)):
            level_sums[level, WEIGHT] = PRIOR_ROWS
            level_sums[level, ENCODING] = PRIOR_ROWS * prior
        for row in shuffled:
            if has_many_levels:
                bins[row] = smoothed_mean_bin(level_sums, levels[row])
            weight = target.weight[row]
            level_sums[levels[row], WEIGHT] += weight
            level_sums[levels[row], ENCODING] += weight * target_encoding(target, work, row)
        if has_many_levels:
            for row in work.eval_rows[0, : root.eval_end]:
                bins[row] = smoothed_mean_bin(level_sums, levels[row])
        else:
            bin_levels_by_rank(levels, level_sums, prior, bins)


# ---- 3. Summarise a node's target ----


@step
def sum_class_weights(
    target: EncodedTarget, work: Workspace, rows: Rows, n_outputs: int, entry: int
) -> None:
    """Sum some of the node's rows by class, into this entry of the stack."""
    sums = work.stack_class_weight[entry]
    for output in range(n_outputs):
        sums[output] = 0
    for row in rows:
        sums[work.output_of_class[target.label[row]]] += work.row_weight[row]


@step
def summarise_classes(
    target: EncodedTarget,
    work: Workspace,
    search: SplitSearch,
    entry: int,
    parent: Parent,
    rows: Rows,
) -> NodeSummary:
    """Set the outputs, mean, totals and row increments of the node at this entry of the stack.

    Only the classes that are present count, so deep nodes of any forest get a packed histogram.
    """
    weight = 0
    n_present = 0
    for output in range(parent.n_outputs):
        label = work.stack_outputs[entry, output]
        class_weight = work.stack_class_weight[entry, output]
        work.output_of_class[label] = n_present
        work.node_outputs[unsigned(n_present)] = label
        work.node_class_weight[unsigned(n_present)] = class_weight
        n_present += class_weight > 0
        weight += class_weight
    inverse_weight = 1.0 / weight
    for output in range(n_present):
        search.node_total[output] = work.node_class_weight[output]
        work.node_mean[output] = work.node_class_weight[output] * inverse_weight

    if n_present == 1:
        return NodeSummary(weight, n_present, n_histograms=0, perfect_gain=0.0)
    if n_present > 2:
        for place in range(len(rows)):
            histogram = work.output_of_class[target.label[rows[place]]]
            search.row_offset[place] = histogram * HISTOGRAM_STRIDE
            search.row_increment[place] = work.row_weight[rows[place]]
        return NodeSummary(weight, n_present, n_histograms=n_present, perfect_gain=np.inf)

    for place in range(len(rows)):
        is_second_class = signed(work.output_of_class[target.label[rows[place]]])
        packed_unit = 1 + (is_second_class << HALF_BITS)
        search.row_increment[place] = work.row_weight[rows[place]] * packed_unit
    first_weight = search.node_total[0]
    second_weight = search.node_total[1]
    search.node_total[0] = weight + (second_weight << HALF_BITS)
    perfect_gain = float(first_weight) * float(second_weight) * (1 - GAIN_TOLERANCE)
    return NodeSummary(weight, n_present, n_histograms=1, perfect_gain=perfect_gain)


@step
def project_vectors(target: EncodedTarget, work: Workspace, rows: Rows) -> None:
    """Set the mean of a node with several targets, and project each row on one direction.

    The node is then split as for one number, so that a histogram costs no more for many targets.
    The direction is that from the mean to a random row. It follows the targets that vary most in
    the node, and those that vary together.
    """
    n_outputs = len(work.node_mean)
    for output in range(n_outputs):
        work.node_mean[output] = 0.0
    weight = 0
    for row in rows:
        weight += work.row_weight[row]
        for output in range(n_outputs):
            work.node_mean[output] += work.row_weight[row] * target.vectors[row, output]
    # As a paired draw does, this leaves the tree's random state as it is.
    draw = scrambled(work.random_state[0] + (unsigned(weight) << unsigned(HALF_BITS)) + rows[0])
    pivot = rows[(draw * unsigned(len(rows))) >> unsigned(HALF_BITS)]
    for output in range(n_outputs):
        work.node_mean[output] /= weight
        work.direction[output] = target.vectors[pivot, output] - work.node_mean[output]
    for row in rows:
        projection = 0.0
        for output in range(n_outputs):
            projection += work.direction[output] * target.vectors[row, output]
        work.projected[row] = projection


@step
def summarise_numbers(
    values: Floats, work: Workspace, search: SplitSearch, rows: Rows
) -> NodeSummary:
    """Set the total and row increments of a node with these values, and for one target its mean."""
    weight = 0
    weighted_sum = 0.0
    lowest = np.inf
    highest = -np.inf
    for row in rows:
        weight += work.row_weight[row]
        weighted_sum += work.row_weight[row] * values[row]
        lowest = min(lowest, values[row])
        highest = max(highest, values[row])
    mean = weighted_sum / weight
    n_outputs = len(work.node_mean)
    if n_outputs == 1:
        work.node_mean[0] = mean
    if highest - lowest < MIN_TARGET_RANGE:
        return NodeSummary(weight, n_outputs, n_histograms=0, perfect_gain=0.0)

    # Each node has its own scale: as fine as can be, while any sum still fits the high half.
    to_fixed_point = FIXED_POINT / (weight * (highest - lowest))
    total = 0
    for place, row in enumerate(rows):
        deviation = int(work.row_weight[row] * (values[row] - mean) * to_fixed_point)
        search.row_increment[place] = work.row_weight[row] + (deviation << HALF_BITS)
        total += search.row_increment[place]
    search.node_total[0] = total
    perfect_gain = 0.0 if len(rows) == 2 else np.inf  # Any cut between two rows is perfect.
    return NodeSummary(weight, n_outputs, n_histograms=1, perfect_gain=perfect_gain)


# ---- 4. Fill a column's histograms ----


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
def mark_all_occupied(search: SplitSearch, n_histograms: int) -> None:
    """Set the bit of every bin that holds anything. This compiles to vector instructions."""
    for histogram in range(n_histograms):
        for word in range(N_BIN_WORDS):
            first = unsigned(histogram * HISTOGRAM_STRIDE + BITS_PER_WORD * word)
            bits = unsigned(0)
            for bit in range(BITS_PER_WORD):
                bits |= unsigned(search.histograms[first + unsigned(bit)] != 0) << unsigned(bit)
            search.occupied_bins[word] |= bits


@step
def fill_from_all_rows(bins: Bins, search: SplitSearch, rows: Rows, n_histograms: int) -> None:
    """Add each of the node's rows to its bin."""
    if len(rows) <= MAX_ROWS_TO_MARK * n_histograms:
        for place in range(len(rows)):
            bin_ = bins[rows[place]]
            offset = search.row_offset[place] if n_histograms > 1 else unsigned(0)
            search.histograms[offset + bin_] += search.row_increment[place]
            mark_occupied(search.occupied_bins, bin_)
        return
    for place in range(len(rows)):
        offset = search.row_offset[place] if n_histograms > 1 else unsigned(0)
        search.histograms[offset + bins[rows[place]]] += search.row_increment[place]
    mark_all_occupied(search, n_histograms)


@step
def collect_uncommon_from_rows(bins: Bins, common_bin: int, search: SplitSearch, rows: Rows) -> int:
    """Fill ``uncommon_cells`` by reading the bin of each of the node's rows. Return their count.

    This is quicker than adding to the common bin again and again, since each such addition has to
    wait for the one before.
    """
    n_uncommon = 0
    for place in range(len(rows)):
        bin_ = signed(bins[rows[place]])
        search.uncommon_cells[unsigned(n_uncommon)] = (place << BIN_BITS) + bin_
        n_uncommon += bin_ != common_bin
    return n_uncommon


@step
def stamp_rows(search: SplitSearch, rows: Rows) -> None:
    """Number the node's rows, so that a row's stamp tells whether it is in the node, and where.

    Stamps only ever rise, so those of earlier nodes need not be cleared.
    """
    first_stamp = search.first_stamps[NEXT_NODE]
    search.first_stamps[THIS_NODE] = first_stamp
    search.first_stamps[NEXT_NODE] += len(rows)
    for place in range(len(rows)):
        search.row_stamp[rows[place]] = first_stamp + place


@step
def collect_uncommon_from_list(
    columns: BinnedColumns, column: int, search: SplitSearch, rows: Rows
) -> int:
    """Fill ``uncommon_cells`` with the listed cells that are in the node. Return their count."""
    if search.first_stamps[THIS_NODE] == NO_STAMP:
        stamp_rows(search, rows)
    first_stamp = search.first_stamps[THIS_NODE]
    start = unsigned(columns.list_start[column])
    end = unsigned(columns.list_start[column + 1])
    n_uncommon = 0
    for cell in range(start, end):
        place = search.row_stamp[columns.list_rows[cell]] - first_stamp
        search.uncommon_cells[unsigned(n_uncommon)] = (place << BIN_BITS) + columns.list_bins[cell]
        n_uncommon += place >= 0
    return n_uncommon


@step
def fill_from_uncommon(
    common_bin: int, search: SplitSearch, n_uncommon: int, n_rows: int, n_histograms: int
) -> None:
    """Start with the whole node in the common bin, and move each uncommon cell to its own."""
    for histogram in range(n_histograms):
        offset = histogram * HISTOGRAM_STRIDE
        search.histograms[unsigned(offset + common_bin)] = search.node_total[histogram]
    moved_if_packed = 0
    for cell in search.uncommon_cells[:n_uncommon]:
        place = unsigned(cell >> BIN_BITS)
        bin_ = unsigned(cell & BIN_MASK)
        increment = search.row_increment[place]
        if n_histograms == 1:
            search.histograms[bin_] += increment
            moved_if_packed += increment
        else:
            search.histograms[search.row_offset[place] + bin_] += increment
            search.histograms[search.row_offset[place] + unsigned(common_bin)] -= increment
        mark_occupied(search.occupied_bins, bin_)
    search.histograms[unsigned(common_bin)] -= moved_if_packed
    if n_uncommon < n_rows:
        mark_occupied(search.occupied_bins, common_bin)


@step
def reads_list(columns: BinnedColumns, column: int, rows: Rows) -> bool:
    """Whether the column's list is quicker than the node's rows. All of it must be read."""
    n_listed = columns.list_start[column + 1] - columns.list_start[column]
    is_sparse = columns.kind[column] == SPARSE
    max_listed = MAX_CELLS_TO_SCAN * len(rows) if is_sparse else len(rows) >> 1
    return bool(0 < n_listed <= max_listed)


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
    else:
        bins = column_bins(columns, column, search, rows)
        if common_bin == NO_BIN:
            fill_from_all_rows(bins, search, rows, n_histograms)
            return True
        n_uncommon = collect_uncommon_from_rows(bins, common_bin, search, rows)
    if n_uncommon:
        fill_from_uncommon(common_bin, search, n_uncommon, len(rows), n_histograms)
    return n_uncommon > 0


# ---- 5. Find the best cut, and the best column ----


@step
def cut_between(gain: float, bin_below: int, bin_above: int, missing_side: int) -> Cut:
    """Cut midway between two occupied bins, since eval rows may fall in the gap.

    Below the missing bin there is no gap: every known value goes left.
    """
    last_left_bin = MISSING - 1 if bin_above == MISSING else (bin_below + bin_above) >> 1
    return Cut(gain, last_left_bin, missing_side)


@step
def packed_gain(left: int, total: int, gain_to_beat: float) -> float:
    """Return the squared error that a cut removes, times the node's weight, from packed sums.

    For two classes that is in proportion to the Gini impurity removed. A cut that does not beat
    ``gain_to_beat`` gets NO_GAIN, which spares most of the divisions.
    """
    weight = float(total & LOW_HALF_MASK)
    left_weight = float(left & LOW_HALF_MASK)
    contrast = float(left >> HALF_BITS) * weight - float(total >> HALF_BITS) * left_weight
    weight_product = left_weight * (weight - left_weight)
    if contrast * contrast > gain_to_beat * weight_product:
        return contrast * contrast / weight_product
    return NO_GAIN


@step
def best_packed_cut(search: SplitSearch, gain_to_beat: float) -> tuple[Cut, bool]:
    """Try a cut below each occupied bin of a packed histogram, and clear the histogram on the way.

    Return the best cut, and whether the column varies in the node. The cut means something only if
    its gain is above ``gain_to_beat``.
    """
    total = search.node_total[0]
    missing = search.histograms[MISSING]
    best_gain = gain_to_beat
    bin_below = 0
    bin_above = 0
    missing_side = MISSING_RIGHT
    left = 0
    previous_bin = 0
    n_occupied = 0
    for word in range(N_BIN_WORDS):
        bits = search.occupied_bins[word]
        search.occupied_bins[word] = 0
        while bits:
            bin_ = BITS_PER_WORD * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)  # Clears the lowest bit that is set.
            gain = packed_gain(left, total, best_gain)
            if gain > best_gain:
                best_gain = gain
                bin_below = previous_bin
                bin_above = bin_
                missing_side = MISSING_RIGHT
            if missing and left and bin_ != MISSING:
                gain = packed_gain(left + missing, total, best_gain)
                if gain > best_gain:
                    best_gain = gain
                    bin_below = previous_bin
                    bin_above = bin_
                    missing_side = MISSING_LEFT
            left += search.histograms[unsigned(bin_)]
            search.histograms[unsigned(bin_)] = 0
            previous_bin = bin_
            n_occupied += 1
    if not missing:
        missing_side = MISSING_UNSEEN
    return cut_between(best_gain, bin_below, bin_above, missing_side), n_occupied > 1


@step
def binary_cut(
    bins: Bins, search: SplitSearch, rows: Rows, gain_to_beat: float
) -> tuple[Cut, bool]:
    """Do as `best_packed_cut` does for a column of the bins 0 and 1, which needs no histogram."""
    total = search.node_total[0]
    left = total
    for place in range(len(rows)):
        left -= search.row_increment[place] * signed(bins[rows[place]])
    varies = 0 < left & LOW_HALF_MASK < total & LOW_HALF_MASK
    gain = packed_gain(left, total, gain_to_beat) if varies else NO_GAIN
    return Cut(gain, 0, MISSING_UNSEEN), varies


@step
def gini_gain(left_weight: int, left_squares: int, right_squares: int, weight: int) -> float:
    """Return the Gini impurity that a cut removes, plus a constant of the node.

    The squares are those of each class's weight on that side, summed. An empty side gives NaN,
    which beats no other gain.
    """
    on_left = float(left_weight)
    on_right = float(weight - left_weight)
    return (left_squares * on_right + right_squares * on_left) / (on_left * on_right)


@step
def gini_gain_with_missing_left(search: SplitSearch, n_histograms: int, weight: int) -> float:
    """Return the gain of sending left the bins that are scanned so far, and the missing values."""
    left_weight = 0
    left_squares = 0
    right_squares = 0
    for histogram in range(n_histograms):
        missing = search.histograms[unsigned(histogram * HISTOGRAM_STRIDE + MISSING)]
        left = search.left_weight[histogram] + missing
        right = search.node_total[histogram] - left
        left_weight += left
        left_squares += left * left
        right_squares += right * right
    return gini_gain(left_weight, left_squares, right_squares, weight)


@step
def best_gini_cut(
    search: SplitSearch, summary: NodeSummary, gain_to_beat: float
) -> tuple[Cut, bool]:
    """Do as `best_packed_cut` does, with a histogram for each of three classes or more."""
    n_histograms = summary.n_histograms
    # The missing bin is the last bit of the last word.
    has_missing = search.occupied_bins[N_BIN_WORDS - 1] >> unsigned(BITS_PER_WORD - 1)
    best_gain = gain_to_beat
    bin_below = 0
    bin_above = 0
    missing_side = MISSING_RIGHT
    left_weight = 0
    left_squares = 0
    right_squares = 0
    previous_bin = 0
    n_occupied = 0
    for histogram in range(n_histograms):
        search.left_weight[histogram] = 0
    for word in range(N_BIN_WORDS):
        bits = search.occupied_bins[word]
        search.occupied_bins[word] = 0
        while bits:
            bin_ = BITS_PER_WORD * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)
            gain = gini_gain(left_weight, left_squares, right_squares, summary.weight)
            if gain > best_gain:
                best_gain = gain
                bin_below = previous_bin
                bin_above = bin_
                missing_side = MISSING_RIGHT
            if has_missing and n_occupied and bin_ != MISSING:
                gain = gini_gain_with_missing_left(search, n_histograms, summary.weight)
                if gain > best_gain:
                    best_gain = gain
                    bin_below = previous_bin
                    bin_above = bin_
                    missing_side = MISSING_LEFT
            # Move the bin to the left side. As a step of its own this compiles to slower code.
            left_weight = 0
            left_squares = 0
            right_squares = 0
            for histogram in range(n_histograms):
                index = unsigned(histogram * HISTOGRAM_STRIDE + bin_)
                left = search.left_weight[histogram] + search.histograms[index]
                right = search.node_total[histogram] - left
                search.left_weight[histogram] = left
                search.histograms[index] = 0
                left_weight += left
                left_squares += left * left
                right_squares += right * right
            previous_bin = bin_
            n_occupied += 1
    if not has_missing:
        missing_side = MISSING_UNSEEN
    return cut_between(best_gain, bin_below, bin_above, missing_side), n_occupied > 1


@step
def chain_rows(bins: Bins, search: SplitSearch, rows: Rows) -> None:
    """Link the places of each bin's rows into a chain, which starts in the first histogram.

    A link is a place plus one, so that the zero of an empty bin ends every chain.
    """
    for place in range(len(rows)):
        bin_ = bins[rows[place]]
        search.next_link[place] = search.histograms[bin_]
        search.histograms[bin_] = place + 1
        mark_occupied(search.occupied_bins, bin_)


@step
def best_chained_cut(
    search: SplitSearch, summary: NodeSummary, gain_to_beat: float
) -> tuple[Cut, bool]:
    """Do as `best_gini_cut` does for a complete column, from the chains of `chain_rows`.

    A row that moves left changes one class's square on each side, so the time does not grow with
    the number of classes.
    """
    best_gain = gain_to_beat
    bin_below = 0
    bin_above = 0
    left_weight = 0
    left_squares = 0
    right_squares = 0
    previous_bin = 0
    n_occupied = 0
    for output in range(summary.n_outputs):
        search.left_weight[output] = 0
        right_squares += search.node_total[output] * search.node_total[output]
    for word in range(N_BIN_WORDS):
        bits = search.occupied_bins[word]
        search.occupied_bins[word] = 0
        while bits:
            bin_ = BITS_PER_WORD * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)
            gain = gini_gain(left_weight, left_squares, right_squares, summary.weight)
            if gain > best_gain:
                best_gain = gain
                bin_below = previous_bin
                bin_above = bin_
            link = search.histograms[unsigned(bin_)]
            search.histograms[unsigned(bin_)] = 0
            while link:
                place = unsigned(link - 1)
                output = search.row_offset[place] // unsigned(HISTOGRAM_STRIDE)
                moved = search.row_increment[place]
                left = search.left_weight[output]
                right = search.node_total[output] - left
                left_squares += moved * (2 * left + moved)
                right_squares -= moved * (2 * right - moved)
                search.left_weight[output] = left + moved
                left_weight += moved
                link = search.next_link[place]
            previous_bin = bin_
            n_occupied += 1
    return cut_between(best_gain, bin_below, bin_above, MISSING_UNSEEN), n_occupied > 1


@inlined_step
def best_cut_of(
    columns: BinnedColumns,
    column: int,
    search: SplitSearch,
    rows: Rows,
    summary: NodeSummary,
    cut_to_beat: Cut,
) -> tuple[Cut, bool]:
    """Return a column's best cut, if that beats the other, and whether it varies in the node."""
    n_histograms = summary.n_histograms
    has_many_classes = n_histograms >= max(MIN_CLASSES_TO_CHAIN, len(rows) // MAX_ROWS_TO_CHAIN)
    if has_many_classes and columns.shape[column] == SPREAD:
        chain_rows(columns.dense[columns.slot[column]], search, rows)
        return best_chained_cut(search, summary, cut_to_beat.gain)
    is_binary = columns.shape[column] == BINARY
    if is_binary and n_histograms == 1 and not reads_list(columns, column, rows):
        return binary_cut(columns.dense[columns.slot[column]], search, rows, cut_to_beat.gain)
    if not fill_histograms(columns, column, search, rows, n_histograms):
        return cut_to_beat, False
    if n_histograms == 1:
        return best_packed_cut(search, cut_to_beat.gain)
    return best_gini_cut(search, summary, cut_to_beat.gain)


@step
def make_paired_draws(plan: ForestPlan, search: SplitSearch, node_key: int, start: int) -> None:
    """Give each column of ``column_order[start:]`` a random number for this node.

    It depends only on the node's rows and the column's number in the table. So two forests on
    nearly the same columns grow the same trees, until one of the columns that they do not share
    wins a split.
    """
    for index in range(unsigned(start), unsigned(len(plan.subset))):
        column = plan.subset[search.column_order[index]]
        search.paired_draws[index] = scrambled(
            node_key + unsigned(column) * unsigned(SPLITMIX_STEP)
        )


@step
def lowest_draw(draws: NDArray[np.uint32], start: int, end: int) -> tuple[int, float]:
    """Return the index of the lowest of ``draws[start:end]``, and that draw from 0 to 1."""
    lowest = np.uint32(LOW_HALF_MASK)
    for index in range(unsigned(start), unsigned(end)):  # This compiles to vector instructions.
        lowest = min(lowest, draws[index])
    while draws[unsigned(start)] != lowest:
        start += 1
    return start, lowest / LOW_HALF_MASK


@step
def best_split(
    columns: BinnedColumns,
    plan: ForestPlan,
    search: SplitSearch,
    random_state: NDArray[np.uint64],
    rows: Rows,
    summary: NodeSummary,
    n_constant: int,
) -> tuple[int, Cut, int]:
    """Try some columns, drawn without replacement.

    Return the best one's position (NO_POSITION if none varies), its cut, and how many columns are
    now known to be constant. As in scikit-learn, a constant column uses up a draw, and drawing
    goes on until one varies. ``column_order`` is kept in three parts::

        [:n_constant] constant    [n_constant:untried_end] not tried yet    [untried_end:] tried
    """
    search.first_stamps[THIS_NODE] = NO_STAMP
    n_wanted = len(plan.subset)
    if plan.paired_share:
        # The tree's random state then stands still, and so can tell this tree from the others.
        node_key = random_state[0] + (unsigned(summary.weight) << unsigned(HALF_BITS))
        make_paired_draws(plan, search, node_key + rows[0], n_constant)
    else:
        n_wanted = int(
            plan.n_candidates + random_below(random_state, ROUNDING_STEPS) / ROUNDING_STEPS
        )
    best_position = NO_POSITION
    best_cut = Cut(NO_GAIN, 0, MISSING_RIGHT)
    n_drawn = 0
    n_undrawn_constant = n_constant  # Those that an ancestor found, which need no histogram.
    untried_end = len(plan.subset)
    while n_constant < untried_end and best_cut.gain < summary.perfect_gain:
        if n_drawn >= n_wanted:
            if best_position >= 0:
                break
            n_undrawn_constant = 0  # Further draws only look for a column that varies.
        n_drawn += 1
        if plan.paired_share:
            index, draw = lowest_draw(search.paired_draws, n_constant, untried_end)
            if draw > plan.paired_share and best_position >= 0:
                break
        else:
            index = n_constant + random_below(
                random_state, n_undrawn_constant + untried_end - n_constant
            )
        if index >= untried_end:  # Such an index stands for one of the ancestors' constants.
            n_undrawn_constant -= 1
            continue

        position = search.column_order[unsigned(index)]
        cut, varies = best_cut_of(columns, plan.subset[position], search, rows, summary, best_cut)
        if varies:
            untried_end -= 1
            new_index = untried_end
        else:
            new_index = n_constant
            n_constant += 1
        search.column_order[unsigned(index)] = search.column_order[unsigned(new_index)]
        search.column_order[unsigned(new_index)] = position
        search.paired_draws[unsigned(index)] = search.paired_draws[unsigned(new_index)]
        if cut.gain > best_cut.gain:
            best_position = signed(position)
            best_cut = cut
    return best_position, best_cut, n_constant


# ---- 6. Split a node's rows between its children ----


@step
def partition(bins: Bins, last_left_bin: int, missing_left: bool, rows: Rows, out: Rows) -> int:
    """Copy the rows that go left to the front of ``out``, and the others to its back.

    Return how many go left.
    """
    front = 0
    back = len(rows) - 1
    for row in rows:
        # Adding one wraps the missing bin round from 255 to 0, which is left of any cut.
        goes_left = ((bins[row] + missing_left) & BIN_MASK) <= last_left_bin + missing_left
        # The row is written to both ends, and stays at the one that then moves on.
        out[unsigned(front)] = row
        out[unsigned(back)] = row
        front += goes_left
        back += goes_left - 1
    return front


@step
def split_node(
    columns: BinnedColumns, column: int, cut: Cut, work: Workspace, search: SplitSearch, node: Node
) -> tuple[Node, Node]:
    """Partition a node's rows into the other buffer. Return the smaller child, then the larger.

    If no drawn row lacks the value, an eval row that does goes to the larger child.
    """
    buffer = 1 - node.buffer

    rows = work.drawn_rows[node.buffer, node.drawn_start : node.drawn_end]
    out = work.drawn_rows[buffer, node.drawn_start : node.drawn_end]
    bins = column_bins(columns, column, search, rows)
    missing_left = cut.missing_side == MISSING_LEFT
    drawn_middle = node.drawn_start + partition(bins, cut.last_left_bin, missing_left, rows, out)
    is_left_larger = drawn_middle - node.drawn_start > node.drawn_end - drawn_middle

    rows = work.eval_rows[node.buffer, node.eval_start : node.eval_end]
    out = work.eval_rows[buffer, node.eval_start : node.eval_end]
    bins = column_bins(columns, column, search, rows)
    if cut.missing_side == MISSING_UNSEEN:
        missing_left = is_left_larger
    eval_middle = node.eval_start + partition(bins, cut.last_left_bin, missing_left, rows, out)

    left = Node(buffer, node.drawn_start, drawn_middle, node.eval_start, eval_middle)
    right = Node(buffer, drawn_middle, node.drawn_end, eval_middle, node.eval_end)
    return (right, left) if is_left_larger else (left, right)


@step
def has_eval_rows(node: Node) -> bool:
    return node.eval_start < node.eval_end


@step
def write_stack_entry(work: Workspace, entry: int, node: Node, parent: Parent) -> None:
    """Store a node that is to be grown later. The outputs and the mean are still its parent's."""
    for field in range(len(node)):
        work.stack[entry, field] = node[field]
    for field in range(len(parent)):
        work.stack[entry, len(node) + field] = parent[field]
    for output in range(parent.n_outputs):
        work.stack_outputs[entry, output] = work.node_outputs[output]
        work.stack_parent_mean[entry, output] = work.node_mean[output]


@step
def read_stack_entry(work: Workspace, entry: int) -> tuple[Node, Parent]:
    fields = work.stack[entry]
    node = Node(fields[0], fields[1], fields[2], fields[3], fields[4])
    return node, Parent(fields[5], fields[6], fields[7], fields[8])


@step
def push_children(
    target: EncodedTarget,
    work: Workspace,
    n_waiting: int,
    smaller: Node,
    larger: Node,
    parent: Parent,
) -> int:
    """Stack the children that have eval rows, the smaller on top. Return the stack's new height.

    Only the smaller child's class weights are summed. The larger has what that leaves.
    """
    larger_entry = n_waiting
    smaller_entry = n_waiting + has_eval_rows(larger)
    if target.n_classes:
        rows = work.drawn_rows[smaller.buffer, smaller.drawn_start : smaller.drawn_end]
        sum_class_weights(target, work, rows, parent.n_outputs, smaller_entry)
    if has_eval_rows(larger):
        write_stack_entry(work, larger_entry, larger, parent)
        if target.n_classes:
            for output in range(parent.n_outputs):
                work.stack_class_weight[larger_entry, output] = (
                    work.node_class_weight[output] - work.stack_class_weight[smaller_entry, output]
                )
    write_stack_entry(work, smaller_entry, smaller, parent)
    return smaller_entry + has_eval_rows(smaller)


# ---- 7. Add to the votes and the importances ----


@step
def add_vote(sums: VoteSums, size_index: int, vote: Mean, eval_rows: Rows) -> None:
    """Add a node's prediction, and its squared norm, to these rows' sums for one leaf size."""
    squared_norm = 0.0
    for value in vote.values:
        squared_norm += value * value
    for row in eval_rows:
        votes = sums.votes[row, unsigned(size_index)]
        for index, output in enumerate(vote.outputs):
            votes[output] += np.float32(vote.values[index])
        votes[unsigned(len(votes) - 1)] += np.float32(squared_norm)


@step
def rare_share(mean: Mean) -> float:
    """Return the mean share of a node's classes, leaving out its commonest."""
    largest = 0.0
    for value in mean.values:
        largest = max(largest, value)
    return (1.0 - largest) / max(len(mean.values) - 1, 1)


@step
def held_out_gain(
    target: EncodedTarget, work: Workspace, child: Mean, parent: Mean, eval_rows: Rows
) -> float:
    """Return how well the change of prediction from parent to child agrees with undrawn rows.

    It is the weighted sum of ``(child - parent) . (y - parent)``, after Li et al. 2019. Unlike the
    impurity removed, it averages zero for a useless column, however many values that has.
    """
    change = work.mean_change
    for index, output in enumerate(child.outputs):
        change[output] = child.values[index]
    change_dot_parent = 0.0
    for index, output in enumerate(parent.outputs):
        change[output] -= parent.values[index]
        change_dot_parent += change[output] * parent.values[index]
    gain = 0.0
    for row in eval_rows:
        if target.n_classes:
            change_dot_y = change[target.label[row]]
        elif len(target.vectors):
            change_dot_y = 0.0
            for output in range(len(change)):
                change_dot_y += change[output] * target.vectors[row, output]
        else:
            change_dot_y = change[0] * target.value[row]
        is_importance_row = work.n_draws[row] == 0
        gain += is_importance_row * target.weight[row] * (change_dot_y - change_dot_parent)
    for output in parent.outputs:
        change[output] = 0.0
    return gain


# ---- The tree, and the kernel that Python calls ----


@step
def push_root(target: EncodedTarget, work: Workspace, root: Node) -> int:
    """Start a tree's stack, and return its height."""
    n_outputs = len(work.node_mean)
    for output in range(n_outputs):
        work.node_outputs[output] = output
        work.output_of_class[output] = output
    entry = signed(0)  # Not a literal, for which numba would compile the steps once more.
    if target.n_classes:
        sum_class_weights(target, work, work.drawn_rows[0, : root.drawn_end], n_outputs, entry)
    no_parent = Parent(n_constant=0, position=NO_POSITION, weight=0, n_outputs=n_outputs)
    write_stack_entry(work, entry, root, no_parent)
    return 1 if has_eval_rows(root) else 0


@inlined_step
def grow_tree(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    sums: VoteSums,
    work: Workspace,
    search: SplitSearch,
    min_rare_weight: float,
) -> None:
    """Grow one tree, and add its votes and importances to ``sums``."""
    root, draw_weight = draw_bootstrap(target, plan, work)
    if len(columns.n_levels):
        bin_categories(columns, target, plan, work, root, search.category_bins)
    for row in work.eval_rows[0, : root.eval_end]:
        sums.n_votes[row] += 1

    for position in range(len(plan.subset)):
        search.column_order[position] = position
    root_share = 0.0
    n_waiting = push_root(target, work, root)
    while n_waiting:
        n_waiting -= 1
        node, parent = read_stack_entry(work, n_waiting)
        parent_mean = Mean(
            work.stack_outputs[n_waiting, : parent.n_outputs],
            work.stack_parent_mean[n_waiting, : parent.n_outputs],
        )
        drawn_rows = work.drawn_rows[node.buffer, node.drawn_start : node.drawn_end]
        eval_rows = work.eval_rows[node.buffer, node.eval_start : node.eval_end]

        if target.n_classes:
            summary = summarise_classes(target, work, search, n_waiting, parent, drawn_rows)
        else:
            values = target.value
            if len(target.vectors):
                project_vectors(target, work, drawn_rows)
                values = work.projected
            summary = summarise_numbers(values, work, search, drawn_rows)
        mean = Mean(work.node_outputs[: summary.n_outputs], work.node_mean[: summary.n_outputs])
        if parent.position < 0:
            root_share = rare_share(mean)
        elif len(sums.importance):
            credit = 1.0
            if min_rare_weight:
                # As in the log loss, a change of probability counts for less where that is high.
                share = rare_share(parent_mean)
                has_enough = parent.weight * share >= min_rare_weight * draw_weight
                credit = root_share / max(share, root_share) if has_enough and root_share else 0.0
            if credit:
                gain = held_out_gain(target, work, mean, parent_mean, eval_rows)
                sums.importance[parent.position] += credit * gain

        position = NO_POSITION
        cut = Cut(NO_GAIN, 0, MISSING_RIGHT)
        n_constant = parent.n_constant
        if summary.n_histograms and summary.weight > plan.leaf_sizes[0] * draw_weight:
            position, cut, n_constant = best_split(
                columns, plan, search, work.random_state, drawn_rows, summary, n_constant
            )
        is_leaf = position < 0

        # One tree stands in for a tree of each leaf size: a row gets the vote of the last node on
        # its path that is at least so large.
        for size_index, leaf_size in enumerate(plan.leaf_sizes):
            min_weight = leaf_size * draw_weight
            is_too_small = summary.weight < min_weight
            path_ends = (min_weight <= parent.weight) if is_too_small else is_leaf
            if path_ends:
                add_vote(sums, size_index, parent_mean if is_too_small else mean, eval_rows)

        if not is_leaf:
            smaller, larger = split_node(columns, plan.subset[position], cut, work, search, node)
            as_parent = Parent(n_constant, position, summary.weight, summary.n_outputs)
            n_waiting = push_children(target, work, n_waiting, smaller, larger, as_parent)


@kernel
def grow_trees(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    sums: VoteSums,
    work: Workspace,
    search: SplitSearch,
    min_rare_weight: float,
    first_tree: int,
    end_tree: int,
) -> None:
    """Add the trees numbered from ``first_tree`` to ``end_tree - 1`` to ``sums``.

    A tree's random numbers follow from the seed and its own number, so a forest is the same
    however it is divided among calls. A split adds to the importances only if its node's
    `rare_share` amounts to ``min_rare_weight`` rows.
    """
    for tree in range(first_tree, end_tree):
        # A large odd multiplier sets the trees' random streams far apart.
        work.random_state[0] = plan.seed + unsigned(tree) * unsigned(0xD1342543DE82EF95)
        grow_tree(columns, target, plan, sums, work, search, min_rare_weight)
