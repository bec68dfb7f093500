"""scikit-learn's scorers, applied to predictions that are already made."""

import inspect
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from featwalk._core.arrays import Floats
from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset
from featwalk._core.problem import Scale

# These take the label 1 as positive, and fail where there is none.
_NEED_POSITIVE_LABEL: dict[str, tuple[Any, dict[str, Any]]] = {
    "f1": (metrics.f1_score, {}),
    "precision": (metrics.precision_score, {}),
    "recall": (metrics.recall_score, {}),
    "jaccard": (metrics.jaccard_score, {}),
    "average_precision": (
        metrics.average_precision_score,
        {"response_method": ("decision_function", "predict_proba")},
    ),
    "neg_brier_score": (
        metrics.brier_score_loss,
        {"response_method": "predict_proba", "greater_is_better": False},
    ),
}


class _KnownShares(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes class probabilities in the place of X."""

    def __init__(self, classes_: NDArray[Any]) -> None:
        self.classes_ = classes_

    def predict_proba(self, shares: Floats) -> Floats:
        return shares

    def predict(self, shares: Floats) -> NDArray[Any]:
        return np.asarray(self.classes_[shares.argmax(axis=1)])


class _KnownValues(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def predict(self, values: Floats) -> Floats:
        return values[:, 0]


def make_metric(scoring: Any, data: Dataset) -> Any:
    """A scorer ``(model, X, y)``. Among two classes without a 1, the later one is positive."""
    if not isinstance(scoring, str):
        takes = inspect.signature(scoring).parameters.values()
        weighs = any(
            each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in takes
        )
        if data.sample_weight is not None and not weighs:
            raise InputError("sample_weight was given, so the scoring function must accept it.")
        return scoring
    labels = data.classes.tolist()
    if scoring in _NEED_POSITIVE_LABEL and len(labels) == 2:
        function, options = _NEED_POSITIVE_LABEL[scoring]
        return metrics.make_scorer(function, pos_label=1 if 1 in labels else labels[1], **options)
    if len(labels) > 2 and scoring in ("f1", "precision", "recall", "jaccard", "roc_auc"):
        better = "roc_auc_ovr" if scoring == "roc_auc" else f"{scoring}_macro"
        raise InputError(
            f"scoring={scoring!r} is for two classes, but the target has {len(labels)}. "
            f"Use {better!r}."
        )
    return metrics.get_scorer(scoring)


def squared_loss(data: Dataset) -> Any:
    n_classes = len(data.classes)
    return NegativeBrier(n_classes) if n_classes else make_metric(metric_name(None, data), data)


def metric_name(scoring: Any, data: Dataset) -> str:
    if scoring is None:
        return "neg_brier_score" if len(data.classes) else "neg_mean_squared_error"
    return scoring if isinstance(scoring, str) else "score"


def apply_metric(metric: Any, model: Any, X: Any, y: Any, weights: Floats | None) -> float:
    """An infinite score is as useless as none, so it becomes NaN."""
    options = {} if weights is None else {"sample_weight": weights}
    try:
        score = metric(model, X, y, **options)
    except ValueError:
        # Log loss and AUC want a probability for each class in y, and for no other.
        present = np.unique(y)
        if not hasattr(model, "predict_proba") or np.array_equal(present, model.classes_):
            raise
        if len(present) < 2:
            return np.nan
        shares = model.predict_proba(X) @ (model.classes_[:, None] == present) + 1e-12
        score = metric(_KnownShares(present), shares / shares.sum(axis=1)[:, None], y, **options)
    return float(score) if np.isfinite(score) else np.nan


def echo_model(data: Dataset) -> Any:
    """It takes predictions in the place of X."""
    return _KnownShares(data.classes) if len(data.classes) else _KnownValues()


def score_predictions(
    metric: Any, data: Dataset, predicted: Floats, rows: Any, weights: Floats | None = None
) -> float:
    """``predicted`` holds, for each of the rows, class probabilities or one number."""
    if weights is None and data.sample_weight is not None:
        weights = data.sample_weight[rows]
    return apply_metric(metric, echo_model(data), predicted, data.y[rows], weights)


def metric_scale(metric: Any, data: Dataset) -> Scale:
    """Score the prior and the truth."""
    n_classes = len(data.classes)
    truth = np.eye(n_classes)[data.labels] if n_classes else data.y[:, None]
    prior = np.tile(np.average(truth, axis=0, weights=data.weights), (data.n_rows, 1))
    truth = truth + 1e-12 * (prior - truth)  # Poisson deviance refuses a prediction of zero.
    with warnings.catch_warnings(action="ignore"):
        null, perfect = (score_predictions(metric, data, p, slice(None)) for p in (prior, truth))
    return Scale(null, perfect) if perfect > null else unknown_scale()


def unknown_scale() -> Scale:
    warnings.warn(
        "scoring cannot tell a constant prediction from a perfect one, so a difference of 1 is "
        "taken as its full range. Scale the metric or size_penalty to suit.",
        stacklevel=2,
    )
    return Scale(0.0, 1.0)


def brier_factor(n_classes: int) -> float:
    """scikit-learn halves the Brier score of two classes."""
    return 0.5 if n_classes == 2 else 1.0


class NegativeBrier:
    """Unlike scikit-learn's scorer, this allows a fold's model to have missed a rare class."""

    def __init__(self, n_classes: int) -> None:
        self._factor = brier_factor(n_classes)

    def __call__(self, model: Any, X: Any, y: Any, sample_weight: Floats | None = None) -> float:
        shares = model.predict_proba(X)
        of_truth = (shares * (np.asarray(y)[:, None] == model.classes_)).sum(axis=1)
        losses = 1 - 2 * of_truth + (shares**2).sum(axis=1)
        return -self._factor * float(np.average(losses, weights=sample_weight))
