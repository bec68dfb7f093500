"""Decide between classification and regression."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor

from featwalk._core.checks import InputError, check_option, suggestion

CLASSIFICATION = "classification"
REGRESSION = "regression"
SURVIVAL = "survival"
# The scoring names that are not scikit-learn's.
CONCORDANCE = "concordance_index"
CALIBRATED_LOG_LOSS = "neg_calibrated_log_loss"

# Whole numbers with more distinct values than this are more likely counts than class labels.
MAX_WHOLE_NUMBER_CLASSES = 20

# It matches the function names of scikit-learn's regression metrics, and of no others.
_REGRESSION_METRIC = re.compile(r"r2_|explained_variance|pinball|tweedie|_error|_deviance")


def check_task(task: Any) -> None:
    check_option("task", task, ("auto", CLASSIFICATION, REGRESSION, SURVIVAL))


def infer_task(
    task: Any, estimator: Any, scoring: Any, y: NDArray[Any], has_category_dtype: bool
) -> str:
    """``task`` decides, then the estimator's type, then ``scoring``, then the target itself."""
    check_option("task", task, ("auto", CLASSIFICATION, REGRESSION))
    if isinstance(scoring, str) and scoring == CONCORDANCE:
        raise InputError(f"scoring={scoring!r} needs a target with an event and a time.")
    by_estimator = _task_of_estimator(estimator)
    if task != "auto" and by_estimator not in (None, task):
        raise InputError(f"task is {task!r}, but the objective is a model for {by_estimator}.")
    stated: str | None = by_estimator if task == "auto" else str(task)
    by_scoring = _task_of_scoring(scoring)
    # A numeric error makes sense for ordered classes, but no class metric does for numbers.
    if stated == REGRESSION and by_scoring == CLASSIFICATION:
        raise InputError(
            f"scoring={scoring!r} is for classification, but the task is regression. "
            "Use a regression metric, such as 'r2'."
        )
    return stated or by_scoring or _task_of_target(y, has_category_dtype)


def _task_of_scoring(scoring: Any) -> str | None:
    if isinstance(scoring, str) and scoring == CALIBRATED_LOG_LOSS:
        return CLASSIFICATION
    return None if scoring is None else _task_of_scorer(_checked_scorer(scoring))


def _task_of_target(y: NDArray[Any], has_category_dtype: bool) -> str:
    if has_category_dtype or y.dtype.kind not in "iuf":
        return CLASSIFICATION
    distinct = np.unique(y)
    if len(distinct) <= MAX_WHOLE_NUMBER_CLASSES and (distinct % 1 == 0).all():
        return CLASSIFICATION
    return REGRESSION


def _task_of_estimator(estimator: Any) -> str | None:
    if not hasattr(estimator, "__sklearn_tags__"):
        return None
    if is_classifier(estimator):
        return CLASSIFICATION
    return REGRESSION if is_regressor(estimator) else None


def _checked_scorer(scoring: Any) -> Any:
    """The scorer that ``scoring`` names or is."""
    if isinstance(scoring, str):
        if scoring not in metrics.get_scorer_names():
            hint = suggestion(scoring, metrics.get_scorer_names())
            raise InputError(f"scoring={scoring!r} is not a scikit-learn scoring name.{hint}")
        return metrics.get_scorer(scoring)
    if not callable(scoring):
        raise InputError(f"scoring must be one name, one scorer or None, not {scoring!r}.")
    is_from_sklearn = getattr(scoring, "__module__", "").startswith("sklearn.metrics._")
    if is_from_sklearn and hasattr(scoring, "__name__"):  # A function has a name, a scorer none.
        raise InputError(f"scoring is a bare metric: wrap it as make_scorer({scoring.__name__}).")
    return scoring


def _task_of_scorer(scorer: Any) -> str | None:
    """None for the user's own metric, unless it asks for probabilities."""
    # A scorer's repr is the only public view of its metric.
    match = re.match(r"make_scorer\((\w+)", repr(scorer))
    if not match:
        return None
    metric_name = match[1]
    if hasattr(metrics, metric_name):
        return REGRESSION if _REGRESSION_METRIC.search(metric_name) else CLASSIFICATION
    return CLASSIFICATION if "predict_proba" in repr(scorer) else None
