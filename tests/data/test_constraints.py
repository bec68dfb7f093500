import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from tables import frame, kept, planted

from featwalk import SubsetSelector
from featwalk.objectives import Forest


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"include": ["x1"], "exclude": [1]}, "Both include and exclude name column 'x1'"),
        ({"include": [0, 1, 2], "max_features": 2}, "include holds 3 columns, but max_features"),
        ({"include": [0], "feature_groups": [[0, 1]], "max_features": 1}, "its feature_groups"),
        ({"include": [0], "exclude": [1], "feature_groups": [[0, 1]]}, "in one group"),
        ({"exclude": list(range(7)), "min_features": 2}, "exclude leaves 1 column"),
        ({"feature_groups": [[0, 1], [1, 2]]}, "column 'x1' in two groups"),
        ({"feature_groups": ["x0", "x1"]}, r"feature_groups\[0\] must be"),
        ({"feature_groups": {"all": range(8)}, "max_features": 3}, "No subset meets"),
        ({"include": ["x0"], "costs": {"x0": 5}, "max_cost": 4}, "include costs 5"),
        ({"costs": [2] * 8, "max_cost": 3, "min_features": 2}, "max_cost=3"),
        ({"max_cost": 3}, "needs costs"),
        ({"costs": [1, 2]}, "each of the 8 columns"),
        ({"costs": {"x0": -1}}, "column 'x0' must be a number"),
        ({"costs": {"x0": np.nan}}, "column 'x0' must be a number"),
        ({"include": ["X1"]}, "Did you mean 'x1'"),
    ],
)
def test_a_clash_is_named_before_any_work(rules, message):
    class Untouchable:
        def prepare(self, data, config):
            pytest.fail("The objective was prepared.")

    X, y = planted()
    with pytest.raises(ValueError, match=message):
        SubsetSelector(Untouchable(), **rules).fit(frame(X), y)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"exclude": [0]}, [1, 3]),
        ({"include": [3]}, [1, 3]),
        ({"costs": {0: 2}}, [1, 3]),
        ({"costs": {3: 2}}, [0, 1]),
    ],
)
def test_the_constraints_choose_between_copies(rules, expected):
    X, y = planted(n_columns=3)
    assert kept(SubsetSelector(random_state=0, **rules).fit(X[:, [0, 1, 2, 0]], y)) == expected


def test_a_budget_buys_the_cheap_stand_in():
    X, y = planted(600, 6)
    X[:, 4] = X[:, 0] + np.random.default_rng(1).normal(0, 0.3, 600)
    costs = pd.Series({"x1": 1, "x0": 10, "x4": 2})
    assert kept(SubsetSelector(costs=costs, max_cost=5, random_state=0).fit(frame(X), y)) == [1, 4]


def test_costs_may_add_up_to_the_budget_exactly():
    selector = SubsetSelector(costs=[0.1, 0.2, 1], max_cost=0.3, random_state=0)
    assert kept(selector.fit(*planted(n_columns=3))) == [0, 1]


def test_the_front_holds_what_beats_everything_cheaper():
    costs = np.array([3, 2, 1, 1])
    selector = SubsetSelector(Forest(20), search="exhaustive", costs=costs, random_state=0)
    front, history = selector.fit(*planted(n_columns=4)).front_, selector.history_
    spent = history["subset"] @ costs
    best_within = {cost: history["score"][spent <= cost].max() for cost in spent}
    assert set(front["score"]) == set(best_within.values())
    assert front["score"].tolist() == [best_within[cost] for cost in front["cost"]]
    assert (front["subset"] @ costs == front["cost"]).all()


def test_an_included_column_stays_even_if_constant():
    X, y = planted(n_columns=4)
    X[:, 3] = 1
    assert kept(SubsetSelector(include=[3], random_state=0).fit(X, y)) == [0, 1, 3]


def test_partial_fit_obeys_them():
    selector = SubsetSelector("cfs", search="best-first", include=[5], exclude=[0])
    selector.partial_fit(*planted(classes=False))
    assert selector.support_[[0, 1, 5]].tolist() == [False, True, True]


@pytest.mark.parametrize("shape", [(2, 2_000_001), (100_000_001, 1)])
def test_a_table_past_the_limits_is_refused(shape):
    with pytest.raises(ValueError, match="the limit is"):
        SubsetSelector().fit(sparse.coo_array(shape), [0, 1])
