"""Common models by name, for the command line, with the preparation that each needs."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from featwalk._data.dataset import Dataset
from featwalk._data.targets.base import CLASSIFICATION
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.seeding import seeded
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._estimator import estimator_scorer, per_target_scorer
from featwalk.objectives._estimator.model import EstimatorModel
from featwalk.objectives._scorer import ModelObjective, ModelScorer

MAX_ONE_HOT = 30
# The names that stand for built-in objectives. The last two are also in ``MODELS``, which serves
# only to finish a run whose checkpoint holds the scores of those scikit-learn models.
BUILT_IN = ("forest", "boosting", "linear")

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
class NamedModel(ModelObjective, BaseEstimator):  # type: ignore[misc]
    """The objective that ``--model`` names. A checkpoint's digest holds its name and fields."""

    name: str
    task: str

    def prepare(self, data: Dataset, config: ScoringConfig) -> ModelScorer:
        if len(data.target.parts) > 1:
            return per_target_scorer(self._model_of, data, config)
        return estimator_scorer(self._model_of(data, config, is_one_of_several=False), config)

    def _model_of(
        self, data: Dataset, config: ScoringConfig, is_one_of_several: bool
    ) -> EstimatorModel:
        pipeline = self.pipeline_for(categorical=np.zeros(0, bool))
        plain = EstimatorModel.of(pipeline, data, config, is_one_of_several)
        return _PipelineModel(**vars(plain), named=self)

    def pipeline_for(self, categorical: Mask) -> Any:
        """Impute and scale the numbers, encode the categories, and fit the model."""
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        levels = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=MAX_ONE_HOT, sparse_output=False
        )
        classifier, regressor = MODELS[self.name]
        path = classifier if self.task == CLASSIFICATION else regressor
        model = resolve_name(f"sklearn.{path}")(**SETTINGS.get(path, {}))
        if path == "svm:SVR":  # Its defaults assume a target of unit variance.
            model = TransformedTargetRegressor(model, transformer=StandardScaler())
        if not categorical.any():
            return make_pipeline(numbers, model)
        both = [("numbers", numbers, ~categorical), ("levels", levels, categorical)]
        return make_pipeline(ColumnTransformer(both), model)


@dataclass(frozen=True)
class _PipelineModel(EstimatorModel):
    """Categories arrive as numbers, and move from subset to subset, so each gets its own model."""

    named: NamedModel

    def describe(self) -> str:
        return repr(self.named)

    def estimator_for(self, columns: Indices) -> Any:
        return seeded(self.named.pipeline_for(self.data.table.categorical[columns]), self.seed)
