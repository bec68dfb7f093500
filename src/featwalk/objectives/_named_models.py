"""Common scikit-learn models by name, each with the preprocessing that it needs."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from featwalk._catalogue import NAMED_MODELS
from featwalk._data.dataset import Dataset
from featwalk._data.targets.base import CLASSIFICATION
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.seeding import seeded
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._estimator import estimator_scorer, per_target_scorer
from featwalk.objectives._estimator.model import EstimatorModel
from featwalk.objectives._scorer import ModelObjective, ModelScorer

MAX_ONE_HOT = 30


@dataclass(eq=False, repr=False)
class NamedModel(ModelObjective, BaseEstimator):  # type: ignore[misc]
    """One of `NAMED_MODELS` as an objective. A checkpoint's digest holds this class's name."""

    name: str
    task: str = "auto"  # `prepare` takes it from the data.

    def prepare(self, data: Dataset, config: ScoringConfig) -> ModelScorer:
        table = data.table
        # The pipeline is given the table as numbers, whatever the types of the user's columns.
        numbers = table.numbers.tocsr() if table.is_sparse else np.array(table.numbers, float).T
        data = replace(data, table=replace(table, source=numbers))
        model_of = replace(self, task=data.task)._model_of
        if len(data.target.parts) > 1:
            return per_target_scorer(model_of, data, config)
        return estimator_scorer(model_of(data, config, is_one_of_several=False), config)

    def _model_of(
        self, data: Dataset, config: ScoringConfig, is_one_of_several: bool
    ) -> EstimatorModel:
        pipeline = self.pipeline_for(categorical=np.zeros(0, bool))
        plain = EstimatorModel.of(pipeline, data, config, is_one_of_several)
        return _PipelineModel(**vars(plain), named=self)

    def pipeline_for(self, categorical: Mask, is_sparse: bool = False) -> Any:
        """Impute and scale the numbers, encode the categories, and fit the model."""
        scaler = StandardScaler(with_mean=not is_sparse)
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), scaler)
        levels = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=MAX_ONE_HOT, sparse_output=False
        )
        classifier, regressor = NAMED_MODELS[self.name]
        path = classifier if self.task == CLASSIFICATION else regressor
        model = resolve_name(f"sklearn.{path}")()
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
        table = self.data.table
        pipeline = self.named.pipeline_for(table.categorical[columns], issparse(table.source))
        return seeded(pipeline, self.seed)
