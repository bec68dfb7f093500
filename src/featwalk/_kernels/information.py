"""Entropies of one discretised column with many others."""

import math

import numpy as np
from numpy.typing import NDArray

from featwalk._kernels.compiler import kernel, step

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Levels = NDArray[np.uint16]


@step
def fill_background(joint: Floats, height: int, background: int, totals: Floats) -> None:
    """The level that is not stored has whatever the stored ones leave of each total."""
    width = len(totals)
    for j in range(width):
        rest = totals[j]
        for i in range(height):
            rest -= joint[i * width + j]
        joint[background * width + j] = rest if rest > 1e-9 * totals[j] else 0.0


@step
def sum_rows(joint: Floats, height: int, width: int, sums: Floats) -> None:
    for i in range(height):
        total = 0.0
        for j in range(width):
            total += joint[i * width + j]
        sums[i] = total


@step
def spread_missing(joint: Floats, height: int, sums: Floats, totals: Floats) -> None:
    """Share the last row and column among the others, in proportion, as Weka does."""
    width = len(totals)
    last_row, total = (height - 1) * width, 0.0
    for count in totals:
        total += count
    own_known, other_known = total - sums[height - 1], total - totals[width - 1]
    neither = joint[last_row + width - 1]
    both_known = own_known - totals[width - 1] + neither
    if min(own_known, other_known) <= 1e-9 * total:
        return
    growth = 1 + neither / both_known if both_known > 1e-9 * total else 1.0
    for i in range(height - 1):
        other_missing = joint[i * width + width - 1]
        for j in range(width - 1):
            joint[i * width + j] = (
                joint[i * width + j] * growth
                + sums[i] / own_known * joint[last_row + j]
                + totals[j] / other_known * other_missing
            )
        joint[i * width + width - 1] = 0.0
    for j in range(width):
        joint[last_row + j] = 0.0


@step
def entropy(counts: Floats, n: int) -> float:
    total = weighted = 0.0
    n_occupied = 0
    for i in range(n):
        if counts[i] > 0:
            n_occupied += 1
            total += counts[i]
            weighted += counts[i] * math.log2(counts[i])
    return math.log2(total) - weighted / total if n_occupied > 1 else 0.0


@kernel
def entropies(
    start: Integers,
    rows: NDArray[np.uint32],
    levels: Levels,
    n_levels: Integers,
    background: Integers,
    columns: Integers,
    other: Levels,
    totals: Floats,
    weights: Floats,
    spreads_missing: bool,
    joint: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    """For each of ``columns`` write H(column), H(other) and H(both), in bits.

    The first five arguments are a `Discrete`'s. ``totals`` has the weight of each of the other's
    levels. The last level of each side means missing. ``joint`` and ``sums`` are scratch.
    """
    width = len(totals)
    for place, column in enumerate(columns):
        height = n_levels[column]
        for cell in range(height * width):
            joint[cell] = 0.0
        for cell in range(np.uint64(start[column]), np.uint64(start[column + 1])):
            row = rows[cell]
            joint[np.uint64(levels[cell]) * np.uint64(width) + other[row]] += weights[row]
        fill_background(joint, height, background[column], totals)
        sum_rows(joint, height, width, sums)
        if spreads_missing and sums[height - 1] + totals[width - 1] > 0:
            spread_missing(joint, height, sums, totals)
            sum_rows(joint, height, width, sums)
        out[0, place] = entropy(sums, height)
        for j in range(width):
            sums[j] = 0.0
            for i in range(height):
                sums[j] += joint[i * width + j]
        out[1, place] = entropy(sums, width)
        out[2, place] = entropy(joint, height * width)
