"""Any scikit-learn estimator or pipeline as an objective."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from featwalk._core.dataset import Dataset
from featwalk._core.protocols import ScoringConfig
from featwalk._models.base import Model
from featwalk._models.estimator.kinds import for_one_target
from featwalk._models.estimator.model import EstimatorModel
from featwalk._models.ndcg import QueryNdcg
from featwalk._models.per_target import EstimatorPerTarget
from featwalk.objectives._scorer import ModelObjective, ModelScorer


@dataclass(frozen=True)
class EstimatorObjective(ModelObjective):
    """Cross-validates the user's estimator."""

    estimator: Any

    def prepare(self, data: Dataset, config: ScoringConfig) -> ModelScorer:
        single = for_one_target(self.estimator) if len(data.target.parts) > 1 else None
        if single is None:
            return estimator_scorer(EstimatorModel.of(self.estimator, data, config), config)
        return per_target_scorer(partial(EstimatorModel.of, single), data, config)


def per_target_scorer(
    model_of: Callable[[Dataset, ScoringConfig, bool], EstimatorModel],
    data: Dataset,
    config: ScoringConfig,
) -> ModelScorer:
    """Fit a model of its own to each of several targets. ``model_of`` is as `EstimatorModel.of`."""
    models: list[Model] = [
        model_of(replace(data, target=part), config, True) for part in data.target.parts
    ]
    return ModelScorer.of(EstimatorPerTarget(models, data.target), data, config)


def estimator_scorer(model: EstimatorModel, config: ScoringConfig) -> ModelScorer:
    """Score by the user's metric, or else by one that suits what the estimator predicts."""
    data = model.data
    if config.scoring is None and model.is_ranker:
        config = replace(config, scoring=QueryNdcg())
    elif config.scoring is None:
        config = replace(config, scoring=data.target.fallback_metric(model.estimator))
    return ModelScorer.of(model, data, config)
