import numpy as np
import pytest

from featwalk.searches._agents.network import Adam, Network


@pytest.mark.parametrize(
    "options", [{"n_columns": 4}, {"n_columns": 4, "leak": 0}, {"n_agents": 3}]
)
def test_gradients_match_finite_differences(options):
    rng = np.random.default_rng(0)
    network = Network((5, 64, 8, 2), rng, dtype=np.float64, **options)
    states, columns = rng.normal(size=(4, 5)), np.arange(4) if "n_columns" in options else None
    layers = network.forward(states, columns)
    slope = rng.normal(size=layers[-1].shape)
    for parameter, gradient in zip(
        network.parameters, network.backward(layers, slope), strict=True
    ):
        if parameter.size:
            nudge = 1e-7 * rng.normal(size=parameter.shape)
            before = (network.forward(states, columns)[-1] * slope).sum()
            parameter += nudge
            after = (network.forward(states, columns)[-1] * slope).sum()
            assert after - before == pytest.approx((gradient * nudge).sum(), rel=1e-4)


def test_stacked_agents_learn_apart():
    rng = np.random.default_rng(0)
    network, states = Network((5, 64, 8, 2), rng, n_agents=3), rng.normal(size=(4, 5))
    layers = network.forward(states)
    slope = np.zeros_like(layers[-1])
    slope[1] = 1
    Adam(network, 0.01).step(network.backward(layers, slope))
    moved = np.abs(network.forward(states)[-1] - layers[-1]).max(axis=(1, 2))
    assert (moved > 1e-5).tolist() == [False, True, False]


def test_adam_by_hand_and_only_on_the_rows_seen():
    network = Network((5, 64, 8, 2), np.random.default_rng(0), n_columns=3)
    optimiser = Adam(network, 0.01)
    for size in (2.0, -1.0):
        gradients = [np.full_like(each, size) for each in network.parameters[:-1]]
        optimiser.step([*gradients, np.full((2, 64), size / 2, np.float32)], np.array([2, 2]))
    mean, square = (0.9 * 0.2 - 0.1) / (1 - 0.9**2), (0.999 * 0.004 + 0.001) / (1 - 0.999**2)
    expected = -0.01 - 0.01 * mean / square**0.5
    np.testing.assert_allclose(network.embeddings[:, 0], [0, 0, expected], rtol=1e-3)
    np.testing.assert_allclose(network.biases[-1], expected, rtol=1e-3)
