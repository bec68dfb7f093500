"""The paper's small neural networks, and the Adam optimiser, in NumPy."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk.extend.typing import Indices

Array = NDArray[np.floating[Any]]

# The Q network's hidden layers, as in section IV-A4.
Q_HIDDEN_WIDTHS = (64, 8)
# Updates between copies of a Q network to its target network, which gives Q-learning's targets.
TARGET_SYNC_UPDATES = 100
# A leaky ReLU's slope below zero. At 0 all eight units can die, and every column then looks alike.
LEAK = 0.1
# The output's weights start this much smaller, so that no action is preferred before any reward.
OUTPUT_WEIGHT_SCALE = 0.01
# Hidden biases start above zero, so that the units start active.
INITIAL_HIDDEN_BIAS = 0.1

# Adam's constants, at the values of Kingma and Ba 2015.
BETA_1 = 0.9
BETA_2 = 0.999
ADAM_EPSILON = 1e-8
# Added to each gradient. A moment that decays into denormal numbers is many times as slow.
DENORMAL_GUARD = 1e-15


class Network:
    """A multilayer perceptron with leaky ReLU layers and a linear output.

    Parameters
    ----------
    widths : sequence of int
        Of the input, each hidden layer and the output.
    rng : Generator
        Draws the first weights.
    n_agents : int, default=0
        If not 0, this is a stack of so many independent networks, which get the same inputs.
        Every parameter and output then has the agent as its first axis.
    n_columns : int, default=0
        If not 0, the input also has a one-hot of a table's column. Its weights are looked up as an
        embedding, so that a step takes the same time however wide the table is.
    leak : float, default=LEAK
        0 gives plain ReLU.
    dtype : type, default=np.float32
        Of the parameters and the activations.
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
        self.weights: list[Array] = []
        self.biases: list[Array] = []
        for n_in, n_out in pairwise(widths):
            draws = rng.standard_normal((*stack, n_in, n_out), np.float32).astype(dtype)
            self.weights.append((2 / n_in) ** 0.5 * draws)  # He initialisation.
            self.biases.append(np.full((*stack, 1, n_out), INITIAL_HIDDEN_BIAS, dtype))
        self.weights[-1] *= OUTPUT_WEIGHT_SCALE
        self.biases[-1][:] = 0
        self.embeddings: Array = np.zeros((n_columns, widths[1]), dtype)

    @property
    def parameters(self) -> list[Array]:
        """Every array that is learnt, with the embeddings last."""
        return [*self.weights, *self.biases, self.embeddings]

    def move_towards(self, other: "Network", share: float) -> None:
        """Move each parameter this share of the way to the other network's. 1 copies it."""
        for own, others in zip(self.parameters, other.parameters, strict=True):
            own += share * (others - own)

    def forward(self, inputs: Array, columns: Indices | None = None) -> list[Array]:
        """The activations for a batch: the input, each hidden layer, and last the output."""
        activations = [inputs.astype(self.embeddings.dtype)]
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = activations[-1] @ weights
            values += biases
            if depth == 0 and columns is not None:
                values += self.embeddings[columns]
            is_output = depth == len(self.weights) - 1
            activations.append(values if is_output else np.maximum(values, self.leak * values))
        return activations

    def backward(self, activations: list[Array], output_gradient: Array) -> list[Array]:
        """Back-propagate the loss's gradient at the output, to one for each of `parameters`.

        That of the embeddings has a row for each sample of the batch, not for each column.
        """
        weight_gradients = []
        bias_gradients = []
        gradient = output_gradient.astype(activations[-1].dtype)
        leak = gradient.dtype.type(self.leak)
        for depth in reversed(range(len(self.weights))):
            weight_gradients.append(activations[depth].mT @ gradient)
            bias_gradients.append(gradient.sum(axis=-2, keepdims=True))
            if depth > 0:
                gradient = gradient @ self.weights[depth].mT
                # The leaky ReLU's derivative: 1 where the unit is active, and the leak elsewhere.
                gradient *= leak + (1 - leak) * (activations[depth] > 0)
        return [*reversed(weight_gradients), *reversed(bias_gradients), gradient]


class _AdamState(NamedTuple):
    """A parameter, and the moving averages of its gradient and of that gradient's square."""

    parameter: Array
    first_moment: Array
    second_moment: Array


class Adam:
    """The optimiser of Kingma and Ba 2015. Only the embeddings of a batch's columns move."""

    def __init__(self, network: Network, learning_rate: float) -> None:
        states = [
            _AdamState(parameter, np.zeros_like(parameter), np.zeros_like(parameter))
            for parameter in network.parameters
        ]
        self._layer_states = states[:-1]
        self._embedding_state = states[-1]
        self._learning_rate = learning_rate
        self._n_steps = 0

    def step(self, gradients: list[Array], columns: Indices | None = None) -> None:
        """Update the network from the result of `Network.backward`, which is overwritten."""
        self._n_steps += 1
        bias_correction = (1 - BETA_2**self._n_steps) ** 0.5 / (1 - BETA_1**self._n_steps)
        rate = self._learning_rate * bias_correction
        for state, gradient in zip(self._layer_states, gradients[:-1], strict=True):
            _update(state, gradient, rate)
        if columns is not None:
            self._update_embeddings(gradients[-1], columns, rate)

    def _update_embeddings(self, sample_gradients: Array, columns: Indices, rate: float) -> None:
        seen, place_of_sample = np.unique(columns, return_inverse=True)
        # A column can be in the batch several times, so its samples' gradients are summed.
        belongs = np.arange(len(seen))[:, None] == place_of_sample
        seen_state = _AdamState._make(whole[seen] for whole in self._embedding_state)
        _update(seen_state, belongs @ sample_gradients, rate)
        for whole, part in zip(self._embedding_state, seen_state, strict=True):
            whole[seen] = part


def _update(state: _AdamState, gradient: Array, rate: float) -> None:
    """One Adam update. It works in place, since thousands of agents make these arrays large."""
    parameter, first_moment, second_moment = state
    gradient += DENORMAL_GUARD

    # m = BETA_1 * m + (1 - BETA_1) * g
    first_moment -= gradient
    first_moment *= BETA_1
    first_moment += gradient

    # v = BETA_2 * v + (1 - BETA_2) * g**2
    squared = np.multiply(gradient, gradient, out=gradient)
    second_moment -= squared
    second_moment *= BETA_2
    second_moment += squared

    # parameter -= rate * m / (sqrt(v) + ADAM_EPSILON)
    change = np.sqrt(second_moment, out=gradient)
    change += ADAM_EPSILON
    np.divide(first_moment, change, out=change)
    change *= rate
    parameter -= change
