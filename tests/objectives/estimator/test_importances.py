import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVR
from xgboost import XGBRegressor

from featwalk._data.dataset import make_dataset
from featwalk._data.folds import Fold
from featwalk._data.table import read_table
from featwalk.extend._model import NO_ROWS, FitRequest
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._estimator.model import EstimatorModel

NORMAL = np.random.default_rng(0).normal(size=(400, 4))
X = NORMAL * [1, 100, 1, 0.01]
Y = 2 * NORMAL[:, 1] + NORMAL[:, 3]  # The two columns explain 0.8 and 0.2 of its variance.


def model_of(estimator, X=X, y=Y):
    config = ScoringConfig(scoring=None, folds=[], folds_requested=False, seed=0)
    return EstimatorModel.of(estimator, make_dataset(read_table(X), y), config)


def importances(estimator, X=X, y=Y):
    subset = np.arange(X.shape[1]) > 0
    request = FitRequest(subset, Fold(np.arange(len(y)), NO_ROWS), with_importances=True)
    return model_of(estimator, X, y).fit(request).importances


@pytest.mark.parametrize(
    "estimator",
    [
        LinearRegression(),
        make_pipeline(SimpleImputer(), StandardScaler(), "passthrough", Ridge()),
        make_pipeline(SelectKBest(f_regression, k=2), LinearRegression()),
        make_pipeline(StandardScaler(), PolynomialFeatures(), LinearRegression()),
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 2]}, cv=2),
        TransformedTargetRegressor(LinearRegression(), transformer=StandardScaler()),
        RFE(RandomForestRegressor(5), n_features_to_select=2),
        RandomForestRegressor(5),
        LGBMRegressor(n_estimators=30, verbose=-1),
        XGBRegressor(n_estimators=10, importance_type="weight"),
        XGBRegressor(n_estimators=20, booster="gblinear"),
    ],
)
def test_importances_are_the_shares_of_explained_variance(estimator):
    assert importances(estimator) == pytest.approx([0.8, 0, 0.2], abs=0.05)


def test_catboost_sparse_input_and_classes():
    catboost = CatBoostRegressor(iterations=10, verbose=0, allow_writing_files=False)
    assert importances(catboost).argsort().tolist() == [1, 2, 0]
    assert importances(LinearRegression(), sparse.csr_array(X)).argsort().tolist() == [1, 2, 0]
    classes = np.digitize(Y, [-1, 1])
    assert importances(LogisticRegression(), NORMAL, classes).argsort().tolist() == [1, 2, 0]


def test_one_hot_terms_are_summed_whatever_the_names():
    table = pd.DataFrame(NORMAL, columns=["first", "a_b", "noise", "a"])
    table["a"] = np.where(table["a"] > 0, "b", "c")
    y = table["a_b"] + 4 * (table["a"] == "b")
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), make_column_selector(dtype_exclude="number")),
        remainder="passthrough",
    )
    found = importances(make_pipeline(encode, LinearRegression()), table, y)
    assert found == pytest.approx([0.2, 0, 0.8], abs=0.03)


def test_a_model_that_uses_no_column_gives_zeros():
    assert importances(Lasso(alpha=1e9)).tolist() == [0, 0, 0]


@pytest.mark.parametrize("estimator", [KNeighborsRegressor(), SVR(), make_pipeline(PCA(), Ridge())])
def test_none_if_nothing_can_be_traced_to_columns(estimator):
    assert importances(estimator) is None


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (make_pipeline(SimpleImputer(), HistGradientBoostingRegressor()), True),
        (GridSearchCV(TransformedTargetRegressor(LGBMRegressor()), {}), True),
        (BaggingRegressor(), True),
        (CatBoostRegressor(), True),
        (BaggingRegressor(Ridge()), False),
        (XGBRegressor(booster="gblinear"), False),
    ],
)
def test_trees_are_known_before_any_fit(estimator, expected):
    assert model_of(estimator).proxy == ("forest" if expected else None)
