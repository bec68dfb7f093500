"""The terms and types that the steps of the forest's kernel share.

``layout.py`` describes the arrays and their axes.

- *Drawn rows* are the bootstrap sample. They alone decide the splits.
- *Eval rows* are the rows to be predicted: test rows, and out-of-bag rows. They are split along
  with the drawn rows, and each gets the vote of the leaf that it ends in. So no tree need be
  stored, and a node that has no eval rows need not be split.
- *Weights* are integers (fixed point), which add up to about ``FIXED_POINT`` in a tree. Integer
  sums do not depend on their order, so a sparse column gets the same splits as its dense form.
- A node's *outputs* are the classes that its drawn rows have, or else the target's numbers. Its
  mean is stored for those alone, so a small node is cheap however many classes the table has.
- A *histogram* has a 64-bit word for each bin of a column. The word's two *halves* hold a sum each,
  so that a row costs one addition, of its *increment*. With three classes or more, each half sums
  one class's weight. Any other node has a single histogram, whose low half sums the weight. Its
  high half sums the target: the second class's weight, or the weighted deviation from the mean.
- A *cut* is a way to split a node on one column, held in one integer so that the best cut is the
  greatest. Its high bits are its `rounded_gain`, which compares only within a node. Its low bits
  count down by the last bin on its left and then by its missing side, so a tie goes to the lowest.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import step

Rows = NDArray[np.uint32]
Bins = NDArray[np.uint8]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Casts. An unsigned index spares numba's check for a negative one. But numba makes a float of the
# sum of a signed and an unsigned 64-bit integer, so both sides of a sum are cast alike.
unsigned: Any = np.uint64
signed: Any = np.int64

# The weight of a whole tree. A sum of this size fits either half of a word.
FIXED_POINT = 2.0**30
HALF_BITS = 32
LOW_HALF_MASK = 2**HALF_BITS - 1
BIN_BITS = 8
BIN_MASK = 2**BIN_BITS - 1
BITS_PER_WORD = 64

# Where a cut sends missing values.
MISSING_RIGHT = 0
MISSING_LEFT = 1
MISSING_UNSEEN = 2  # None of the node's drawn rows lacks the value.
N_SIDE_CODES = 4
# The low bits of a cut, which say where it is.
CUT_BITS = 10
CUT_MASK = (1 << CUT_BITS) - 1
NO_CUT = -1  # Below any real cut. It is what a constant column has.
NO_POSITION = -1  # In place of the column of a node that is not split.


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
    perfect_gain: int  # A cut with this `rounded_gain` cannot be beaten, and ends the search.


class Mean(NamedTuple):
    """A node's prediction. It is zero at any output that is not listed."""

    outputs: Rows
    values: Floats


@step
def rounded_gain(gain: float) -> int:
    """Return the first bits of a float, which rise with it. They keep four significant digits."""
    return int(signed(np.float32(gain).view(np.int32)) >> CUT_BITS)


@step
def as_cut(gain: float, last_left_bin: int) -> int:
    """For a column that has no missing value in the node."""
    place = last_left_bin * N_SIDE_CODES + MISSING_UNSEEN
    return (rounded_gain(gain) << CUT_BITS) + CUT_MASK - place


@step
def place_of_cut(cut: int) -> tuple[int, int]:
    """Return its last bin on the left, and its missing side."""
    place = CUT_MASK - (cut & CUT_MASK)
    return place // N_SIDE_CODES, place % N_SIDE_CODES


@step
def half_of(words: Integers, half: int) -> int:
    """Return one half of a word, counting two for each."""
    return int(np.int32(words[unsigned(half >> 1)] >> (HALF_BITS * (half & 1))))
