"""The losses that a regression model may minimise, and the scorer that measures one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import xlogy

from featwalk._utils.arrays import Floats

SMALLEST_MEAN = 1e-30  # A deviance is undefined for a prediction of zero.


class Loss(ABC):
    """Its methods take arrays of (row, output), and either may have one output for all."""

    name: ClassVar[str]  # Of minus its mean, as scikit-learn would spell it.

    @abstractmethod
    def values(self, y: Floats, predicted: Floats) -> Floats: ...

    @abstractmethod
    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        """Minus the gradient, up to a factor. They sum to zero at the best intercept."""

    def accepts(self, y: Floats) -> bool:
        return True


@dataclass(frozen=True)
class SquaredError(Loss):
    name = "neg_mean_squared_error"

    def values(self, y: Floats, predicted: Floats) -> Floats:
        return (y - predicted) ** 2

    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        return y - predicted


@dataclass(frozen=True)
class AbsoluteError(Loss):
    name = "neg_mean_absolute_error"

    def values(self, y: Floats, predicted: Floats) -> Floats:
        return np.abs(y - predicted)

    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        return np.sign(y - predicted)


@dataclass(frozen=True)
class PercentageError(Loss):
    """As in LightGBM and CatBoost, a target under 1 in size is divided by 1."""

    name = "neg_mean_absolute_percentage_error"

    def values(self, y: Floats, predicted: Floats) -> Floats:
        return np.abs(y - predicted) / np.maximum(np.abs(y), 1)

    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        return np.sign(y - predicted) / np.maximum(np.abs(y), 1)


@dataclass(frozen=True)
class SquaredLogError(Loss):
    name = "neg_mean_squared_log_error"

    def values(self, y: Floats, predicted: Floats) -> Floats:
        return self.residuals(y, predicted) ** 2

    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        return np.asarray(np.log1p(y) - np.log1p(np.maximum(predicted, np.nextafter(-1, 0))))

    def accepts(self, y: Floats) -> bool:
        return bool(y.min() > -1)


@dataclass(frozen=True, order=True)
class Pinball(Loss):
    """The loss of quantile regression. A model may predict several quantiles at once."""

    quantiles: tuple[float, ...]

    name = "neg_mean_pinball_loss"

    def values(self, y: Floats, predicted: Floats) -> Floats:
        return self.residuals(y, predicted) * (y - predicted)

    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        return np.asarray(np.array(self.quantiles) - (y <= predicted))


@dataclass(frozen=True, order=True)
class Expectile(Loss):
    level: float

    name = "neg_mean_expectile_loss"

    def values(self, y: Floats, predicted: Floats) -> Floats:
        return self.residuals(y, predicted) * (y - predicted)

    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        return np.asarray(np.abs(self.level - (y <= predicted)) * (y - predicted))


@dataclass(frozen=True, order=True)
class Tweedie(Loss):
    """The deviance of a power of 1 or more. Poisson's is 1, and gamma's is 2."""

    power: float

    @property
    def name(self) -> str:  # type: ignore[override]
        family = {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")
        return f"neg_mean_{family}_deviance"

    def values(self, y: Floats, predicted: Floats) -> Floats:
        mean = np.maximum(predicted, SMALLEST_MEAN)
        if self.power == 1:
            return np.asarray(2 * (xlogy(y, y / mean) - y + mean))
        if self.power == 2:
            return np.asarray(2 * (np.log(mean / y) + y / mean - 1))
        first, second = 1 - self.power, 2 - self.power
        halves = y**second / (first * second) - y * mean**first / first + mean**second / second
        return np.asarray(2 * halves)

    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        """With respect to the logarithm of the prediction, to which an offset is added."""
        mean = np.maximum(predicted, SMALLEST_MEAN)
        return np.asarray((y - mean) * mean ** (1 - self.power))

    def accepts(self, y: Floats) -> bool:
        return bool(y.min() >= 0 if self.power < 2 else y.min() > 0)


@dataclass(frozen=True)
class LossScorer:
    """A scikit-learn scorer: minus the mean loss."""

    loss: Loss
    units: Floats | None = None  # Of several targets: what each one's loss is divided by.

    @property
    def name(self) -> str:
        name = self.loss.name
        return name if self.units is None else name.replace("neg_mean_", "neg_scaled_")

    def __call__(
        self, estimator: Any, X: Any, y: Floats, sample_weight: Floats | None = None
    ) -> float:
        losses = self.loss.values(as_columns(y), as_columns(estimator.predict(X)))
        if self.units is not None:
            losses = losses / self.units
        return -float(np.average(losses.mean(axis=1), weights=sample_weight))


def as_columns(values: Any) -> Floats:
    """As floats of (row, output)."""
    array = np.asarray(values, float)
    return array[:, None] if array.ndim == 1 else array
