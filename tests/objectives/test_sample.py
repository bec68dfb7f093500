import numpy as np
import pytest
from scipy import sparse
from tables import kept, mixed, planted

from featwalk import SubsetSelector, score_subsets
from featwalk.objectives import Forest


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("classes", [True, False])
def test_a_sample_finds_the_same_columns(cv, classes):
    selector = SubsetSelector(Forest(30, max_rows=500), cv=cv, random_state=0)
    assert kept(selector.fit(*mixed(6000, classes=classes))) == [1, 2, 3]


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_a_rare_class_is_drawn_more_and_weighted_back(scoring):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(100_000) < 0.002, rng.random(100_000) < 0.5])
    objective = Forest(max_rows=1000)
    useful, useless = score_subsets(
        X, X[:, 0], [[0], [1]], objective=objective, scoring=scoring, random_state=0
    )
    perfect = 1 if scoring else 0
    assert useful == pytest.approx(perfect, abs=1e-6)
    assert perfect - useless == pytest.approx(X[:, 0].mean(), rel=0.25)


def test_a_sparse_sample_scores_as_its_dense_twin():
    X, y = planted(3000)
    X[np.abs(X) < 1] = 0
    options = {"objective": Forest(10, max_rows=300), "random_state": 0}
    subsets = [[0, 1], [1, 4, 7], [], range(8)]
    dense = score_subsets(X, y, subsets, **options)
    assert (score_subsets(sparse.csr_array(X), y, subsets, **options) == dense).all()


def test_a_very_tall_table_with_a_clear_answer_needs_no_agent():
    X, y = planted(40_000, 30, 5)
    selector = SubsetSelector(Forest(30, max_rows=3000), random_state=0).fit(X, y)
    assert kept(selector) == [0, 1, 2, 3, 4]
    assert not len(selector.episodes_["episode"])
    history = selector.history_
    assert history["effort"][(history["subset"] == selector.support_).all(axis=1)].max() == 1
