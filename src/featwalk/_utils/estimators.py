"""Recognise, copy and adapt the user's estimators, without importing their libraries."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

LIGHTGBM = "lightgbm"
XGBOOST = "xgboost"
CATBOOST = "catboost"

# The settings that name a booster's objective, with LightGBM's and CatBoost's aliases.
OBJECTIVE_SETTINGS = ("objective_type", "app", "application", "loss", "objective", "loss_function")
COX_OBJECTIVES = ("survival:cox", "cox")

# Called as ``wrapper(method, *args, **kwargs)``, with the bound method that it stands in for.
Wrapper = Callable[..., Any]


def boosting_library(estimator: Any) -> str | None:
    """Which of LightGBM, XGBoost and CatBoost the estimator's class or a base of it comes from."""
    for base in type(estimator).__mro__:
        package = base.__module__.partition(".")[0]
        if package in (LIGHTGBM, XGBOOST, CATBOOST):
            return package
    return None


def booster_objective(booster: Any) -> tuple[str, dict[str, Any]]:
    """The objective's name in lower case, and the booster's settings with the objective's own.

    The name is empty for a default or a function.
    """
    settings = {name: value for name, value in booster.get_params().items() if value is not None}
    objective = next((settings[name] for name in OBJECTIVE_SETTINGS if name in settings), "")
    if not isinstance(objective, str):
        return "", settings
    if boosting_library(booster) == CATBOOST:  # As in "Quantile:alpha=0.9;delta=0".
        objective, _, options = objective.partition(":")
        settings |= dict(option.partition("=")[::2] for option in options.split(";"))
    return objective.lower(), settings


def takes_signed_times(estimator: Any) -> bool:
    """Whether it is a booster's Cox model, for which a negative time marks a censored row."""
    if isinstance(estimator, Pipeline):
        return takes_signed_times(estimator.steps[-1][1])
    if boosting_library(estimator):
        return booster_objective(estimator)[0] in COX_OBJECTIVES
    return hasattr(estimator, "estimator") and takes_signed_times(estimator.estimator)


def is_search(estimator: Any) -> bool:
    """Whether it tunes a model's settings, as ``GridSearchCV`` does."""
    has_grid = hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")
    return has_grid and hasattr(estimator, "estimator")


def is_estimator(value: Any) -> bool:
    """Whether the value has parameters in scikit-learn's manner, as a kernel has too."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def estimators_in(value: Any) -> Iterator[Any]:
    """The value if it is an estimator, and every estimator among its parameters, at any depth."""
    if is_estimator(value):
        yield value
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from estimators_in(each)


def is_ranker(estimator: Any) -> bool:
    """Whether this is a booster that learns to order the rows of each query."""
    is_so_named = any(base.__name__.endswith("Ranker") for base in type(estimator).__mro__)
    return is_so_named and boosting_library(estimator) is not None


def holds_ranker(estimator: Any) -> bool:
    return any(is_ranker(part) for part in estimators_in(estimator))


def unfitted_copy(estimator: Any) -> Any:
    """scikit-learn's ``clone``, but it also takes CatBoost, at any depth.

    CatBoost copies its parameters when asked for them. If one is a list, ``clone`` mistakes that
    for a constructor that changes it.
    """
    if not _needs_help_to_clone(estimator):
        return clone(estimator)
    estimator = deepcopy(estimator)
    for part in estimators_in(estimator):
        if _fails_to_clone(part):
            _make_clonable(part)
    return clone(estimator)


class CloneMixin:
    """Lets a pipeline or a search clone one of our estimators when it holds CatBoost.

    It goes before ``BaseEstimator`` among the bases.
    """

    def __sklearn_clone__(self) -> Any:
        if _needs_help_to_clone(self):
            return unfitted_copy(self)
        return super().__sklearn_clone__()  # type: ignore[misc]


def _needs_help_to_clone(estimator: Any) -> bool:
    return any(_fails_to_clone(part) for part in estimators_in(estimator))


def _fails_to_clone(part: Any) -> bool:
    return boosting_library(part) == CATBOOST and not hasattr(part, "__sklearn_clone__")


def _make_clonable(model: Any) -> Any:
    """CatBoost leaves this attribute out of its pickles and deep copies."""
    model.__sklearn_clone__ = partial(_clone_catboost, model)
    return model


def _clone_catboost(model: Any) -> Any:
    fresh = type(model)()
    fresh.set_params(**model.get_params())
    return _make_clonable(fresh)


def wrap_methods(estimator: Any, wrappers: dict[str, Wrapper]) -> Any:
    """Put wrappers around these methods of our copy of the estimator, in place, and return it.

    Its clones get them too, so they hold inside a search or an ensemble. A wrapping estimator would
    do that as well, but would hide the user's model from a scorer that looks inside it.
    """
    for name, wrapper in wrappers.items():
        if hasattr(estimator, name):
            wrapped: Any = partial(wrapper, getattr(estimator, name))
            # As a bound method has them. Scorers read the name, and wrappers the estimator.
            wrapped.__name__, wrapped.__self__ = name, estimator
            setattr(estimator, name, wrapped)
    plain_clone = getattr(estimator, "__sklearn_clone__", partial(_rebuilt, estimator))
    estimator.__sklearn_clone__ = partial(_clone_wrapped, plain_clone, wrappers)
    return estimator


def _clone_wrapped(plain_clone: Callable[[], Any], wrappers: dict[str, Wrapper]) -> Any:
    return wrap_methods(plain_clone(), wrappers)


def _rebuilt(estimator: Any) -> Any:
    """A clone of an estimator that does not inherit from scikit-learn's base class."""
    return type(estimator)(**clone(estimator.get_params(deep=False), safe=False))
