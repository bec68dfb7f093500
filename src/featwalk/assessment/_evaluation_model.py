"""The evaluation model: it is fitted to a subset on a training set, and scored on a test set."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets import Numbers, Target
from featwalk._data.targets.base import CALIBRATED_LOG_LOSS, CONCORDANCE
from featwalk._data.targets.calibration import calibrated_losses
from featwalk._engine.executors import interruptibly
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.threads import one_thread
from featwalk.assessment._intervals import RANK_CORRELATION, jackknife, jackknife_of_mean
from featwalk.extend._model import (
    Fit,
    FitRequest,
    Predictions,
    null_predictions,
    pooled_log_losses,
    weighted_mean,
)
from featwalk.extend._problem import Scale
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Trial
from featwalk.objectives._advisors import Advisors
from featwalk.objectives._null_model import NullModel
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._row_sample import RowSampler
from featwalk.objectives._scorer import ModelScorer

IMPORTANCE_EFFORT = 0.3  # The share of a standard fit. Only a rough order is needed.
# These need nothing of a model but its predictions, so it need not predict again for each part.
METRICS_OF_PREDICTIONS = ("neg_brier_score", "neg_mean_squared_error", "r2", CONCORDANCE)
# Endings of the metrics whose best constant prediction is a quantile, and not the mean.
QUANTILE_METRICS = ("absolute_error", "absolute_error_score", "percentage_error")


@dataclass(frozen=True)
class Holdout:
    """A fitted model's predictions on a fold's test set."""

    predictions: Predictions
    variant: int  # The level of regularisation that the training rows chose.
    values: Floats  # That variant's, as (row, output).


@dataclass(frozen=True)
class EvaluationModel:
    """A model and a metric, prepared for one dataset and its outer folds."""

    objective: Any  # An estimator, an objective that fits a model, or the name of one.
    data: Dataset
    config: ScoringConfig
    scorer: ModelScorer
    advisors: Advisors

    @classmethod
    def of(cls, objective: Any, data: Dataset, config: ScoringConfig) -> "EvaluationModel":
        scorer = resolve_objective(objective).prepare(data, config)
        if not isinstance(scorer, ModelScorer):
            raise TypeError(f"estimator must be a model that predicts, not {objective!r}.")
        return cls(objective, data, config, scorer, Advisors(data, config, scorer))

    def on(self, data: Dataset) -> "EvaluationModel":
        """The same model, for other columns of the same rows."""
        return self.of(self.objective, data, self.config)

    def testing_every_row(self) -> "EvaluationModel":
        """A built-in model tests only a sample of a long test set. This one tests them all."""
        model: Any = self.scorer.model
        if not isinstance(sampler := getattr(model, "sampler", None), RowSampler):
            return self
        model = replace(model, sampler=replace(sampler, tests_every_row=True))
        return replace(self, scorer=replace(self.scorer, model=model))

    def describe(self) -> str:
        return self.scorer.model.describe()

    @property
    def is_noisy(self) -> bool:
        return self.scorer.is_noisy

    @property
    def releases_gil(self) -> bool:
        return self.scorer.releases_gil

    @property
    def scale(self) -> Scale:
        return self.scorer.scale

    @property
    def null_model(self) -> NullModel | None:
        """What the model predicts without columns, if that is more than a constant."""
        return self.scorer.metric.null_model

    @property
    def metric_name(self) -> str:
        return self.scorer.metric_name

    @property
    def needs_many_trees(self) -> bool:
        """Whether `evidence_scores` in this metric are swayed by the noise of a small fit.

        The squared loss and the calibrated log loss are corrected for that noise.
        """
        return self.metric_name not in (self.data.target.default_metric, CALIBRATED_LOG_LOSS)

    def by_importance(self, subset: Mask) -> Indices:
        """The subset's columns, the most important first."""
        return np.flatnonzero(subset)[np.argsort(-self.importances(subset), kind="stable")]

    def importances(self, subset: Mask, fold: int | None = None) -> Floats:
        """Of the subset's columns, on a fold's training set or on all the rows.

        The model gives their importance if it can, and the forest otherwise.
        """
        for model in (self.advisors.advising.ranker, "forest"):
            trial = Trial(
                subset, effort=IMPORTANCE_EFFORT, fold=fold, with_importances=True, model=model
            )
            if len(importances := self.advisors.answer(trial).importances):
                break
        return importances

    def predict(self, subset: Mask, fold: Fold) -> Holdout:
        """Fit the model to the subset on the fold's training set, and predict its test set."""
        if self.releases_gil:
            return self._predict(subset, fold)
        return interruptibly(lambda: self._predict_in_one_thread(subset, fold))

    def scores(self, holdout: Holdout, part: Indices) -> Floats:
        """A jackknife value for each part. ``part`` has a number for every row of the table."""
        metric = self.scorer.metric
        predictions = holdout.predictions
        rows = predictions.rows
        if metric.is_default:
            losses = self.data.target.row_losses(holdout.values, rows)
            return _jackknife_of_losses(losses, predictions, part)
        if metric.name == CALIBRATED_LOG_LOSS:
            # No row is scored by a recalibration that has seen it, or any row of its part.
            losses = calibrated_losses(
                self.data.target, holdout.values, rows, predictions.weights, part[rows]
            )
            return _jackknife_of_losses(losses, predictions, part)
        needs_no_model = metric.name in METRICS_OF_PREDICTIONS or (
            self.is_noisy and self.data.target.direct_metric(metric.name) is not None
        )
        estimator, X = (
            (None, None) if needs_no_model else predictions.scorer_arguments(holdout.variant)
        )

        def score_on(is_scored: Mask) -> float:
            places = np.flatnonzero(is_scored)
            weights = predictions.weights[places] if predictions.is_resampled else None
            if needs_no_model:
                return metric.score_predictions(holdout.values[places], rows[places], weights)
            return metric.score(estimator, _safe_indexing(X, places), rows[places], weights)

        with warnings.catch_warnings(action="ignore"):  # A metric may be undefined on a few rows.
            return jackknife(score_on, part[rows])

    def evidence_scores(
        self,
        subset: Mask,
        fold: Fold,
        part: Indices,
        *,
        variant: int,
        effort: float,
        paired_size: int | None,
    ) -> Floats:
        """As `scores`, for the many refits of the evidence. A fit that fails scores NaN.

        A noisy model, such as the forest, is fitted at the given ``effort``. It keeps the
        ``variant`` that the selection chose, since so small a fit would choose badly.
        """
        if self.is_noisy:
            model = self.scorer.model.with_standard_effort()
            predictions = model.fit(FitRequest(subset, fold, effort, paired_size=paired_size)).test
            losses = predictions.losses()
            # A smaller fit may have fewer variants, and one without columns may have just one.
            variant = min(variant, len(losses) - 1)
            if self.needs_many_trees:
                return self.scores(Holdout(predictions, variant, predictions.values(variant)), part)
            if self.metric_name == CALIBRATED_LOG_LOSS:
                # Refits are only set against one another, so one recalibration of each will do.
                log_losses = pooled_log_losses([predictions], variant)
                return _jackknife_of_losses(log_losses, predictions, part)
            return _jackknife_of_losses(losses[variant], predictions, part)
        try:
            return self.scores(self.predict(subset, fold), part)
        except Exception:
            return np.full(len(np.unique(part[fold.test])), np.nan)

    def _predict_in_one_thread(self, subset: Mask, fold: Fold) -> Holdout:
        with one_thread():
            return self._predict(subset, fold)

    def _predict(self, subset: Mask, fold: Fold) -> Holdout:
        model = self.scorer.model
        model.check(subset)
        if not subset.any() and self.null_model is None:
            return self._null_holdout(model.fit(FitRequest(subset, fold, effort=0)), fold)
        fit = model.fit(FitRequest(subset, fold, choose_variant=True))
        return Holdout(fit.test, fit.variant, fit.test.values(fit.variant))

    def _null_holdout(self, fit: Fit, fold: Fold) -> Holdout:
        """The null model, on the rows that the model is tested on. Those may be a sample."""
        null = null_predictions(self.data, Fold(fold.train, fit.test.rows))
        if isinstance(self.data.target, Numbers) and self.metric_name.endswith(QUANTILE_METRICS):
            null = replace(null, by_variant=np.full_like(null.by_variant, self._best_constant(fit)))
        predictions = replace(null, weights=fit.test.weights, is_resampled=fit.test.is_resampled)
        return Holdout(predictions, variant=0, values=predictions.values())

    def _best_constant(self, fit: Fit) -> float:
        """The quantile of the training rows that scores best on them."""
        rows = fit.train_rows
        candidates = np.quantile(self.data.y[rows], np.linspace(0.05, 0.95, 19))
        score = self.scorer.metric.score_predictions
        scores = [score(np.full((len(rows), 1), each), rows) for each in candidates]
        return float(candidates[np.argmax(scores)])


