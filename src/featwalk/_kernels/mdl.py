"""Cut a sorted column where the classes change: Fayyad and Irani's (1993) MDL method."""

import math

import numpy as np
from numpy.typing import NDArray

from featwalk._kernels.compiler import kernel, step

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@step
def x_log_x(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0


@step
def count_classes(
    labels: Integers, start: int, stop: int, counts: Floats
) -> tuple[float, float, int]:
    """Return the block's size, its entropy and how many classes it has."""
    for label in range(len(counts)):
        counts[label] = 0.0
    for row in range(start, stop):
        counts[labels[row]] += 1
    total = terms = 0.0
    n_present = 0
    for count in counts:
        total += count
        terms += x_log_x(count)
        n_present += count > 0
    return total, (x_log_x(total) - terms) / total if n_present > 1 else 0.0, n_present


@step
def best_cut(
    values: Floats, labels: Integers, start: int, stop: int, scratch: Floats
) -> tuple[int, int]:
    """Return the first row above the cut that leaves the least entropy, and how many were tried.

    ``scratch`` comes with the block's class counts in its first row.
    """
    total = below = terms = 0.0
    for label in range(scratch.shape[1]):
        total += scratch[0, label]
        scratch[1, label] = 0.0  # The count below the cut.
        scratch[2, label] = x_log_x(scratch[0, label])  # The class's part of ``terms``.
        terms += scratch[2, label]
    least, best, n_tried = np.inf, start, 0
    for row in range(start, stop - 1):
        label = labels[row]
        below += 1
        scratch[1, label] += 1
        if labels[row + 1] == label and values[row + 1] == values[row]:
            continue
        part = x_log_x(scratch[1, label]) + x_log_x(scratch[0, label] - scratch[1, label])
        terms += part - scratch[2, label]
        scratch[2, label] = part
        if values[row] < values[row + 1]:
            n_tried += 1
            left = x_log_x(below) + x_log_x(total - below) - terms
            if left < least - 1e-11 * total:  # A tie goes to the lower cut, whatever the rounding.
                least, best = left, row + 1
    return best, n_tried


@kernel
def mdl_cuts(
    values: Floats,
    labels: Integers,
    as_published: bool,
    scratch: Floats,
    cuts: Integers,
) -> int:
    """Write the first row above each cut, in no order, and return how many there are.

    A cut must repay the bits that name it: one among the block's candidates, as in Weka's
    evaluators, or ``as_published`` one among its rows. ``cuts`` has room for the most allowed.
    """
    n_cuts, start = 0, 0
    while start < len(values) and n_cuts < len(cuts):
        stop = len(values)
        for place in range(n_cuts):
            if start < cuts[place] < stop:
                stop = cuts[place]
        n, entropy, k = count_classes(labels, start, stop, scratch[0])
        middle, n_tried = best_cut(values, labels, start, stop, scratch)
        if n_tried and k > 1:
            n_low, low, k_low = count_classes(labels, start, middle, scratch[0])
            n_high, high, k_high = count_classes(labels, middle, stop, scratch[0])
            saved = n * entropy - n_low * low - n_high * high
            naming = math.log2(n - 1 if as_published else n_tried)
            class_sets = k * math.log2(3) + math.log2(1 - 2 * 3.0**-k)  # log2(3^k - 2)
            if saved > max(0.0, naming + class_sets - k * entropy + k_low * low + k_high * high):
                cuts[n_cuts] = middle
                n_cuts += 1
                continue
        start = stop
    return n_cuts
