"""Any scikit-learn estimator or pipeline as an objective."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.targets.base import REGRESSION
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._estimator.kinds import for_one_target
from featwalk.objectives._estimator.model import EstimatorModel
from featwalk.objectives._losses import LossScorer, as_columns
from featwalk.objectives._metrics import QueryNdcg
from featwalk.objectives._null_model import NullModel
from featwalk.objectives._per_target import EstimatorPerTarget
from featwalk.objectives._scorer import ModelObjective, ModelScorer


@dataclass(frozen=True)
class EstimatorObjective(ModelObjective):
    """Cross-validates the user's estimator."""

    estimator: Any

    def prepare(self, data: Dataset, config: ScoringConfig) -> ModelScorer:
        single = for_one_target(self.estimator) if len(data.target.parts) > 1 else None
        if single is None:
            return estimator_scorer(EstimatorModel.of(self.estimator, data, config), config, data)
        return per_target_scorer(partial(EstimatorModel.of, single), data, config)


def per_target_scorer(
    model_of: Callable[[Dataset, ScoringConfig, bool], EstimatorModel],
    data: Dataset,
    config: ScoringConfig,
) -> ModelScorer:
    """Fit a model of its own to each of several targets. ``model_of`` is as `EstimatorModel.of`."""
    models = [model_of(replace(data, target=part), config, True) for part in data.target.parts]
    null_model = None
    if all(model.null_model for model in models) and (first := models[0].null_model):
        null_model = replace(first, target=data.target)
    if config.scoring is None:
        config = replace(config, scoring=_own_loss_scorer(null_model))
    return ModelScorer.of(EstimatorPerTarget([*models], data.target), data, config, null_model)


def estimator_scorer(
    model: EstimatorModel, config: ScoringConfig, data: Dataset | None = None
) -> ModelScorer:
    """Score by the user's metric, or else by one that suits what the estimator minimises.

    ``data`` has the metadata that is routed to the scorer, which the model's own dataset lacks.
    """
    data = data or model.data
    if config.scoring is None and model.is_ranker:
        config = replace(config, scoring=QueryNdcg())
    elif config.scoring is None:
        fallback = data.target.fallback_metric(model.estimator)
        config = replace(config, scoring=_own_loss_scorer(model.null_model) or fallback)
    return ModelScorer.of(model, data, config, model.null_model)


def _own_loss_scorer(null_model: NullModel | None) -> LossScorer | None:
    """Of several targets, each one's loss counts as a share of its null model's."""
    if null_model is None or null_model.target.task != REGRESSION:
        return None
    if len(null_model.target.parts) == 1:
        return LossScorer(null_model.loss)
    losses = null_model.loss.values(as_columns(null_model.target.y), null_model.fitted)
    units = np.average(losses, axis=0, weights=null_model.weights)
    is_constant = [part.is_constant() for part in null_model.target.parts]
    return LossScorer(null_model.loss, np.where(is_constant | (units <= 0), np.inf, units))
