"""The arrays that the forest's kernels read and write. Importing this does not load numba.

Compiled code bakes in these constants and field orders: after changing one, touch the kernels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = 255  # The bin of a missing value; the others take bins 0 to 254.
DENSE, SPARSE, FEW_LEVELS, MANY_LEVELS = range(4)
MAX_FEW_LEVELS = 32


class Columns(NamedTuple):
    """A binned table. Column j is stored as ``kind[j]``, at ``slot[j]`` of that kind's arrays."""

    kind: NDArray[np.uint8]
    slot: NDArray[np.uint32]
    dense: NDArray[np.uint8]  # (slot, row)
    sparse_start: NDArray[np.int64]  # Compressed columns, rows ascending.
    sparse_rows: NDArray[np.uint32]
    sparse_bins: NDArray[np.uint8]
    zero_bin: NDArray[np.uint8]
    levels: NDArray[np.uint32]  # (slot, row); a missing category is a level of its own.
    n_levels: NDArray[np.uint32]


class Target(NamedTuple):
    n_classes: int  # 0 for a numeric target
    label: NDArray[np.uint32]
    value: NDArray[np.float64]  # Standardised.
    rank: NDArray[np.float64]  # Of the value, from 0 to 1.
    weight: NDArray[np.float64]


class Plan(NamedTuple):
    """One forest to grow."""

    subset: NDArray[np.uint32]
    n_candidates: float  # Columns drawn at a node, on average.
    train: NDArray[np.uint32]
    test: NDArray[np.uint32]  # Rows that every tree votes on.
    out_of_bag: bool  # Whether each tree also votes on the training rows it did not draw.
    n_witnesses: int  # Importance is measured on those rows, and on this many of the test rows.
    leaf_sizes: NDArray[np.float64]  # Ascending from 0, which is full depth.
    seed: np.uint64


class Tally(NamedTuple):
    """All that is kept of the trees. A vote is a vector of class shares, or one number."""

    n_votes: NDArray[np.int32]  # (row,)
    votes: NDArray[np.float64]  # (leaf size, row, output + 1): their sum, then their squared norms'
    importance: NDArray[np.float64]  # (position in the subset,); empty if not wanted


class Workspace(NamedTuple):
    """Scratch space for one thread. Histogram, occupied and position rest at zero."""

    random: NDArray[np.uint64]
    draws: NDArray[np.int64]  # Times each row was drawn; -1 for a test row that is no witness.
    weight: NDArray[np.int64]  # Draws times sample weight, in fixed point.
    bag: NDArray[np.uint32]
    riders: NDArray[np.uint32]  # Rows that ride down the tree to receive its vote.
    spill: NDArray[np.uint32]
    order: NDArray[np.uint32]  # Positions in the subset, those known to be constant first.
    stack: NDArray[np.int64]
    parent_mean: NDArray[np.float64]  # (stack entry, output)
    mean: NDArray[np.float64]
    class_weight: NDArray[np.int64]
    class_lane: NDArray[np.uint32]
    lane: NDArray[np.uint32]  # What each of a node's rows adds to its bin, and in which lane.
    payload: NDArray[np.int64]
    total: NDArray[np.int64]  # (lane,)
    left: NDArray[np.int64]
    histogram: NDArray[np.int64]  # (bin * lanes + lane,)
    occupied: NDArray[np.uint64]  # One bit a bin.
    position: NDArray[np.uint32]  # 1 + a row's place in the node, for sparse columns.
    line: NDArray[np.uint8]  # A sparse column's bins at a node's rows.
    recoded: NDArray[np.uint8]  # (category slot, row): this tree's bins.
    level_sums: NDArray[np.float64]  # (level, weight and weighted tone)
    class_tone: NDArray[np.float64]

    @classmethod
    def allocate(cls, columns: Columns, target: Target, n_selected: int) -> "Workspace":
        n_rows, width = len(target.weight), max(target.n_classes, 1)
        depth = 64  # The smaller child is grown first, so log2(rows) entries suffice.
        return cls(
            random=np.zeros(1, np.uint64),
            draws=np.empty(n_rows, np.int64),
            weight=np.empty(n_rows, np.int64),
            bag=np.empty(n_rows + 1, np.uint32),
            riders=np.empty(n_rows + 1, np.uint32),
            spill=np.empty(n_rows, np.uint32),
            order=np.empty(n_selected, np.uint32),
            stack=np.empty((depth, 7), np.int64),
            parent_mean=np.zeros((depth, width)),
            mean=np.empty(width),
            class_weight=np.empty(width, np.int64),
            class_lane=np.empty(width, np.uint32),
            lane=np.empty(n_rows, np.uint32),
            payload=np.empty(n_rows, np.int64),
            total=np.empty(width, np.int64),
            left=np.empty(width, np.int64),
            histogram=np.zeros(256 * width, np.int64),
            occupied=np.zeros(4, np.uint64),
            position=np.zeros(n_rows, np.uint32),
            line=np.empty(n_rows, np.uint8),
            recoded=np.empty(columns.levels.shape, np.uint8),
            level_sums=np.empty((int(columns.n_levels.max(initial=0)), 2)),
            class_tone=np.empty(width),
        )
