"""What every search owes, with every kind of objective."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from tables import kept, planted

from featwalk import SubsetSelector
from featwalk._utils.checks import InputError
from featwalk.extend import check_objective, check_search
from featwalk.objectives import Boosting, Forest
from featwalk.objectives._resolve import BY_NAME as OBJECTIVE_NAMES
from featwalk.objectives._resolve import resolve_objective
from featwalk.searches import (
    ESMCRFS,
    MARFS,
    MCRFS,
    Backward,
    BestFirst,
    Exhaustive,
    Forward,
    Genetic,
    Guided,
    Random,
)
from featwalk.selectors._search_run import BY_NAME as SEARCH_NAMES

SEARCHES = [
    Guided(max_rounds=1),
    ESMCRFS(400),
    MCRFS(400),
    MARFS(120),
    Genetic(6, population=15),
    Forward(),
    Forward(floating=True),
    Backward(),
    Backward(floating=True),
    BestFirst(),
    BestFirst("backward"),
    BestFirst("both"),
    Exhaustive(),
    Random(n_draws=80),
]
OBJECTIVES = [Forest(20), Boosting(10), "linear", GaussianNB(), "cfs", "consistency"]
every_search = pytest.mark.parametrize("search", SEARCHES, ids=repr)
every_objective = pytest.mark.parametrize("objective", OBJECTIVES, ids=repr)
every_search_with_a_budget = pytest.mark.parametrize(
    "search", [each for each in SEARCHES if not isinstance(each, Exhaustive)], ids=repr
)


def test_no_search_or_objective_is_left_out():
    assert {type(each) for each in SEARCHES} == set(SEARCH_NAMES.values())
    assert set(OBJECTIVE_NAMES.values()) <= {type(resolve_objective(each)) for each in OBJECTIVES}


@every_search
def test_passes_the_public_check(search):
    check_search(search)


@every_objective
def test_the_objective_passes_the_public_check(objective):
    check_objective(objective)


# Only the guided search treats objectives differently. Each other one gets two, taken in turn.
PAIRS = [
    (search, objective)
    for place, search in enumerate(SEARCHES)
    for objective in (OBJECTIVES if isinstance(search, Guided) else OBJECTIVES[place % 3 :: 3])
]


@pytest.mark.parametrize(("search", "objective"), PAIRS, ids=repr)
def test_finds_the_signal_and_repeats_itself_for_any_n_jobs(search, objective):
    X, y = planted(n_columns=6)
    one = SubsetSelector(objective, search=search, size_penalty=0.08, random_state=0).fit(X, y)
    two = clone(one).set_params(n_jobs=2).fit(X, y)
    assert {0, 1} <= set(kept(one)) < set(range(6))
    assert (kept(one), one.score_) == (kept(two), two.score_)
    for key, values in one.history_.items():
        assert len(values) == one.n_evals_
        np.testing.assert_array_equal(values, two.history_[key])


@every_search_with_a_budget
@settings(max_examples=8)
@given(
    st.sampled_from([Forest(8), "cfs", "consistency"]),
    st.integers(1, 7),
    st.integers(1, 7),
    st.integers(0, 7),
    st.integers(1, 50),
    st.integers(0, 9),
)
def test_keeps_to_the_sizes_and_the_budget(
    search, objective, n_columns, least, slack, max_evals, seed
):
    least = min(least, n_columns)
    selector = SubsetSelector(
        objective,
        search=search,
        min_features=least,
        max_features=least + slack,
        max_evals=max_evals,
        random_state=seed,
    ).fit(*planted(60, n_columns))
    sizes = [*selector.history_["size"], selector.support_.sum()]
    assert least <= min(sizes) <= max(sizes) <= least + slack
    assert selector.n_evals_ <= max_evals
    assert (selector.history_["subset"] == selector.support_).all(axis=1).any()
    assert np.isfinite(selector.score_)


@st.composite
def constraints(draw, n_columns=7):
    def some(most):
        return draw(st.lists(st.integers(0, n_columns - 1), max_size=most, unique=True))

    owners = draw(st.lists(st.integers(0, 9), min_size=n_columns, max_size=n_columns))
    least = draw(st.integers(1, 4))
    costs = draw(st.none() | st.lists(st.integers(0, 5), min_size=n_columns, max_size=n_columns))
    include = some(2)
    return {
        "include": include,
        "exclude": [each for each in some(2) if each not in include],
        "feature_groups": [np.flatnonzero(np.equal(owners, each)).tolist() for each in set(owners)],
        "min_features": least,
        "max_features": least + draw(st.integers(0, 4)),
        "costs": costs,
        "max_cost": None if costs is None else draw(st.integers(3, 14)),
    }


def obeys(subset, rules):
    return (
        subset[rules["include"]].all()
        and not subset[rules["exclude"]].any()
        and all(len(set(subset[group])) == 1 for group in rules["feature_groups"])
        and rules["min_features"] <= subset.sum() <= rules["max_features"]
        and (rules["costs"] is None or subset @ rules["costs"] <= rules["max_cost"])
    )


@every_search
@settings(max_examples=10)
@given(st.sampled_from([Forest(8), "cfs"]), constraints(), st.integers(0, 9))
def test_scores_only_what_is_feasible_and_refuses_only_when_nothing_is(
    search, objective, rules, seed
):
    selector = SubsetSelector(objective, search=search, random_state=seed, max_evals=130, **rules)
    if not any(obeys(np.array(each), rules) for each in product([False, True], repeat=7)):
        with pytest.raises(InputError, match=r"include|exclude|No subset meets"):
            selector.fit(*planted(60, 7))
        return
    selector.fit(*planted(60, 7))
    assert all(obeys(each, rules) for each in [*selector.history_["subset"], selector.support_])
    assert np.isfinite(selector.score_)


@every_search
def test_finds_the_signal_under_constraints(search):
    rules = {"include": [5], "exclude": [2], "feature_groups": [[1, 3]], "max_features": 4}
    selector = SubsetSelector(Forest(20), search=search, random_state=0, **rules)
    assert kept(selector.fit(*planted(n_columns=7))) == [0, 1, 3, 5]


@every_search
def test_a_fixed_size_still_allows_a_choice(search):
    selector = SubsetSelector(search=search, min_features=2, max_features=2, random_state=0)
    assert kept(selector.fit(*planted(n_columns=6))) == [0, 1]


@every_search_with_a_budget
def test_says_when_the_budget_cut_it_short(search):
    selector = SubsetSelector(search=search, max_evals=10, random_state=0).fit(*planted())
    assert selector.stop_reason_ == "max_evals"


@every_search
@every_objective
def test_answers_even_with_no_time(search, objective):
    selector = SubsetSelector(objective, search=search, max_time=0).fit(*planted())
    assert selector.stop_reason_ == "max_time"
    assert selector.support_.any()
    assert np.isfinite(selector.score_)


@every_search
def test_never_takes_a_constant_column_or_a_later_copy(search):
    X, y = planted(n_columns=3)
    X = np.column_stack([np.ones(300), np.full(300, np.nan), X, X[:, 0]])
    selector = SubsetSelector(search=search, size_penalty=0, random_state=0).fit(X, y)
    assert {2, 3} <= set(kept(selector)) <= {2, 3, 4}


@every_search
@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", "r2"])
def test_respects_the_metrics_direction(search, scoring):
    selector = SubsetSelector(Forest(20), search=search, scoring=scoring, random_state=0)
    assert {0, 1} <= set(kept(selector.fit(*planted(n_columns=4, classes=False))))


@every_search
@pytest.mark.parametrize("n_columns", [1, 2])
def test_ends_on_a_table_with_nothing_to_search(search, n_columns):
    selector = SubsetSelector(Forest(8), search=search, random_state=0)
    assert kept(selector.fit(*planted(n_columns=n_columns))) == list(range(n_columns))


@every_search
def test_cfs_takes_a_numeric_target(search):
    selector = SubsetSelector("cfs", search=search, random_state=0)
    assert {0, 1} <= set(kept(selector.fit(*planted(n_columns=6, classes=False))))
