import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import TimeSeriesSplit
from tables import kept, mixed, planted

from featwalk import SubsetSelector, score_subsets
from featwalk.objectives import Forest


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("classes", [True, False])
def test_a_sample_finds_the_same_columns(cv, classes):
    selector = SubsetSelector(Forest(30, max_rows=500), cv=cv, random_state=0)
    assert kept(selector.fit(*mixed(6000, classes=classes))) == [1, 2, 3]


@pytest.mark.parametrize("scoring", ["neg_brier_score", "accuracy"])
def test_a_rare_class_is_drawn_more_and_weighted_back(scoring):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(100_000) < 0.002, rng.random(100_000) < 0.5])
    objective = Forest(max_rows=1000)
    useful, useless = score_subsets(
        X, X[:, 0], [[0], [1]], objective=objective, scoring=scoring, random_state=0
    )
    perfect = 1 if scoring == "accuracy" else 0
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


def rare_rows():
    """A thousandth of the rows are positive: those, and only those, that the first column marks."""
    rng = np.random.default_rng(0)
    return np.column_stack([rng.random(40_000) < 0.001, rng.random(40_000) < 0.5])


def errors(model, X, y):
    return -np.mean(model.predict(X) != y)


@pytest.mark.parametrize(
    "folds",
    [{}, {"groups": np.arange(40_000) // 50, "cv": 2}, {"cv": TimeSeriesSplit(2)}],
    ids=["out of bag", "groups", "time"],
)
@pytest.mark.parametrize(
    "scoring",
    ["amounts", make_scorer(accuracy_score), errors],
    ids=["amounts", "weighted", "function"],
)
def test_rare_rows_are_drawn_for_any_scorer_and_for_a_mostly_zero_target(scoring, folds):
    X = rare_rows()
    y, scoring = (1.0 * X[:, 0], None) if scoring == "amounts" else (X[:, 0], scoring)
    useful, useless = score_subsets(
        X,
        y,
        [[0], [1]],
        objective=Forest(20, max_rows=400),
        scoring=scoring,
        task="classification" if scoring else "regression",
        random_state=0,
        **folds,
    )
    assert useful == pytest.approx(round(useful), abs=2e-5)
    assert useful - useless == pytest.approx(y.mean(), rel=0.3)
