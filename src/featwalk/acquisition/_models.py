"""Fit a stage's model: in each fold for its out-of-fold predictions, and on all rows to keep."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets import Target
from featwalk._data.targets.calibration import INTERCEPT_VARIANCE, SLOPE_VARIANCE
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.estimators import is_estimator
from featwalk._utils.threads import one_thread
from featwalk.acquisition._encoding import ColumnEncoder, read_cells
from featwalk.acquisition._table_format import TableFormat
from featwalk.extend._model import NO_ROWS, FitRequest, Model
from featwalk.objectives import _boosting
from featwalk.objectives._estimator.model import EstimatorPredictions
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._linear.terms import find_outliers

MAX_LOGISTIC_ITERATIONS = 1000
MAX_DENSE_LEVELS = 100  # With more in all, a sparse design matrix is faster.
MIN_VARIANCE = 1e-28  # Of numbers near 1. Any less is rounding error in a constant column.
FLOOR = 1e-3  # A share of its class's frequency that is added to a probability, for its logarithm.


@dataclass(frozen=True)
class Calibration:
    """Platt scaling. One row's last stage is not another's, so all must be on one scale."""

    shares: Floats  # Of the classes.
    slope: float
    intercepts: Floats

    @classmethod
    def fit(cls, probabilities: Floats, codes: Indices, weights: Floats) -> Self:
        """With the priors of the selectors' calibrated log loss, which matter only on few rows."""
        n_classes = probabilities.shape[1]
        counts = np.bincount(codes, weights, n_classes) + 0.5
        shares = counts / counts.sum()
        evidence = np.log(probabilities / shares + FLOOR)
        truth = codes[:, None] == np.arange(n_classes)
        unchanged = np.append(1.0, np.zeros(n_classes))
        precisions = 1 / np.append(SLOPE_VARIANCE, np.full(n_classes, INTERCEPT_VARIANCE))

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            logs = log_softmax(np.log(shares) + point[0] * evidence + point[1:], axis=1)
            residuals = weights[:, None] * (np.exp(logs) - truth)
            pull = precisions * (point - unchanged)
            loss = pull @ (point - unchanged) / 2 - weights @ logs[truth]
            return loss, pull + np.append(np.sum(residuals * evidence), residuals.sum(axis=0))

        bounds = [(0, None), *[(None, None)] * n_classes]
        best = minimize(loss_and_gradient, unchanged, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(shares, float(best[0]), best[1:])

    def apply(self, probabilities: Floats) -> Floats:
        evidence = np.log(probabilities / self.shares + FLOOR)
        logits = np.log(self.shares) + self.slope * evidence + self.intercepts
        return np.asarray(softmax(logits, axis=1))


@dataclass(frozen=True)
class StageModel:
    """A fitted model of some columns. It holds no training row."""

    columns: Indices
    target: Target  # Of no rows. It knows the classes.
    estimator: Any  # None where there was nothing to learn from. It then predicts a constant.
    encoders: list[ColumnEncoder] | None  # None for the user's model, which reads cells as given.
    table_format: TableFormat | None = None  # Only for the user's model.
    calibration: Calibration | None = None

    def predict(self, X: Any) -> Floats:
        """The probabilities. ``X`` holds just this model's columns."""
        return self._predict(self.table_format.convert(X) if self.table_format else X)

    def predict_cells(self, cells: list[list[Any]]) -> Floats:
        """The same, from a list of cells for each column."""
        if self.table_format:
            return self._predict(self.table_format.table_of(cells))
        return self._predict(np.column_stack([np.fromiter(column, object) for column in cells]))

    def _predict(self, X: Any) -> Floats:
        if self.encoders is not None:
            X = _encoded(self.encoders, X)
        elif nw.dependencies.is_into_dataframe(X):
            X = _with_names_of(self.estimator, X)
        probabilities = self.predict_prepared(X)
        return self.calibration.apply(probabilities) if self.calibration else probabilities

    def predict_prepared(self, X: Any) -> Floats:
        """Before calibration, from the table that the estimator reads."""
        if self.estimator is None:
            return np.full((len(X), self.target.n_outputs), 1 / self.target.n_outputs)
        return self.target.predictions_of(self.estimator, X)


@dataclass(frozen=True)
class Trainer:
    """Fits what ``model``, the selector's own, stands for, in a form that can predict new rows."""

    data: Dataset
    model: Model
    encoders: dict[int, ColumnEncoder]  # By column. Only the built-in models have these two.
    numbers: dict[int, Floats]

    @classmethod
    def of(cls, data: Dataset, model: Model, subset: Mask) -> Self:
        """For any stage within this subset."""
        encoders, numbers = {}, {}
        if not model.wraps_estimator:
            columns = np.flatnonzero(subset).tolist()
            X = _safe_indexing(data.table.source, columns, axis=1)
            for index, cells in zip(columns, read_cells(X), strict=True):
                encoder = ColumnEncoder.of(data.table, index, cells)
                if isinstance(model, LinearModel) and encoder.levels is None:
                    values = data.table.column(index)
                    far = np.unique(values[find_outliers(slice(None), values, data.target)])
                    encoder = replace(encoder, missing_codes=(*encoder.missing_codes, *far))
                encoders[index], numbers[index] = encoder, encoder.encode(cells)
        return cls(data, model, encoders, numbers)

    def out_of_fold(self, task: tuple[Mask, Fold]) -> Floats:
        """The probabilities of the fold's test rows, before calibration."""
        subset, fold = task
        with one_thread():
            if self.model.wraps_estimator:
                return self.model.fit(FitRequest(subset, fold)).test.values()
            fitted = self._fit_built_in(subset, fold.train)
            return fitted.predict_prepared(self._matrix(fitted.columns, fold.test))

    def on_all_rows(self, subset: Mask) -> StageModel:
        rows = np.arange(self.data.n_rows)
        with one_thread():
            if not self.model.wraps_estimator:
                return self._fit_built_in(subset, rows)
            fit = self.model.fit(FitRequest(subset, Fold(rows, NO_ROWS))).test
        estimator = _unwrapped(fit.estimator) if isinstance(fit, EstimatorPredictions) else None
        columns = np.flatnonzero(subset)
        table_format = TableFormat.of(self.data.table, columns)
        return StageModel(columns, self.data.target.take(NO_ROWS), estimator, None, table_format)

    def _matrix(self, columns: Indices, rows: Indices) -> Floats:
        return np.array([self.numbers[index][rows] for index in columns.tolist()]).T

    def _fit_built_in(self, subset: Mask, rows: Indices) -> StageModel:
        data, columns = self.data, np.flatnonzero(subset)
        estimator = None
        if not data.target.is_constant(rows):
            fit = _fit_logistic if isinstance(self.model, LinearModel) else _fit_booster
            weights = data.weights[rows] / data.weights[rows].mean()
            X = self._matrix(columns, rows)
            estimator = fit(self.model, X, data.y[rows], weights, data.table.categorical[columns])
        encoders = [self.encoders[index] for index in columns.tolist()]
        return StageModel(columns, data.target.take(NO_ROWS), estimator, encoders)


@dataclass(frozen=True)
class BoosterClassifier:
    """``LGBMClassifier`` would warn at each prediction that an array has no column names."""

    booster: Any
    classes_: Any

    def predict_proba(self, X: Floats) -> Floats:
        predicted = np.asarray(self.booster.predict(X, num_threads=1))
        return np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted


def _fit_booster(model: Any, X: Floats, y: Any, weights: Floats, categorical: Mask) -> Any:
    import lightgbm

    classes, codes = np.unique(y, return_inverse=True)
    leaf_share = min(1, len(y) / _boosting.MIN_ROWS_FOR_STANDARD_LEAVES)
    category_share = min(1, len(y) / _boosting.MIN_ROWS_FOR_STANDARD_CATEGORIES)
    parameters = {
        "objective": "binary" if len(classes) == 2 else "multiclass",
        "num_class": 1 if len(classes) == 2 else len(classes),
        "learning_rate": model.learning_rate,
        "num_leaves": model.n_leaves,
        "min_data_in_leaf": max(1, round(_boosting.STANDARD_LEAF_ROWS * leaf_share)),
        "min_data_per_group": max(1, round(_boosting.STANDARD_GROUP_ROWS * category_share)),
        "cat_smooth": _boosting.STANDARD_LEVEL_ROWS * category_share,
        "num_threads": 1,
        "force_col_wise": True,
        "verbose": -1,
    }
    categories = np.flatnonzero(categorical).tolist()
    dataset = lightgbm.Dataset(X, codes, weight=weights, categorical_feature=categories)
    return BoosterClassifier(lightgbm.train(parameters, dataset, model.n_trees), classes)


@dataclass(frozen=True)
class LogisticClassifier:
    """With its preprocessing, which as a scikit-learn pipeline would take most of the time."""

    n_levels: Indices  # Of each column, and 0 for a number.
    means: Floats  # Of the numbers.
    deviations: Floats
    regression: Any

    @property
    def classes_(self) -> Any:
        return self.regression.classes_

    def predict_proba(self, X: Floats) -> Floats:
        return np.asarray(self.regression.predict_proba(self.design(X)))

    def design(self, X: Floats) -> Any:
        """Standardised numbers and one-hot categories, in which a missing value is all zeros."""
        is_category = self.n_levels > 0
        numbers = np.nan_to_num((X[:, ~is_category] - self.means) / self.deviations)
        if not is_category.any():
            return numbers
        levels, widths = X[:, is_category], self.n_levels[is_category]
        rows, columns = np.nonzero(levels < widths)
        terms = (np.cumsum(widths) - widths)[columns] + levels[rows, columns].astype(np.intp)
        one_hot = sparse.coo_array((np.ones(len(rows)), (rows, terms)), (len(X), widths.sum()))
        if widths.sum() <= MAX_DENSE_LEVELS:
            return np.hstack([numbers, one_hot.toarray()])
        return sparse.hstack([numbers, one_hot], "csr")


def _fit_logistic(model: Any, X: Floats, y: Any, weights: Floats, categorical: Mask) -> Any:
    numbers: Any = np.ma.masked_invalid(X[:, ~categorical])
    means = np.ma.filled(np.ma.average(numbers, axis=0, weights=weights), 0)
    variances = np.average((numbers.filled(means) - means) ** 2, axis=0, weights=weights)
    n_levels = np.zeros(len(categorical), np.intp)
    n_levels[categorical] = np.nan_to_num(X[:, categorical]).max(axis=0) + 1
    deviations = np.where(variances > MIN_VARIANCE, np.sqrt(variances), np.inf)
    regression = LogisticRegression(C=1 / (model.penalty or 1), max_iter=MAX_LOGISTIC_ITERATIONS)
    classifier = LogisticClassifier(n_levels, means, deviations, regression)
    regression.fit(classifier.design(X), y, sample_weight=weights)
    return classifier


def _encoded(encoders: list[ColumnEncoder], X: Any) -> Floats:
    pairs = zip(encoders, read_cells(X), strict=True)
    return np.array([encoder.encode(cells) for encoder, cells in pairs]).T


def _unwrapped(estimator: Any) -> Any:
    """A copy without the methods that `wrap_methods` put on its parts, which cannot be pickled."""
    copies: dict[int, Any] = {}  # It finds the fitted clones inside a search or an ensemble too.
    estimator = deepcopy(estimator, copies)
    for part in filter(is_estimator, copies.values()):
        for name, value in list(getattr(part, "__dict__", {}).items()):
            if name == "__sklearn_clone__" or (isinstance(value, partial) and vars(value)):
                delattr(part, name)
    return estimator


def _with_names_of(estimator: Any, X: Any) -> Any:
    """The frame under the names that the estimator was fitted with. A booster refuses some."""
    names = list(getattr(estimator, "feature_names_in_", ()))
    if not names:
        return X
    if nw.dependencies.is_pandas_dataframe(X):
        return X.set_axis(names, axis=1)
    frame = nw.from_native(X, eager_only=True)
    return frame.rename(dict(zip(frame.columns, map(str, names), strict=True))).to_native()
