"""A scikit-learn estimator or pipeline as a model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset
from featwalk._core.protocols import ScoringConfig
from featwalk._core.seeding import seeded
from featwalk._models.base import Fit, FitRequest, Model
from featwalk._models.estimator.fixed_columns import FixedColumns
from featwalk._models.estimator.importances import column_importances
from featwalk._models.estimator.kinds import is_made_of_trees
from featwalk._models.predictions import Predictions, null_predictions


@dataclass(frozen=True)
class EstimatorPredictions(Predictions):
    """A fitted estimator and the rows to predict. The user's scorer may look inside either."""

    estimator: Any
    X: Any

    def values(self, variant: int = 0) -> Floats:
        return self.target.predictions_of(self.estimator, self.X)

    def scorer_arguments(self, variant: int = 0) -> tuple[Any, Any]:
        return self.estimator, self.X


@dataclass(frozen=True)
class EstimatorModel(Model):
    """Fits a copy of the estimator, as the user set it up, on the user's own X."""

    estimator: Any  # Seeded, and never fitted itself.
    data: Dataset
    fixed_columns: FixedColumns
    weight_parameter: str  # The name under which ``fit`` takes sample weights.
    seed: int

    is_noisy = False
    releases_gil = False
    is_built_in = False

    @classmethod
    def of(cls, estimator: Any, data: Dataset, config: ScoringConfig) -> Self:
        estimator = seeded(estimator, config.seed)
        return cls(
            estimator=estimator,
            data=data.with_source_only(),
            fixed_columns=FixedColumns.of(estimator, data.table),
            weight_parameter="" if data.sample_weight is None else _weight_parameter(estimator),
            seed=config.seed,
        )

    @property
    def is_made_of_trees(self) -> bool:
        """Whether the final estimator is a tree, a forest or a booster of trees."""
        return is_made_of_trees(self.estimator)

    def describe(self) -> str:
        return " ".join(repr(self.estimator).split())

    def check(self, subset: Mask) -> None:
        self.fixed_columns.check(subset)

    def fit(self, request: FitRequest) -> Fit:
        data = self.data
        train, test = request.fold
        weights = data.weights
        columns = np.flatnonzero(request.subset)
        if not len(columns):
            importances: Floats | None = np.empty(0) if request.with_importances else None
            null = null_predictions(data, request.fold)
            return Fit(null, train, weights[train], importances=importances)
        X = _safe_indexing(data.table.source, columns, axis=1)
        estimator = self.estimator_for(columns)
        parameters = {}
        if data.sample_weight is not None:
            parameters[self.weight_parameter] = data.sample_weight[train]
        X_train = _safe_indexing(X, train)
        estimator.fit(X_train, data.y[train], **parameters)
        predictions = EstimatorPredictions(
            target=data.target,
            rows=test,
            weights=weights[test],
            is_resampled=False,
            estimator=estimator,
            X=_safe_indexing(X, test),
        )
        importances = column_importances(estimator, X_train) if request.with_importances else None
        return Fit(predictions, train, weights[train], importances=importances)

    def estimator_for(self, columns: Indices) -> Any:
        """An unfitted estimator for a table of just these columns."""
        return clone(self.estimator)


def _weight_parameter(estimator: Any) -> str:
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        name, last_step = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last_step)}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if hasattr(estimator, "estimator"):  # Such as GridSearchCV, which hands parameters on.
        return _weight_parameter(estimator.estimator)
    raise InputError(
        f"sample_weight was given, but {type(estimator).__name__} does not accept it. "
        "Leave it out, or use a model that does."
    )
