"""Entropies of many discrete columns, each together with one other variable.

Each comes from a contingency table, ``joint``: a flat array of weights with a row for each of the
column's levels (``height``) and an entry in it for each of the other variable's (``width``). On
both sides the last level means missing.
"""

import math

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import kernel, step

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Levels = NDArray[np.uint16]

# A difference of sums that is under this share of them is taken for rounding error.
NEGLIGIBLE_SHARE = 1e-9


@step
def fill_background_row(joint: Floats, height: int, background: int, other_totals: Floats) -> None:
    """Give the level that is not stored whatever the stored ones leave of each total."""
    width = len(other_totals)
    for j in range(width):
        rest = other_totals[j]
        for i in range(height):
            rest -= joint[i * width + j]
        joint[background * width + j] = rest if rest > NEGLIGIBLE_SHARE * other_totals[j] else 0.0


@step
def sum_each_row(joint: Floats, height: int, width: int, sums: Floats) -> None:
    for i in range(height):
        total = 0.0
        for j in range(width):
            total += joint[i * width + j]
        sums[i] = total


@step
def sum_each_column(joint: Floats, height: int, width: int, sums: Floats) -> None:
    for j in range(width):
        sums[j] = 0.0
        for i in range(height):
            sums[j] += joint[i * width + j]


@step
def spread_missing(joint: Floats, height: int, own_totals: Floats, other_totals: Floats) -> None:
    """Share the weight of the missing levels among the known ones, in proportion, as Weka does."""
    width = len(other_totals)
    missing_row = (height - 1) * width
    total = 0.0
    for weight in other_totals:
        total += weight
    own_known = total - own_totals[height - 1]
    other_known = total - other_totals[width - 1]
    neither_known = joint[missing_row + width - 1]
    both_known = own_known - other_totals[width - 1] + neither_known
    if min(own_known, other_known) <= NEGLIGIBLE_SHARE * total:
        return

    # Rows that lack both values are shared out as the rows that have both.
    growth = 1 + neither_known / both_known if both_known > NEGLIGIBLE_SHARE * total else 1.0
    for i in range(height - 1):
        other_missing = joint[i * width + width - 1]
        for j in range(width - 1):
            own_missing = joint[missing_row + j]
            joint[i * width + j] = (
                joint[i * width + j] * growth
                + own_totals[i] / own_known * own_missing
                + other_totals[j] / other_known * other_missing
            )
        joint[i * width + width - 1] = 0.0
    for j in range(width):
        joint[missing_row + j] = 0.0


@step
def entropy(weights: Floats, n_weights: int) -> float:
    """Return the entropy, in bits, of the distribution that the first weights describe."""
    total = 0.0
    sum_of_w_log_w = 0.0
    n_occupied = 0
    for i in range(n_weights):
        if weights[i] > 0:
            n_occupied += 1
            total += weights[i]
            sum_of_w_log_w += weights[i] * math.log2(weights[i])
    if n_occupied <= 1:  # Exactly zero, whatever the rounding.
        return 0.0
    return math.log2(total) - sum_of_w_log_w / total


@kernel
def entropies(
    start: Integers,
    rows: NDArray[np.uint32],
    levels: Levels,
    n_levels: Integers,
    background: Integers,
    columns: Integers,
    other_levels: Levels,
    other_totals: Floats,
    weights: Floats,
    spreads_missing: bool,
    joint: Floats,
    margin: Floats,
    out: Floats,
) -> None:
    """For each of ``columns``, write H(column), H(other) and H(both) to the three rows of ``out``.

    The first five arguments, ``weights`` and ``spreads_missing`` are a `Discrete`'s fields.
    ``other_levels`` has the other variable's level in each row, and ``other_totals`` the weight of
    each of its levels. ``joint`` and ``margin`` are scratch space for the largest contingency
    table and for its longer side.
    """
    width = len(other_totals)
    for index, column in enumerate(columns):
        height = n_levels[column]
        for entry in range(height * width):
            joint[entry] = 0.0
        # An unsigned index spares numba's check for a negative one.
        for cell in range(np.uint64(start[column]), np.uint64(start[column + 1])):
            row = rows[cell]
            joint[np.uint64(levels[cell]) * np.uint64(width) + other_levels[row]] += weights[row]
        fill_background_row(joint, height, background[column], other_totals)

        sum_each_row(joint, height, width, margin)
        if spreads_missing and margin[height - 1] + other_totals[width - 1] > 0:
            spread_missing(joint, height, margin, other_totals)
            sum_each_row(joint, height, width, margin)
        out[0, index] = entropy(margin, height)
        sum_each_column(joint, height, width, margin)
        out[1, index] = entropy(margin, width)
        out[2, index] = entropy(joint, height * width)
