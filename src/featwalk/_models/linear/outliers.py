"""Find the cells that lie so far from the rest of their column that they would decide its slope.

On a training row such a cell flattens the slope, and on a test row its prediction is absurd. Either
way the score would tell of one cell, and not of the column.
"""

import numpy as np

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.targets import Target

MAX_OUTLYING_VALUES = 10  # Distinct ones, each on any number of rows. More are a tail.
# An outlier is this many times as far from the column's middle as any other value is. A column
# of few distinct values, such as counts, has wide gaps by nature.
FAR_FACTOR = 3
FAR_FACTOR_OF_FEW = 15
FEW_VALUES = 20
# A target is extreme beyond this multiple of the distance from its median that nine in ten of
# the ordinary rows are within. For a normal target that is four standard deviations.
EXTREME_TARGET = 2.5


def find_outliers(rows: Indices | slice, values: Floats, target: Target) -> Mask:
    """Which of a column's ``values`` are outliers. On all other ``rows`` the column is zero.

    A far-out value on rows whose target is extreme too is signal, and so no outlier.
    """
    known = values[~np.isnan(values)]
    far = _far_values(np.unique(known if isinstance(rows, slice) else np.append(known, 0)))
    if not len(far):
        return np.zeros(len(values), bool)
    if not target.is_categorical:
        truth = target.truth()
        far_rows = np.arange(len(truth))[rows][np.isin(values, far)]
        ordinary = np.delete(truth, far_rows, axis=0)
        middle = np.median(ordinary, axis=0)
        limit = EXTREME_TARGET * np.quantile(np.abs(ordinary - middle), 0.9, axis=0)
        is_extreme = np.any(np.abs(truth[rows] - middle) > limit, axis=1)
        far = far[[is_extreme[values == value].mean() <= 0.5 for value in far]]
    return np.isin(values, far)


def _far_values(distinct: Floats) -> Floats:
    """Of a column's sorted distinct values, the few that a wide gap parts from the others."""
    n_candidates = min(MAX_OUTLYING_VALUES, (len(distinct) - 1) // 2)
    if n_candidates < 1:
        return distinct[:0]
    # Halved, or a distance could overflow.
    distances = np.abs(distinct / 2 - distinct[len(distinct) // 2] / 2)
    furthest = np.sort(distances)[-n_candidates - 1 :]
    factor = FAR_FACTOR if len(distinct) > FEW_VALUES else FAR_FACTOR_OF_FEW
    gaps = np.flatnonzero(furthest[1:] / factor > furthest[:-1])
    return distinct[distances > furthest[gaps[0]]] if len(gaps) else distinct[:0]
