"""Notice a row of totals under the data, which would pass for a row with huge values."""

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError
from featwalk._io.picking import Picked

MIN_TERMS = 5  # With fewer values to add up, a small count may equal their sum by chance.
TOLERANCE = 1e-3  # Relative, since a spreadsheet saves its cells rounded.


def refuse_totals(picked: Picked, rows: Indices) -> None:
    """Raise if that row holds the sum of the rows above, in the target and in another column."""

    def is_totalled(name: str) -> bool:
        column = picked.columns.get(name)  # Sparse features are not among them.
        if column is None or column.categories is not None:
            return False
        return _ends_in_total(column.values[rows])

    target = picked.roles.target
    if not is_totalled(target):
        return
    for feature in picked.features:
        if is_totalled(feature):
            raise InputError(
                f"The last row holds the totals of {target!r} and {feature!r}. Remove that row."
            )


def _ends_in_total(values: Floats) -> bool:
    terms = values[:-1][np.isfinite(values[:-1])]
    if np.count_nonzero(terms) < MIN_TERMS or values[-1] == 0:
        return False
    return bool(np.isclose(values[-1], terms.sum(), rtol=TOLERANCE, atol=0))
