"""The models that the judges and the peers share, each on one thread."""

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def lightgbm(is_regression, seed):
    """LightGBM with its defaults. The type of importance does not change the fit."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if is_regression else LGBMClassifier
    return kind(importance_type="gain", n_jobs=1, verbose=-1, random_state=seed)


def forest(is_regression, seed, **settings):
    kind = RandomForestRegressor if is_regression else RandomForestClassifier
    return kind(random_state=seed, **settings)


def linear_encoder(drop=None):
    """Fill and standardise the numbers, and one-hot encode the categories.

    A missing number becomes the column's mean. A missing category is a category of its own.
    """
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    categories = OneHotEncoder(drop=drop, handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_exclude="category")),
        (categories, make_column_selector(dtype_include="category")),
        verbose_feature_names_out=False,
    )


def row_losses(model, X, y):
    """Each row's squared error, or for a classifier its Brier loss summed over the classes."""
    if not hasattr(model, "predict_proba"):
        return (model.predict(X) - y) ** 2
    truth = np.asarray(y)[:, None] == model.classes_
    return ((model.predict_proba(X) - truth) ** 2).sum(axis=1)


def negative_loss(model, X, y):
    """A scikit-learn scorer, so that the peers optimise the loss that they are judged by."""
    return -float(np.mean(row_losses(model, X, y)))
