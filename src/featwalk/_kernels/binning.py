"""Cut a numeric column into at most 255 bins of about equal counts."""

import numpy as np
from numpy.typing import NDArray

from featwalk._kernels.compiler import kernel, step
from featwalk._kernels.layout import MISSING

Floats = NDArray[np.float64]


@step
def count_distinct(ordered: Floats, counts: NDArray[np.int64], n_more_zeros: int) -> int:
    """Move the distinct values to the front, count each, and return how many there are."""
    n_distinct = 0
    for value in ordered:
        if np.isnan(value):
            break
        if n_distinct == 0 or value != ordered[n_distinct - 1]:
            ordered[n_distinct] = value
            counts[n_distinct] = n_more_zeros if value == 0 else 0
            n_distinct += 1
        counts[n_distinct - 1] += 1
    return n_distinct


@step
def choose_tops(distinct: Floats, counts: NDArray[np.int64], tops: Floats) -> None:
    """Write the greatest value of each bin. A very common value gets a bin to itself."""
    common = n_common = n_other = 0
    for count in counts:
        common += count
    common = max(2, common // 50)
    for count in counts:
        n_common += count >= common
        n_other += count * (count < common)
    cuts_per_row = (MISSING - 1 - 2 * n_common) / max(n_other, 1)
    n_tops = seen = 0
    for i in range(len(distinct) - 1):
        before = seen
        seen += counts[i] * (counts[i] < common)
        beside_common = max(counts[i], counts[i + 1]) >= common
        quota_reached = int(seen * cuts_per_row) > int(before * cuts_per_row)
        if len(distinct) <= MISSING or beside_common or quota_reached:
            tops[n_tops] = distinct[i]
            n_tops += 1
    for i in range(n_tops, len(tops)):
        tops[i] = np.inf


@kernel
def bin_column(
    values: Floats,
    ordered: Floats,
    n_more_zeros: int,
    counts: NDArray[np.int64],
    tops: Floats,
    bins: NDArray[np.uint8],
) -> None:
    """Write the bins of ``values``, given them sorted too. ``counts`` and ``tops`` are scratch.

    A sparse column passes its stored cells and one zero, and says how many more zeros it has.
    """
    n_distinct = count_distinct(ordered, counts, n_more_zeros)
    choose_tops(ordered[:n_distinct], counts[:n_distinct], tops)
    for row, value in enumerate(values):
        bin_ = 0
        for span in (128, 64, 32, 16, 8, 4, 2, 1):
            bin_ += span * (tops[np.uint64(bin_ + span - 1)] < value)
        bins[row] = MISSING if np.isnan(value) else bin_
