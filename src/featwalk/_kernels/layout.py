"""The arrays that the forest's kernels read and write. Importing this does not load numba.

Compiled code bakes in these constants and field orders: after changing one, touch the kernels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = 255  # The bin of a missing value; the others take bins 0 to 254.
DENSE, SPARSE, FEW_LEVELS, MANY_LEVELS = range(4)
MAX_FEW_LEVELS = 32
NO_BIN = -1
LANE = 264  # Entries from one lane of the histogram to the next; 256 would clash in the cache.


class BinnedColumns(NamedTuple):
    """A binned table. Column j is stored as ``kind[j]``, at ``slot[j]`` of that kind's array.

    A column may have a common bin, and then also a list of its other cells. That list is all there
    is of a sparse column.
    """

    kind: NDArray[np.uint8]
    slot: NDArray[np.uint32]
    dense: NDArray[np.uint8]  # (slot, row)
    common_bin: NDArray[np.int16]  # By column; NO_BIN if it has none.
    list_start: NDArray[np.int64]  # By column. Rows ascend within a list.
    list_rows: NDArray[np.uint32]
    list_bins: NDArray[np.uint8]
    levels: NDArray[np.uint32]  # (slot, row); a missing category is a level of its own.
    n_levels: NDArray[np.uint32]


class EncodedTarget(NamedTuple):
    n_classes: int  # 0 for a numeric target
    label: NDArray[np.uint32]
    value: NDArray[np.float64]  # Standardised.
    rank: NDArray[np.float64]  # Of the value, from 0 to 1.
    weight: NDArray[np.float64]


class ForestPlan(NamedTuple):
    """One forest to grow."""

    subset: NDArray[np.uint32]
    n_candidates: float  # BinnedColumns drawn at a node, on average.
    train: NDArray[np.uint32]
    test: NDArray[np.uint32]  # Rows that every tree votes on.
    out_of_bag: bool  # Whether each tree also votes on the training rows it did not draw.
    n_importance_rows: (
        int  # Importance is measured on those rows, and on this many of the test rows.
    )
    leaf_sizes: NDArray[np.float64]  # Ascending from 0, which is full depth.
    seed: np.uint64


class VoteSums(NamedTuple):
    """All that is kept of the trees. A vote is a vector of class shares, or one number."""

    n_votes: NDArray[np.int32]  # (row,)
    votes: NDArray[np.float32]  # (row, leaf size, output + 1): their sum, then their squared norms'
    importance: NDArray[np.float64]  # (position in the subset,); empty if not wanted


class Workspace(NamedTuple):
    """Scratch space for one thread. Histogram and occupied rest at zero."""

    random: NDArray[np.uint64]
    draws: NDArray[np.int64]  # Times each row was drawn; -1 for a test row that is no witness.
    weight: NDArray[np.int64]  # Draws times sample weight, in fixed point.
    bag: NDArray[np.uint32]  # (side, place): a split moves a node's rows to the other side.
    riders: NDArray[np.uint32]  # Rows that ride down the tree to receive its vote.
    order: NDArray[np.uint32]  # Positions in the subset, those known to be constant first.
    stack: NDArray[np.int64]
    parent_mean: NDArray[np.float64]  # (stack entry, output)
    stacked_weight: NDArray[np.int64]  # (stack entry, class)
    mean: NDArray[np.float64]
    class_weight: NDArray[np.int64]
    class_lane: NDArray[np.uint32]
    lane: NDArray[np.uint32]  # What each of a node's rows adds to its bin, and its lane's start.
    payload: NDArray[np.int64]
    total: NDArray[np.int64]  # (lane,)
    left: NDArray[np.int64]
    histogram: NDArray[np.int64]  # (lane * LANE + bin,)
    occupied: NDArray[np.uint64]  # One bit a bin.
    hits: NDArray[np.int64]  # 256 * place in the node + bin, for cells outside the common bin.
    position: NDArray[np.int64]  # ``first_position`` + a row's place in the node; lower outside.
    first_position: NDArray[np.int64]  # This node's, or -1 if not yet numbered; then the next's.
    line: NDArray[np.uint8]  # A sparse column's bins at a node's rows.
    recoded: NDArray[np.uint8]  # (category slot, row): this tree's bins.
    level_sums: NDArray[np.float64]  # (level, weight and weighted tone)
    class_tone: NDArray[np.float64]

    @classmethod
    def allocate(
        cls, columns: BinnedColumns, target: EncodedTarget, n_selected: int
    ) -> "Workspace":
        n_rows, width = len(target.weight), max(target.n_classes, 1)
        depth = 64  # The smaller child is grown first, so log2(rows) entries suffice.
        return cls(
            random=np.zeros(1, np.uint64),
            draws=np.empty(n_rows, np.int64),
            weight=np.empty(n_rows, np.int64),
            bag=np.empty((2, n_rows + 1), np.uint32),
            riders=np.empty((2, n_rows + 1), np.uint32),
            order=np.empty(n_selected, np.uint32),
            stack=np.empty((depth, 8), np.int64),
            parent_mean=np.zeros((depth, width)),
            stacked_weight=np.zeros((depth, width), np.int64),
            mean=np.empty(width),
            class_weight=np.empty(width, np.int64),
            class_lane=np.empty(width, np.uint32),
            lane=np.empty(n_rows, np.uint32),
            payload=np.empty(n_rows, np.int64),
            total=np.empty(width, np.int64),
            left=np.empty(width, np.int64),
            histogram=np.zeros(LANE * width, np.int64),
            occupied=np.zeros(4, np.uint64),
            hits=np.empty(n_rows + 1, np.int64),
            position=np.full(n_rows, -1, np.int64),
            first_position=np.zeros(2, np.int64),
            line=np.empty(n_rows, np.uint8),
            recoded=np.empty(columns.levels.shape, np.uint8),
            level_sums=np.empty((int(columns.n_levels.max(initial=0)), 2)),
            class_tone=np.empty(width),
        )
