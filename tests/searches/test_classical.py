from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from tables import kept, planted

from featwalk import SubsetSelector, score_subsets
from featwalk._engine import history
from featwalk.extend._problem import Scale
from featwalk.extend._trial import Outcome
from featwalk.searches import Backward, BestFirst, Exhaustive, Forward


@dataclass
class Listed:
    scores: dict
    scale = Scale(0.0, 1.0)
    is_noisy, releases_gil = False, True

    def prepare(self, data, config):
        return self

    def score(self, trial, deadline):
        return Outcome(self.scores.get("".join(map(str, np.flatnonzero(trial.subset))), 0.0))


def chosen(search, scores):
    selector = SubsetSelector(Listed(scores), search=search, size_penalty=0)
    return "".join(map(str, kept(selector.fit(*planted(n_columns=5)))))


@pytest.mark.parametrize("search", [Forward(patience=None), Backward()], ids=repr)
def test_the_path_is_scikit_learns(search):
    X, y = load_diabetes(return_X_y=True)
    options = {"cv": 3, "scoring": "r2"}
    front = SubsetSelector(LinearRegression(), search=search, **options).fit(X, y).front_
    direction = type(search).__name__.lower()
    for size in (3, 7):
        peer = SequentialFeatureSelector(
            LinearRegression(), n_features_to_select=size, direction=direction, **options
        )
        assert front["subset"][size - 1].tolist() == peer.fit(X, y).support_.tolist()


def test_floating_takes_back_an_early_step():
    scores = {"0": 0.5, "01": 0.6, "012": 0.7, "12": 0.75, "123": 0.9}
    assert chosen(Forward(), scores) == "012"
    assert chosen(Forward(floating=True), scores) == "123"
    scores = {"1234": 0.5, "234": 0.6, "34": 0.7, "034": 0.75, "03": 0.9}
    assert chosen(Backward(), scores) == "34"
    assert chosen(Backward(floating=True), scores) == "03"


def test_patience_carries_a_search_over_a_dip():
    scores = {"0": 0.5, "01": 0.4, "012": 0.4, "0123": 0.9}
    assert [chosen(Forward(patience=each), scores) for each in (2, 3)] == ["0", "0123"]


def test_best_first_leaves_a_dead_end():
    scores = {"0": 0.5, "1": 0.4, "12": 0.9}
    assert (chosen(Forward(), scores), chosen(BestFirst(), scores)) == ("0", "12")
    assert chosen(BestFirst(patience=1), scores) == "0"


@pytest.mark.parametrize("search", ["forward", "backward", "best-first"])
def test_a_forced_start_is_improved_by_swaps(search):
    scores = {"01": 0.1, "14": 0.2, "34": 0.3}  # The forest favours 0 and 1.
    selector = SubsetSelector(Listed(scores), search=search, min_features=2, max_features=2)
    assert kept(selector.fit(*planted(n_columns=5))) == [3, 4]


def test_exhaustive_finds_the_best_of_all():
    X, y = planted(n_columns=7, n_relevant=4, classes=False)
    subsets = [list(each) for size in (2, 3) for each in combinations(range(7), size)]
    merits = score_subsets(X, y, subsets, objective="cfs")
    selector = SubsetSelector("cfs", search="exhaustive", min_features=2, max_features=3).fit(X, y)
    assert (kept(selector), selector.n_evals_) == (subsets[merits.argmax()], 21 + 35)


@pytest.mark.parametrize(
    ("n_columns", "options", "message"),
    [
        (30, {}, "1,073,741,823 subsets.*max_subsets"),
        (5, {"max_evals": 30}, "31 subsets.*max_evals"),
        (5, {"search": Exhaustive(10), "max_features": 2}, "15 subsets"),
        (20_000, {}, "about 4.0e6020 subsets"),
    ],
)
def test_exhaustive_refuses_with_the_count(n_columns, options, message):
    with pytest.raises(ValueError, match=message):
        SubsetSelector(**{"search": "exhaustive", **options}).fit(*planted(12, n_columns))


def test_expanding_a_wide_subset_twice_is_no_stall():
    X, y = planted(60, 5200, classes=False)
    selector = SubsetSelector("cfs", search="best-first", max_features=2).fit(X, y)
    assert selector.stop_reason_ == "finished"


def test_a_large_history_is_sparse_and_says_the_same(monkeypatch):
    selector, table = SubsetSelector("cfs", search="forward"), planted(n_columns=100)
    dense = selector.fit(*table).history_["subset"]
    monkeypatch.setattr(history, "MAX_DENSE_CELLS", 0)
    np.testing.assert_array_equal(selector.fit(*table).history_["subset"].toarray(), dense)


@pytest.mark.parametrize(
    ("search", "name"),
    [
        (Forward(floating="yes"), "floating"),
        (Backward(patience=0), "patience"),
        (BestFirst("up"), "direction"),
        (BestFirst(patience=None), "patience"),
        (Exhaustive(0), "max_subsets"),
    ],
)
def test_a_setting_out_of_range_is_refused_by_name(search, name):
    with pytest.raises(ValueError, match=name):
        chosen(search, {})
