from types import SimpleNamespace

import numpy as np
import pytest
from tables import kept, planted

from featwalk import SubsetSelector
from featwalk._core.dataset import make_dataset
from featwalk._core.table import read_table
from featwalk.objectives import Forest
from featwalk.searches import ESMCRFS
from featwalk.searches._network import Adam, Network
from featwalk.searches._off_policy import (
    behaviour_policy,
    history_order,
    returns,
    survival,
    target_policy,
)
from featwalk.searches._states import describe
from featwalk.searches._walker import Walker


@pytest.mark.parametrize("seed", range(4))
def test_the_greedy_policy_recovers_the_relevant_columns(seed):
    X, y = planted(500, 20, 4, classes=bool(seed % 2), seed=seed)
    selector = SubsetSelector(Forest(50), search=ESMCRFS(answer="policy"), random_state=seed)
    columns = kept(selector.fit(X, y))
    assert columns[:4] == [0, 1, 2, 3]
    assert len(columns) <= 6


def test_without_learning_the_policy_does_not(monkeypatch):
    monkeypatch.setattr(Walker, "learn", lambda *arguments: None)
    selector = SubsetSelector(Forest(8), search=ESMCRFS(300, answer="policy"), random_state=0)
    columns = kept(selector.fit(*planted(500, 20, 4)))
    assert columns[:4] != [0, 1, 2, 3] or len(columns) > 6


def test_policies_by_hand():
    assert target_policy(np.log(3), 1) == pytest.approx(0.75)
    assert target_policy(-np.log(3), 0.5) == pytest.approx(0.1)
    assert (behaviour_policy(0.2, 0.1), behaviour_policy(-0.2, 0.1)) == (0.9, 0.1)


def test_the_papers_ordering_example():
    assert history_order(np.array([5, 2, 4]), np.random.default_rng(0)) == [1, 2, 0]


@pytest.mark.parametrize(
    ("weight", "threshold", "expected"),
    [(0.2, 0.5, (0.4, 0.5)), (2, 0.5, (1, 2)), (0.2, 0, (1, 0.2))],
)
def test_stopping_keeps_the_expected_weight(weight, threshold, expected):
    chance, raised = survival(weight, threshold)
    assert (chance, raised) == expected
    assert chance * raised == pytest.approx(weight)


def test_returns_by_hand():
    # On policy and with Q = V, they are plain discounted sums.
    assert returns([1, 2], [0, 0], [0, 0], [1, 1], 8, 0.5).tolist() == [4, 6]
    # The second step is half trusted: 1 + 0.5 * (3 + 0.5 * (6 - 4)).
    assert returns([1, 2], [0, 4], [0, 3], [1, 0.5], 8, 0.5).tolist() == [3, 6]


def test_stopped_walks_are_shorter_and_resume_with_the_undecided():
    X, y = planted(50, 60)
    problem = SimpleNamespace(
        data=make_dataset(read_table(X), y), candidates=np.ones(60, bool), allows=lambda size: True
    )
    walker = Walker(problem, np.random.default_rng(0))
    assert len(walker.walk(problem.candidates, 999, 0.1, 0)[0]) == 60
    walks = [walker.walk(problem.candidates, 999, 0.1, 1)[0] for _ in range(40)]
    assert np.mean([len(steps) for steps in walks]) < 30
    assert len(set([step.column for steps in walks for step in steps][:60])) == 60
    assert all(step.weight >= 1 for steps in walks for step in steps)


def test_the_seven_statistics_are_numpys():
    values = np.random.default_rng(0).normal(size=(6, 3))
    expected = [values.mean(0), values.std(0), *np.percentile(values, [0, 25, 50, 75, 100], axis=0)]
    np.testing.assert_allclose(describe(values), expected)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    network = Network(5, 4, 2, rng)
    states, columns, slope = rng.normal(size=(4, 5)), np.arange(4), rng.normal(size=(4, 2))
    gradients = network.gradients(network.layers(states, columns), slope)
    for parameter, gradient in zip(network.parameters, gradients, strict=True):
        nudge = 1e-7 * rng.normal(size=parameter.shape)
        before = (network.layers(states, columns)[-1] * slope).sum()
        parameter += nudge
        after = (network.layers(states, columns)[-1] * slope).sum()
        assert after - before == pytest.approx((gradient * nudge).sum(), rel=1e-4)


def test_adams_first_step_is_the_learning_rate_on_the_rows_seen():
    network = Network(5, 3, 2, np.random.default_rng(0))
    gradients = [np.full_like(each, 7.0) for each in network.parameters[:-1]]
    Adam(network, 0.01).step([*gradients, np.ones((2, 64))], np.array([2, 2]))
    np.testing.assert_allclose(network.column_rows[:, 0], [0, 0, -0.01], rtol=1e-5)
    np.testing.assert_allclose(network.biases[-1], -0.01, rtol=1e-5)
