"""Any scikit-learn estimator or pipeline as an objective."""

from dataclasses import dataclass, replace
from typing import Any

from featwalk._core.dataset import Dataset
from featwalk._core.protocols import ScoringConfig
from featwalk._models.estimator.model import EstimatorModel
from featwalk._models.ndcg import QueryNdcg
from featwalk.objectives._scorer import ModelObjective, ModelScorer


@dataclass(frozen=True)
class EstimatorObjective(ModelObjective):
    """Cross-validates the user's estimator."""

    estimator: Any

    def prepare(self, data: Dataset, config: ScoringConfig) -> ModelScorer:
        return estimator_scorer(EstimatorModel.of(self.estimator, data, config), config)


def estimator_scorer(model: EstimatorModel, config: ScoringConfig) -> ModelScorer:
    """Score by the user's metric, or else by one that suits what the estimator predicts."""
    data = model.data
    if config.scoring is None and model.is_ranker:
        config = replace(config, scoring=QueryNdcg())
    elif config.scoring is None:
        config = replace(config, scoring=data.target.fallback_metric(model.estimator))
    return ModelScorer.of(model, data, config)
