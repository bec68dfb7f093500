"""Read from the settings of the user's model which loss it minimises."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from featwalk._utils.estimators import (
    CATBOOST,
    LIGHTGBM,
    XGBOOST,
    booster_objective,
    boosting_library,
    is_search,
    unfitted_copy,
)
from featwalk.objectives._estimator.column_settings import SKLEARN, library_of
from featwalk.objectives._losses import (
    AbsoluteError,
    Expectile,
    Loss,
    PercentageError,
    Pinball,
    SquaredError,
    SquaredLogError,
    Tweedie,
)

DEFAULT_TWEEDIE_POWER = 1.5  # In LightGBM and XGBoost.

# By the name of an objective in any of the libraries. Huber's loss and its like depend on a scale
# that each library sets in its own way, so the absolute error stands for them.
_WITHOUT_PARAMETERS: dict[str, Loss] = {
    **dict.fromkeys(
        [
            "absolute_error",
            "fair",
            "huber",
            "l1",
            "logcosh",
            "mae",
            "mean_absolute_error",
            "reg:absoluteerror",
            "reg:pseudohubererror",
            "regression_l1",
        ],
        AbsoluteError(),
    ),
    **dict.fromkeys(["mape", "mean_absolute_percentage_error"], PercentageError()),
    **dict.fromkeys(["poisson", "count:poisson"], Tweedie(1.0)),
    **dict.fromkeys(["gamma", "reg:gamma"], Tweedie(2.0)),
    "reg:squaredlogerror": SquaredLogError(),
}
# The setting that holds the quantile, and its default.
_QUANTILE_SETTINGS = {
    LIGHTGBM: ("alpha", 0.9),
    XGBOOST: ("quantile_alpha", 0.5),
    CATBOOST: ("alpha", 0.5),
}
_ROBUST_LINEAR_MODELS = (
    linear_model.HuberRegressor,
    linear_model.RANSACRegressor,
    linear_model.TheilSenRegressor,
)


def loss_of(estimator: Any) -> Loss:
    """The loss of a regressor, inside any wrappers. The squared error if no other is known."""
    if isinstance(estimator, Pipeline):
        return loss_of(estimator.steps[-1][1])
    if isinstance(estimator, TransformedTargetRegressor):
        # Only a quantile is the same on either side of the transformation.
        loss = loss_of(estimator.regressor)
        return loss if isinstance(loss, Pinball | AbsoluteError) else SquaredError()
    if isinstance(estimator, ensemble.StackingRegressor):
        return loss_of(estimator.final_estimator)
    if isinstance(estimator, ensemble.VotingRegressor):
        return _common([loss_of(each) for _, each in estimator.estimators if each != "drop"])
    if is_search(estimator):
        return _common([loss_of(each) for each in _candidates(estimator)])
    if isinstance(estimator, _ROBUST_LINEAR_MODELS):
        return AbsoluteError()
    if boosting_library(estimator):
        return _booster_loss(estimator)
    known = _sklearn_loss(estimator) if library_of(estimator) == SKLEARN else None
    inner = getattr(estimator, "estimator", None)
    return known or (loss_of(inner) if hasattr(inner, "fit") else SquaredError())


def _booster_loss(booster: Any) -> Loss:
    name, settings = booster_objective(booster)
    if name in ("quantile", "multiquantile", "reg:quantileerror"):
        key, default = _QUANTILE_SETTINGS[boosting_library(booster) or ""]
        return _pinball(settings.get(key, default))
    if name in ("tweedie", "reg:tweedie"):
        power = settings.get("variance_power", settings.get("tweedie_variance_power"))
        return Tweedie(float(power or DEFAULT_TWEEDIE_POWER))
    if name == "expectile":
        return Expectile(float(settings.get("alpha", 0.5)))
    if name == "lq" and float(settings.get("q", 2)) < 2:
        return AbsoluteError()
    return _WITHOUT_PARAMETERS.get(name, SquaredError())


def _sklearn_loss(estimator: Any) -> Loss | None:
    if isinstance(estimator, linear_model.QuantileRegressor):
        return _pinball(estimator.quantile)
    if isinstance(estimator, linear_model.PoissonRegressor):
        return Tweedie(1.0)
    if isinstance(estimator, linear_model.GammaRegressor):
        return Tweedie(2.0)
    if isinstance(estimator, linear_model.TweedieRegressor):
        return Tweedie(float(estimator.power)) if estimator.power >= 1 else None
    name = getattr(estimator, "loss", None) or getattr(estimator, "criterion", None)
    if name == "quantile":
        is_classic = isinstance(estimator, ensemble.GradientBoostingRegressor)
        return _pinball(estimator.alpha if is_classic else estimator.quantile)
    return _WITHOUT_PARAMETERS.get(name) if isinstance(name, str) else None


def _pinball(quantiles: Any) -> Loss:
    if quantiles is None:  # The model's own fit says what is missing.
        return SquaredError()
    if isinstance(quantiles, str):
        quantiles = quantiles.strip("[]() ").split(",")
    return Pinball(tuple(float(each) for each in np.ravel(quantiles)))


def _candidates(search: Any) -> Iterator[Any]:
    """The search's model with each listed value in turn, and the first of every other list."""
    grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", {})
    for grid in [grids] if isinstance(grids, dict) else grids:
        lists = {key: list(values) for key, values in grid.items() if np.iterable(values)}
        firsts = {key: values[0] for key, values in lists.items() if values}
        changes = [{key: value} for key, values in lists.items() for value in values[1:]]
        for change in [{}, *changes]:
            yield unfitted_copy(search.estimator).set_params(**deepcopy(firsts | change))


def _common(losses: list[Loss]) -> Loss:
    """The middle one, of losses that differ only in a parameter such as Tweedie's power."""
    distinct: set[Any] = set(losses)
    if len({type(each) for each in distinct}) != 1:
        return SquaredError()
    middle: Loss = sorted(distinct)[len(distinct) // 2]
    return middle
