"""The paper's represent() of Eq. 3: three ways to turn a subset into a vector of fixed length.

Each is centred on the state of all the columns, since inputs that are always positive drive a small
network's units dead.
"""

from bisect import bisect_left, insort
from typing import Any, Protocol

import numpy as np

from featwalk.extend import InputError
from featwalk.extend.typing import Floats, Mask, Table
from featwalk.searches._agents.network import LEAK, Adam, Network

# The minimum, the quartiles and the maximum.
QUANTILES = (0, 0.25, 0.5, 0.75, 1)
# Those, the mean and the standard deviation.
N_STATISTICS = len(QUANTILES) + 2

# The autoencoder's layers, batch (in columns) and learning rate are those of section IV-A4.
ENCODER_HIDDEN_WIDTH = 128
CODE_WIDTH = 32
ENCODER_BATCH_SIZE = 16
ENCODER_LEARNING_RATE = 0.01
# The rows whose values stand for a column. They are the autoencoder's inputs, so they set its size.
N_ENCODED_ROWS = 256
# The batches that it is trained on, once, before the search.
N_ENCODER_UPDATES = 300

# The rows on which the graph's edges are measured. A correlation's error is then about 0.03.
N_CORRELATED_ROWS = 1000
# The rows that make a node's signal, and so the width of the graph's state.
N_SIGNAL_ROWS = 64
# The adjacency matrix of so many columns takes 400 MB.
MAX_GRAPH_COLUMNS = 10_000

STATES = ("statistics", "autoencoder", "graph")


class StateRepresentation(Protocol):
    width: int

    def of(self, subset: Mask) -> Floats:
        """The subset's state: ``width`` numbers."""


class DescriptiveState:
    """Seven statistics of each selected column, then the same seven of each across the columns.

    Running sums and sorted lists follow the subset, so a step touches only the columns that
    changed. Columns are scaled from 0 to 1 first, so that their units do not matter.
    """

    width = N_STATISTICS**2

    def __init__(self, table: Table) -> None:
        self._by_column = np.zeros((table.n_columns, N_STATISTICS))
        for column in range(table.n_columns):
            values = table.column(column)
            known = values[~np.isnan(values)]
            if len(known) and (span := np.ptp(known)):
                self._by_column[column] = _describe((known - known.min()) / span)
        self._centre = _describe(self._by_column)

        # The subset last asked about. The rest have an entry for each statistic, over its columns.
        self._last_subset = np.zeros(table.n_columns, bool)
        self._sums = np.zeros(N_STATISTICS)
        self._sums_of_squares = np.zeros(N_STATISTICS)
        self._sorted_values: list[list[float]] = [[] for _ in range(N_STATISTICS)]

    def of(self, subset: Mask) -> Floats:
        for column in np.flatnonzero(subset != self._last_subset).tolist():
            self._flip(column)
        size = len(self._sorted_values[0])
        if size == 0:
            return -self._centre.ravel()
        means = self._sums / size
        variances = np.maximum(self._sums_of_squares / size - means**2, 0)
        statistics: list[Any] = [means, np.sqrt(variances)]
        for quantile in QUANTILES:
            statistics.append(self._quantiles(quantile, size))
        return np.asarray(statistics - self._centre).ravel()

    def _quantiles(self, quantile: float, size: int) -> list[float]:
        """This quantile of each sorted list, interpolated as by ``np.quantile``."""
        whole, fraction = divmod(quantile * (size - 1), 1)
        below = int(whole)
        above = below + 1 if fraction > 0 else below
        return [
            values[below] + fraction * (values[above] - values[below])
            for values in self._sorted_values
        ]

    def _flip(self, column: int) -> None:
        """Add the column to the running statistics, or take it out if it is in them."""
        is_added = not self._last_subset[column]
        self._last_subset[column] = is_added
        statistics = self._by_column[column]
        sign = 1 if is_added else -1
        self._sums += sign * statistics
        self._sums_of_squares += sign * statistics**2
        for values, statistic in zip(self._sorted_values, statistics.tolist(), strict=True):
            if is_added:
                insort(values, statistic)
            else:
                del values[bisect_left(values, statistic)]


