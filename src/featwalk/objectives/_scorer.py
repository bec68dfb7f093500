"""Answer any trial with any model: on all the folds, out of bag, or by a single fit."""

import math
from abc import ABC, abstractmethod
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets.base import ALL_ROWS, CALIBRATED_LOG_LOSS
from featwalk._data.targets.calibration import calibrated_losses, null_log_loss
from featwalk._stats.ranks import normal_scores, permutation_z, without_extremes
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError
from featwalk._utils.deadline import Deadline
from featwalk._utils.spare_threads import map_with_spare_threads
from featwalk._utils.threads import one_thread
from featwalk.extend._model import (
    NO_ROWS,
    Fit,
    FitRequest,
    Model,
    OutOfBagModel,
    Predictions,
    pooled_log_losses,
    weighted_mean,
)
from featwalk.extend._problem import Advising, Scale
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import NOTHING, Outcome, Trial
from featwalk.objectives._fold_scores import FoldScores, MeanOfFolds, PooledFolds
from featwalk.objectives._losses import LossScorer
from featwalk.objectives._metrics import Metric, WrongDirectionError, unknown_scale
from featwalk.objectives._null_model import NullModel

FOLDS_PER_EARLY_FOLD = 3  # A trial with a cutoff may be abandoned after a third of its folds.
# A metric may be undefined, or mostly noise, on a fold with fewer test rows than this.
MIN_ROWS_FOR_METRIC = 10
# With more, ranking each class's probabilities takes longer than the fit. They have no outliers.
MAX_RANKED_CLASSES = 32


class ModelObjective(ABC):
    """An objective that fits a model, which can therefore be an assessment's evaluation model."""

    @abstractmethod
    def prepare(self, data: Dataset, config: ScoringConfig) -> "ModelScorer": ...


@dataclass(frozen=True)
class UsersModel(ModelObjective):
    """The objective that a `Model` stands for."""

    model: Model

    def prepare(self, data: Dataset, config: ScoringConfig) -> "ModelScorer":
        prepared = deepcopy(self.model).prepare(data, config)
        if not isinstance(prepared, Model):
            raise InputError(
                f"{type(self.model).__name__}.prepare must return the model to fit, which may be "
                f"self, not {prepared!r}."
            )
        return ModelScorer.of(prepared, data, config)


@dataclass(frozen=True)
class FitMeasure:
    """How a single fit is scored. The user's metric may not suit one fold."""

    name: str
    scale: Scale
    is_metric: bool  # If not, it is the calibrated log loss or the target's squared loss.

    @classmethod
    def of(cls, metric: Metric, scale: Scale, data: Dataset, config: ScoringConfig) -> "FitMeasure":
        target = data.target
        n_folds = len(config.folds)
        n_suited = sum(
            len(fold.test) >= MIN_ROWS_FOR_METRIC and not target.is_constant(fold.test)
            for fold in config.folds
        )
        is_other_metric = metric.null_model is not None or not _is_by_loss(metric)
        if isinstance(metric.scorer, LossScorer) or (is_other_metric and n_suited == n_folds):
            return cls(metric.name, scale, is_metric=True)
        # A fold is recalibrated on its own test rows, which takes a few, and two classes.
        if wants_calibration(data, config) and 2 * n_suited > n_folds:
            null_loss = null_log_loss(target, ALL_ROWS, data.weights)
            return cls(CALIBRATED_LOG_LOSS, Scale(-null_loss, 0.0), is_metric=False)
        null_loss = target.null_loss(data.weights)
        return cls(target.default_metric, Scale(-null_loss, 0.0), is_metric=False)


