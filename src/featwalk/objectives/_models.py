"""Common models by name, for the command line, with the preparation that each needs."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from featwalk._core.arrays import Mask
from featwalk._core.task import CLASSIFICATION

MAX_ONE_HOT = 30

# A classifier and a regressor, imported only when they are wanted.
MODELS = {
    "linear": ("linear_model:LogisticRegression", "linear_model:RidgeCV"),
    "knn": ("neighbors:KNeighborsClassifier", "neighbors:KNeighborsRegressor"),
    "svm": ("svm:SVC", "svm:SVR"),
    "boosting": (
        "ensemble:HistGradientBoostingClassifier",
        "ensemble:HistGradientBoostingRegressor",
    ),
    "random-forest": ("ensemble:RandomForestClassifier", "ensemble:RandomForestRegressor"),
}
SETTINGS: dict[str, dict[str, Any]] = {
    "linear_model:LogisticRegression": {"max_iter": 1000},
    "linear_model:RidgeCV": {"alphas": [0.01, 0.1, 1, 10, 100, 1000, 10_000]},
}


@dataclass(eq=False, repr=False)
class NamedModel(BaseEstimator):  # type: ignore[misc]
    """Categories arrive as numbers, and move from subset to subset, so each gets its own model."""

    name: str
    task: str

    def for_columns(self, categorical: Mask) -> Any:
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        levels = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=MAX_ONE_HOT, sparse_output=False
        )
        path = MODELS[self.name][self.task != CLASSIFICATION]
        model = resolve_name(f"sklearn.{path}")(**SETTINGS.get(path, {}))
        if path == "svm:SVR":  # Its defaults assume a target of unit variance.
            model = TransformedTargetRegressor(model, transformer=StandardScaler())
        if not categorical.any():
            return make_pipeline(numbers, model)
        both = [("numbers", numbers, ~categorical), ("levels", levels, categorical)]
        return make_pipeline(ColumnTransformer(both), model)
