"""What the paper's agent sees of a subset."""

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.table import Table

QUANTILES = np.linspace(0, 1, 5)


def describe(values: Floats) -> Floats:
    """Mean, standard deviation, minimum, quartiles and maximum, along the first axis."""
    ordered = np.sort(values, axis=0)
    places = QUANTILES * (len(values) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    quantiles = below + ((above - below).T * (places % 1)).T
    return np.concatenate([[values.mean(axis=0), values.std(axis=0)], quantiles])


class DescriptiveState:
    """Seven statistics of each selected column, then the same seven across the columns.

    Columns are scaled from 0 to 1 first, so that their units do not matter. The state of all
    columns is subtracted: 49 inputs that are always positive drive the small network's units dead.
    """

    width = 49

    def __init__(self, table: Table) -> None:
        self._by_column = np.zeros((table.n_columns, 7))
        for index in range(table.n_columns):
            values = table.column(index)
            values = values[~np.isnan(values)]
            if len(values) and (span := np.ptp(values)):
                self._by_column[index] = describe((values - values.min()) / span)
        self._centre = describe(self._by_column)

    def of(self, subset: Mask) -> Floats:
        return (describe(self._by_column[subset]) - self._centre).ravel()
