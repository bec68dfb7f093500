"""What every selector promises, with every objective and every kind of target that it takes."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from tables import kept

from featwalk import RankSelector, RelevanceSelector, SubsetSelector
from featwalk.objectives import Boosting, Forest

N_ROWS = 300
TRUE = [0, 1]

pytestmark = pytest.mark.filterwarnings("ignore:.*leak")  # The planted signals are that strong.

# Each makes a target of two signals, and needs both.
TARGETS = {
    "classes": lambda a, b: np.where(a + b > 0, "yes", "no"),
    "numbers": lambda a, b: a + b,
    "several labels": lambda a, b: np.column_stack([a > 0, b > 0]).astype(int),
    "several numbers": lambda a, b: np.column_stack([a * 1e6, b / 1e6]),
    "survival": lambda a, b: np.rec.fromarrays(
        [np.arange(len(a)) % 7 > 0, np.exp(a + b)], names="event,time"
    ),
}
SELECTORS = {
    "forest": (SubsetSelector(Forest(40)), TARGETS),
    "boosting": (SubsetSelector(Boosting(20)), TARGETS),
    "linear": (SubsetSelector("linear"), TARGETS),
    "own classifier": (SubsetSelector(LogisticRegression(), cv=3), ["classes"]),
    "own regressor": (SubsetSelector(Ridge(solver="lsqr"), cv=3), ["numbers", "several numbers"]),
    "cfs": (SubsetSelector("cfs", search="best-first"), ["classes", "numbers"]),
    "consistency": (SubsetSelector("consistency", search="best-first"), ["classes"]),
    "rank": (RankSelector(k=2), TARGETS),
    "relevance": (RelevanceSelector(fdr=0.01), TARGETS),
}
CASES = [(name, target) for name, (_, targets) in SELECTORS.items() for target in targets]


def cases_with(parameter="random_state"):
    having = [case for case in CASES if parameter in SELECTORS[case[0]][0].get_params()]
    return pytest.mark.parametrize(("name", "target"), having)


def selector(name, **settings):
    return clone(SELECTORS[name][0]).set_params(random_state=0, **settings)


def table(target, signals=None):
    """A third of the cells are zero. The target follows the true columns, or the signals."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 5)) * (rng.random((N_ROWS, 5)) > 1 / 3)
    exact = X[:, TRUE] if signals is None else signals(X)
    return X, TARGETS[target](*(exact + 0.1 * rng.normal(size=exact.shape)).T)


@cache
def fitted(name, target):
    return selector(name).fit(*table(target))


def assert_same_answer(actual, expected):
    assert kept(actual) == kept(expected)
    figure = next(each for each in ("score_", "p_values_", "scores_") if hasattr(expected, each))
    np.testing.assert_allclose(getattr(actual, figure), getattr(expected, figure), rtol=1e-4)


@cases_with()
def test_it_keeps_the_planted_columns_and_its_pickle_does_too(name, target):
    X, _ = table(target)
    copy = pickle.loads(pickle.dumps(fitted(name, target)))
    np.testing.assert_array_equal(copy.transform(X), X[:, TRUE])


@cases_with()
def test_sparse_input_and_more_jobs_change_nothing(name, target):
    X, y = table(target)
    n_jobs = 1 if name.startswith("own") else 2  # Processes are slow to start, and have own tests.
    other = selector(name, n_jobs=n_jobs).fit(sparse.csr_array(X), y)
    assert_same_answer(other, fitted(name, target))


@cases_with()
def test_weights_decide_which_rows_count(name, target):
    """Two rows in three follow the true columns, but the others carry the weight."""
    is_heavy = np.arange(N_ROWS) % 3 == 0
    X, y = table(target, lambda X: np.where(is_heavy[:, None], X[:, [3, 4]], X[:, TRUE]))
    limit = {"max_features": 2} if isinstance(selector(name), SubsetSelector) else {}
    weighted = selector(name, **limit).fit(X, y, sample_weight=np.where(is_heavy, 1, 1e-3))
    best = np.argsort(weighted.p_values_)[:2] if name == "relevance" else kept(weighted)
    assert sorted(best) == [3, 4]


@cases_with("checkpoint")
def test_a_checkpoint_gives_the_same_answer_again(name, target, tmp_path):
    selector(name, checkpoint=tmp_path).fit(*table(target))
    stored = {path: path.read_bytes() for path in tmp_path.iterdir()}
    resumed = selector(name, checkpoint=tmp_path).fit(*table(target))
    assert_same_answer(resumed, fitted(name, target))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == stored


@pytest.mark.parametrize("target", TARGETS)
def test_a_checkpoint_is_not_reused_for_another_target(target, tmp_path):
    checkpointed = selector("linear", checkpoint=tmp_path, max_features=2)
    checkpointed.fit(*table(target))
    assert kept(checkpointed.fit(*table(target, lambda X: X[:, [3, 4]]))) == [3, 4]
