"""A scikit-learn estimator or pipeline as a model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._core.estimators import holds_ranker, unfitted_copy
from featwalk._core.protocols import ScoringConfig
from featwalk._core.seeding import seeded
from featwalk._models.base import Fit, FitRequest, Model
from featwalk._models.estimator.importances import column_importances
from featwalk._models.estimator.kinds import final_estimator, is_made_of_trees
from featwalk._models.estimator.preparation import Preparation
from featwalk._models.estimator.settings import NoUsableColumnError
from featwalk._models.predictions import Predictions, null_predictions


@dataclass(frozen=True)
class EstimatorPredictions(Predictions):
    """A fitted estimator and the rows to predict. The user's scorer may look inside either."""

    estimator: Any
    X: Any
    # A ranker's scores and a risk have no unit. (slope, intercept) puts them on the target's scale.
    rescaling: tuple[float, float] | None = None

    def values(self, variant: int = 0) -> Floats:
        values = self.target.predictions_of(self.estimator, self.X)
        if self.rescaling is None:
            return values
        slope, intercept = self.rescaling
        return slope * values + intercept

    def scorer_arguments(self, variant: int = 0) -> tuple[Any, Any]:
        return self.estimator, self.X


@dataclass(frozen=True)
class EstimatorModel(Model):
    """Fits a copy of the estimator, as the user set it up, on the user's own X."""

    estimator: Any  # Seeded, and never fitted itself.
    data: Dataset
    preparation: Preparation
    is_ranker: bool
    seed: int
    # Whether it predicts one of several targets, which may be constant in a fold's training rows.
    is_one_of_several: bool

    is_noisy = False
    releases_gil = False
    is_built_in = False

    @classmethod
    def of(
        cls, estimator: Any, data: Dataset, config: ScoringConfig, is_one_of_several: bool = False
    ) -> Self:
        data.target.check_estimator(final_estimator(estimator))
        estimator = seeded(estimator, config.seed)
        preparation = Preparation.of(estimator, data, config.seed)
        return cls(
            estimator=estimator,
            data=preparation.data,
            preparation=preparation,
            is_ranker=holds_ranker(estimator),
            seed=config.seed,
            is_one_of_several=is_one_of_several,
        )

    @property
    def is_made_of_trees(self) -> bool:
        """Whether the final estimator is a tree, a forest or a booster of trees."""
        return is_made_of_trees(self.estimator)

    def describe(self) -> str:
        return " ".join(repr(self.estimator).split())

    def fit(self, request: FitRequest) -> Fit:
        data = self.data
        train, test = request.fold
        weights = data.weights
        columns = np.flatnonzero(request.subset)
        if not len(columns) or (self.is_one_of_several and data.target.is_constant(train)):
            return self._null_fit(request)
        X = self.preparation.columns_of(data.table.source, columns)
        X_train = _safe_indexing(X, train)
        estimator = self.estimator_for(columns)
        try:
            self.preparation.fit(estimator, X_train, columns, request.fold)
        except NoUsableColumnError:
            return self._null_fit(request)
        rescaling = None
        if self.is_ranker or data.target.has_unitless_predictions:
            scores = data.target.predictions_of(estimator, X_train)[:, 0]
            rescaling = _line(scores, data.target.as_column()[train])
        predictions = EstimatorPredictions(
            target=data.target,
            rows=test,
            weights=weights[test],
            is_resampled=False,
            estimator=estimator,
            X=_safe_indexing(X, test),
            rescaling=rescaling,
        )
        importances = column_importances(estimator, X_train) if request.with_importances else None
        return Fit(predictions, train, weights[train], importances=importances)

    def estimator_for(self, columns: Indices) -> Any:
        """An unfitted estimator for these columns. Its bound settings are rewritten afterwards."""
        return unfitted_copy(self.estimator)

    def _null_fit(self, request: FitRequest) -> Fit:
        train = request.fold.train
        importances = np.zeros(request.subset.sum()) if request.with_importances else None
        null = null_predictions(self.data, request.fold)
        return Fit(null, train, self.data.weights[train], importances=importances)


def _line(scores: Floats, y: Floats) -> tuple[float, float]:
    """The slope and intercept of the least-squares line from the scores to the target."""
    centred = scores - scores.mean()
    slope = float((centred * y).sum() / ((centred**2).sum() or 1.0))
    return slope, float(y.mean() - slope * scores.mean())
