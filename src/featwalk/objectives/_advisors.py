"""Decide which advisors suit an objective, and prepare each when it is first asked."""

from dataclasses import replace
from functools import cached_property

from featwalk._data.dataset import Dataset
from featwalk._data.targets.base import ALL_ROWS, CALIBRATED_LOG_LOSS
from featwalk._data.targets.calibration import null_log_loss
from featwalk.extend._model import Model
from featwalk.extend._problem import Advising
from featwalk.extend._protocols import Advisor, Scorer, ScoringConfig
from featwalk.extend._trial import CORRELATION, FOREST, LASSO, OWN, PROXY
from featwalk.objectives._advice import (
    CorrelationAdvisor,
    LassoAdvisor,
    ModelAdvisor,
    ProxyAdvisor,
)
from featwalk.objectives._forest.model import ForestModel
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._losses import LossScorer
from featwalk.objectives._scorer import ModelScorer

# A metric may be undefined, or mostly noise, on a fold with fewer test rows than this.
MIN_ROWS_FOR_METRIC = 10
# Prefixes of the metrics that prefer about the same subsets as the default score does. A search on
# the forest is guided by that score in their place. They see only its full-depth trees, whose
# variance a noise column lowers, so they would favour such a column.
FOLLOW_DEFAULT_SCORE = (
    "accuracy",
    "average_precision",
    "concordance_index",
    "d2_absolute_error_score",
    "d2_brier_score",
    "d2_log_loss_score",
    "explained_variance",
    "neg_brier_score",
    "neg_log_loss",
    "neg_mean_absolute_error",
    "neg_mean_squared_error",
    "neg_median_absolute_error",
    "neg_root_mean_squared_error",
    "r2",
    "roc_auc",
)


class Advisors:
    """The advisors of one run. They share the objective's model where it is of their kind."""

    def __init__(self, data: Dataset, config: ScoringConfig, scorer: Scorer | None = None) -> None:
        self._data = data
        self._config = config
        self._scorer = scorer if isinstance(scorer, ModelScorer) else None
        self._model = self._scorer.model if self._scorer else None
        self._prepared: dict[str, Advisor] = {}

    @cached_property
    def advising(self) -> Advising:
        if self._scorer is None:
            return Advising()
        model = self._scorer.model
        if isinstance(model, ForestModel):
            metric = self._scorer.metric
            is_default = metric.is_default or metric.name == CALIBRATED_LOG_LOSS
            stands_in = not is_default and metric.name.startswith(FOLLOW_DEFAULT_SCORE)
            return Advising(
                forest_is_objective=is_default or stands_in,
                proxy=FOREST,
                proxy_stands_in=stands_in,
            )
        is_costly = not model.is_built_in
        if model.is_made_of_trees:
            return Advising(
                own_model=True, own_model_is_costly=is_costly, proxy=FOREST, proxy_stands_in=True
            )
        proxy = None if is_costly else OWN
        return Advising(own_model=True, own_model_is_costly=is_costly, proxy=proxy)

    def get(self, name: str) -> Advisor:
        if name not in self._prepared:
            self._prepared[name] = self._prepare(name)
        return self._prepared[name]

    @cached_property
    def forest(self) -> ModelAdvisor:
        return self._advisor_of(self._forest_model)

    @cached_property
    def own(self) -> ModelAdvisor:
        """The objective's model, by the default metric. The forest, if the objective has none."""
        if self._model is None or isinstance(self._model, ForestModel):
            return self.forest
        return self._advisor_of(self._model)

    def _prepare(self, name: str) -> Advisor:
        if name == FOREST:
            return self.forest
        if name == CORRELATION:
            return CorrelationAdvisor(self._forest_model, self.forest)
        if name == LASSO:
            if isinstance(self._model, LinearModel):
                return LassoAdvisor(self._model)
            return LassoAdvisor(LinearModel.of(self._data_for_advice, self._config))
        if name == OWN and self._scorer is not None:
            return self._own_advisor(self._scorer)
        if name == PROXY and self._model is not None:
            model = self._forest_model if self.advising.proxy == FOREST else self._model
            if self._is_calibrated:
                config = replace(self._config, scoring=CALIBRATED_LOG_LOSS)
                return ProxyAdvisor(ModelScorer.of(model, self._data, config))
            return ProxyAdvisor(ModelScorer.by_loss(model, self._data, self._config))
        raise ValueError(f"This run has no advisor called {name!r}.")

    def _own_advisor(self, scorer: ModelScorer) -> ModelAdvisor:
        null_model = scorer.metric.null_model
        advisor = replace(self._advisor_of(scorer.model), null_model=null_model)
        target = self._data.target
        suits_metric = all(
            len(fold.test) >= MIN_ROWS_FOR_METRIC and not target.is_constant(fold.test)
            for fold in self._config.folds
        )
        is_default = scorer.metric.is_default or scorer.metric.name == CALIBRATED_LOG_LOSS
        is_own_loss = isinstance(scorer.metric.scorer, LossScorer)  # It suits a fold of any size.
        if is_own_loss or (suits_metric and (null_model or not is_default)):
            return replace(advisor, scorer=scorer)
        return advisor

    def _advisor_of(self, model: Model) -> ModelAdvisor:
        target = model.target if isinstance(model, ForestModel) else self._data.target
        weights = self._data.weights
        folds = self._config.folds
        # A fold is recalibrated on its own test rows, which takes a few, and two classes.
        n_suited = sum(
            len(fold.test) >= MIN_ROWS_FOR_METRIC and not target.is_constant(fold.test)
            for fold in folds
        )
        if self._is_calibrated and 2 * n_suited > len(folds):
            null_loss = null_log_loss(target, ALL_ROWS, weights)
            return ModelAdvisor(model, folds, len(weights), null_loss, is_calibrated=True)
        return ModelAdvisor(model, folds, len(weights), target.null_loss(weights))

    @cached_property
    def _is_calibrated(self) -> bool:
        """Whether advice is by the calibrated log loss: for classes, unless Brier is asked for."""
        target = self._data.target
        is_brier = self._config.scoring == target.default_metric
        return target.default_scoring == CALIBRATED_LOG_LOSS and not is_brier

    @cached_property
    def _data_for_advice(self) -> Dataset:
        """The forest and the lasso learn what the user's model must add to its null model."""
        null_model = self._scorer.metric.null_model if self._scorer else None
        if null_model is None:
            return self._data
        return replace(self._data, target=null_model.target_for_advice())

    @cached_property
    def _forest_model(self) -> ForestModel:
        if isinstance(self._model, ForestModel):
            return self._model.with_standard_effort()
        return ForestModel.of(self._data_for_advice, self._config).with_standard_effort()