def _jackknife_of_losses(losses: Floats, predictions: Predictions, part: Indices) -> Floats:
    return jackknife_of_mean(-losses, predictions.weights, part[predictions.rows])


def familiar_scores(data: Dataset, holdout: Holdout, part: Indices) -> dict[str, Floats]:
    """The jackknife values of the metrics that are always reported, such as accuracy, AUC or R2.

    For several targets each is the mean over those on which it is defined.
    """
    target = data.target
    rows = holdout.predictions.rows
    by_metric: dict[str, list[Floats]] = {name: [] for name in target.familiar_metrics}
    for single, predicted in zip(target.parts, target.split(holdout.values), strict=True):
        if single.is_constant():
            continue
        scorers = _scorers(single, predicted, rows, holdout.predictions.weights, data.weights)
        for name, score_on in scorers.items():
            by_metric.setdefault(name, []).append(jackknife(score_on, part[rows]))
    return {name: _mean_of_defined(values) for name, values in by_metric.items()}


def _scorers(
    target: Target, predicted: Floats, rows: Indices, weights: Floats, all_weights: Floats
) -> dict[str, Callable[[Mask], float]]:
    """By metric, a function that scores one target's predictions under a mask."""
    truth = target.truth(rows)
    by_row = {}
    if "accuracy" in target.familiar_metrics:
        by_row["accuracy"] = truth[np.arange(len(rows)), predicted.argmax(axis=1)]
    if "R2" in target.familiar_metrics:
        by_row["R2"] = 1 - target.row_losses(predicted, rows) / target.null_loss(all_weights)
        by_row[RANK_CORRELATION] = _spearman_terms(predicted, truth)
    scorers: dict[str, Callable[[Mask], float]] = {
        name: partial(_mean, values, weights) for name, values in by_row.items()
    }
    if "AUC" in target.familiar_metrics:
        scorers["AUC"] = partial(_auc, predicted[:, 1], truth[:, 1], weights)
    if concordance := target.direct_metric(CONCORDANCE):
        scorers[CONCORDANCE] = lambda mask: concordance(predicted[mask], rows[mask], weights[mask])
    return scorers


