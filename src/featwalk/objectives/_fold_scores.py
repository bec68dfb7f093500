"""From the predictions of each fold to one score, and to the scores of its parts.

A *part* is a fixed set of rows: a fold, or a share of the only fold. The differences of two
subsets' scores over the parts give the standard error of their comparison.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._data.targets.base import CALIBRATED_LOG_LOSS
from featwalk._utils.arrays import Floats, Indices
from featwalk.extend._model import (
    ArrayPredictions,
    Predictions,
    best_variant,
    pooled_log_losses,
    weighted_mean,
)
from featwalk.objectives._metrics import Metric

# Parts of a single fold. A metric such as AUC needs more rows in each than a mean of losses does.
N_PARTS_OF_LOSSES = 20
N_PARTS_OF_METRIC = 10
MIN_PART_ROWS = 4


class Score(NamedTuple):
    mean: float
    parts: Floats


class FoldScores(Protocol):
    def add(self, predictions: Predictions) -> None: ...

    def score(self, with_parts: bool = False) -> Score:
        """Of the folds so far."""


@dataclass
class MeanOfFolds:
    """Scores each fold by itself, as scikit-learn's cross-validation does.

    The calibrated log loss is pooled even so, since one fold may be too small to recalibrate.
    """

    metric: Metric
    scores: list[float] = field(default_factory=list)
    pooled: list[Predictions] = field(default_factory=list)

    def add(self, predictions: Predictions) -> None:
        if self.metric.name == CALIBRATED_LOG_LOSS:
            self.pooled.append(ArrayPredictions.of(predictions))
            return
        if self.metric.is_default:
            score = -float(weighted_mean(predictions.losses()[0], predictions.weights))
        else:
            estimator, X = predictions.scorer_arguments()
            score = self.metric.score(estimator, X, predictions.rows)
        self.scores.append(score if np.isfinite(score) else np.nan)

    def score(self, with_parts: bool = False) -> Score:
        if self.pooled:
            return PooledFolds(self.metric, self.pooled).score(with_parts)
        return Score(float(np.mean(self.scores)), np.array(self.scores))


@dataclass
class PooledFolds:
    """Scores plain predictions together, which also works on folds too small for a metric."""

    metric: Metric
    folds: list[Predictions] = field(default_factory=list)
    blocks: Floats | None = None  # Rows that share a value stay in one part of a single fold.

    def add(self, predictions: Predictions) -> None:
        self.folds.append(predictions)

    def score(self, with_parts: bool = False) -> Score:
        rows = np.concatenate([fold.rows for fold in self.folds])
        if not len(rows):
            return Score(np.nan, np.empty(0))
        weights = np.concatenate([fold.weights for fold in self.folds])
        if self.metric.is_default or self.metric.name == CALIBRATED_LOG_LOSS:
            return self._by_losses(rows, weights, with_parts)
        return self._by_scorer(rows, weights, with_parts)

    def score_by_estimator(self) -> Score:
        """Of a single fold and its parts, for a scorer that may look inside the user's model."""
        (fold,) = self.folds
        if self.metric.is_default or self.metric.name == CALIBRATED_LOG_LOSS:
            return replace(self, folds=[ArrayPredictions.of(fold)]).score(with_parts=True)
        estimator, X = fold.scorer_arguments()
        part_scores = [
            self.metric.score(estimator, _safe_indexing(X, part), fold.rows[part])
            for part in self._parts(fold.rows, N_PARTS_OF_METRIC)
            if self._is_scorable(fold.rows[part])
        ]
        return Score(self.metric.score(estimator, X, fold.rows), np.array(part_scores))

    def _by_losses(self, rows: Indices, weights: Floats, with_parts: bool) -> Score:
        """Minus the mean loss of the model's best variant."""
        if self.metric.is_default:
            losses = np.hstack([fold.losses() for fold in self.folds])
            scores = -losses[weighted_mean(losses, weights).argmin()]
        else:
            scores = -pooled_log_losses(self.folds, best_variant(self.folds))
        parts = self._parts(rows, N_PARTS_OF_LOSSES) if with_parts else []
        part_scores = [weighted_mean(scores[part], weights[part]) for part in parts]
        return Score(float(weighted_mean(scores, weights)), np.array(part_scores))

    def _by_scorer(self, rows: Indices, weights: Floats, with_parts: bool) -> Score:
        variant = best_variant(self.folds) if self.metric.uses_variants else 0
        values = np.vstack([fold.values(variant) for fold in self.folds])
        is_resampled = any(fold.is_resampled for fold in self.folds)

        def score_at(places: Indices | slice) -> float:
            own_weights = weights[places] if is_resampled else None
            return self.metric.score_predictions(values[places], rows[places], own_weights)

        # Pooling biases AUC where folds differ in their class shares, so it is only for folds on
        # which a metric may be undefined.
        by_fold = len(self.folds) > 1 and all(self._is_scorable(fold.rows) for fold in self.folds)
        parts = self._parts(rows, N_PARTS_OF_METRIC) if by_fold or with_parts else []
        part_scores = np.array([score_at(part) for part in parts if self._is_scorable(rows[part])])
        return Score(float(part_scores.mean()) if by_fold else score_at(slice(None)), part_scores)

    def _parts(self, rows: Indices, n_parts: int) -> list[Indices]:
        """Places in ``rows``: those of each fold, or ``n_parts`` shares of a single fold."""
        if len(self.folds) > 1:
            ends = np.cumsum([len(fold.rows) for fold in self.folds])
            return np.split(np.arange(len(rows)), ends[:-1])
        if self.blocks is not None:
            blocks, block_of_row = np.unique(self.blocks[rows], return_inverse=True)
            part_of_row = block_of_row * n_parts // len(blocks)
            return [np.flatnonzero(part_of_row == part) for part in np.unique(part_of_row)]
        # Stratified, so that every part sees a rare class if it can.
        strata = self.metric.target.strata[rows]
        part_of_row = np.argsort(np.argsort(strata, kind="stable")) % n_parts
        return [np.flatnonzero(part_of_row == part) for part in range(n_parts)]

    def _is_scorable(self, rows: Indices) -> bool:
        return len(rows) >= MIN_PART_ROWS and not self.metric.target.is_constant(rows)
