"""A model's predictions of some rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._core.folds import Fold
from featwalk._core.targets import Target
from featwalk._core.targets.calibration import calibrated_losses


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

    def probabilities(self, variant: int = 0) -> tuple[Floats, Floats]:
        """The `values` of classes, as their logarithm is best taken, and each row's variance.

        That is the squared loss which the model's own randomness adds.
        """
        return self.values(variant), np.zeros(len(self.rows))

    def losses(self) -> Floats:
        """The target's squared losses, as (variant, row)."""
        return self.target.row_losses(self.values(), self.rows)[None]

    def variant_losses(self) -> Floats:
        """As `losses`, but those by which a variant is best chosen."""
        return self.losses()

    def scorer_arguments(self, variant: int = 0) -> tuple[Any, Any]:
        """The estimator and the X with which a scikit-learn scorer scores these predictions."""
        return self.target.passthrough_estimator(), self.values(variant)


@dataclass(frozen=True)
class ArrayPredictions(Predictions):
    """Predictions that are already made."""

    by_variant: Floats  # (variant, row, output)

    @classmethod
    def of(cls, other: Predictions) -> "ArrayPredictions":
        """Its first variant, predicted once and for all."""
        values = other.values()[None]
        return cls(other.target, other.rows, other.weights, other.is_resampled, values)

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


def best_variant(folds: Sequence[Predictions]) -> int:
    """The variant of least loss over all the folds."""
    weights = np.concatenate([fold.weights for fold in folds])
    losses = np.hstack([fold.variant_losses() for fold in folds])
    return int(weighted_mean(losses, weights).argmin())


def pooled_log_losses(folds: Sequence[Predictions], variant: int) -> Floats:
    """Each row's calibrated log loss, with one recalibration for all the folds.

    For a forest it is an estimate of the loss that many more trees would have.
    """
    by_fold = [fold.probabilities(variant) for fold in folds]
    return calibrated_losses(
        folds[0].target,
        np.vstack([probabilities for probabilities, _ in by_fold]),
        np.concatenate([fold.rows for fold in folds]),
        np.concatenate([fold.weights for fold in folds]),
        variances=np.concatenate([variances for _, variances in by_fold]),
    )


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Over the last axis; NaN for no rows. It avoids BLAS, whose sums vary with its threads."""
    return np.asarray((values * weights).sum(axis=-1) / (weights.sum() or np.nan))