@dataclass(frozen=True)
class ModelScorer:
    """Answers trials with a model's importances, and its scores on held-out rows."""

    model: Model
    metric: Metric
    scale: Scale
    config: ScoringConfig
    advising: Advising
    fit_measure: FitMeasure
    blocks: Floats | None = None  # The rows' groups, or else their order, if they have either.

    @classmethod
    def of(
        cls, model: Model, data: Dataset, config: ScoringConfig, null_model: NullModel | None = None
    ) -> "ModelScorer":
        """Score by ``config.scoring``."""
        metric = replace(Metric.of(config.scoring, data), null_model=null_model)
        return cls.by_metric(model, metric, data, config)

    @classmethod
    def by_metric(
        cls, model: Model, metric: Metric, data: Dataset, config: ScoringConfig
    ) -> "ModelScorer":
        scale = _scale(metric, model, data, config)
        advising = Advising(
            ranker="objective",
            ranker_agrees=True,
            proxy=model.proxy,
            proxy_stands_in=model.proxy is not None,
            cost=model.cost,
        )
        measure = FitMeasure.of(metric, scale, data, config)
        blocks = data.groups
        if blocks is None and data.is_ordered:
            blocks = np.arange(data.n_rows, dtype=float) if data.times is None else data.times
        return cls(model, metric, scale, config, advising, measure, blocks)

    @property
    def metric_name(self) -> str:
        return self.metric.name

    @property
    def is_by_loss(self) -> bool:
        """Whether the metric is the target's squared loss or the calibrated log loss."""
        return _is_by_loss(self.metric)

    @property
    def is_noisy(self) -> bool:
        return self.model.is_noisy

    @property
    def releases_gil(self) -> bool:
        return self.model.releases_gil

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        model = self.model
        if not trial.is_single_fit:
            model.check(trial.subset)  # Outside the try, since no other subset would mend it.
        try:
            # Threads are limited by the engine, and another process is limited here.
            with nullcontext() if model.releases_gil else one_thread():
                if trial.with_parts and trial.fold is not None and not trial.with_importances:
                    return self._on_one_fold(trial, self.config.folds[trial.fold], deadline)
                if trial.is_single_fit:
                    return self._single_fit(trial, deadline)
                if isinstance(model, OutOfBagModel) and not self.config.folds_requested:
                    return self._out_of_bag(model, trial, deadline)
                return self._on_folds(trial, deadline)
        except Exception as error:
            if not model.wraps_estimator:
                raise
            return Outcome(np.nan, failure=error)  # The engine decides whether it ends the run.

    def fit_request(self, trial: Trial, deadline: Deadline) -> FitRequest:
        """That of a trial which is a single fit."""
        return FitRequest(
            subset=trial.subset,
            fold=self._all_rows if trial.fold is None else self.config.folds[trial.fold],
            effort=trial.effort,
            replicate=trial.replicate,
            # The training rows choose it, so that a fold's score owes nothing to its test rows.
            choose_variant=True,
            with_importances=trial.with_importances,
            deadline=deadline,
        )

    @property
    def _all_rows(self) -> Fold:
        return Fold(np.arange(len(self.metric.target.y)), NO_ROWS)

    def _fold_scores(self) -> FoldScores:
        return (MeanOfFolds if self.model.wraps_estimator else PooledFolds)(self.metric)

    def _out_of_bag(self, model: OutOfBagModel, trial: Trial, deadline: Deadline) -> Outcome:
        request = self._request(trial, self._all_rows, trial.effort, deadline)
        fits = model.fit_out_of_bag(request, with_preview=trial.cutoff is not None)
        fit = next(fits)
        early_score = np.nan
        if trial.cutoff is not None:
            early_score = PooledFolds(self.metric, [fit.test]).score().mean
            if not early_score < trial.cutoff:
                fit = next(fits)
        score, parts = PooledFolds(self.metric, [fit.test]).score(trial.with_parts)
        return Outcome(score, early_score, abandoned=not fit.is_complete, parts=parts)

    def _on_folds(self, trial: Trial, deadline: Deadline) -> Outcome:
        scores = self._fold_scores()
        effort = trial.effort
        if isinstance(self.model, OutOfBagModel) and effort < 1:
            # Every tree votes on a test row, but only about a third on an out-of-bag row. So half
            # the trees give a rough score that is as steady.
            effort /= 2
        folds = self.config.folds
        n_early = math.ceil(len(folds) / FOLDS_PER_EARLY_FOLD)
        # A trial without noise is cached, and may be asked for again with a cutoff.
        needs_early_score = trial.cutoff is not None or not self.is_noisy
        early_score = np.nan
        requests = [self._request(trial, fold, effort, deadline) for fold in folds]
        # The later folds are not begun while the trial may still be abandoned.
        batches = [requests] if trial.cutoff is None else [requests[:n_early], requests[n_early:]]
        fits = (fit for some in batches for fit in map_with_spare_threads(self.model.fit, some))
        for n_done, fit in enumerate(fits, 1):
            scores.add(fit.test)
            if n_done == n_early and needs_early_score:
                early_score = scores.score().mean
                if trial.cutoff is not None and early_score < trial.cutoff:
                    break
            if deadline.passed:
                break
        score, parts = scores.score(trial.with_parts or not self.is_noisy)
        is_complete = n_done == len(folds) and fit.is_complete
        return Outcome(score, early_score, abandoned=not is_complete, parts=parts)

    def _on_one_fold(self, trial: Trial, fold: Fold, deadline: Deadline) -> Outcome:
        """As that fold of an evaluation: always in the metric, and with parts of its own."""
        self.model.check(trial.subset)
        fit = self.model.fit(self._request(trial, fold, trial.effort, deadline))
        scores = PooledFolds(self.metric, [fit.test], self.blocks)
        is_users = self.model.wraps_estimator
        score, parts = scores.score_by_estimator() if is_users else scores.score(with_parts=True)
        return Outcome(score, abandoned=not fit.is_complete, parts=parts)

    def _request(self, trial: Trial, fold: Fold, effort: float, deadline: Deadline) -> FitRequest:
        return FitRequest(
            subset=trial.subset,
            fold=fold,
            effort=effort,
            replicate=trial.replicate,
            with_variants=self.metric.uses_variants,
            deadline=deadline,
        )

    def _single_fit(self, trial: Trial, deadline: Deadline) -> Outcome:
        self.model.check(trial.subset)
        fit = self.model.fit(self.fit_request(trial, deadline))
        has_importances = trial.with_importances and fit.importances is not None
        importances = np.asarray(fit.importances) if has_importances else NOTHING
        predictions = fit.out_of_bag if trial.fold is None else fit.test
        if predictions is None:
            return Outcome(np.nan, importances=importances)
        if self.fit_measure.is_metric:
            scores = self._fold_scores()
            scores.add(predictions)
            score = scores.score().mean
        else:
            score = self.scale.score(1 - self._share_removed(fit, predictions))
        # It takes a second prediction, which for nearest neighbours costs more than the fit.
        wants_agreement = trial.with_importances and trial.fold is not None
        agreement = self._agreement(predictions, fit.variant) if wants_agreement else 0.0
        return Outcome(score, importances=importances, agreement=agreement)

    def _share_removed(self, fit: Fit, predictions: Predictions) -> float:
        """Of the null model's loss. The constant is scored on the same rows, which pairs them."""
        target = predictions.target
        null_prediction = target.null_prediction(fit.train_rows, fit.train_weights)
        rows = predictions.rows
        if self.fit_measure.name == CALIBRATED_LOG_LOSS and len(rows):
            constant = np.tile(null_prediction, (len(rows), 1))
            null_losses = calibrated_losses(target, constant, rows, predictions.weights)
            # On new rows the fitted slope would lose a little more, which counts on a small fold.
            losses = pooled_log_losses([predictions], fit.variant) + 1 / (2 * len(rows))
            removed = null_losses - losses
        else:
            removed = target.row_losses(null_prediction, rows) - predictions.losses()[fit.variant]
        return float(weighted_mean(removed, predictions.weights)) / -self.fit_measure.scale.null

    def _agreement(self, predictions: Predictions, variant: int) -> float:
        """How well the ranks of prediction and truth agree, as a z-score.

        It finds a signal too weak to lower the loss, and ignores a shift in the target's level.
        """
        if len(predictions.rows) < 2:
            return 0.0
        predicted = predictions.values(variant)
        truth = predictions.target.truth(predictions.rows)
        if (null_model := self.metric.null_model) is not None:
            predicted = null_model.gains(predicted, predictions.rows)
            truth = null_model.ranked_residuals[predictions.rows]
        if predictions.target.is_categorical and truth.shape[1] > MAX_RANKED_CLASSES:
            predicted = predicted - predicted.mean(axis=0)
        else:
            predicted = normal_scores(predicted)
            truth = normal_scores(truth)
        weights = without_extremes(predictions.weights)
        truth = weights[:, None] * (truth - np.average(truth, axis=0, weights=weights))
        return permutation_z(predicted, truth, freedom=len(truth) - 1)


def wants_calibration(data: Dataset, config: ScoringConfig) -> bool:
    """Whether the default loss is the calibrated log loss: for classes, unless Brier is named."""
    is_brier = config.scoring == data.target.default_metric
    return data.target.default_scoring == CALIBRATED_LOG_LOSS and not is_brier


def _is_by_loss(metric: Metric) -> bool:
    return metric.is_default or metric.name == CALIBRATED_LOG_LOSS


def _scale(metric: Metric, model: Model, data: Dataset, config: ScoringConfig) -> Scale:
    """Measure the metric's range on plain predictions, which is all that our models give it."""
    try:
        return metric.scale(data.weights)
    except WrongDirectionError:
        raise
    except Exception as error:
        # The user's metric may look inside the user's model.
        if model.wraps_estimator and not metric.takes_logarithm:
            return unknown_scale()
        if not isinstance(error, AttributeError | ValueError):
            raise
        raise InputError(
            f"scoring={config.scoring!r} cannot score {model.describe()}'s predictions of this "
            f"target: {error}"
        ) from error
