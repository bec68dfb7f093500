"""The new features' names suit the boosters, and an excluded column takes its features with it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featwalk import SubsetSelector, assess
from featwalk._data.table import read_table
from featwalk.construction import CandidateFeatures

VALUES = np.random.default_rng(0).uniform(1, 9, size=(120, 3))
X = pd.DataFrame(VALUES, columns=["x", "x1", "lag"])
y = np.roll(X.x, 2) + X.x + 0.5 * X.x1


def everything():
    return CandidateFeatures(lags=[2], windows=[4], bands=1, pca=1, clusters=1, max_formulas=60)


def test_the_boosters_accept_every_new_name():
    xgboost = pytest.importorskip("xgboost")
    awkward = X.set_axis(["t[0]<1", 'a:{"b",c}', "t_0__1"], axis=1)
    new = everything().fit_transform(awkward, y).iloc[:, 3:]
    assert "lag(`t_0__1`;2)" in new
    assert LGBMRegressor(n_estimators=1, verbose=-1).fit(new, y).feature_name_ == list(new)
    assert list(xgboost.XGBRegressor(n_estimators=1).fit(new, y).feature_names_in_) == list(new)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_what_is_built_on_a_column_is_what_changes_with_it(form, output):
    steps = everything().set_output(transform=output).fit(form(X), y)
    before, after = (steps.transform(form(each)) for each in (X, X.assign(x=X.x.to_numpy()[::-1])))
    changes = (np.asarray(before)[4:] != np.asarray(after)[4:]).any(axis=0)
    column = np.arange(len(changes)) == 0
    assert read_table(before).built_on(column).tolist() == changes.tolist()


def test_the_names_tell_it_after_another_step():
    made = everything().fit_transform(X.rename(columns={"x": "a:b c"}), y)
    scaled = StandardScaler().set_output(transform="pandas").fit_transform(made)
    for index in range(3):
        column = np.arange(made.shape[1]) == index
        assert (read_table(scaled).built_on(column) == read_table(made).built_on(column)).all()


def test_the_users_own_columns_are_not_excluded_for_their_names():
    own = X.assign(**{"x-ray": 1, "log(x)": np.log(X.x), "pca1": X.x1})
    assert read_table(own).built_on(np.asarray(own.columns == "x")).sum() == 1


def test_an_excluded_column_is_kept_in_no_form_unless_that_is_included():
    def steps(**constraints):
        history = CandidateFeatures(lags=[2], pca=2, max_formulas=0)
        return make_pipeline(history, SubsetSelector("linear", random_state=0, **constraints))

    assert steps(exclude=["x"]).fit(X, y).get_feature_names_out().tolist() == ["x1"]
    assert assess(steps(exclude=["x"]), X, y, cv=2, evidence=False).selected == ["x1"]
    wanted = steps(exclude=["x"], include=["lag(x;2)"]).fit(X, y)
    assert wanted.get_feature_names_out().tolist() == ["x1", "lag(x;2)"]
