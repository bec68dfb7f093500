"""Advisors rank columns for a search, whatever its objective. Any model can be one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.folds import Fold
from featwalk._core.protocols import Advisor, Scorer, ScoringConfig
from featwalk._core.trial import CORRELATION, ImportanceRequest, Outcome
from featwalk._models.base import NO_ROWS, FitRequest, Model
from featwalk._models.forest.model import ForestModel
from featwalk._models.predictions import Predictions, weighted_mean
from featwalk.objectives._scorer import ModelScorer


@dataclass(frozen=True)
class ModelAdvisor:
    """Gives a model's importances, and the share of the null model's loss that it removes."""

    model: Model
    folds: list[Fold]
    n_rows: int
    null_loss: float

    @property
    def releases_gil(self) -> bool:
        return self.model.releases_gil

    def score(self, request: ImportanceRequest, deadline: Deadline) -> Outcome:
        fit = self.model.fit(self.fit_request(request, deadline))
        importances = np.empty(0) if fit.importances is None else fit.importances
        predictions = fit.out_of_bag if request.fold is None else fit.test
        if predictions is None:
            return Outcome(np.nan, importances=importances)
        target = predictions.target
        null_prediction = target.null_prediction(fit.train_rows, fit.train_weights)
        null_losses = target.row_losses(null_prediction, predictions.rows)
        removed = null_losses - predictions.losses()[fit.variant]
        score = float(weighted_mean(removed, predictions.weights)) / self.null_loss
        agreement = 0.0 if request.fold is None else self._agreement(predictions, fit.variant)
        return Outcome(score, importances=importances, agreement=agreement)

    def fit_request(self, request: ImportanceRequest, deadline: Deadline) -> FitRequest:
        all_rows = Fold(np.arange(self.n_rows), NO_ROWS)
        return FitRequest(
            subset=request.subset,
            fold=all_rows if request.fold is None else self.folds[request.fold],
            effort=request.effort,
            replicate=request.replicate,
            # The training rows choose it, so that a fold's score owes nothing to its test rows.
            choose_variant=True,
            with_importances=True,
            deadline=deadline,
        )

    def _agreement(self, predictions: Predictions, variant: int) -> float:
        """The covariance of prediction and truth, in standard errors.

        It finds a signal too weak to lower the loss, and ignores a shift in the target's level.
        """
        if len(predictions.rows) < 2:
            return 0.0
        predicted = predictions.values(variant)
        truth = predictions.target.truth(predictions.rows)
        products = (predicted - predicted.mean(axis=0)) * (truth - truth.mean(axis=0))
        terms = products.sum(axis=1) * predictions.weights / self.null_loss
        return float(terms.sum() / (np.sqrt(np.sum(terms**2)) + 1e-9))


@dataclass(frozen=True)
class CorrelationAdvisor:
    """Gives each column's squared correlation with the target, from the forest's bins."""

    forest: ForestModel
    forest_advisor: ModelAdvisor
    releases_gil = True

    def score(self, request: ImportanceRequest, deadline: Deadline) -> Outcome:
        fit_request = self.forest_advisor.fit_request(request, deadline)
        return Outcome(0.0, importances=self.forest.squared_correlations(fit_request))


class Advisors:
    """The advisors of one run. Each is prepared only when it is first asked."""

    def __init__(self, data: Dataset, config: ScoringConfig, scorer: Scorer | None = None) -> None:
        self._data = data
        self._config = config
        self._scorer = scorer

    def get(self, name: str) -> Advisor:
        return self._correlation if name == CORRELATION else self.forest

    @cached_property
    def forest(self) -> ModelAdvisor:
        null_loss = self._data.target.null_loss(self._data.weights)
        return ModelAdvisor(self._forest_model, self._config.folds, self._data.n_rows, null_loss)

    @property
    def scores_as_objective(self) -> bool:
        """Whether the forest advisor's model and metric are those of the objective."""
        scorer = self._scorer
        if not isinstance(scorer, ModelScorer):
            return False
        return isinstance(scorer.model, ForestModel) and scorer.metric.is_default

    @cached_property
    def _correlation(self) -> CorrelationAdvisor:
        return CorrelationAdvisor(self._forest_model, self.forest)

    @cached_property
    def _forest_model(self) -> ForestModel:
        """The objective's own if that is a forest, so that the table is binned once."""
        model = self._scorer.model if isinstance(self._scorer, ModelScorer) else None
        if not isinstance(model, ForestModel):
            model = ForestModel.of(self._data, self._config)
        return model.with_standard_effort()
