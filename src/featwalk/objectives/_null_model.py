"""What the user's model predicts with no columns: the intercept of its loss, plus any offset.

A booster takes its offset (``init_score``, ``base_margin`` or ``baseline``) in ``fit``, and leaves
it to the user to add it to the predictions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit, softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import Pipeline

from featwalk._data.dataset import Dataset
from featwalk._data.fit_params import bare_name
from featwalk._data.targets import Numbers, Target
from featwalk._data.targets.base import CLASSIFICATION, SURVIVAL
from featwalk._data.targets.survival import Survival
from featwalk._stats.ranks import normal_scores
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import warn
from featwalk._utils.estimators import XGBOOST, booster_objective, boosting_library, is_search
from featwalk.objectives._losses import SMALLEST_MEAN, AbsoluteError, Loss, Pinball, as_columns

Link = Literal["identity", "log", "logit", "softmax"]

N_HALVINGS = 80  # Of the range in which an intercept is sought.
MAX_CLASS_ROUNDS = 200
ROUNDING = 1e-5  # Relative, in a booster that predicts in single precision.
# Residuals are ranked among rows of a like offset: in at most so many bins, of at least so many.
MAX_OFFSET_BINS = 30
MIN_BIN_ROWS = 20
MIN_TAIL_SHARE = 0.25  # Of the rows. Those beyond an extreme quantile are too few for a test.


@dataclass(frozen=True)
class Offset:
    """A known part of each row's prediction, on the scale of the model's link."""

    values: Floats  # (row, output), or one output for all.
    link: Link

    def added_to(self, predictions: Floats, rows: Indices) -> Floats:
        return from_link(to_link(predictions, self.link) + self.values[rows], self.link)


@dataclass(frozen=True)
class NullModel:
    """The baseline of a model that has an offset, or a loss other than the squared error.

    Its predictions are (row, output) in the target's own units, with an output for each quantile.
    """

    target: Target
    weights: Floats
    loss: Loss  # For a target of numbers.
    offset: Offset  # All zeros if the model has none.

    def predict(self, train: Indices, test: Indices) -> Floats:
        return from_link(self._intercept(train) + self.offset.values[test], self.offset.link)

    def passthrough_estimator(self) -> Any:
        """An estimator that takes these predictions in the place of X."""
        return self.target.passthrough_estimator() if self.target.is_categorical else Verbatim()

    @cached_property
    def fitted(self) -> Floats:
        """Its predictions of all the rows, learned from them all."""
        rows = np.arange(len(self.weights))
        return self.predict(rows, rows)

    def gains(self, values: Floats, rows: Indices, train: Indices | None = None) -> Floats:
        """What a model's predictions add to the offset, and to the intercept of any ``train`` rows.

        They follow the `ranked_residuals` only if columns carry a signal. Predictions would follow
        the target through the offset alone, and would not through a spread that moves a quantile.
        """
        if len(self.target.parts) > 1:
            values = self.target.for_users(values)
        gains = to_link(values, self.offset.link) - self.offset.values[rows]
        if train is not None:
            gains -= last_quantile(self._intercept(train)[None], gains.shape[1])
        if self.target.is_categorical:  # Only the differences between classes count.
            gains -= gains.mean(axis=1, keepdims=True)
        # Rounding would leave a trace of the offset in predictions that add nothing to it.
        noise = ROUNDING * np.abs(self.offset.values[rows]).max(initial=0)
        return np.where(np.ptp(gains, axis=0) > noise, gains, 0.0) if len(rows) > 1 else gains

    def target_for_advice(self) -> Target:
        """What a model of the squared loss must learn, to find the columns that this one needs."""
        if not isinstance(self.target, Numbers):
            return self.target
        residuals = self.ranked_residuals[:, 0]
        return Numbers(residuals) if np.ptp(residuals) else self.target

    @cached_property
    def ranked_residuals(self) -> Floats:
        """Ranked among rows of a like offset, since the shape of a residual depends on that."""
        residuals = self._residuals()
        n_rows = len(residuals)
        n_bins = np.clip(n_rows // MIN_BIN_ROWS, 1, MAX_OFFSET_BINS)
        offsets = np.broadcast_to(self.offset.values, residuals.shape)
        ranked = np.empty(residuals.shape)
        for output, offset in enumerate(offsets.T):
            bins = np.searchsorted(np.sort(offset), offset) * n_bins // n_rows
            for each in np.unique(bins):
                ranked[bins == each, output] = normal_scores(residuals[bins == each, output])
        return ranked

    def _residuals(self) -> Floats:
        target = self.target
        if isinstance(target, Survival):
            return target.residuals_given(self.offset.values[:, 0])[:, None]
        if target.is_categorical:
            return target.truth() - self.fitted
        y = as_columns(target.y)
        if isinstance(self.loss, AbsoluteError):  # Ranks are as robust as signs, and tell more.
            return y - self.fitted
        if isinstance(self.loss, Pinball):
            return _tail(y - last_quantile(self.fitted, y.shape[1]), self.loss.quantiles[-1])
        return self.loss.residuals(y, self.fitted)

    def _intercept(self, rows: Indices) -> Floats:
        if isinstance(self.target, Survival):
            return np.zeros(1)
        if self.target.is_categorical:
            return self._class_intercepts(rows)
        y, offset, link = (
            as_columns(self.target.y[rows]),
            self.offset.values[rows],
            self.offset.link,
        )
        exact = to_link(y, link) - offset
        low, high = exact.min(axis=0), exact.max(axis=0)
        for _ in range(N_HALVINGS):  # Bisection, which also finds a quantile's step.
            middle = (low + high) / 2
            residuals = self.loss.residuals(y, from_link(middle + offset, link))
            is_low = (self.weights[rows, None] * residuals).sum(axis=0) > 0
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        return np.asarray(high)

    def _class_intercepts(self, rows: Indices) -> Floats:
        """Scale each class's odds until it is predicted as often as it occurs."""
        weights = self.weights[rows]
        shares = np.average(self.target.truth(rows), axis=0, weights=weights)
        intercepts = np.zeros(len(shares))
        for _ in range(MAX_CLASS_ROUNDS):
            predicted = softmax(intercepts + self.offset.values[rows], axis=1)
            step = to_link(shares, "log") - to_link(np.average(predicted, 0, weights), "log")
            intercepts += step
            if np.abs(step).max() < 1e-8:
                break
        return intercepts