def _mean_of_defined(by_target: list[Floats]) -> Floats:
    defined = [values for values in by_target if not np.isnan(values).any()]
    return np.asarray(np.mean(defined or by_target, axis=0))


def _spearman_terms(predicted: Floats, truth: Floats) -> Floats:
    """The terms whose mean is Spearman's correlation. They are zero if either is constant."""
    ranks = rankdata(np.hstack([predicted, truth]), axis=0)
    ranks -= ranks.mean(axis=0)
    if not ranks.std(axis=0).all():
        return np.zeros(len(ranks))
    ranks /= ranks.std(axis=0)
    return np.asarray(1 - (ranks[:, 0] - ranks[:, 1]) ** 2 / 2)


def _mean(values: Floats, weights: Floats, is_scored: Mask) -> float:
    return float(weighted_mean(values[is_scored], weights[is_scored]))


def _auc(probabilities: Floats, is_positive: Floats, weights: Floats, is_scored: Mask) -> float:
    """The weighted AUC, or NaN with one class.

    scikit-learn's spends a millisecond on checks, and this is called hundreds of times.
    """
    _, level = np.unique(probabilities[is_scored], return_inverse=True)
    positives = np.bincount(level, (weights * is_positive)[is_scored])
    negatives = np.bincount(level, (weights * (1 - is_positive))[is_scored])
    negatives_beaten = np.cumsum(negatives) - negatives / 2  # A tie counts half.
    n_pairs = positives.sum() * negatives.sum()
    return float((positives * negatives_beaten).sum() / (n_pairs or np.nan))
