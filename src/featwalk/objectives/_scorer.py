"""Score a subset with any model: on folds, or out of bag."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._utils.checks import InputError
from featwalk._utils.deadline import Deadline
from featwalk._utils.threads import one_thread
from featwalk.extend._model import NO_ROWS, FitRequest, Model, OutOfBagModel
from featwalk.extend._problem import Scale
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Outcome, Trial
from featwalk.objectives._fold_scores import FoldScores, MeanOfFolds, PooledFolds
from featwalk.objectives._metrics import Metric, WrongDirectionError, unknown_scale
from featwalk.objectives._null_model import NullModel

FOLDS_PER_EARLY_FOLD = 3  # A trial with a cutoff may be abandoned after a third of its folds.


class ModelObjective(ABC):
    """An objective that fits a model. It can therefore also judge an assessment."""

    @abstractmethod
    def prepare(self, data: Dataset, config: ScoringConfig) -> "ModelScorer": ...


@dataclass(frozen=True)
class ModelScorer:
    """Answers a search's trials with a model's scores on rows that it did not learn from."""

    model: Model
    metric: Metric
    scale: Scale
    config: ScoringConfig

    @classmethod
    def of(
        cls, model: Model, data: Dataset, config: ScoringConfig, null_model: NullModel | None = None
    ) -> "ModelScorer":
        metric = replace(Metric.of(config.scoring, data), null_model=null_model)
        return cls(model, metric, _scale(metric, model, data, config), config)

    @classmethod
    def by_loss(cls, model: Model, data: Dataset, config: ScoringConfig) -> "ModelScorer":
        """Score by the mean of the target's row losses, whatever the user's metric."""
        metric = Metric.of_losses(data)
        return cls(model, metric, metric.scale(data.weights), config)

    @property
    def metric_name(self) -> str:
        return self.metric.name

    @property
    def is_noisy(self) -> bool:
        return self.model.is_noisy

    @property
    def releases_gil(self) -> bool:
        return self.model.releases_gil

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        model = self.model
        model.check(trial.subset)
        if isinstance(model, OutOfBagModel) and not self.config.folds_requested:
            return self._out_of_bag(model, trial, deadline)
        if model.is_built_in:
            return self._on_folds(trial, deadline, PooledFolds(self.metric))
        try:
            with one_thread():
                return self._on_folds(trial, deadline, MeanOfFolds(self.metric))
        except Exception as error:  # The engine decides whether one failure ends the run.
            return Outcome(np.nan, failure=error)

    def _out_of_bag(self, model: OutOfBagModel, trial: Trial, deadline: Deadline) -> Outcome:
        all_rows = Fold(np.arange(len(self.metric.target.y)), NO_ROWS)
        request = self._request(trial, all_rows, trial.effort, deadline)
        fits = model.fit_out_of_bag(request, with_preview=trial.cutoff is not None)
        fit = next(fits)
        early_score = np.nan
        if trial.cutoff is not None:
            early_score = PooledFolds(self.metric, [fit.test]).score().mean
            if not early_score < trial.cutoff:
                fit = next(fits)
        score, parts = PooledFolds(self.metric, [fit.test]).score(trial.with_parts)
        return Outcome(score, early_score, abandoned=not fit.is_complete, parts=parts)

    def _on_folds(self, trial: Trial, deadline: Deadline, scores: FoldScores) -> Outcome:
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
        for n_done, fold in enumerate(folds, 1):
            fit = self.model.fit(self._request(trial, fold, effort, deadline))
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

    def _request(self, trial: Trial, fold: Fold, effort: float, deadline: Deadline) -> FitRequest:
        return FitRequest(
            subset=trial.subset,
            fold=fold,
            effort=effort,
            replicate=trial.replicate,
            with_variants=self.metric.uses_variants,
            deadline=deadline,
        )


def _scale(metric: Metric, model: Model, data: Dataset, config: ScoringConfig) -> Scale:
    """Measure the metric's range on plain predictions, which is all that our models give it."""
    try:
        return metric.scale(data.weights)
    except WrongDirectionError:
        raise
    except Exception as error:
        # The user's metric may look inside the user's model.
        if not (model.is_built_in or metric.takes_logarithm):
            return unknown_scale()
        if not isinstance(error, AttributeError | ValueError):
            raise
        raise InputError(
            f"scoring={config.scoring!r} cannot score {model.describe()}'s predictions of this "
            f"target: {error}"
        ) from error
