"""The model that judges a subset: it learns on a fold's training rows, and predicts the rest."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._assessment.estimates import jackknife
from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.dataset import Dataset
from featwalk._core.folds import Fold
from featwalk._core.protocols import Judging
from featwalk._core.trial import Trial
from featwalk._engine.workers import interruptibly
from featwalk.objectives._estimator import EstimatorScorer, one_thread
from featwalk.objectives._forest import ForestScorer
from featwalk.objectives._metrics import (
    apply_metric,
    echo_model,
    metric_name,
    squared_loss,
)
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._sample import sample_for
from featwalk.objectives._votes import Ballot, weighted_mean

BY_POINTS = ("neg_brier_score", "neg_mean_squared_error", "r2")


class Forecast(NamedTuple):
    rows: Indices
    weights: Floats | None
    model: Any  # With ``inputs``, what a scikit-learn scorer takes.
    inputs: Any
    points: Floats  # (row, class) shares, or (row, 1) numbers.
    leaf_size: int = 0


@dataclass(frozen=True)
class Judge:
    data: Dataset
    scorer: ForestScorer | EstimatorScorer
    metric: Any
    metric_name: str

    @classmethod
    def of(cls, objective: Any, data: Dataset, judging: Judging) -> "Judge":
        scorer = resolve_objective(objective).prepare(data, judging)
        if not isinstance(scorer, ForestScorer | EstimatorScorer):
            raise TypeError(f"estimator must be a model that predicts, not {objective!r}.")
        return cls(data, scorer, scorer.metric or squared_loss(data), scorer.metric_name)

    @property
    def is_forest(self) -> bool:
        return isinstance(self.scorer, ForestScorer)

    @property
    def quick_metric_name(self) -> str:
        """Only squared loss can be corrected for a small forest."""
        return metric_name(None, self.data) if self.is_forest else self.metric_name

    def forecast(self, subset: Mask, fold: Fold) -> Forecast:
        if isinstance(scorer := self.scorer, ForestScorer):
            return self._by_forest(scorer, subset, fold)
        return interruptibly(lambda: self._by_estimator(scorer, subset, fold))

    def _by_estimator(self, scorer: EstimatorScorer, subset: Mask, fold: Fold) -> Forecast:
        scorer.fixed_columns.check(subset)
        with one_thread():
            model, inputs = scorer.fit_fold(np.flatnonzero(subset), fold)
        classes = self.data.classes
        if not len(classes):
            points = np.reshape(model.predict(inputs), (-1, 1))
        elif hasattr(model, "predict_proba"):
            points = model.predict_proba(inputs) @ (np.asarray(model.classes_)[:, None] == classes)
        else:
            points = np.reshape(model.predict(inputs), (-1, 1)) == classes
        weights = None if scorer.weights is None else scorer.weights[fold.test]
        return Forecast(fold.test, weights, model, inputs, points.astype(float))

    def scores(self, forecast: Forecast, part: Indices) -> Floats:
        rows, weights, model, inputs, points, _ = forecast
        if self.metric_name in BY_POINTS:  # So that the model need not predict again.
            model, inputs = echo_model(self.data), points

        def score_on(kept: Mask) -> float:
            at = np.flatnonzero(kept)
            X, y = _safe_indexing(inputs, at), self.data.y[rows[at]]
            return apply_metric(self.metric, model, X, y, None if weights is None else weights[at])

        with warnings.catch_warnings(action="ignore"):  # A metric may be undefined on a few rows.
            return jackknife(score_on, part[rows])

    def quick_scores(
        self, fold: Fold, part: Indices, leaf_size: int, subset: Mask, n_trees: int
    ) -> Floats:
        """For the many refits of the evidence. A model that fails on the subset scores NaN."""
        if not isinstance(scorer := self.scorer, ForestScorer):
            try:
                return self.scores(self.forecast(subset, fold), part)
            except Exception:
                return np.full(len(np.unique(part[fold.test])), np.nan)
        sample = sample_for(scorer.grower, Trial(subset), fold)
        growth = sample.grower.start(Trial(subset))
        growth.add_trees(n_trees, *sample.fold)
        ballot = Ballot.of(growth.tally, sample.fold.test, 2).in_table(sample)
        losses = ballot.squared_losses(scorer.grower.target)[leaf_size] * scorer.loss_unit
        weights = ballot.weights(scorer.grower.target)
        return jackknife(
            lambda at: -float(weighted_mean(losses[at], weights[at])), part[ballot.rows]
        )

    def _by_forest(self, scorer: ForestScorer, subset: Mask, fold: Fold) -> Forecast:
        """The training rows choose the leaf size, out of bag."""
        data, sample = self.data, sample_for(scorer.grower, Trial(subset), fold)
        growth = sample.grower.start(Trial(subset))
        growth.add_trees(scorer.n_trees if subset.any() else 2, *sample.fold, out_of_bag=True)
        leaf_size = Ballot.of(growth.tally, sample.fold.train, 2).best_leaf_size(
            sample.grower.target
        )
        ballot = Ballot.of(growth.tally, sample.fold.test, 1).in_table(sample)
        if subset.any():
            points = scorer.grower.in_user_units(ballot.predictions(leaf_size))
        else:
            points = np.tile(prior(data, fold.train), (len(ballot.rows), 1))
        is_weighted = data.sample_weight is not None or ballot.boosts is not None
        weights = ballot.weights(scorer.grower.target) if is_weighted else None
        return Forecast(ballot.rows, weights, echo_model(data), points, points, leaf_size)


def prior(data: Dataset, rows: Indices) -> Floats:
    """The prediction that needs no columns."""
    weights = data.weights[rows]
    if len(data.classes):
        return np.asarray(
            np.bincount(data.labels[rows], weights, len(data.classes)) / weights.sum()
        )
    return np.array([weighted_mean(data.y[rows], weights)])
