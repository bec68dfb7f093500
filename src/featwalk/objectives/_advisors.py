"""The built-in models that a trial may name in place of the objective's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.rules import Rules
from featwalk._data.targets.base import CALIBRATED_LOG_LOSS
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import check_option
from featwalk._utils.deadline import Deadline
from featwalk.extend._model import NO_ROWS, FitRequest, Model
from featwalk.extend._problem import Advising, Problem, Scale
from featwalk.extend._protocols import Scorer, ScoringConfig
from featwalk.extend._trial import NOTHING, Outcome, Trial
from featwalk.objectives._forest.model import ForestModel
from featwalk.objectives._linear.importance import lasso_importances
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._metrics import Metric
from featwalk.objectives._scorer import FitMeasure, ModelScorer, wants_calibration

MODELS = ("objective", "forest", "linear", "lasso", "correlation")


class Advisors:
    """Finds the scorer of each trial in one run, and prepares it when it is first needed.

    An advisor shares the objective's model where that is of its kind. ``objective`` is None for a
    caller that only wants advice.
    """

    def __init__(
        self, data: Dataset, config: ScoringConfig, objective: Scorer | None = None
    ) -> None:
        self._data = data
        self._config = config
        self._objective = objective
        self._own = objective if isinstance(objective, ModelScorer) else None
        self._model = self._own.model if self._own else None
        self._scale = Scale(null=0.0, perfect=1.0) if objective is None else objective.scale
        self._prepared: dict[str, Scorer] = {}

    @property
    def advising(self) -> Advising:
        return self._own.advising if self._own else Advising()

    def problem(self, rules: Rules) -> Problem:
        """What a search of these scorers may know, with the default penalty and no budget."""
        n_folds = len(self._config.folds)
        return Problem(self._data, rules, None, self._scale, None, n_folds, self.advising)

    def scorer_of(self, trial: Trial) -> Scorer:
        """Its scores are on the objective's scale."""
        if trial.is_evaluation and self._objective is not None:
            return self._objective
        check_option("A trial's model", trial.model, MODELS)
        if trial.model not in self._prepared:
            self._prepared[trial.model] = self._prepare(trial.model)
        return self._prepared[trial.model]

    def answer(self, trial: Trial) -> Outcome:
        """In this thread, and with no time limit."""
        return self.scorer_of(trial).score(trial, Deadline())

    def fit_measure(self, model: str) -> FitMeasure:
        """The metric by which that model's single fits are scored."""
        if model == "objective" and self._own is not None:
            return self._own.fit_measure
        return self._forest.fit_measure

    def _prepare(self, name: str) -> Scorer:
        match name:
            case "forest":
                return OnScale(self._forest, self._scale)
            case "linear":
                return OnScale(self._by_default_loss(self._linear_model), self._scale)
            case "lasso":
                return ImportancesOnly(partial(_lasso, self._linear_model, self._config.folds))
            case "correlation":
                return ImportancesOnly(partial(_squared_correlations, self._forest))
        # An objective that fits no model has no importances, and no score on one fold.
        return self._own or ImportancesOnly(_no_importances)

    @cached_property
    def _forest(self) -> ModelScorer:
        model = self._model
        if not isinstance(model, ForestModel):
            model = ForestModel.of(self._advisors_data, self._config)
        return self._by_default_loss(model.with_standard_effort())

    @cached_property
    def _linear_model(self) -> LinearModel:
        if isinstance(self._model, LinearModel):
            return self._model
        return LinearModel.of(self._advisors_data, self._config)

    def _by_default_loss(self, model: Model) -> ModelScorer:
        """Whatever the user's metric, which is noisier or may not suit a built-in model."""
        data = self._advisors_data
        if not wants_calibration(data, self._config):
            return ModelScorer.by_metric(model, Metric.of_losses(data), data, self._config)
        own = self._own
        if own and own.metric_name == CALIBRATED_LOG_LOSS and own.metric.null_model is None:
            return replace(own, model=model)  # On a tall table its scale is slow to measure again.
        return ModelScorer.of(model, data, replace(self._config, scoring=CALIBRATED_LOG_LOSS))

    @cached_property
    def _advisors_data(self) -> Dataset:
        """They learn what the user's model must add to its null model."""
        null_model = self._own.metric.null_model if self._own else None
        if null_model is None:
            return self._data
        return replace(self._data, target=null_model.target_for_advice())


@dataclass(frozen=True)
class OnScale:
    """An advisor whose scores are put on the objective's scale, so that equal losses stay equal."""

    scorer: ModelScorer
    scale: Scale
    is_noisy = True
    releases_gil = True

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        own = self.scorer.scale
        if trial.cutoff is not None:
            trial = replace(trial, cutoff=own.score(self.scale.loss(trial.cutoff)))
        outcome = self.scorer.score(trial, deadline)
        scores = {
            name: self.scale.score(own.loss(getattr(outcome, name)))
            for name in ("score", "early_score", "parts")
        }
        return replace(outcome, **scores)


@dataclass(frozen=True)
class ImportancesOnly:
    """An advisor that predicts nothing, and so has no score."""

    importances: Callable[[Trial], Floats]
    scale = Scale(null=0.0, perfect=1.0)
    is_noisy = False
    releases_gil = True

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        return Outcome(np.nan, importances=self.importances(trial))


def _lasso(model: LinearModel, folds: list[Fold], trial: Trial) -> Floats:
    all_rows = Fold(np.arange(len(model.weights)), NO_ROWS)
    fold = all_rows if trial.fold is None else folds[trial.fold]
    train, _ = model.samples(FitRequest(trial.subset, fold))
    return lasso_importances(model.design(trial.subset, train))


def _squared_correlations(forest: ModelScorer, trial: Trial) -> Floats:
    """From the forest's bins."""
    assert isinstance(forest.model, ForestModel)
    return forest.model.squared_correlations(forest.fit_request(trial, Deadline()))


def _no_importances(trial: Trial) -> Floats:
    return NOTHING
