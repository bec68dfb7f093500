"""The target of a regression."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin

from featwalk._data.targets.base import ALL_ROWS, REGRESSION, Rows, Target
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError

WILD_FACTOR = 8  # A wild value lies this many times as far from the median as any other.
MAX_WILD_ROWS = 5
MIN_ROWS_TO_TELL_WILD = 20  # That differ from the median.


@dataclass(frozen=True)
class Numbers(Target):
    """A prediction is one number, and its loss is the squared error."""

    task = REGRESSION
    default_metric = "neg_mean_squared_error"
    plain_metric = "r2"
    is_categorical = False

    @classmethod
    def of(cls, y: NDArray[Any], called: str) -> Self:
        """Check values of which none is missing. Messages speak of them as ``called``."""
        if y.dtype.kind not in "biuf":
            raise InputError(
                f"{called} holds text, such as {str(y[0])!r}, but regression needs numbers. "
                "Convert it, or set task to 'classification'."
            )
        return cls(y.astype(float))

    def take(self, rows: Indices) -> Self:
        return replace(self, y=self.y[rows])

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def familiar_metrics(self) -> list[str]:
        return ["R2"]

    def wild_rows(self) -> Indices:
        distances = np.abs(self.y - np.median(self.y))
        furthest = np.argsort(-distances, kind="stable")[: MAX_WILD_ROWS + 1]
        if np.count_nonzero(distances) >= MIN_ROWS_TO_TELL_WILD:
            for n_wild in range(MAX_WILD_ROWS, 0, -1):
                if distances[furthest[n_wild - 1]] > WILD_FACTOR * distances[furthest[n_wild]]:
                    return np.sort(furthest[:n_wild])
        return super().wild_rows()

    def as_column(self) -> Floats:
        return self.y

    def truth(self, rows: Rows = ALL_ROWS) -> Floats:
        return self.y[rows, None]

    def row_losses(self, predictions: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return np.asarray((predictions[..., 0] - self.y[rows]) ** 2)

    def predictions_of(self, estimator: Any, X: Any) -> Floats:
        return np.reshape(estimator.predict(X), (-1, 1)).astype(float)

    def passthrough_estimator(self) -> Any:
        return PassthroughRegressor()


class PassthroughRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Takes predictions in the place of X."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions[:, 0]