def _describe(values: Floats) -> Floats:
    """The mean, the standard deviation and the `QUANTILES`, along the first axis."""
    quantiles = np.quantile(values, QUANTILES, axis=0)
    return np.array([values.mean(axis=0), values.std(axis=0), *quantiles])


class AutoencoderState:
    """The mean code of the selected columns, from an autoencoder that is trained once."""

    width = CODE_WIDTH

    def __init__(self, table: Table, rng: np.random.Generator, leak: float = LEAK) -> None:
        columns = _standardised_sample(table, N_ENCODED_ROWS, rng)
        _, _, codes, _, _ = train_autoencoder(columns, rng, leak).forward(columns)
        centred = codes.astype(float)
        centred -= centred.mean(axis=0)
        self._codes = centred / (centred.std() or 1)

    def of(self, subset: Mask) -> Floats:
        return np.asarray(self._codes[subset].sum(axis=0) / max(np.count_nonzero(subset), 1))


def train_autoencoder(columns: Floats, rng: np.random.Generator, leak: float = LEAK) -> Network:
    """Train a network to rebuild a column from its code. ``columns`` is (column, row)."""
    n_rows = columns.shape[1]
    widths = (n_rows, ENCODER_HIDDEN_WIDTH, CODE_WIDTH, ENCODER_HIDDEN_WIDTH, n_rows)
    network = Network(widths, rng, leak=leak)
    optimiser = Adam(network, ENCODER_LEARNING_RATE)
    for _ in range(N_ENCODER_UPDATES):
        batch = columns[rng.integers(len(columns), size=ENCODER_BATCH_SIZE)]
        activations = network.forward(batch)
        squared_error_gradient = 2 * (activations[-1] - batch) / batch.size
        optimiser.step(network.backward(activations, squared_error_gradient))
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
        columns = _standardised_sample(table, N_CORRELATED_ROWS, rng).astype(np.float32)
        n_rows = columns.shape[1]
        self._adjacency = columns @ (columns.T / n_rows)
        np.abs(self._adjacency, out=self._adjacency)
        np.fill_diagonal(self._adjacency, 1)
        self.signals = columns[:, :N_SIGNAL_ROWS].copy()
        self.width = self.signals.shape[1]
        self._centre = self.convolved(np.ones(table.n_columns, bool))

    def of(self, subset: Mask) -> Floats:
        return self.convolved(subset) - self._centre

    def convolved(self, subset: Mask) -> Floats:
        """The state before centring.

        The mean over nodes is taken first, so that only matrix-vector products are needed.
        """
        n_nodes = max(np.count_nonzero(subset), 1)
        degrees = self._adjacency @ subset.astype(np.float32)
        scales = subset / np.sqrt(np.maximum(degrees, 1))  # D^-1/2, and 0 outside the subset.
        node_weights = scales * (self._adjacency @ scales) / n_nodes
        return np.asarray(node_weights @ self.signals, float)


def _standardised_sample(table: Table, max_rows: int, rng: np.random.Generator) -> Floats:
    """Random rows as (column, row), with mean 0 and variance 1. A missing cell is the mean."""
    rows = rng.choice(table.n_rows, min(table.n_rows, max_rows), replace=False)
    sample = np.zeros((table.n_columns, len(rows)))
    for column in range(table.n_columns):
        values = table.column(column)[rows]
        known = values[~np.isnan(values)]
        if len(known) and (span := np.ptp(known)):
            # Dividing by the span first keeps the squares from overflowing.
            centred = np.nan_to_num((values - known.mean()) / span)
            sample[column] = centred / centred.std()
    return sample


def make_states(
    name: str, table: Table, rng: np.random.Generator, leak: float = LEAK
) -> StateRepresentation:
    """The representation of one of the `STATES`. ``leak`` is that of the autoencoder's units."""
    if name == "autoencoder":
        return AutoencoderState(table, rng, leak)
    return GraphState(table, rng) if name == "graph" else DescriptiveState(table)
