"""Several targets for which one subset is to be chosen: all labels, or all numbers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from featwalk._data.targets.base import (
    ALL_ROWS,
    CALIBRATED_LOG_LOSS,
    CLASSIFICATION,
    REGRESSION,
    DirectMetric,
    Rows,
    Target,
)
from featwalk._data.targets.calibration import (
    CalibratedScorer,
    calibrated_score,
)
from featwalk._data.targets.classes import Classes, margins_as_probabilities
from featwalk._utils.arrays import Floats, Indices


@dataclass(frozen=True)
class Several(Target):
    """Each of the targets is a *part*. A row's loss is the mean of the parts' scaled losses.

    A prediction holds the parts' own side by side, shifted and scaled so that this loss is the
    squared distance from the truth. So one forest or one ridge regression serves all the parts.
    """

    own_parts: tuple[Target, ...]
    part_names: tuple[str, ...]
    # For each part, what is taken off its prediction, and what that is then multiplied by.
    shifts: tuple[float, ...]
    factors: tuple[float, ...]

    is_categorical = False

    @classmethod
    def of_parts(cls, parts: Sequence[Target], names: Sequence[str]) -> Self:
        """A constant part keeps its outputs, but counts for nothing."""
        n_varying = sum(not part.is_constant() for part in parts)
        shifts, units = zip(*map(cls._shift_and_unit, parts), strict=True)
        kinds = {part.y.dtype.kind in "biuf" for part in parts}
        columns = [part.y if len(kinds) == 1 else part.y.astype(object) for part in parts]
        return cls(
            y=np.column_stack(columns),
            own_parts=tuple(parts),
            part_names=tuple(names),
            shifts=shifts,
            factors=tuple(1 / (unit * n_varying**0.5) for unit in units),
        )

    @staticmethod
    @abstractmethod
    def _shift_and_unit(part: Target) -> tuple[float, float]: ...

    @property
    def parts(self) -> tuple[Target, ...]:
        return self.own_parts

    @property
    def names(self) -> tuple[str, ...]:
        return self.part_names

    def take(self, rows: Indices) -> Self:
        return replace(self, y=self.y[rows], own_parts=tuple(p.take(rows) for p in self.parts))

    @property
    def n_outputs(self) -> int:
        return int(self._truth.shape[1])

    def describe(self) -> str:
        return f"{self.task} of {len(self.parts)} targets"

    def for_splitter(self) -> tuple[NDArray[Any], bool]:
        return self.y, False

    def is_constant(self, rows: Rows = ALL_ROWS) -> bool:
        return all(part.is_constant(rows) for part in self.parts)

    def as_column(self) -> Floats:
        """The first principal component."""
        centred = self._truth - self._truth.mean(axis=0)
        direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        return np.asarray(centred @ direction)

    def truth(self, rows: Rows = ALL_ROWS) -> Floats:
        return self._truth[rows]

    @cached_property
    def _truth(self) -> Floats:
        return self.join([part.truth() for part in self.parts])

    def row_losses(self, predictions: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return np.asarray(((predictions - self._truth[rows]) ** 2).sum(axis=-1))

    def join(self, by_part: Sequence[Floats]) -> Floats:
        """From each part's predictions to the whole's. Of two classes, only the second is kept."""
        return np.hstack(
            [
                factor * (values[:, -_width(part) :] - shift)
                for part, values, shift, factor in zip(
                    self.parts, by_part, self.shifts, self.factors, strict=True
                )
            ]
        )

    def split(self, predictions: Floats) -> list[Floats]:
        ends = np.cumsum([_width(part) for part in self.parts])
        blocks = np.split(predictions, ends[:-1], axis=1)
        return [
            _completed(part, block / factor + shift)
            for part, block, shift, factor in zip(
                self.parts, blocks, self.shifts, self.factors, strict=True
            )
        ]

    def for_users(self, predictions: Floats) -> Floats:
        by_part = zip(self.parts, self.split(predictions), strict=True)
        return np.hstack([values[:, -_width(part) :] for part, values in by_part])


def _width(part: Target) -> int:
    """The outputs that the part has in the whole's predictions."""
    return 1 if part.n_outputs == 2 else part.n_outputs


