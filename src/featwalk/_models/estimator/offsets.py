"""A booster's offset: ``init_score``, ``base_margin`` or ``baseline``.

The libraries take it in ``fit``, and leave it to the user to add it to the predictions.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from featwalk._core.arrays import Floats, Indices
from featwalk._core.dataset import Dataset
from featwalk._core.doubts import warn
from featwalk._core.estimators import XGBOOST, booster_objective, boosting_library, is_search
from featwalk._core.fit_params import bare_name
from featwalk._core.task import CLASSIFICATION, SURVIVAL
from featwalk._models.losses import as_columns
from featwalk._models.null_model import Link, Offset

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
