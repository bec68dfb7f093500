"""The linear model on categories of many levels, and on cells far from their column."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from featwalk import SubsetSelector, score_subsets

FOLDS = KFold(3)


def with_categories(n_levels, n_categories, noise=1.0):
    """Two numbers and some categories. The first number and two categories make the target."""
    rng = np.random.default_rng(0)
    levels = rng.integers(n_levels, size=(5000, n_categories))
    X = pd.DataFrame(rng.normal(size=(5000, 2))).add_prefix("x")
    X = X.join(pd.DataFrame(levels).add_prefix("c").astype("category"))
    effects = rng.normal(size=n_levels)[levels[:, 0]] + rng.normal(size=n_levels)[levels[:, 1]]
    return X, X.x0 + effects + noise * rng.normal(size=5000)


def our_score(X, y, scoring=None):
    return score_subsets(X, y, [list(X)], objective="linear", scoring=scoring, cv=FOLDS)[0]


def their_score(model, X, y, scoring):
    encoding = make_column_transformer(
        (StandardScaler(), ["x0", "x1"]), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    return cross_val_score(make_pipeline(encoding, model), X, y, scoring=scoring, cv=FOLDS).mean()


@pytest.mark.parametrize(("n_levels", "noise"), [(200, 0.3), (200, 8), (700, 1)])
def test_many_terms_score_as_the_best_of_scikit_learns_ridges(n_levels, noise):
    X, y = with_categories(n_levels, 4, noise)
    metric = "neg_mean_squared_error"
    best = max(their_score(Ridge(alpha), X, y, metric) for alpha in (0.1, 1, 100))
    assert our_score(X, y, metric) == pytest.approx(best, rel=0.03)


def test_many_terms_score_as_scikit_learns_logistic_regression():
    X, y = with_categories(200, 4)
    theirs = their_score(LogisticRegression(), X, y > 0, "neg_log_loss")
    assert our_score(X, y > 0, "neg_log_loss") == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize("has_classes", [False, True])
def test_true_categories_of_many_levels_are_kept_and_others_dropped(has_classes):
    X, y = with_categories(350, 4)
    selector = SubsetSelector("linear", cv=3, random_state=0).fit(X, y > 0 if has_classes else y)
    assert selector.get_feature_names_out().tolist() == ["x0", "c0", "c1"]


def two_numbers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2))).add_prefix("x")
    return X, X.x0 + X.x1 + 0.3 * rng.normal(size=300)


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("value", [25, -9999, -3.4e38])
def test_one_far_out_cell_scores_as_a_missing_one(value, has_classes):
    X, y = two_numbers()
    y = y > 0 if has_classes else y
    wild, missing = X.copy(), X.copy()
    wild.loc[7, "x0"], missing.loc[7, "x0"] = value, np.nan
    assert our_score(wild, y) == pytest.approx(our_score(missing, y))


@pytest.mark.parametrize("code", [500, 999])
def test_a_code_on_many_rows_leaves_the_slope_and_has_an_effect_of_its_own(code):
    X, y = two_numbers()
    is_coded = np.arange(300) % 5 == 0
    y = y.where(~is_coded, y - X.x0 + 2)
    X.loc[is_coded, "x0"] = code
    assert our_score(X, y, "neg_mean_squared_error") == pytest.approx(-(0.3**2), rel=0.2)


@pytest.mark.parametrize("n_large", [1, 8])
def test_large_values_that_explain_the_target_are_signal(n_large):
    X, y = two_numbers()
    extra = np.zeros(300)
    extra[np.arange(n_large) * 37] = np.linspace(40, 100, n_large)
    X["x0"] += extra
    assert our_score(X, y + extra, "neg_mean_squared_error") > -0.3
