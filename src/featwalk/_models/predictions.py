"""A model's predictions of some rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._core.folds import Fold
from featwalk._core.targets import Target


@dataclass(frozen=True)
class Predictions(ABC):
    """Predictions of some rows, by each variant of the model."""

    target: Target
    rows: Indices
    weights: Floats
    is_resampled: bool  # Whether the weights also undo an uneven sample of the rows.

    @abstractmethod
    def values(self, variant: int = 0) -> Floats:
        """As (row, output)."""

    def losses(self) -> Floats:
        """Under the target's default metric, as (variant, row)."""
        return self.target.row_losses(self.values(), self.rows)[None]

    def best_variant(self) -> int:
        return int(weighted_mean(self.losses(), self.weights).argmin())

    def scorer_arguments(self, variant: int = 0) -> tuple[Any, Any]:
        """The estimator and the X with which a scikit-learn scorer scores these predictions."""
        return self.target.passthrough_estimator(), self.values(variant)


@dataclass(frozen=True)
class ArrayPredictions(Predictions):
    """Predictions that are already made."""

    by_variant: Floats  # (variant, row, output)

    def values(self, variant: int = 0) -> Floats:
        return np.asarray(self.by_variant[variant])

    def losses(self) -> Floats:
        return np.array([self.target.row_losses(each, self.rows) for each in self.by_variant])


def null_predictions(data: Dataset, fold: Fold) -> ArrayPredictions:
    """The null model's predictions of the fold's test rows."""
    weights = data.weights
    prediction = data.target.null_prediction(fold.train, weights[fold.train])
    return ArrayPredictions(
        target=data.target,
        rows=fold.test,
        weights=weights[fold.test],
        is_resampled=False,
        by_variant=np.tile(prediction, (1, len(fold.test), 1)),
    )


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Over the last axis; NaN for no rows. It avoids BLAS, whose sums vary with its threads."""
    return np.asarray((values * weights).sum(axis=-1) / (weights.sum() or np.nan))
