"""A model's failures never make a selection."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tables import frame, kept, planted

from featwalk import InputError, SubsetSelector

SEARCHES = pytest.mark.parametrize("search", ["guided", "backward", "random"])
MODELS = pytest.mark.parametrize("model", [Ridge(), KNeighborsRegressor()], ids=["coef", "plain"])


def table():
    X, y = planted(200, 6, classes=False)
    return frame(X), y


def needing(names, model):
    def check(X):
        X[names]
        return X

    return make_pipeline(FunctionTransformer(check, feature_names_out="one-to-one"), model)


def select(model, search="guided", **options):
    """The size penalty is too high for a noise column to get in by luck."""
    return SubsetSelector(
        model, search=search, size_penalty=0.05, max_evals=60, random_state=0, **options
    )


@SEARCHES
@MODELS
def test_a_needed_column_is_named_and_the_remedy_works(model, search):
    with pytest.raises(InputError, match=r"without the columns \['x4'\]\. Pass include=\['x4'\]"):
        select(needing(["x4"], model), search).fit(*table())
    assert kept(select(needing(["x4"], model), search, include=["x4"]).fit(*table())) == [0, 1, 4]


def test_several_needed_columns_are_named():
    with pytest.raises(InputError, match=r"include=\['x2', 'x4'\]"):
        select(needing(["x2", "x4"], Ridge())).fit(*table())


@SEARCHES
def test_a_column_that_the_model_cannot_take_is_not_lost_in_silence(search):
    X, y = table()
    X.loc[::10, "x1"] = np.nan
    with pytest.raises(InputError, match=r"exclude=\['x1'\].*NaN"):
        select(Ridge(), search).fit(X, y)


@SEARCHES
def test_a_model_that_needs_all_the_columns_is_refused(search):
    rotate = FunctionTransformer(lambda X: np.asarray(X) @ np.eye(6))
    with pytest.raises(InputError, match=r"only on all 6 columns.*include"):
        select(make_pipeline(rotate, Ridge()), search).fit(*table())


def test_a_model_of_one_size_is_refused_and_the_remedy_works():
    model = make_pipeline(FunctionTransformer(lambda X: np.asarray(X) @ np.eye(2)), Ridge())
    with pytest.raises(InputError, match="min_features=2 and max_features=2"):
        select(model, "random").fit(*table())
    assert kept(select(model, min_features=2, max_features=2).fit(*table())) == [0, 1]


def test_a_least_size_is_named():
    with pytest.warns(UserWarning, match="could not be scored.*min_features=3"):
        select(make_pipeline(PCA(3), Ridge()), "random").fit(*table())
    with pytest.raises(InputError, match=r"too few to choose from.*min_features=5"):
        select(make_pipeline(PCA(5), Ridge()), "random").fit(*table())
