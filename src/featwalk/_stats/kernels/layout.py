"""The arrays that the forest's kernel reads and writes. Importing this does not load numba.

A field's comment gives its axes in brackets, then its meaning. The axes are:

- *row*, *column*: a number in the table.
- *slot*: a column's number among those that are stored in the same array.
- *position*: a column's index in the subset that the forest is grown on.
- *place*: a row's index among the rows of one node.
- *index*: an output's place among those that one node has.
- *level*: one of a categorical column's categories.
- *output*: a class, the one number of a regression, or one of several numbers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The bin of a missing value. Known values take the bins 0 to 254, so a bin fits in a byte.
MISSING = 255
# In ``common_bin``, for a column that has none.
NO_BIN = -1

# The kinds of column. The categorical kinds come last, so ``kind >= FEW_LEVELS`` finds them.
DENSE = 0  # Numbers, with a bin stored for every row.
SPARSE = 1  # Numbers, with a bin stored only for the listed rows.
FEW_LEVELS = 2  # Categories, each of which gets a bin of its own.
MANY_LEVELS = 3  # Categories, coded by ordered target statistics.

# The shapes of column. The last two are numbers with no missing values: quicker to search.
GENERAL = 0
SPREAD = 1  # No bin holds most of its rows.
BINARY = 2  # It is DENSE, and its bins are 0 and 1.

# Entries from the start of one histogram to the next. At 256, the same bin of every histogram
# would compete for one set of the processor's cache.
HISTOGRAM_STRIDE = 264
# Numbers that one instruction works on. See ``lanes.py``.
N_LANES = 8
# Entries from the start of one list of cuts to the next: a cut for each bin, and spare lanes.
CUT_STRIDE = 256 + N_LANES
# Rows times histograms, up to which comparing every pair of rows is quicker than a histogram.
MAX_FEW_ROWS = 24
# 64-bit words that hold one bit for each of the 256 bins.
N_BIN_WORDS = 4
# Nodes that can wait to be grown. The smaller child is grown first, so log2(rows) suffice.
STACK_DEPTH = 64
# Integers in a stack entry: the fields of the kernel's ``Node``, then those of its ``Parent``.
STACK_ENTRY_SIZE = 9
# Loops without a branch write each row before they know whether to keep it.
N_SPARE_ROWS = 1


class BinnedColumns(NamedTuple):
    """A binned table.

    A numeric column may have a *common bin*, which holds most of its rows. It may then also have a
    *list* of its other cells, which is quicker to read than every row. That list is all there is of
    a sparse column.
    """

    kind: NDArray[np.uint8]  # (column,) DENSE, SPARSE, FEW_LEVELS or MANY_LEVELS.
    slot: NDArray[np.uint32]  # (column,) Its slot in ``dense`` or in ``levels``.
    dense: NDArray[np.uint8]  # (slot, row) The bin.
    common_bin: NDArray[np.int16]  # (column,) Or NO_BIN.
    shape: NDArray[np.uint8]  # (column,) GENERAL, SPREAD or BINARY.
    n_bins: NDArray[np.int16]  # (column,) No row is in a bin from this one on.
    list_start: NDArray[np.int64]  # (column + 1,) Its first cell in the next two, as in CSC.
    list_rows: NDArray[np.uint32]  # (cell,) The row. Rows ascend within a column.
    list_bins: NDArray[np.uint8]  # (cell,) The bin.
    levels: NDArray[np.uint32]  # (slot, row) The level. Missing is a level of its own.
    n_levels: NDArray[np.uint32]  # (slot,)


class EncodedTarget(NamedTuple):
    """The target: ``label`` for classes, ``value`` for a number, ``vectors`` for several."""

    n_classes: int  # 0 for a numeric target.
    label: NDArray[np.uint32]  # (row,) The class, numbered from 0.
    value: NDArray[np.float64]  # (row,) The number, standardised.
    vectors: NDArray[np.float64]  # (row, output) Without rows, unless there are several targets.
    rank: NDArray[np.float64]  # (row, output) The rank of each number, scaled from 0 to 1.
    weight: NDArray[np.float64]  # (row,) The sample weight.


def count_outputs(target: EncodedTarget) -> int:
    return target.n_classes or int(target.rank.shape[1])


class ForestPlan(NamedTuple):
    """One forest to grow."""

    subset: NDArray[np.uint32]  # (position,) The columns that may be split on.
    n_candidates: float  # Columns drawn at a node, on average.
    paired_share: float  # If not 0, each column is drawn with this chance, by a paired draw.
    train: NDArray[np.uint32]  # The rows from which each tree draws its bootstrap sample.
    test: NDArray[np.uint32]  # The rows that every tree votes on.
    out_of_bag: bool  # Whether each tree also votes on the training rows that it did not draw.
    n_importance_rows: int  # Importance is measured out of bag, and on this many first test rows.
    leaf_sizes: NDArray[np.float64]  # (leaf size,) In rows, ascending from 0, which is full depth.
    seed: np.uint64


class VoteSums(NamedTuple):
    """All that is kept of the trees. A vote is a vector of class shares, or of numbers."""

    n_votes: NDArray[np.int32]  # (row,) How many trees voted on it.
    # (row, leaf size, output + 1) The sum of the votes, and last the sum of their squared norms.
    votes: NDArray[np.float32]
    importance: NDArray[np.float64]  # (position,) Summed over the trees; empty if not wanted.


class Workspace(NamedTuple):
    """Scratch space for growing trees on one thread. ``forest_terms.py`` explains the terms."""

    # The tree that is being grown.
    random_state: NDArray[np.uint64]  # (1,)
    n_draws: NDArray[np.int32]  # (row,) Times drawn; -1 for a row that importance must not see.
    row_weight: NDArray[np.int32]  # (row,) Times drawn by sample weight, in fixed point.
    # (buffer, index) Each node is a range of one of two buffers. A split copies its rows to the
    # same range of the other buffer.
    drawn_rows: NDArray[np.uint32]
    eval_rows: NDArray[np.uint32]  # (buffer, index) Likewise.

    # That tree's coding of the categories.
    class_encoding: NDArray[np.float64]  # (class,) The number from 0 to 1 that stands for it.
    encoded_output: NDArray[np.int64]  # (1,) For numbers, the one whose rank is the encoding.
    level_sums: NDArray[np.float64]  # (level, 2) One column's weight, and weighted encoding.

    # The nodes that wait to be grown.
    stack: NDArray[np.int64]  # (entry, STACK_ENTRY_SIZE)
    stack_outputs: NDArray[np.uint32]  # (entry, index) The parent's outputs.
    stack_parent_mean: NDArray[np.float64]  # (entry, index) The parent's prediction of each.
    stack_class_weight: NDArray[np.int64]  # (entry, index) The node's own weight in each.

    # The node that is being split.
    node_outputs: NDArray[np.uint32]  # (index,) Its outputs, ascending.
    node_mean: NDArray[np.float64]  # (index,) Its prediction of each.
    mean_change: NDArray[np.float64]  # (output,) From its parent's. All zero between nodes.
    direction: NDArray[np.float64]  # (output,) For vectors, that on which they are projected.
    projected: NDArray[np.float64]  # (row,) Those projections.
    node_class_weight: NDArray[np.int64]  # (index,)
    output_of_class: NDArray[np.uint32]  # (class,) Its index, which is also its half's.

    @classmethod
    def allocate(cls, columns: BinnedColumns, target: EncodedTarget) -> "Workspace":
        n_rows = len(target.weight)
        n_outputs = count_outputs(target)
        max_levels = int(columns.n_levels.max(initial=0))
        return cls(
            random_state=np.zeros(1, np.uint64),
            n_draws=np.empty(n_rows, np.int32),
            row_weight=np.empty(n_rows, np.int32),
            drawn_rows=np.empty((2, n_rows + N_SPARE_ROWS), np.uint32),
            eval_rows=np.empty((2, n_rows + N_SPARE_ROWS), np.uint32),
            class_encoding=np.empty(n_outputs),
            encoded_output=np.zeros(1, np.int64),
            level_sums=np.empty((max_levels, 2)),
            stack=np.empty((STACK_DEPTH, STACK_ENTRY_SIZE), np.int64),
            stack_outputs=np.zeros((STACK_DEPTH, n_outputs), np.uint32),
            stack_parent_mean=np.zeros((STACK_DEPTH, n_outputs)),
            stack_class_weight=np.zeros((STACK_DEPTH, n_outputs), np.int64),
            node_outputs=np.empty(n_outputs, np.uint32),
            node_mean=np.empty(n_outputs),
            mean_change=np.zeros(n_outputs),
            direction=np.empty(n_outputs),
            projected=np.empty(len(target.vectors)),
            node_class_weight=np.empty(n_outputs, np.int64),
            output_of_class=np.empty(n_outputs, np.uint32),
        )


class SplitSearch(NamedTuple):
    """The scratch space of the search for a node's best split.

    It is apart from `Workspace` because a step takes longer to compile for each array it is given.
    """

    # The tree that is being grown.
    column_order: NDArray[np.uint32]  # The positions; those that are constant in the node first.
    category_bins: NDArray[np.uint8]  # (slot, row) The bin.

    # The node that is being split.
    paired_draws: NDArray[np.uint32]  # For each untried entry of ``column_order``.
    node_total: NDArray[np.int64]  # (histogram,) The sum over all the bins.
    row_offset: NDArray[np.uint32]  # (row,) Where the histogram of the row's class starts.
    row_increment: NDArray[np.int64]  # (row,) What the row adds to its bin.
    node_stamp: NDArray[np.int64]  # (1,) A number that no earlier node had.
    row_stamp: NDArray[np.int64]  # (row,) That of the last node that stamped the row.
    few_rows: NDArray[np.uint32]  # (place,) The rows of a node that has few, and spare lanes.
    few_increments: NDArray[np.int32]  # (histogram, place, half) Theirs, flattened.

    # The column that is being tried. The first two are all zero between columns.
    histograms: NDArray[np.int64]  # (histogram * HISTOGRAM_STRIDE + bin,) Summed increments.
    occupied_bins: NDArray[np.uint64]  # (N_BIN_WORDS,) A bit for each bin that holds a row.
    cut_bins: NDArray[np.int32]  # (cut,) The last bin on its left.
    left_sums: NDArray[np.int32]  # (half * CUT_STRIDE + cut,) The sum over its left side.
    next_link: NDArray[np.int64]  # (row,) In the chain of a bin's rows.
    uncommon_rows: NDArray[np.uint32]  # The node's rows that are outside the common bin.
    sparse_bins: NDArray[np.uint8]  # (row,) A listed column's bins, valid at the rows asked for.

    @classmethod
    def allocate(
        cls, columns: BinnedColumns, target: EncodedTarget, n_selected: int
    ) -> "SplitSearch":
        """For forests on ``n_selected`` of these columns."""
        n_rows = len(target.weight)
        n_histograms = max(1, (target.n_classes + 1) // 2)
        return cls(
            column_order=np.empty(n_selected, np.uint32),
            category_bins=np.empty(columns.levels.shape, np.uint8),
            paired_draws=np.empty(n_selected, np.uint32),
            node_total=np.empty(n_histograms, np.int64),
            row_offset=np.empty(n_rows, np.uint32),
            row_increment=np.empty(n_rows, np.int64),
            node_stamp=np.zeros(1, np.int64),
            row_stamp=np.zeros(n_rows, np.int64),
            few_rows=np.empty(MAX_FEW_ROWS + N_LANES, np.uint32),
            few_increments=np.empty(2 * MAX_FEW_ROWS, np.int32),
            histograms=np.zeros(HISTOGRAM_STRIDE * n_histograms, np.int64),
            occupied_bins=np.zeros(N_BIN_WORDS, np.uint64),
            cut_bins=np.zeros(CUT_STRIDE, np.int32),
            left_sums=np.empty(CUT_STRIDE * 2 * n_histograms, np.int32),
            next_link=np.empty(n_rows, np.int64),
            uncommon_rows=np.empty(n_rows + N_SPARE_ROWS, np.uint32),
            sparse_bins=np.empty(n_rows, np.uint8),
        )
