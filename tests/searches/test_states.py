"""What the agents see of a subset, and what they are told it is worth."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score
from tables import mixed

from featwalk._data.dataset import make_dataset
from featwalk._data.table import read_table
from featwalk.searches._agents import states
from featwalk.searches._agents.information import Information

X = np.random.default_rng(0).exponential(size=(50, 6))
masks = st.lists(st.booleans(), min_size=6, max_size=6).map(np.array)


def seven(values):
    return np.array(
        [values.mean(0), values.std(0), *np.percentile(values, [0, 25, 50, 75, 100], 0)]
    )


@given(st.lists(masks, min_size=1, max_size=8))
def test_the_running_statistics_equal_those_computed_afresh(subsets):
    state = states.DescriptiveState(read_table(X))
    by_column = seven((X - X.min(0)) / np.ptp(X, axis=0)).T
    for subset in subsets:
        expected = (seven(by_column[subset]) if subset.any() else 0) - seven(by_column)
        np.testing.assert_allclose(state.of(subset), expected.ravel(), atol=1e-7)


def test_the_graph_convolution_by_hand():
    state = states.GraphState(read_table(X), np.random.default_rng(0))
    subset = np.array([1, 0, 1, 1, 0, 1], bool)
    adjacency = np.abs(np.corrcoef(X[:, subset].T))
    scale = np.diag(adjacency.sum(axis=1) ** -0.5)
    expected = (scale @ adjacency @ scale @ state.signals[subset]).mean(axis=0)
    np.testing.assert_allclose(state.convolved(subset), expected, atol=1e-5)


def test_the_autoencoder_learns_to_rebuild_columns():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 100)) / 3**0.5
    layers = states.train_autoencoder(columns, rng).forward(columns)
    assert [layer.shape[1] for layer in layers] == [100, 128, 32, 128, 100]
    assert np.mean((layers[-1] - columns) ** 2) < 0.1 * columns.var()


@pytest.mark.parametrize("name", states.STATES)
def test_a_state_tells_subsets_apart_and_ignores_units(name):
    table = mixed()[0].assign(empty=np.nan)
    subsets = np.tril(np.ones((6, 6), bool), -1)
    seen = []
    for version in (table, table.assign(noise=table.noise * 1024)):
        state = states.make_states(name, read_table(version), np.random.default_rng(0))
        seen.append([state.of(subset) for subset in subsets])
    assert np.isfinite(seen).all()
    assert np.unique(seen[0], axis=0).shape == (6, state.width)
    np.testing.assert_allclose(*seen, atol=1e-6)


@given(st.lists(masks, min_size=1, max_size=5))
def test_relevance_and_redundancy_are_means_of_scikit_learns_normalised_information(subsets):
    levels, y = np.minimum(X, 3).astype(int), np.arange(50) % 3
    information = Information(make_dataset(read_table(levels), y))
    for subset in subsets:
        columns = list(levels[:, subset].T)
        relevances = [normalized_mutual_info_score(each, y) for each in columns]
        shared = [normalized_mutual_info_score(*pair) for pair in combinations(columns, 2)]
        expected = 2 * np.mean(relevances or 0) - 3 * np.mean(shared or 0)
        assert information.utility(subset, 2, 3) == pytest.approx(expected, abs=1e-12)
