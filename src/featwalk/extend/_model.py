"""The interface of a model, and its predictions. Scoring and ranking are written once on it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets import Target
from featwalk._data.targets.calibration import calibrated_losses
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.deadline import Deadline
from featwalk.extend._protocols import ScoringConfig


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
    """What `Model.fit` returns: predictions and importances. Make it with `Fit.of`.

    Attributes
    ----------
    test : predictions
        Of the fold's test rows.
    train_rows, train_weights : ndarray
        The rows that it learned from, which may be a sample of the fold's, and their weights.
    variant : int
        The best level of regularisation, as far as the training rows alone can tell.
    importances : ndarray or None
        Of the subset's columns; None if the model has none.
    out_of_bag : predictions or None
        Of the training rows, by the parts of the model that did not see them.
    is_complete : bool
        False if the deadline cut it short.
    """

    test: Predictions
    train_rows: Indices
    train_weights: Floats
    variant: int = 0
    importances: Floats | None = None
    out_of_bag: Predictions | None = None
    is_complete: bool = True

    @classmethod
    def of(
        cls, data: Dataset, fold: Fold, predictions: Any = None, importances: Any = None
    ) -> "Fit":
        """The result of learning from a fold's training rows.

        Parameters
        ----------
        data : dataset
            As `Model.prepare` was given it.
        fold : fold
            That of the request.
        predictions : array-like of shape (n_test_rows, n_outputs) or None, default=None
            Estimates of ``data.target.truth(fold.test)``: a probability for each class, or the
            predicted number. None predicts a constant, as a model of no columns does.
        importances : array-like of shape (n_subset_columns,) or None, default=None
            One for each column of the subset, higher for more important. None if it has none.

        Returns
        -------
        fit : Fit
            What `Model.fit` returns.
        """
        test = null_predictions(data, fold)
        if predictions is not None:
            values = np.asarray(predictions, float)
            shape = test.by_variant.shape[1:]
            if values.shape != shape and (*values.shape, 1) != shape:
                raise ValueError(
                    f"The predictions must have the shape {shape}, as data.target.truth(test) "
                    f"has, not {values.shape}."
                )
            test = replace(test, by_variant=values.reshape(1, *shape))
        if importances is not None:
            importances = np.asarray(importances, float)
        return cls(test, fold.train, data.weights[fold.train], importances=importances)


class Model(ABC):
    """A way to predict the target from some columns. Pass one as a selector's ``objective``.

    featwalk cross-validates it under any ``scoring``, ranks columns by its importances, and makes
    it the evaluation model of `featwalk.assess`. The built-in forest, booster and linear model
    implement it. A subclass writes `prepare` and `fit`, and may set these.

    Attributes
    ----------
    is_noisy : bool, default=False
        Whether a request's ``effort`` and ``replicate`` change the fit.
    releases_gil : bool, default=False
        True fits it in threads, where it should heed the request's ``deadline``. False fits a
        pickled copy in processes.
    proxy : {"forest", "linear"} or None, default=None
        A built-in model that prefers the same columns, and can give rough scores in its place.
    cost : {"low", "medium", "high"}, default="medium"
        Of a fit; the built-in forest's is low, LightGBM's medium and an estimator's high. Where it
        is high, the fits that rank columns count against ``max_evals``.

    See Also
    --------
    check_model : Checks that a model keeps to this interface.
    Objective : For a score that comes from no predictions.
    """

    is_noisy: ClassVar[bool] = False
    releases_gil: ClassVar[bool] = False
    cost: ClassVar[Literal["low", "medium", "high"]] = "medium"
    # A scikit-learn estimator may fail on some subsets, and a metric may look inside it.
    wraps_estimator: ClassVar[bool] = False

    def prepare(self, data: Dataset, config: ScoringConfig) -> "Model":
        """Do once what all the fits of a dataset share, and return the model to fit.

        It is called on a copy, so it may set attributes and return ``self``.
        """
        return self

    @abstractmethod
    def fit(self, request: FitRequest) -> Fit:
        """Learn from some columns on a fold's training rows, and predict its test rows.

        Parameters
        ----------
        request : FitRequest
            It has the ``subset``, which may be empty, and the ``fold``, which may have no test
            rows. It also has ``effort``, ``replicate``, ``with_importances`` and ``deadline``.

        Returns
        -------
        fit : Fit
            The same for the same request. The model itself must not change.
        """

    def describe(self) -> str:
        """The model, in words for a report."""
        return type(self).__name__

    @property
    def proxy(self) -> str | None:
        return None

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
