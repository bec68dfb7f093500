"""Decide between classification and regression."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor

from featwalk._core.checks import InputError, check_option, suggestion

CLASSIFICATION, REGRESSION = "classification", "regression"
MAX_WHOLE_NUMBER_CLASSES = 20
_REGRESSION_METRIC = re.compile(r"r2_|explained_variance|pinball|tweedie|_error|_deviance")


def infer_task(task: Any, estimator: Any, scoring: Any, y: NDArray[Any], labelled: bool) -> str:
    """``task`` decides, then the estimator's type, then ``scoring``, then the target itself."""
    check_option("task", task, ("auto", CLASSIFICATION, REGRESSION))
    by_estimator = _task_of_estimator(estimator)
    if task != "auto" and by_estimator not in (None, task):
        raise InputError(f"task is {task!r}, but the objective is a model for {by_estimator}.")
    decided = by_estimator if task == "auto" else task
    by_scoring = _task_of_scoring(scoring)
    # A numeric error makes sense for ordered classes, but no class metric does for numbers.
    if decided == REGRESSION and by_scoring == CLASSIFICATION:
        raise InputError(
            f"scoring={scoring!r} is for classification, but the task is regression. "
            "Use a regression metric, such as 'r2'."
        )
    if chosen := decided or by_scoring:
        return str(chosen)
    if labelled or y.dtype.kind not in "iuf":
        return CLASSIFICATION
    values = np.unique(y)
    few_whole = len(values) <= MAX_WHOLE_NUMBER_CLASSES and (values % 1 == 0).all()
    return CLASSIFICATION if few_whole else REGRESSION


def _task_of_estimator(estimator: Any) -> str | None:
    if estimator is None or not hasattr(estimator, "__sklearn_tags__"):
        return None
    if is_classifier(estimator):
        return CLASSIFICATION
    return REGRESSION if is_regressor(estimator) else None


def _task_of_scoring(scoring: Any) -> str | None:
    if scoring is None:
        return None
    if isinstance(scoring, str):
        if scoring not in metrics.get_scorer_names():
            hint = suggestion(scoring, metrics.get_scorer_names())
            raise InputError(f"scoring={scoring!r} is not a scikit-learn scoring name.{hint}")
        scoring = metrics.get_scorer(scoring)
    if not callable(scoring):
        raise InputError(f"scoring must be one name, one scorer or None, not {scoring!r}.")
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics._") and hasattr(
        scoring, "__name__"
    ):
        raise InputError(f"scoring is a bare metric: wrap it as make_scorer({scoring.__name__}).")
    # A scorer's repr is the only public view of its metric.
    made = re.match(r"make_scorer\((\w+)", repr(scoring))
    if made and hasattr(metrics, made[1]):
        return REGRESSION if _REGRESSION_METRIC.search(made[1]) else CLASSIFICATION
    return CLASSIFICATION if made and "predict_proba" in repr(scoring) else None
