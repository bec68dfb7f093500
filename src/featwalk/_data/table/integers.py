"""Keep long whole numbers distinct, where floats would round them together.

Identifiers and hashes often have 18 or 19 digits, and a float holds about 16.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from featwalk._utils.arrays import Floats

# Every whole number of smaller magnitude has a float of its own.
EXACT_FLOAT_LIMIT = np.float64(2**53)

# Floats between two codes that are moved apart. Next-door floats would do for a tree, but the
# rounding of their mean would swamp their differences in a correlation or a linear model.
MIN_STEPS_APART = 1024


def exceeds_float_precision(numbers: NDArray[Any]) -> bool:
    """Whether any number is so large that its float may stand for other whole numbers too."""
    return bool((numbers >= EXACT_FLOAT_LIMIT).any() or (numbers <= -EXACT_FLOAT_LIMIT).any())


def has_long_integers(array: NDArray[Any]) -> bool:
    """Whether the array has an integer dtype, and values that floats may merge."""
    if array.dtype.kind not in "iu" or not array.size:
        return False
    return exceeds_float_precision(np.array([array.min(), array.max()]))


def distinct_floats(integers: NDArray[Any]) -> Floats:
    """Convert to floats, and move them apart if rounding made any equal.

    A step is from one float to the next, about the 16th digit. So the order is kept, and very
    nearly the values, and the result serves both as codes and as quantities.
    """
    distinct, inverse = np.unique(integers, return_inverse=True)
    rounded = distinct.astype(float)
    if (np.diff(rounded) > 0).all():
        return integers.astype(float)
    # The bits of a positive float, read as an integer, count the floats below it.
    steps = np.abs(rounded).view(np.int64) * np.sign(rounded).astype(np.int64)
    # Raise each as little as puts it the minimum above the one before.
    spacing = MIN_STEPS_APART * np.arange(len(steps))
    steps = np.maximum.accumulate(steps - spacing) + spacing
    floats = np.abs(steps).view(float) * np.sign(steps)
    return np.asarray(floats[inverse].reshape(integers.shape))


def exact_cells(series: nw.Series[Any]) -> NDArray[Any]:
    """A series as an array. Long integers with gaps come as objects, and not as rounded floats."""
    if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such dtype.
        return np.array(series.to_list(), object)
    cells: NDArray[Any] = series.to_numpy()
    if cells.dtype.kind == "f" and not series.dtype.is_float() and exceeds_float_precision(cells):
        return np.array(series.to_list(), object)
    return cells
