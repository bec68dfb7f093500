import numpy as np
import pytest
from sklearn import datasets
from tables import planted, shared_table

from featwalk import score_subsets
from featwalk._core.dataset import make_dataset
from featwalk._core.table import read_table
from featwalk._stats.neighbours import neighbours_are_near_copies


def near_copies(X, y):
    return neighbours_are_near_copies(make_dataset(read_table(X), y))


def random_walks(seed):
    walks = np.random.default_rng(seed).normal(size=(1500, 11)).cumsum(axis=0)
    return walks[:, 1:], walks[:, 0]


@pytest.mark.parametrize("seed", range(3))
def test_random_walks_are_noticed(seed):
    X, y = random_walks(seed)
    assert near_copies(X, y)
    assert near_copies(X, y > np.median(y))


def test_the_warning_names_the_remedy_and_the_remedy_works(recwarn):
    X, y = random_walks(0)
    score = {"X": X, "y": y, "subsets": [range(10)], "scoring": "r2", "random_state": 0}
    assert score_subsets(**score, cv=3) < 0.5
    assert not recwarn
    with pytest.warns(UserWarning, match="near copies.* cv .*groups"):
        assert score_subsets(**score) > 0.9


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_ordinary_tables_pass(name):
    assert not near_copies(*getattr(datasets, f"load_{name}")(return_X_y=True))


@pytest.mark.parametrize("classes", [True, False])
def test_a_table_sorted_by_its_target_or_a_column_passes(classes):
    X, y = planted(n_columns=5, classes=classes)
    for order in (np.argsort(y, kind="stable"), np.argsort(X[:, 0])):
        assert not near_copies(X[order], y[order])


@pytest.mark.parametrize(
    ("name", "in_time_order"),
    [("critterbot", True), ("wall_following", True), ("spambase", False), ("ames_housing", False)],
)
@pytest.mark.filterwarnings("ignore:.*rare classes")
def test_public_tables(name, in_time_order):
    assert near_copies(*shared_table(name)) == in_time_order
