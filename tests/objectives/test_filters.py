import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import kept, mixed, planted, with_identifier

from featwalk import SubsetSelector, score_subsets
from featwalk._stats.discrete import Discrete
from featwalk.objectives import CFS

masks = st.lists(st.booleans(), min_size=5, max_size=5).map(np.array)


def test_numeric_cfs_is_the_slides_formula_in_any_units():
    X, y = planted(n_columns=4, classes=False)
    X[:, 2] += X[:, 0]
    r = np.abs(np.corrcoef(X[:, :3].T, y))
    expected = 3 * r[3, :3].mean() / np.sqrt(3 + 6 * np.mean([r[0, 1], r[0, 2], r[1, 2]]))
    for units in (1, [1e-200, 1e200, -3, 1]):
        merits = score_subsets(X * units, y, [[0, 1, 2], []], objective="cfs")
        assert merits == pytest.approx([expected, 0], abs=1e-6)


def test_consistency_by_hand():
    X = np.array([["a", "x"], ["a", "x"], ["a", "y"], ["b", "y"], ["b", None], [None, None]] * 5)
    y = [0, 1, 1, 0, 1, 1] * 5
    scores = score_subsets(X, y, [[], [0], [1], [0, 1]], objective="consistency")
    assert scores == pytest.approx([4 / 6, 4 / 6, 4 / 6, 5 / 6])
    weighted = score_subsets(
        X, y, [[0, 1]], objective="consistency", sample_weight=[3, 2, 1, 1, 1, 2] * 5
    )
    assert weighted == pytest.approx([8 / 10])


@pytest.mark.parametrize(
    ("objective", "classes"), [("cfs", True), ("cfs", False), ("consistency", True)]
)
@given(st.lists(masks, min_size=1, max_size=6))
def test_a_score_does_not_depend_on_its_batch(objective, classes, subsets):
    X, y = mixed(100, classes=classes)
    alone = [score_subsets(X, y, [each], objective=objective)[0] for each in subsets]
    assert score_subsets(X, y, subsets, objective=objective).tolist() == alone


@pytest.mark.parametrize("classes", [True, False])
def test_cfs_takes_categories_and_gaps(classes):
    selector = SubsetSelector(CFS(locally_predictive=False), search="best-first")
    assert kept(selector.fit(*mixed(classes=classes))) == [1, 2, 3]


@pytest.mark.parametrize("n_repeated", [0, 1])
def test_numeric_cfs_leaves_an_identifier(n_repeated):
    selector = SubsetSelector("cfs", search="best-first")
    assert kept(selector.fit(*with_identifier(n_repeated, classes=False))) == [1, 2]


def test_cfs_measures_only_the_columns_that_it_holds(monkeypatch):
    asked, measure = [], Discrete.with_column
    monkeypatch.setattr(
        Discrete, "with_column", lambda self, index: asked.append(index) or measure(self, index)
    )
    SubsetSelector("cfs", search="best-first").fit(*planted(n_columns=500))
    assert 0 < len(asked) == len(set(asked)) < 30


def test_the_locally_predictive_step_keeps_to_max_features():
    X, y = planted(2000, 4, classes=False)
    y = 5 * X[:, 0] + X[:, 1] + 0.5 * X[:, 2]
    assert kept(SubsetSelector(CFS(False), search="forward").fit(X, y)) == [0]
    assert kept(SubsetSelector("cfs", search="forward").fit(X, y))[:3] == [0, 1, 2]
    assert kept(SubsetSelector("cfs", search="forward", max_features=2).fit(X, y)) == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "consistency"}, "needs classes.*Use 'cfs'"),
        ({"objective": "cfs", "scoring": "r2"}, "scoring='r2' has no meaning"),
        ({"objective": CFS(missing="drop")}, "missing"),
        ({"objective": CFS(half_life=0)}, "half_life"),
        ({"objective": CFS("no")}, "locally_predictive"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        SubsetSelector(**options).fit(*planted(classes=False))
