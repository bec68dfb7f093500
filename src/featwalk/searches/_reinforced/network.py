"""The paper's small networks, and Adam, in NumPy."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Indices

Array = NDArray[np.floating[Any]]

Q_HIDDEN = (64, 8)  # Section IV-A4.
LEAK = 0.1  # Without it all eight units can die, and every column then looks alike.
BETA_1, BETA_2, TINY = 0.9, 0.999, 1e-8


class Network:
    """Leaky ReLU layers and a linear output.

    With ``n_agents`` it is a stack of networks, stepped as one array. With ``n_columns`` the input
    also has a one-hot of a column, whose weights are a row per column, so that a step costs the
    same at any width.
    """

    def __init__(
        self,
        widths: Sequence[int],
        rng: np.random.Generator,
        *,
        n_agents: int = 0,
        n_columns: int = 0,
        leak: float = LEAK,
        dtype: type[np.floating[Any]] = np.float32,
    ) -> None:
        stack = (n_agents,) if n_agents else ()
        self.leak = leak
        self.weights: list[Array] = [
            (2 / n) ** 0.5 * rng.standard_normal((*stack, n, m), np.float32).astype(dtype)
            for n, m in pairwise(widths)
        ]
        self.weights[-1] *= 0.01  # No action is preferred before any reward is seen.
        self.biases: list[Array] = [np.full((*stack, 1, width), 0.1, dtype) for width in widths[1:]]
        self.biases[-1][:] = 0
        self.column_rows: Array = np.zeros((n_columns, widths[1]), dtype)

    @property
    def parameters(self) -> list[Array]:
        return [*self.weights, *self.biases, self.column_rows]

    def move_towards(self, other: "Network", share: float) -> None:
        for own, others in zip(self.parameters, other.parameters, strict=True):
            own += share * (others - own)

    def layers(self, inputs: Array, columns: Indices | None = None) -> list[Array]:
        """The input, each hidden layer and the output, for a batch."""
        layers = [inputs.astype(self.column_rows.dtype)]
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = layers[-1] @ weights
            values += biases
            if depth == 0 and columns is not None:
                values += self.column_rows[columns]
            is_output = depth == len(self.weights) - 1
            layers.append(values if is_output else np.maximum(values, self.leak * values))
        return layers

    def gradients(self, layers: list[Array], slope: Array) -> list[Array]:
        """Back-propagate the loss's slope at the output. The last has a row for each sample."""
        of_weights, of_biases = [], []
        slope = slope.astype(layers[-1].dtype)
        passed, leaked = np.array([1, self.leak], slope.dtype)
        for depth in reversed(range(len(self.weights))):
            of_weights.append(layers[depth].mT @ slope)
            of_biases.append(slope.sum(axis=-2, keepdims=True))
            if depth:
                slope = slope @ self.weights[depth].mT
                slope *= leaked + (passed - leaked) * (layers[depth] > 0)
        return [*of_weights[::-1], *of_biases[::-1], slope]


class Adam:
    """Kingma and Ba 2015. Only the rows of the columns in the batch move."""

    def __init__(self, network: Network, learning_rate: float) -> None:
        self._moments = [(p, np.zeros_like(p), np.zeros_like(p)) for p in network.parameters]
        self._learning_rate = learning_rate
        self._n_steps = 0

    def step(self, gradients: list[Array], columns: Indices | None = None) -> None:
        """The gradients are overwritten."""
        self._n_steps += 1
        correction = (1 - BETA_2**self._n_steps) ** 0.5 / (1 - BETA_1**self._n_steps)
        rate = self._learning_rate * correction
        for moments, gradient in zip(self._moments[:-1], gradients[:-1], strict=True):
            _descend(*moments, gradient, rate)
        if columns is not None:
            rows, place = np.unique(columns, return_inverse=True)
            by_row = (np.arange(len(rows))[:, None] == place) @ gradients[-1]
            parameter, mean, square = (each[rows] for each in self._moments[-1])
            _descend(parameter, mean, square, by_row, rate)
            for whole, part in zip(self._moments[-1], (parameter, mean, square), strict=True):
                whole[rows] = part


def _descend(parameter: Array, mean: Array, square: Array, gradient: Array, rate: float) -> None:
    """In place, since thousands of agents make these arrays large."""
    gradient += 1e-15  # A moment that decays into denormal numbers is many times as slow.
    mean -= gradient
    mean *= BETA_1
    mean += gradient
    gradient *= gradient
    square -= gradient
    square *= BETA_2
    square += gradient
    np.sqrt(square, out=gradient)
    gradient += TINY
    np.divide(mean, gradient, out=gradient)
    gradient *= rate
    parameter -= gradient
