"""The kinds of advisor. Each answers a search's `ImportanceRequest`, whatever its objective."""

from dataclasses import dataclass

import numpy as np

from featwalk._data.folds import Fold
from featwalk._data.targets.calibration import calibrated_losses
from featwalk._stats.ranks import normal_scores, permutation_z, without_extremes
from featwalk._utils.deadline import Deadline
from featwalk._utils.threads import one_thread
from featwalk.extend._model import (
    NO_ROWS,
    Fit,
    FitRequest,
    Model,
    Predictions,
    pooled_log_losses,
    weighted_mean,
)
from featwalk.extend._trial import ImportanceRequest, Outcome, Trial
from featwalk.objectives._fold_scores import MeanOfFolds, PooledFolds
from featwalk.objectives._forest.model import ForestModel
from featwalk.objectives._linear.importance import lasso_importances
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._null_model import NullModel
from featwalk.objectives._scorer import ModelScorer

# With more, ranking each class's probabilities takes longer than the fit. They have no outliers.
MAX_RANKED_CLASSES = 32


@dataclass(frozen=True)
class ModelAdvisor:
    """Gives a model's importances, and the share of the null model's loss that it removes."""

    model: Model
    folds: list[Fold]
    n_rows: int
    null_loss: float
    is_calibrated: bool = False  # Whether the loss is the calibrated log loss, or the squared one.
    # If given, the loss is under its metric instead.
    scorer: ModelScorer | None = None
    null_model: NullModel | None = None  # The model's own, if it has an offset or another loss.

    @property
    def releases_gil(self) -> bool:
        return self.model.releases_gil

    def score(self, request: ImportanceRequest, deadline: Deadline) -> Outcome:
        if self.model.is_built_in:
            return self._score(request, deadline)
        try:
            self.model.check(request.subset)
            with one_thread():
                return self._score(request, deadline)
        except Exception as error:  # The search turns to the forest, and its trials report this.
            return Outcome(np.nan, failure=error)

    def _score(self, request: ImportanceRequest, deadline: Deadline) -> Outcome:
        fit = self.model.fit(self.fit_request(request, deadline))
        importances = np.empty(0) if fit.importances is None else fit.importances
        predictions = fit.out_of_bag if request.fold is None else fit.test
        if predictions is None:
            return Outcome(np.nan, importances=importances)
        if self.scorer is None:
            score = self._share_removed(fit, predictions)
        else:
            score = _share_removed_by_metric(self.scorer, predictions)
        agreement = 0.0 if request.fold is None else self._agreement(predictions, fit.variant)
        return Outcome(score, importances=importances, agreement=agreement)

    def _share_removed(self, fit: Fit, predictions: Predictions) -> float:
        target = predictions.target
        null_prediction = target.null_prediction(fit.train_rows, fit.train_weights)
        rows = predictions.rows
        if self.is_calibrated and len(rows):
            constant = np.tile(null_prediction, (len(rows), 1))
            null_losses = calibrated_losses(target, constant, rows, predictions.weights)
            # On new rows the fitted slope would lose a little more, which counts on a small fold.
            losses = pooled_log_losses([predictions], fit.variant) + 1 / (2 * len(rows))
            removed = null_losses - losses
        else:
            removed = target.row_losses(null_prediction, rows) - predictions.losses()[fit.variant]
        return float(weighted_mean(removed, predictions.weights)) / self.null_loss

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
        """How well the ranks of prediction and truth agree, as a z-score.

        It finds a signal too weak to lower the loss, and ignores a shift in the target's level.
        """
        if len(predictions.rows) < 2:
            return 0.0
        predicted = predictions.values(variant)
        truth = predictions.target.truth(predictions.rows)
        if self.null_model is not None:
            predicted = self.null_model.gains(predicted, predictions.rows)
            truth = self.null_model.ranked_residuals[predictions.rows]
        if predictions.target.is_categorical and truth.shape[1] > MAX_RANKED_CLASSES:
            predicted = predicted - predicted.mean(axis=0)
        else:
            predicted = normal_scores(predicted)
            truth = normal_scores(truth)
        weights = without_extremes(predictions.weights)
        truth = weights[:, None] * (truth - np.average(truth, axis=0, weights=weights))
        return permutation_z(predicted, truth, freedom=len(truth) - 1)


def _share_removed_by_metric(scorer: ModelScorer, predictions: Predictions) -> float:
    scores = PooledFolds(scorer.metric) if scorer.model.is_built_in else MeanOfFolds(scorer.metric)
    scores.add(predictions)
    return float(1 - scorer.scale.loss(scores.score().mean))


@dataclass(frozen=True)
class CorrelationAdvisor:
    """Gives each column's squared correlation with the target, from the forest's bins."""

    forest: ForestModel
    forest_advisor: ModelAdvisor
    releases_gil = True

    def score(self, request: ImportanceRequest, deadline: Deadline) -> Outcome:
        fit_request = self.forest_advisor.fit_request(request, deadline)
        return Outcome(0.0, importances=self.forest.squared_correlations(fit_request))


@dataclass(frozen=True)
class LassoAdvisor:
    """Gives the order in which the columns enter the lasso, on all the rows."""

    model: LinearModel
    releases_gil = True

    def score(self, request: ImportanceRequest, deadline: Deadline) -> Outcome:
        all_rows = Fold(np.arange(len(self.model.weights)), NO_ROWS)
        train, _ = self.model.samples(FitRequest(request.subset, all_rows))
        return Outcome(0.0, importances=lasso_importances(self.model.design(request.subset, train)))


@dataclass(frozen=True)
class ProxyAdvisor:
    """Scores a subset with a built-in model, as a share of the null model's loss removed."""

    scorer: ModelScorer
    releases_gil = True

    def score(self, request: ImportanceRequest, deadline: Deadline) -> Outcome:
        trial = Trial(
            request.subset, effort=request.effort, replicate=request.replicate, with_parts=True
        )
        outcome = self.scorer.score(trial, deadline)
        scale = self.scorer.scale
        return Outcome(1 - scale.loss(outcome.score), parts=1 - scale.loss(outcome.parts))
