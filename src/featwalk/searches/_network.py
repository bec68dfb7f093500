"""The paper's small Q network, and Adam, in NumPy."""

from itertools import pairwise
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats, Indices

HIDDEN = (64, 8)
LEAK = 0.1  # Without it all eight units can die, and every column then looks alike.
BETA_1, BETA_2, TINY = 0.9, 0.999, 1e-8


def _leaky_relu(values: Floats) -> Floats:
    return np.maximum(values, LEAK * values)


class Network:
    """Two leaky ReLU layers on a state and a one-hot of the column being decided.

    The one-hot's weights are kept as one row per column, so a step costs the same at any width.
    """

    def __init__(self, n_inputs: int, n_columns: int, n_outputs: int, rng: np.random.Generator):
        widths = (n_inputs, *HIDDEN, n_outputs)
        self.weights = [rng.normal(0, (2 / n) ** 0.5, (n, m)) for n, m in pairwise(widths)]
        self.weights[-1] *= 0.01  # No action is preferred before any reward is seen.
        self.biases = [np.full(width, 0.1) for width in HIDDEN] + [np.zeros(n_outputs)]
        self.column_rows = np.zeros((n_columns, HIDDEN[0]))

    @property
    def parameters(self) -> list[Floats]:
        return [*self.weights, *self.biases, self.column_rows]

    def move_towards(self, other: "Network", share: float) -> None:
        for own, others in zip(self.parameters, other.parameters, strict=True):
            own += share * (others - own)

    def layers(self, states: Floats, columns: Indices) -> list[Floats]:
        """The input, each hidden layer and the output, for a batch."""
        first = states @ self.weights[0] + self.biases[0] + self.column_rows[columns]
        layers = [states, _leaky_relu(first)]
        layers.append(_leaky_relu(layers[-1] @ self.weights[1] + self.biases[1]))
        return [*layers, layers[-1] @ self.weights[2] + self.biases[2]]

    def gradients(self, layers: list[Floats], slope: Floats) -> list[Floats]:
        """Back-propagate the loss's slope at the output. The last has a row for each sample."""
        of_weights, of_biases = [], []
        for depth in (2, 1, 0):
            of_weights.append(layers[depth].T @ slope)
            of_biases.append(slope.sum(axis=0))
            if depth:
                slope = (slope @ self.weights[depth].T) * np.where(layers[depth] > 0, 1, LEAK)
        return [*of_weights[::-1], *of_biases[::-1], slope]


class Adam:
    """Kingma and Ba 2015. Only the rows of the columns in the batch move."""

    def __init__(self, network: Network, learning_rate: float) -> None:
        self._parameters = network.parameters
        self._means = [np.zeros_like(each) for each in self._parameters]
        self._squares = [np.zeros_like(each) for each in self._parameters]
        self._learning_rate = learning_rate
        self._n_steps = 0

    def step(self, gradients: list[Floats], columns: Indices) -> None:
        self._n_steps += 1
        correction = (1 - BETA_2**self._n_steps) ** 0.5 / (1 - BETA_1**self._n_steps)
        rows, place = np.unique(columns, return_inverse=True)
        by_row = np.zeros((len(rows), HIDDEN[0]))
        np.add.at(by_row, place, gradients[-1])
        updates: list[tuple[Any, Floats]] = [(slice(None), each) for each in gradients[:-1]]
        updates.append((rows, by_row))
        for parameter, mean, square, (where, gradient) in zip(
            self._parameters, self._means, self._squares, updates, strict=True
        ):
            mean[where] += (1 - BETA_1) * (gradient - mean[where])
            square[where] += (1 - BETA_2) * (gradient**2 - square[where])
            direction = mean[where] / (np.sqrt(square[where]) + TINY)
            parameter[where] -= self._learning_rate * correction * direction
