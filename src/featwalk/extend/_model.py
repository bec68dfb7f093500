"""The interface of a model, and its predictions. Scoring and ranking are written once on it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets import Target
from featwalk._data.targets.calibration import calibrated_losses
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.deadline import Deadline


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


NO_ROWS: Indices = np.empty(0, np.intp)


@dataclass(frozen=True)
class FitRequest:
    """Learn from a subset of the columns on a fold's training rows, and predict its test rows.

    A *variant* is a level of regularisation whose predictions come from the same fit at little
    cost, such as a forest's leaf size. A model may have just one.
    """

    subset: Mask  # It may be empty.
    fold: Fold  # It may have no test rows.
    effort: float = 1.0  # The share of the model's usual work to spend, such as of its trees.
    replicate: int = 0  # Fits of one replicate share their random draws.
    with_variants: bool = True  # If not, only the first variant is wanted.
    choose_variant: bool = False  # Whether to set ``Fit.variant``.
    with_importances: bool = False
    # The size of a subset that differs from this one by a few columns, and is to be compared with
    # it. Fits that give the same size share their random draws as closely as the model can.
    paired_size: int | None = None
    deadline: Deadline = field(default_factory=Deadline)


@dataclass(frozen=True)
class Fit:
    """What is kept of a fitted model."""

    test: Predictions
    # The rows that it learned from, which may be a sample of the fold's, and their weights.
    train_rows: Indices
    train_weights: Floats
    variant: int = 0  # The best one, as far as the training rows alone can tell.
    importances: Floats | None = None  # Of the subset's columns; None if the model has none.
    out_of_bag: Predictions | None = None  # Of training rows, by parts that did not see them.
    is_complete: bool = True  # False if the deadline cut it short.


class Model(ABC):
    """A way to predict one dataset's target. It is immutable, and can be sent to a worker."""

    # Whether effort and replicate change a fit.
    is_noisy: ClassVar[bool]
    # If so, it is fitted in threads and heeds the deadline. If not, in processes.
    releases_gil: ClassVar[bool]
    # Our own models raise no errors on valid data, and their predictions are plain arrays.
    is_built_in: ClassVar[bool] = True

    @abstractmethod
    def fit(self, request: FitRequest) -> Fit: ...

    @abstractmethod
    def describe(self) -> str:
        """The model, in words for a report."""

    @property
    def is_made_of_trees(self) -> bool:
        """If so, the built-in forest's cheap scores can stand in for its own."""
        return False

    def check(self, subset: Mask) -> None:  # noqa: B027
        """Raise an InputError if the model, as it is set up, cannot serve such subsets."""

    def with_standard_effort(self) -> Self:
        """The same model, whose effort of 1 does not depend on the user's settings."""
        return self


class OutOfBagModel(Model):
    """A model that can score itself on its training rows, and so needs no folds."""

    @abstractmethod
    def fit_out_of_bag(self, request: FitRequest, with_preview: bool) -> Iterator[Fit]:
        """Yield the fit, whose ``test`` holds the out-of-bag predictions.

        ``with_preview`` first yields it after a little of the work. That gives the early score, at
        which a poor subset can be abandoned. It is valid until the next is asked for.
        """
