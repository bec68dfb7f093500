"""Cut a sorted column where the classes change: Fayyad and Irani's (1993) MDL method.

A *block* is a range of the sorted rows. It is cut in two where that leaves the least entropy, if
the bits saved exceed those that describe the cut. Then the same is tried on each part.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import kernel, step

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# In bits for each row. Cuts closer than this tie, and the lower wins whatever the rounding.
TIE_TOLERANCE = 1e-11

# The rows of the scratch array, each with an entry for each class.
IN_BLOCK = 0  # The class's count in the block.
BELOW_CUT = 1  # Its count below the cut that is being tried.
CLASS_TERM = 2  # Its ``x_log_x`` below the cut plus that above.
N_SCRATCH_ROWS = 3


class Block(NamedTuple):
    n_rows: float
    entropy: float  # Of the classes, in bits for each row.
    n_classes: int  # Those that are present.


@step
def x_log_x(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0


@step
def describe_block(labels: Integers, start: int, stop: int, counts: Floats) -> Block:
    """Count the classes of the rows ``start:stop`` into ``counts``, and describe the block."""
    for label in range(len(counts)):
        counts[label] = 0.0
    for row in range(start, stop):
        counts[labels[row]] += 1
    n_rows = 0.0
    class_terms = 0.0
    n_classes = 0
    for count in counts:
        n_rows += count
        class_terms += x_log_x(count)
        n_classes += count > 0
    entropy = (x_log_x(n_rows) - class_terms) / n_rows if n_classes > 1 else 0.0
    return Block(n_rows, entropy, n_classes)


@step
def best_cut(
    values: Floats, labels: Integers, start: int, stop: int, scratch: Floats
) -> tuple[int, int]:
    """Return the first row above the cut that leaves the least entropy, and how many were tried.

    ``scratch[IN_BLOCK]`` must hold the block's counts. A row that passes below the cut changes
    only its own class's term, so a cut costs the same however many classes there are.
    """
    n_rows = 0.0
    class_terms = 0.0
    for label in range(scratch.shape[1]):
        n_rows += scratch[IN_BLOCK, label]
        scratch[BELOW_CUT, label] = 0.0
        scratch[CLASS_TERM, label] = x_log_x(scratch[IN_BLOCK, label])
        class_terms += scratch[CLASS_TERM, label]

    n_below = 0.0
    fewest_bits = np.inf
    best_row = start
    n_tried = 0
    for row in range(start, stop - 1):
        label = labels[row]
        n_below += 1
        scratch[BELOW_CUT, label] += 1
        if labels[row + 1] == label and values[row + 1] == values[row]:
            continue  # The next row brings the same term up to date.
        class_below = scratch[BELOW_CUT, label]
        class_term = x_log_x(class_below) + x_log_x(scratch[IN_BLOCK, label] - class_below)
        class_terms += class_term - scratch[CLASS_TERM, label]
        scratch[CLASS_TERM, label] = class_term
        if values[row] < values[row + 1]:
            n_tried += 1
            bits = x_log_x(n_below) + x_log_x(n_rows - n_below) - class_terms
            if bits < fewest_bits - TIE_TOLERANCE * n_rows:
                fewest_bits = bits
                best_row = row + 1
    return best_row, n_tried


@step
def is_worth_cutting(whole: Block, lower: Block, upper: Block, n_candidates: float) -> bool:
    """Apply the MDL criterion to a cut that was chosen among ``n_candidates``."""
    bits_saved = (
        whole.n_rows * whole.entropy - lower.n_rows * lower.entropy - upper.n_rows * upper.entropy
    )
    # log2(3^k - 2), in a form that does not overflow for many classes.
    k = whole.n_classes
    bits_for_class_sets = k * math.log2(3) + math.log2(1 - 2 * 3.0**-k)
    bits_spent = (
        math.log2(n_candidates)
        + bits_for_class_sets
        - whole.n_classes * whole.entropy
        + lower.n_classes * lower.entropy
        + upper.n_classes * upper.entropy
    )
    return bits_saved > max(0.0, bits_spent)


@kernel
def mdl_cuts(
    values: Floats,
    labels: Integers,
    as_published: bool,
    scratch: Floats,
    cuts: Integers,
) -> int:
    """Write the first row above each cut to ``cuts``, in no order, and return how many there are.

    ``values`` ascend, and ``labels`` are their rows' classes. A cut counts as one among those that
    were tried, as in Weka's evaluators, or ``as_published`` as one among the gaps between the
    block's rows. ``scratch`` is (N_SCRATCH_ROWS, class). The length of ``cuts`` limits the cuts.
    """
    n_cuts = 0
    start = 0
    while start < len(values) and n_cuts < len(cuts):
        # The block ends at the next cut above its start, so no stack of blocks is needed.
        stop = len(values)
        for index in range(n_cuts):
            if start < cuts[index] < stop:
                stop = cuts[index]
        whole = describe_block(labels, start, stop, scratch[IN_BLOCK])
        middle, n_tried = best_cut(values, labels, start, stop, scratch)
        if n_tried and whole.n_classes > 1:
            lower = describe_block(labels, start, middle, scratch[IN_BLOCK])
            upper = describe_block(labels, middle, stop, scratch[IN_BLOCK])
            n_candidates = whole.n_rows - 1 if as_published else n_tried
            if is_worth_cutting(whole, lower, upper, n_candidates):
                cuts[n_cuts] = middle
                n_cuts += 1
                continue  # With the lower part.
        start = stop
    return n_cuts