class Verbatim(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Takes predictions of (row, output), in the target's own units, in the place of X."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions


def last_quantile(values: Floats, n_outputs: int) -> Floats:
    """Of several quantiles the last stands for all. A median would not follow the spread."""
    return values if values.shape[1] == n_outputs else values[:, -1:]


def _tail(residuals: Floats, quantile: float) -> Floats:
    """Tie the residuals on the far side of a quantile, which have no say in it."""
    if quantile == 0.5:
        return residuals
    level = np.clip(quantile, MIN_TAIL_SHARE, 1 - MIN_TAIL_SHARE)
    limit = np.quantile(residuals, level, axis=0)
    return np.asarray((np.maximum if quantile > 0.5 else np.minimum)(residuals, limit))


def to_link(predictions: Floats, link: Link) -> Floats:
    if link == "identity":
        return predictions
    if link == "logit":
        return np.asarray(logit(np.clip(predictions, SMALLEST_MEAN, np.nextafter(1, 0))))
    return np.asarray(np.log(np.maximum(predictions, SMALLEST_MEAN)))


def from_link(margins: Floats, link: Link) -> Floats:
    if link == "softmax":
        return np.asarray(softmax(margins, axis=1))
    return np.asarray({"identity": np.asarray, "log": np.exp, "logit": expit}[link](margins))


OFFSET_PARAMETERS = ("init_score", "base_margin", "baseline")
_LINKS: dict[str, Link] = {
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"], "log"),
    **dict.fromkeys(["binary", "cross_entropy", "xentropy"], "logit"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "logit"),
}


def offset_of(estimator: Any, data: Dataset) -> Offset | None:
    """The offset among the fit parameters, on the scale of `Target.predictions_of`."""
    keys = [key for key in data.fit_params.by_row if bare_name(key) in OFFSET_PARAMETERS]
    booster = _unwrapped(estimator)
    if not keys:
        return None
    has_several_labels = data.task == CLASSIFICATION and not data.target.is_categorical
    if boosting_library(booster) is None or len(keys) > 1 or has_several_labels:
        warn(
            "offset",
            f"{keys[0]} reaches each fit, but the predictions of {type(booster).__name__} are "
            "scored without it. It is added for a booster of LightGBM, XGBoost or CatBoost that "
            "stands alone, in a pipeline or in a search.",
        )
        return None
    values = as_columns(data.fit_params.by_row[keys[0]])
    if not data.target.is_categorical:
        return Offset(values, "identity" if data.task == SURVIVAL else _link_of(booster))
    if values.shape[1] == 1:  # The log odds of the second class.
        values = np.hstack([np.zeros_like(values), values])
    return Offset(values, "softmax")


@dataclass(frozen=True)
class WithOffset:
    """A fitted model whose predictions include the offset. Anything else is the model's own."""

    model: Any
    offset: Offset
    rows: Indices  # Those of the X that it is about to be given.

    def on(self, rows: Indices) -> "WithOffset":
        return replace(self, rows=rows)

    def predict(self, X: Any) -> Any:
        if self.offset.link == "softmax":
            return np.asarray(self.model.classes_)[self.predict_proba(X).argmax(axis=1)]
        predicted = self._with_offset("predict", X, _link_of(_unwrapped(self.model)))
        return predicted[:, 0] if predicted.shape[1] == 1 else predicted

    def predict_proba(self, X: Any) -> Floats:
        return self._with_offset("predict_proba", X, "softmax")

    def __getattr__(self, name: str) -> Any:
        # Scorers prefer a decision function, which would lack the offset.
        if name in ("model", "decision_function", "predict_log_proba"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def _with_offset(self, method: str, X: Any, link: Link) -> Floats:
        booster = self.model
        while (inner := _inner(booster)) is not None:
            for _, step in booster.steps[:-1] if isinstance(booster, Pipeline) else []:
                X = step.transform(X) if hasattr(step, "transform") else X
            booster = inner
        predict = getattr(booster, method)
        offset = replace(self.offset, link=link)
        if boosting_library(booster) != XGBOOST:
            return offset.added_to(as_columns(predict(X)), self.rows)
        # Without a margin it would add an intercept that its fit never used.
        margins = offset.values[self.rows]
        is_binary = link == "softmax" and booster_objective(booster)[0].startswith("binary:")
        predicted = as_columns(predict(X, base_margin=margins[:, 1] if is_binary else margins))
        # Its probabilities add up to one only in single precision.
        return predicted / predicted.sum(axis=1)[:, None] if link == "softmax" else predicted


def _link_of(booster: Any) -> Link:
    return _LINKS.get(booster_objective(booster)[0], "identity")


def _unwrapped(model: Any) -> Any:
    inner = _inner(model)
    return model if inner is None else _unwrapped(inner)


def _inner(model: Any) -> Any:
    """The next model inside a pipeline or a search, whose predictions are the whole's."""
    if isinstance(model, Pipeline):
        return model.steps[-1][1]
    return getattr(model, "best_estimator_", model.estimator) if is_search(model) else None
