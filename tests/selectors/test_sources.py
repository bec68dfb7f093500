"""Sources, which are paid for once."""

import numpy as np
import pandas as pd
import pytest

from featwalk import InputError, SubsetSelector

PANEL = [f"panel{index}" for index in range(8)]
SOURCES = {"panel": PANEL, "scan": [f"scan{index}" for index in range(6)]}


def patients(n_rows=600):
    """Six of the panel's columns each explain less than age, and together far more.

    Only one of the scan's columns helps, and only a little.
    """
    rng = np.random.default_rng(0)
    names = ["age", "weight", "height", *PANEL, *SOURCES["scan"]]
    X = pd.DataFrame(rng.normal(size=(n_rows, len(names))), columns=names)
    y = 1.4 * X["age"] + 1.2 * X["weight"] + X[PANEL[:6]].sum(axis=1) + 0.5 * X["scan0"]
    return X, y + rng.normal(size=n_rows)


def fit(**settings):
    return SubsetSelector("linear", sources=SOURCES, random_state=0, **settings).fit(*patients())


@pytest.mark.parametrize("search", ["guided", "forward", "backward"])
def test_a_budget_buys_the_source_whose_columns_earn_it_together(search):
    costs = {"panel": 10, "scan": 4, "age": 3, "weight": 3, "height": 3}
    fitted = fit(search=search, costs=costs, max_cost=10)
    assert set(PANEL[:6]) <= set(fitted.get_feature_names_out()) <= set(PANEL)
    assert (fitted.limits_["cost"], fitted.limits_["sources"]) == (10, ["panel"])
    assert len(fitted.get_feature_names_out()) <= 7


@pytest.mark.parametrize("search", ["guided", "forward"])
def test_the_size_penalty_buys_one_source_and_not_the_other(search):
    fitted = fit(search=search, costs={"panel": 20, "scan": 20}, size_penalty=0.1)
    assert fitted.limits_["sources"] == ["panel"]
    assert {"age", "weight", *PANEL[:6]} <= set(fitted.get_feature_names_out())


def test_the_front_has_true_prices():
    X, _ = patients()
    front = fit(costs={"panel": 7, "panel0": 0.5, "age": 2}).front_
    for subset, cost in zip(front["subset"], front["cost"], strict=True):
        kept = set(X.columns[subset])
        fees = 7 * bool(kept & set(PANEL)) + bool(kept & set(SOURCES["scan"]))
        own = 2 * ("age" in kept) + len(kept & {"weight", "height"}) + 0.5 * ("panel0" in kept)
        assert cost == fees + own
    assert len(front["cost"]) > 2
    assert (np.diff(front["cost"]) > 0).all()


def test_an_included_column_pays_for_its_whole_source():
    fitted = fit(costs={"panel": 10}, include=["panel7"], max_cost=10)
    assert {*PANEL[:6], "panel7"} <= set(fitted.get_feature_names_out()) <= set(PANEL)


def test_min_features_is_reached_through_one_fee():
    fitted = fit(costs={"panel": 3, "scan": 2.5}, max_cost=3, min_features=7)
    assert fitted.limits_["sources"] == ["panel"]


def test_a_copy_in_a_paid_source_is_preferred_to_a_dear_original():
    X, y = patients()
    X["panel7"] = X["age"]
    wanted = SubsetSelector("linear", sources=SOURCES, costs={"age": 5}, max_cost=1, random_state=0)
    assert "panel7" in wanted.fit(X, y).get_feature_names_out()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sources": [PANEL]}, "sources must be a dict"),
        ({"sources": {"a": ["age"], "b": ["age"]}}, "puts column 'age' in both 'a' and 'b'"),
        ({"sources": {"age": PANEL}}, "the name 'age', and so has a column"),
        ({"sources": {"lab": ["aeg"]}}, r"sources\['lab'\] names 'aeg'"),
        ({"costs": {"pannel": 3}}, "'pannel', which is not a column.* The sources are 'panel'"),
        ({"costs": {"panel": -1}}, "In costs, source 'panel' must be a number"),
        ({"costs": [1] * 17}, "With sources, costs must be a dict"),
        ({"include": PANEL[:2], "costs": {"panel": 5}, "max_cost": 4}, "include costs 5, but max"),
        ({"min_features": 9, "max_cost": 1}, "min_features=9 and max_cost=1 with these sources"),
    ],
)
def test_contradictions_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        SubsetSelector("linear", **{"sources": SOURCES, **settings}).fit(*patients(50))
