"""From evidence to p-values, and from the tests' p-values to one for each column."""

import math

import numpy as np
from scipy.special import gammaln

from featwalk._data.dataset import Dataset
from featwalk._utils.arrays import Floats

# Bonferroni's weights of the three kinds of test.
SINGLE_WEIGHT = 0.75
PAIR_WEIGHT = 0.1
FOREST_WEIGHT = 0.15
N_TAIL_VALUES = 30  # The greatest null values, from which the tail beyond them is estimated.
MIN_P_VALUE = 1e-12  # So far out in the tail, the digits would mean nothing.
TIE_TOLERANCE = 1e-4  # Evidence is summed in single precision, so equal values may differ.


def against_null(observed: Floats, null: Floats, min_scale: float, caution: float = 1) -> Floats:
    """The share of the null values, those of all the columns, that are at least as great.

    Beyond the greatest, the share is taken to fall exponentially, as it does among the last few.
    The step in which it falls by a factor of e is at least ``min_scale``, and is widened by
    ``caution``.
    """
    null = np.sort(null)
    n_as_great = len(null) - np.searchsorted(null, observed - TIE_TOLERANCE)
    tail = null[-N_TAIL_VALUES:]
    scale = caution * max(min_scale, float(np.mean(tail - tail[0])))
    excess = np.maximum(observed - null[-1], 0)
    return np.asarray((1 + n_as_great) / (1 + len(null)) * np.exp(-excess / scale))


def combined(alone: Floats, in_pairs: Floats, by_forest: Floats) -> Floats:
    weighted = [alone / SINGLE_WEIGHT, in_pairs / PAIR_WEIGHT, by_forest / FOREST_WEIGHT]
    return np.asarray(np.clip(np.min(weighted, axis=0), np.finfo(float).tiny, 1))


def smallest_p_value(data: Dataset) -> float:
    """The chance that a column of noise follows the target perfectly, up or down.

    That is two in the number of ways to deal the target out to the independent blocks of rows.
    """
    _, first_rows, blocks = np.unique(data.blocks, return_index=True, return_inverse=True)
    values = np.unique(data.target.truth(), axis=0, return_inverse=True)[1]
    log_ways = gammaln(len(first_rows) + 1)
    if (values == values[first_rows][blocks]).all():  # Blocks with one value can swap unseen.
        log_ways -= gammaln(np.bincount(values[first_rows]) + 1).sum()
    return float(np.clip(2 * math.exp(-log_ways), MIN_P_VALUE, 1))
