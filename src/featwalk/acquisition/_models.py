"""Fit a stage's model in a form that can predict new rows, which a selector's `Model` cannot."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets import Target
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError
from featwalk._utils.estimators import is_estimator
from featwalk._utils.threads import one_thread
from featwalk.acquisition._encoding import ColumnEncoder, read_cells
from featwalk.acquisition._table_format import TableFormat
from featwalk.extend._model import NO_ROWS, FitRequest
from featwalk.objectives._boosting import BoosterColumns, _Labels
from featwalk.objectives._estimator.model import EstimatorPredictions
from featwalk.objectives._linear.model import LinearModel
from featwalk.objectives._linear.terms import find_outliers

MAX_ITERATIONS = 1000
MIN_PROBABILITY = 1e-6  # In a geometric mean, so that one model's zero is no veto.


@dataclass(frozen=True)
class StageModel:
    """One or more fitted models of some columns. It holds no training row."""

    columns: Indices
    target: Target  # Of no rows. It knows the classes.
    estimators: list[Any]  # None stands for one that had nothing to learn from.
    # A built-in model reads numbers, and the user's reads the cells as they were given.
    reader: list[ColumnEncoder] | TableFormat

    def predict(self, X: Any) -> Floats:
        """The probabilities before calibration. ``X`` holds just this model's columns."""
        if isinstance(self.reader, TableFormat):
            return self._predict(self.reader.convert(X))
        pairs = zip(self.reader, read_cells(X), strict=True)
        return self._predict(np.array([encoder.encode(cells) for encoder, cells in pairs]).T)

    def predict_cells(self, cells: list[list[Any]]) -> Floats:
        """The same, from a list of cells for each column."""
        if isinstance(self.reader, TableFormat):
            _refuse_collections(cells, self.reader.names, ())  # The user's model may read lists.
            return self._predict(self.reader.table_of(cells))
        _refuse_collections(cells, [encoder.name for encoder in self.reader], (list, dict))
        return self.predict(np.column_stack([np.fromiter(column, object) for column in cells]))

    def _predict(self, X: Any) -> Floats:
        by_model = [_probabilities(each, X, self.target) for each in self.estimators]
        logs = np.log(np.maximum(by_model, MIN_PROBABILITY))
        return np.asarray(softmax(logs.mean(axis=0), axis=1))


@dataclass(frozen=True)
class Trainer:
    """Fits what ``model``, the selector's own, stands for."""

    data: Dataset
    model: Any
    encoders: dict[int, ColumnEncoder]  # By column. Only the built-in models have these two.
    numbers: BoosterColumns

    @classmethod
    def of(cls, data: Dataset, model: Any, subset: Mask) -> Self:
        """For any stage within this subset."""
        table = data.table
        encoders, numbers = {}, {}
        if not model.wraps_estimator:
            columns = np.flatnonzero(subset).tolist()
            X = _safe_indexing(table.source, columns, axis=1)
            for index, cells in zip(columns, read_cells(X), strict=True):
                encoder = ColumnEncoder.of(table, index, cells)
                if isinstance(model, LinearModel) and encoder.levels is None:
                    values = table.column(index)
                    far = np.unique(values[find_outliers(slice(None), values, data.target)])
                    encoder = replace(encoder, missing_codes=(*encoder.missing_codes, *far))
                encoders[index], numbers[index] = encoder, encoder.encode(cells)
        scales = np.ones(table.n_columns)
        return cls(data, model, encoders, BoosterColumns(numbers, table.categorical, scales))

    def fit(self, task: tuple[Mask, Fold]) -> tuple[Any, Floats]:
        """The estimator, and its probabilities for the fold's test rows."""
        request, target = FitRequest(*task), self.data.target
        columns, test = np.flatnonzero(request.subset), request.fold.test
        with one_thread():
            if self.model.wraps_estimator:
                fit = self.model.fit(request).test
                is_fitted = isinstance(fit, EstimatorPredictions)
                estimator = _unwrapped(fit.estimator) if is_fitted else None
                return estimator, fit.values() if len(test) else np.empty(0)
            estimator = None if target.is_constant(request.fold.train) else self._built_in(request)
            X = self.numbers.matrix(test, columns)
            return estimator, _probabilities(estimator, X, target) if len(test) else np.empty(0)

    def stage_model(self, subset: Mask, estimators: list[Any]) -> StageModel:
        columns = np.flatnonzero(subset)
        reader: list[ColumnEncoder] | TableFormat
        if self.model.wraps_estimator:
            reader = TableFormat.of(self.data.table, columns)
        else:
            reader = [self.encoders[index] for index in columns.tolist()]
        return StageModel(columns, self.data.target.take(NO_ROWS), estimators, reader)

    def _built_in(self, request: FitRequest) -> Any:
        data, rows, columns = self.data, request.fold.train, np.flatnonzero(request.subset)
        weights = data.weights[rows] / data.weights[rows].mean()
        if not isinstance(self.model, LinearModel):
            labels = _Labels.of(data.target, rows)
            model = replace(self.model, columns=self.numbers)
            booster, _ = model._train(request, labels, rows, weights)
            return BoosterClassifier(booster.free_dataset(), np.unique(data.y[rows]))
        is_category = data.table.categorical[columns]
        steps = [SimpleImputer(keep_empty_features=True), StandardScaler()]
        if is_category.any():
            one_hot = OneHotEncoder(handle_unknown="ignore"), is_category
            steps = [make_column_transformer((make_pipeline(*steps), ~is_category), one_hot)]
        regression = LogisticRegression(C=1 / (self.model.penalty or 1), max_iter=MAX_ITERATIONS)
        pipeline = make_pipeline(*steps, regression)
        X = self.numbers.matrix(rows, columns)
        return pipeline.fit(X, data.y[rows], logisticregression__sample_weight=weights)


@dataclass(frozen=True)
class BoosterClassifier:
    """``LGBMClassifier`` would warn at each prediction that an array has no column names."""

    booster: Any
    classes_: Any

    def predict_proba(self, X: Floats) -> Floats:
        predicted = np.asarray(self.booster.predict(X, num_threads=1))
        return np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted


def _refuse_collections(cells: list[list[Any]], names: list[str], kinds: tuple[type, ...]) -> None:
    """An array, a series or one of ``kinds`` would pass for a missing value or a new category."""
    for name, column in zip(names, cells, strict=True):
        for cell in column:
            if isinstance(cell, kinds) or getattr(cell, "shape", ()) != ():
                raise InputError(
                    f"A row must hold a single value in {name}, not this {type(cell).__name__}. "
                    "Take the value out of it."
                )


def _probabilities(estimator: Any, X: Any, target: Target) -> Floats:
    if estimator is None:
        return np.full((len(X), target.n_outputs), 1 / target.n_outputs)
    names = list(getattr(estimator, "feature_names_in_", ()))  # A booster refuses some of X's own.
    if names and nw.dependencies.is_pandas_dataframe(X):
        X = X.set_axis(names, axis=1)
    elif names and nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        X = frame.rename(dict(zip(frame.columns, map(str, names), strict=True))).to_native()
    return target.predictions_of(estimator, X)


def _unwrapped(estimator: Any) -> Any:
    """A copy without the methods that `wrap_methods` put on its parts, which cannot be pickled."""
    copies: dict[int, Any] = {}  # It finds the fitted clones inside a search or an ensemble too.
    estimator = deepcopy(estimator, copies)
    for part in filter(is_estimator, copies.values()):
        for name, value in list(getattr(part, "__dict__", {}).items()):
            if name == "__sklearn_clone__" or (isinstance(value, partial) and vars(value)):
                delattr(part, name)
    return estimator
