"""A scikit-learn estimator or pipeline as a model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.targets.base import REGRESSION
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError
from featwalk._utils.estimators import (
    XGBOOST,
    boosting_library,
    estimators_in,
    holds_ranker,
    is_search,
    takes_signed_times,
    unfitted_copy,
)
from featwalk._utils.seeding import seeded
from featwalk.extend._model import Fit, FitRequest, Model, Predictions, null_predictions
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._estimator.column_settings import NoUsableColumnError
from featwalk.objectives._estimator.importances import column_importances, permutation_importances
from featwalk.objectives._estimator.kinds import final_estimator, is_made_of_trees
from featwalk.objectives._estimator.own_loss import loss_of
from featwalk.objectives._estimator.preparation import Preparation
from featwalk.objectives._estimator.routing import for_the_model
from featwalk.objectives._losses import Loss, LossScorer, SquaredError, as_columns
from featwalk.objectives._null_model import (
    NullModel,
    Offset,
    WithOffset,
    last_quantile,
    offset_of,
    to_link,
)


@dataclass(frozen=True)
class EstimatorPredictions(Predictions):
    """A fitted estimator and the rows to predict. The user's scorer may look inside either."""

    estimator: Any
    X: Any
    # A ranker's scores and a risk have no unit. (slope, intercept) puts them on the target's scale.
    rescaling: tuple[float, float] | None = None
    are_hazard_ratios: bool = False  # Their logarithms are then the risks.

    def values(self, variant: int = 0) -> Floats:
        values = self.target.predictions_of(self.estimator, self.X)
        if len(self.rows):
            values = last_quantile(values.reshape(len(self.rows), -1), self.target.n_outputs)
        if self.are_hazard_ratios:
            values = to_link(values, "log")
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
    offset: Offset | None
    null_model: NullModel | None  # None if it has no offset, and no loss but the target's default.

    cost = "high"
    wraps_estimator = True

    @classmethod
    def of(
        cls, estimator: Any, data: Dataset, config: ScoringConfig, is_one_of_several: bool = False
    ) -> Self:
        data.target.check_estimator(final_estimator(estimator))
        estimator = seeded(estimator, config.seed)
        _refit_searches(estimator)
        data = for_the_model(data, estimator, config.scoring)
        preparation = Preparation.of(estimator, data, config.seed)
        offset = offset_of(estimator, data)
        return cls(
            estimator=estimator,
            data=preparation.data,
            preparation=preparation,
            is_ranker=holds_ranker(estimator),
            seed=config.seed,
            is_one_of_several=is_one_of_several,
            offset=offset,
            null_model=null_model_of(estimator, data, config.scoring, offset),
        )

    @property
    def proxy(self) -> str | None:
        """Only trees of the forest's own loss count. It would miss what matters to another."""
        return "forest" if self.null_model is None and is_made_of_trees(self.estimator) else None

    def describe(self) -> str:
        return " ".join(repr(self.estimator).split())

    def fit(self, request: FitRequest) -> Fit:
        data = self.data
        train, test = request.fold
        weights = data.weights
        columns = np.flatnonzero(request.subset)
        may_be_constant = self.is_one_of_several or data.target.is_categorical
        if not len(columns) or (may_be_constant and data.target.is_constant(train)):
            return self._null_fit(request)
        X = self.preparation.columns_of(data.table.source, columns)
        X_train = _safe_indexing(X, train)
        estimator = self.estimator_for(columns)
        try:
            self.preparation.fit(estimator, X_train, columns, request.fold)
        except NoUsableColumnError:
            return self._null_fit(request)
        predictions = self._predictions(estimator, _safe_indexing(X, test), test)
        if self.offset is None and (self.is_ranker or data.target.has_unitless_predictions):
            scores = self._predictions(estimator, X_train, train).values()[:, 0]
            rescaling = _line(scores, data.target.as_column()[train])
            predictions = replace(predictions, rescaling=rescaling)
        importances = None
        if request.with_importances:
            importances = self._importances(estimator, X_train, train)
        return Fit(predictions, train, weights[train], importances=importances)

    def estimator_for(self, columns: Indices) -> Any:
        """An unfitted estimator for these columns. Its bound settings are rewritten afterwards."""
        return unfitted_copy(self.estimator)

    def _predictions(self, estimator: Any, X: Any, rows: Indices) -> EstimatorPredictions:
        is_xgboost = boosting_library(final_estimator(estimator)) == XGBOOST
        target = self.data.target
        return EstimatorPredictions(
            target=target,
            rows=rows,
            weights=self.data.weights[rows],
            is_resampled=False,
            estimator=self._with_offset(estimator, rows),
            X=X,
            are_hazard_ratios=(
                is_xgboost and target.has_unitless_predictions and takes_signed_times(estimator)
            ),
        )

    def _with_offset(self, estimator: Any, rows: Indices) -> Any:
        return estimator if self.offset is None else WithOffset(estimator, self.offset, rows)

    def _importances(self, estimator: Any, X_train: Any, train: Indices) -> Floats | None:
        """Without any the search asks the forest, which will do only for the forest's own loss."""
        importances = column_importances(estimator, X_train)
        if importances is not None or self.null_model is None or self.data.task != REGRESSION:
            return importances
        scorer = LossScorer(self.null_model.loss)
        weights = self.data.weights

        def score(X: Any, places: Indices) -> float:
            rows = train[places]
            return scorer(self._with_offset(estimator, rows), X, self.data.y[rows], weights[rows])

        return permutation_importances(score, X_train, self.seed)

    def _null_fit(self, request: FitRequest) -> Fit:
        train, test = request.fold
        importances = np.zeros(request.subset.sum()) if request.with_importances else None
        null: Predictions = null_predictions(self.data, request.fold)
        if self.null_model is not None:
            null = EstimatorPredictions(
                target=self.data.target,
                rows=test,
                weights=null.weights,
                is_resampled=False,
                estimator=self.null_model.passthrough_estimator(),
                X=self.null_model.predict(train, test),
            )
        return Fit(null, train, self.data.weights[train], importances=importances)


def null_model_of(
    estimator: Any, data: Dataset, scoring: Any, offset: Offset | None
) -> NullModel | None:
    """None if the target's own constant will do. A metric that the user names keeps that."""
    loss: Loss = loss_of(estimator) if data.task == REGRESSION else SquaredError()
    if loss != SquaredError() and not loss.accepts(as_columns(data.y)):
        loss = SquaredError()
    is_overruled = isinstance(scoring, str) and scoring != loss.name
    if offset is None and (loss == SquaredError() or is_overruled):
        return None
    no_offset = Offset(np.zeros((data.n_rows, 1)), "identity")
    return NullModel(data.target, data.weights, loss, offset or no_offset)


def _refit_searches(estimator: Any) -> None:
    """A search predicts only if it refits its best model. Our copy is changed in place."""
    for part in estimators_in(estimator):
        if is_search(part) and getattr(part, "refit", True) is False:
            if isinstance(part.scoring, list | tuple | set | dict):
                raise InputError(
                    f"{type(part).__name__} has several metrics and refit=False, so it has no best "
                    "model to predict with. Set refit to the name of one of them."
                )
            part.refit = True


def _line(scores: Floats, y: Floats) -> tuple[float, float]:
    """The slope and intercept of the least-squares line from the scores to the target."""
    centred = scores - scores.mean()
    slope = float((centred * y).sum() / ((centred**2).sum() or 1.0))
    return slope, float(y.mean() - slope * scores.mean())