def _completed(part: Target, values: Floats) -> Floats:
    """Give each class a probability. Those of a ridge regression may stray beyond 0 and 1."""
    if not part.is_categorical:
        return values
    values = values.clip(0, 1)
    if part.n_outputs == 2:
        return np.hstack([1 - values, values])
    return np.asarray(values / values.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class SeveralNumbers(Several):
    """Each part's squared error counts as a share of its variance, so units do not matter."""

    task = REGRESSION
    default_metric = "neg_scaled_squared_error"
    plain_metric = "r2"

    @staticmethod
    def _shift_and_unit(part: Target) -> tuple[float, float]:
        if part.is_constant():
            return float(part.y[0]), 1.0
        return float(part.y.mean()), float(part.y.std())

    @property
    def familiar_metrics(self) -> list[str]:
        return ["R2"]

    def predictions_of(self, estimator: Any, X: Any) -> Floats:
        return self.join(np.hsplit(np.asarray(estimator.predict(X), float), len(self.parts)))

    def passthrough_estimator(self) -> Any:
        return _PassthroughRegressor(self)


@dataclass(frozen=True)
class SeveralLabels(Several):
    """A loss is the plain mean of the labels' own. Scaled, a rare label's noise would rule."""

    task = CLASSIFICATION
    default_metric = "neg_brier_score"
    default_scoring = CALIBRATED_LOG_LOSS
    plain_metric = "neg_brier_score"

    @staticmethod
    def _shift_and_unit(part: Target) -> tuple[float, float]:
        return 0.0, 1.0

    @cached_property
    def strata(self) -> Indices:
        """Each row's rarest label, so that folds share out the rows of the rare ones."""
        first_labels = np.cumsum([0, *(part.n_outputs for part in self.parts[:-1])])
        labels = np.column_stack([part.strata for part in self.parts]) + first_labels
        places = np.bincount(labels.ravel())[labels].argmin(axis=1)
        return np.unique(labels[np.arange(len(labels)), places], return_inverse=True)[1]

    @property
    def familiar_metrics(self) -> list[str]:
        are_binary = all(part.n_outputs <= 2 for part in self.parts)
        return ["AUC", "accuracy"] if are_binary else ["accuracy"]

    def n_informative_rows(self, rows: Rows) -> int:
        return max(part.n_informative_rows(rows) or 0 for part in self.parts)

    @property
    def classes(self) -> list[NDArray[Any]]:
        return [part.classes for part in self.parts if isinstance(part, Classes)]

    def with_labels(self, y: NDArray[Any]) -> Self:
        """The target of other rows, whose labels are all among these classes."""
        parts = [part for part in self.parts if isinstance(part, Classes)]
        return replace(self, y=y, own_parts=tuple(map(Classes.with_labels, parts, y.T)))

    def scorer(self, name: str) -> Any:
        return CalibratedScorer(self) if name == CALIBRATED_LOG_LOSS else super().scorer(name)

    def direct_metric(self, name: str) -> DirectMetric | None:
        return partial(calibrated_score, self) if name == CALIBRATED_LOG_LOSS else None

    def predictions_of(self, estimator: Any, X: Any) -> Floats:
        """scikit-learn gives a table of probabilities for each label, or one column for each."""
        if not hasattr(estimator, "predict_proba"):
            if hasattr(estimator, "decision_function") and self.n_outputs == len(self.parts):
                margins = np.asarray(estimator.decision_function(X))
                return self.join([margins_as_probabilities(each) for each in margins.T])
            predicted = np.hsplit(np.asarray(estimator.predict(X)), len(self.parts))
            pairs = zip(predicted, self.classes, strict=True)
            return self.join([np.asarray(labels == classes, float) for labels, classes in pairs])
        probabilities = estimator.predict_proba(X)
        if not isinstance(probabilities, list):
            return self.join(np.hsplit(np.asarray(probabilities, float), len(self.parts)))
        triples = zip(probabilities, estimator.classes_, self.classes, strict=True)
        return self.join([values @ (seen[:, None] == known) for values, seen, known in triples])

    def passthrough_estimator(self) -> Any:
        return _PassthroughClassifier(self)


class _PassthroughRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Takes the whole's predictions in the place of X."""

    def __init__(self, target: SeveralNumbers) -> None:
        self.target = target

    def predict(self, predictions: Floats) -> Floats:
        return self.target.for_users(predictions)


class _PassthroughClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes the whole's predictions in the place of X, and answers as a forest of several does."""

    def __init__(self, target: SeveralLabels) -> None:
        self.target = target

    @property
    def classes_(self) -> list[NDArray[Any]]:
        # scikit-learn knows a multi-label model by its having the classes 0 and 1 for each label.
        are_binary = all(len(classes) <= 2 for classes in self.target.classes)
        return [np.arange(2)] * len(self.target.parts) if are_binary else self.target.classes

    def predict_proba(self, predictions: Floats) -> list[Floats]:
        return self.target.split(predictions)

    def predict(self, predictions: Floats) -> NDArray[Any]:
        pairs = zip(self.target.classes, self.target.split(predictions), strict=True)
        return np.column_stack([classes[values.argmax(axis=1)] for classes, values in pairs])
