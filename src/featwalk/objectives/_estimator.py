"""Any scikit-learn estimator or pipeline as an objective, cross-validated."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset
from featwalk._core.deadline import Deadline
from featwalk._core.folds import Fold
from featwalk._core.problem import Scale
from featwalk._core.protocols import Judging
from featwalk._core.seeding import seeded
from featwalk._core.trial import Outcome, Trial
from featwalk.objectives._fixed_columns import FixedColumns
from featwalk.objectives._metrics import (
    apply_metric,
    make_metric,
    metric_name,
    metric_scale,
    squared_loss,
    unknown_scale,
)
from featwalk.objectives._models import NamedModel

_thread_pools = cache(ThreadpoolController)


@dataclass(frozen=True)
class CrossValidated:
    estimator: Any

    def prepare(self, data: Dataset, judging: Judging) -> "EstimatorScorer":
        categorical, is_named = data.table.categorical, isinstance(self.estimator, NamedModel)
        built = self.estimator.for_columns(categorical[:0]) if is_named else self.estimator
        model = seeded(built, judging.seed)
        scoring = judging.scoring
        if scoring is None and len(data.classes) and not hasattr(model, "predict_proba"):
            scoring = "balanced_accuracy"
        metric = squared_loss(data) if scoring is None else make_metric(scoring, data)
        try:
            scale = metric_scale(metric, data)
        except Exception:  # The user's metric may look inside the user's model.
            scale = unknown_scale()
        return EstimatorScorer(
            model=self.estimator if is_named else model,
            categorical=categorical,
            seed=judging.seed,
            null_model=DummyClassifier() if len(data.classes) else DummyRegressor(),
            fixed_columns=FixedColumns.of(model, data.table),
            X=data.table.source,
            y=data.y,
            weights=data.sample_weight,
            weight_parameter="" if data.sample_weight is None else _weight_parameter(model),
            folds=judging.folds,
            metric=metric,
            metric_name=metric_name(scoring, data),
            scale=scale,
        )


@dataclass(frozen=True)
class EstimatorScorer:
    model: Any
    categorical: Mask
    seed: int
    null_model: Any
    fixed_columns: FixedColumns
    X: Any
    y: NDArray[Any]
    weights: Floats | None
    weight_parameter: str
    folds: list[Fold]
    metric: Any
    metric_name: str
    scale: Scale
    is_noisy = False
    releases_gil = False

    def score(self, trial: Trial, deadline: Deadline) -> Outcome:
        columns = np.flatnonzero(trial.subset)
        self.fixed_columns.check(trial.subset)
        n_early = math.ceil(len(self.folds) / 3)
        scores: list[float] = []
        try:
            with one_thread():
                for fold in self.folds:
                    scores.append(self._score_fold(columns, fold))
                    early = float(np.mean(scores[:n_early]))
                    cutoff = trial.cutoff if len(scores) == n_early else None
                    if deadline.passed or (cutoff is not None and early < cutoff):
                        break
        except Exception as error:  # The engine decides whether one failure ends the run.
            return Outcome(np.nan, failure=error)
        abandoned = len(scores) < len(self.folds)
        return Outcome(float(np.mean(scores)), early, abandoned, np.array(scores))

    def fit_fold(self, columns: Indices, fold: Fold) -> tuple[Any, Any]:
        """Return the fitted model, and the test rows as it takes them."""
        if len(columns):
            model, parameter = self._unfitted(columns), self.weight_parameter
            X = _safe_indexing(self.X, columns, axis=1)
        else:
            model, parameter = clone(self.null_model), "sample_weight"
            X = np.zeros((len(self.y), 1))
        weights = {} if self.weights is None else {parameter: self.weights[fold.train]}
        model.fit(_safe_indexing(X, fold.train), self.y[fold.train], **weights)
        return model, _safe_indexing(X, fold.test)

    def _unfitted(self, columns: Indices) -> Any:
        if isinstance(self.model, NamedModel):
            return seeded(self.model.for_columns(self.categorical[columns]), self.seed)
        return clone(self.model)

    def _score_fold(self, columns: Indices, fold: Fold) -> float:
        model, X_test = self.fit_fold(columns, fold)
        test_weights = None if self.weights is None else self.weights[fold.test]
        return apply_metric(self.metric, model, X_test, self.y[fold.test], test_weights)


def one_thread() -> Any:
    """So that sums do not depend on n_jobs, and workers do not fight for cores.

    Pools that the engine has limited are left alone, or a fit that outlives the run would restore
    that limit.
    """
    pools = _thread_pools()
    wide = [pool["filepath"] for pool in pools.info() if pool["num_threads"] > 1]
    return pools.select(filepath=wide).limit(limits=1)


def _weight_parameter(model: Any) -> str:
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(model, Pipeline):
        name, last_step = model.steps[-1]
        return f"{name}__{_weight_parameter(last_step)}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if hasattr(model, "estimator"):  # Such as GridSearchCV, which hands parameters on.
        return _weight_parameter(model.estimator)
    raise InputError(
        f"sample_weight was given, but {type(model).__name__} does not accept it. "
        "Leave it out, or use a model that does."
    )
