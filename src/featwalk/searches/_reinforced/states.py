"""What an agent sees of a subset: the three representations of Eq. 3.

Each is centred on the state of all columns, since inputs that are always positive drive a small
network's units dead.
"""

from bisect import bisect_left, insort
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.checks import InputError
from featwalk._core.table import Table
from featwalk.searches._reinforced.network import Adam, Network

QUANTILES = (0, 0.25, 0.5, 0.75, 1)
ENCODER = (128, 32)  # Section IV-A4.
ENCODED_ROWS, ENCODER_STEPS, BATCH, LEARNING_RATE = 256, 300, 16, 0.01
CORRELATED_ROWS, GRAPH_ROWS, MAX_GRAPH_COLUMNS = 1000, 64, 10_000


class State(Protocol):
    width: int

    def of(self, subset: Mask) -> Floats: ...


def describe(values: Floats) -> Floats:
    """Mean, standard deviation, minimum, quartiles and maximum, along the first axis."""
    return np.array([values.mean(axis=0), values.std(axis=0), *np.quantile(values, QUANTILES, 0)])


class DescriptiveState:
    """Seven statistics of each selected column, then the same seven across the columns.

    Running sums and sorted lists follow the subset, so a step touches only the columns that
    changed. Columns are scaled from 0 to 1 first, so that their units do not matter.
    """

    width = 49

    def __init__(self, table: Table, rng: np.random.Generator) -> None:
        self.by_column = np.zeros((table.n_columns, 7))
        for index in range(table.n_columns):
            values = table.column(index)
            values = values[~np.isnan(values)]
            if len(values) and (span := np.ptp(values)):
                self.by_column[index] = describe((values - values.min()) / span)
        self._centre = describe(self.by_column)
        self._subset = np.zeros(table.n_columns, bool)
        self._sums, self._squares = np.zeros(7), np.zeros(7)
        self._sorted: list[list[float]] = [[] for _ in range(7)]

    def of(self, subset: Mask) -> Floats:
        for column in np.flatnonzero(subset != self._subset):
            self._flip(int(column))
        if not (size := len(self._sorted[0])):
            return -self._centre.ravel()
        means = self._sums / size
        statistics: list[Any] = [means, np.sqrt(np.maximum(self._squares / size - means**2, 0))]
        for quantile in QUANTILES:
            below, share = divmod(quantile * (size - 1), 1)
            low, high = int(below), int(below) + (share > 0)
            statistics.append(
                [each[low] + share * (each[high] - each[low]) for each in self._sorted]
            )
        return np.asarray(statistics - self._centre).ravel()

    def _flip(self, column: int) -> None:
        self._subset[column] ^= True
        values, sign = self.by_column[column], 1 if self._subset[column] else -1
        self._sums += sign * values
        self._squares += sign * values**2
        for ordered, value in zip(self._sorted, values.tolist(), strict=True):
            if sign > 0:
                insort(ordered, value)
            else:
                del ordered[bisect_left(ordered, value)]


class AutoencoderState:
    """The mean code of the selected columns, from an autoencoder that is trained once."""

    width = ENCODER[-1]

    def __init__(self, table: Table, rng: np.random.Generator) -> None:
        columns = standardised_sample(table, ENCODED_ROWS, rng)
        network = train_autoencoder(columns, rng)
        codes = network.layers(columns)[len(ENCODER)].astype(float)
        codes -= codes.mean(axis=0)
        self._codes = codes / (codes.std() or 1)

    def of(self, subset: Mask) -> Floats:
        return np.asarray(self._codes[subset].sum(axis=0) / max(np.count_nonzero(subset), 1))


def train_autoencoder(columns: Floats, rng: np.random.Generator) -> Network:
    n_rows = columns.shape[1]
    network = Network((n_rows, *ENCODER, ENCODER[0], n_rows), rng)
    optimiser = Adam(network, LEARNING_RATE)
    for _ in range(ENCODER_STEPS):
        batch = columns[rng.integers(len(columns), size=BATCH)]
        layers = network.layers(batch)
        optimiser.step(network.gradients(layers, 2 * (layers[-1] - batch) / batch.size))
    return network


class GraphState:
    """One convolution over the complete graph of the selected columns, then the mean over nodes.

    An edge weighs |Pearson's r|, and a node's signal is its column on a few rows. With that
    adjacency A and its degrees D, the convolution is D^-1/2 A D^-1/2.
    """

    def __init__(self, table: Table, rng: np.random.Generator) -> None:
        if table.n_columns > MAX_GRAPH_COLUMNS:
            raise InputError(
                f"state='graph' holds every pair of columns, and takes at most "
                f"{MAX_GRAPH_COLUMNS:,} columns, not {table.n_columns:,}. Use 'statistics'."
            )
        columns = standardised_sample(table, CORRELATED_ROWS, rng).astype(np.float32)
        self._adjacency = columns @ (columns.T / columns.shape[1])
        np.abs(self._adjacency, out=self._adjacency)
        np.fill_diagonal(self._adjacency, 1)
        self.signals = columns[:, :GRAPH_ROWS].copy()
        self.width = self.signals.shape[1]
        self._centre = self.convolved(np.ones(table.n_columns, bool))

    def of(self, subset: Mask) -> Floats:
        return self.convolved(subset) - self._centre

    def convolved(self, subset: Mask) -> Floats:
        degrees = self._adjacency @ subset.astype(np.float32)
        scales = subset / np.sqrt(np.maximum(degrees, 1))
        node_weights = scales * (self._adjacency @ scales) / max(np.count_nonzero(subset), 1)
        return np.asarray(node_weights @ self.signals, float)


def standardised_sample(table: Table, most_rows: int, rng: np.random.Generator) -> Floats:
    """Some of the rows, by (column, row). A missing cell counts as the mean."""
    rows = rng.choice(table.n_rows, min(table.n_rows, most_rows), replace=False)
    sample = np.zeros((table.n_columns, len(rows)))
    for index, column in enumerate(sample):
        values = table.column(index)[rows]
        known = values[~np.isnan(values)]
        if len(known) and (span := np.ptp(known)):
            column[:] = np.nan_to_num((values - known.mean()) / span)
            column /= column.std()
    return sample


STATES: dict[str, Callable[[Table, np.random.Generator], State]] = {
    "statistics": DescriptiveState,
    "autoencoder": AutoencoderState,
    "graph": GraphState,
}
