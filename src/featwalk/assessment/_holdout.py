"""Judge a subset with any model: it learns on a fold's training rows, and predicts the rest."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets import Numbers
from featwalk._data.targets.base import CALIBRATED_LOG_LOSS, CONCORDANCE
from featwalk._data.targets.calibration import calibrated_losses
from featwalk._engine.executors import interruptibly
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.threads import one_thread
from featwalk.assessment._estimates import jackknife, jackknife_of_mean
from featwalk.extend._model import Fit, FitRequest, Predictions, null_predictions, pooled_log_losses
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._scorer import ModelScorer

# These need nothing of a model but its predictions, so it need not predict again for each part.
METRICS_OF_PREDICTIONS = ("neg_brier_score", "neg_mean_squared_error", "r2", CONCORDANCE)
# Endings of the metrics whose best constant prediction is a quantile, and not the mean.
QUANTILE_METRICS = ("absolute_error", "absolute_error_score", "percentage_error")


@dataclass(frozen=True)
class Holdout:
    """A fitted model's predictions of a fold's test rows."""

    predictions: Predictions
    variant: int  # The level of regularisation that the training rows chose.
    values: Floats  # That variant's, as (row, output).


@dataclass(frozen=True)
class HoldoutEvaluator:
    """Fits the judge, and scores it on each part of a fold's test rows."""

    data: Dataset
    scorer: ModelScorer

    @classmethod
    def of(cls, objective: Any, data: Dataset, config: ScoringConfig) -> "HoldoutEvaluator":
        scorer = resolve_objective(objective).prepare(data, config)
        if not isinstance(scorer, ModelScorer):
            raise TypeError(f"estimator must be a model that predicts, not {objective!r}.")
        return cls(data, scorer)

    @property
    def metric_name(self) -> str:
        return self.scorer.metric_name

    @property
    def quick_metric_name(self) -> str:
        """The metric of `quick_scores`. At low effort only the default one is reliable."""
        target = self.data.target
        if not self.scorer.is_noisy or self.metric_name == target.default_metric:
            return self.metric_name
        is_calibrated = target.default_scoring == CALIBRATED_LOG_LOSS
        return CALIBRATED_LOG_LOSS if is_calibrated else target.default_metric

    @property
    def perfect_quick_score(self) -> float:
        return 0.0 if self.scorer.is_noisy else self.scorer.scale.perfect

    def predict(self, subset: Mask, fold: Fold) -> Holdout:
        """Fit the judge to the subset on the fold's training rows, and predict its test rows."""
        if self.scorer.releases_gil:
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
        needs_no_model = metric.name in METRICS_OF_PREDICTIONS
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

    def quick_scores(
        self,
        subset: Mask,
        fold: Fold,
        part: Indices,
        *,
        variant: int,
        effort: float,
        paired_size: int,
    ) -> Floats:
        """As `scores`, for the many refits of the evidence. A fit that fails scores NaN.

        A noisy model, such as the forest, is fitted at the given ``effort``. It keeps the
        ``variant`` that the selection chose, since so small a fit would choose badly.
        """
        if self.scorer.is_noisy:
            model = self.scorer.model.with_standard_effort()
            predictions = model.fit(FitRequest(subset, fold, effort, paired_size=paired_size)).test
            losses = predictions.losses()
            # A smaller fit may have fewer variants, and one without columns may have just one.
            variant = min(variant, len(losses) - 1)
            if self.quick_metric_name == CALIBRATED_LOG_LOSS:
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
        if not subset.any() and self.scorer.metric.null_model is None:
            return self._null_holdout(model.fit(FitRequest(subset, fold, effort=0)), fold)
        fit = model.fit(FitRequest(subset, fold, choose_variant=True))
        return Holdout(fit.test, fit.variant, fit.test.values(fit.variant))

    def _null_holdout(self, fit: Fit, fold: Fold) -> Holdout:
        """The null model, on the rows that the judge is tested on. Those may be a sample."""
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
