"""Bring sample weights, groups and routed metadata to the parts of a model that take them."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sklearn import get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from featwalk._data.dataset import Dataset
from featwalk._data.fit_params import metadata_requests, requested_by
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError
from featwalk._utils.estimators import wrap_methods
from featwalk.objectives._estimator.parts import Part

WEIGHTS = "sample_weight"
GROUPS = "groups"

_ENSEMBLES = (StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor)


def for_the_model(data: Dataset, estimator: Any, scoring: Any) -> Dataset:
    """The dataset with the fit parameters that metadata routing, if it is on, sends to the model.

    What only the scorer requests is left out. A model that routes nothing further is given an
    aliased parameter by its own name.
    """
    if not get_config()["enable_metadata_routing"]:
        return data
    routing = get_routing_for_object(estimator)
    name_of = {key: name for name, key in requested_by(estimator, "fit").items()}
    for_scorer = set(requested_by(scoring, "score").values())

    def routed(given: dict[str, Any]) -> dict[str, Any]:
        return {
            name_of.get(key, key): value
            for key, value in given.items()
            if key not in for_scorer or routing.consumes("fit", [key])
        }

    given = data.fit_params
    return replace(
        data, fit_params=replace(given, by_row=routed(given.by_row), others=routed(given.others))
    )


def declines_weights(estimator: Any) -> bool:
    """Whether metadata routing is on, and the model asked for other weights or for none."""
    return metadata_requests(estimator, "fit").get(WEIGHTS) not in (None, True, WEIGHTS)


def weights_key(estimator: Any) -> str:
    """The key under which the model's ``fit`` takes weights. It is refused if there is none."""
    if get_config()["enable_metadata_routing"]:
        return WEIGHTS
    if isinstance(estimator, Pipeline):
        name, last_step = estimator.steps[-1]
        return f"{name}__{weights_key(last_step)}"
    if isinstance(estimator, _ENSEMBLES):
        for member in _members(estimator):
            weights_key(member)
        return WEIGHTS
    if has_fit_parameter(estimator, WEIGHTS):
        return WEIGHTS
    inner = _wrapped_estimator(estimator)
    if inner is not None:
        return weights_key(inner)
    if _takes_any_argument(estimator):
        return WEIGHTS
    raise InputError(
        f"sample_weight was given, but {type(estimator).__name__} does not accept it. "
        "Leave it out, or use a model that does."
    )


def takes_weights(estimator: Any) -> bool:
    """Whether weights that the user did not give would reach the model."""
    if get_config()["enable_metadata_routing"]:
        return metadata_requests(estimator, "fit").get(WEIGHTS) is True
    try:
        weights_key(estimator)
    except InputError:
        return False
    return True


def pass_weights_to_members(estimator: Any) -> None:
    """An ensemble hands each member ``sample_weight``, which a pipeline takes by another key."""
    if get_config()["enable_metadata_routing"]:
        return
    for member in _members(estimator):
        try:
            key = weights_key(member)
        except InputError:  # Only a calibrator gets here. It weights its own fit, and warns.
            continue
        if key != WEIGHTS or not has_fit_parameter(member, WEIGHTS):
            wrap_methods(member, {"fit": partial(_fit_with_weights, key)})


def groups_key(estimator: Any) -> str | None:
    """The key under which the model's ``fit`` asks for groups, if it does."""
    if get_config()["enable_metadata_routing"]:
        return GROUPS if get_routing_for_object(estimator).consumes("fit", [GROUPS]) else None
    if isinstance(estimator, Pipeline):
        name, last_step = estimator.steps[-1]
        key = groups_key(last_step)
        return key and f"{name}__{key}"
    if has_fit_parameter(estimator, GROUPS):
        return GROUPS
    if isinstance(estimator, TransformedTargetRegressor):  # A search would keep them for itself.
        return groups_key(estimator.regressor) if estimator.regressor is not None else None
    return None


def give_groups_to_splitter(part: Part, groups: Floats) -> None:
    """Many estimators take a splitter as ``cv``, but have no way to pass it the groups."""
    splitter = getattr(part.estimator, "cv", None)
    if isinstance(splitter, str) or not hasattr(splitter, "split"):
        return
    if has_fit_parameter(part.estimator, GROUPS):
        return
    is_sklearns = type(splitter).__module__.startswith("sklearn.")
    if not is_sklearns or get_routing_for_object(splitter).consumes("split", [GROUPS]):
        part.estimator.cv = _SplitterWithGroups(splitter, groups, owner=part.name)


@dataclass(frozen=True, eq=False)
class _SplitterWithGroups:
    splitter: Any
    groups: Floats  # Of the rows that the whole model is fitted on.
    owner: str

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> Any:
        return self.splitter.get_n_splits(X, y, self.groups)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Any]:
        if X.shape[0] != len(self.groups):
            raise InputError(
                f"groups cannot reach the cv of {self.owner}, because the model splits or "
                "resamples the rows before it. Give it a number of folds."
            )
        yield from self.splitter.split(X, y, self.groups)


def _members(estimator: Any) -> list[Any]:
    if isinstance(estimator, _ENSEMBLES):
        members = [member for _, member in estimator.estimators]
        members.append(getattr(estimator, "final_estimator", None))
    elif isinstance(estimator, CalibratedClassifierCV):
        members = [estimator.estimator]
    else:
        members = []
    return [
        member
        for member in members
        if hasattr(member, "fit") and not isinstance(member, FrozenEstimator)
    ]


def _wrapped_estimator(estimator: Any) -> Any:
    """The one to which a search or another wrapper hands on its fit parameters."""
    name = "regressor" if isinstance(estimator, TransformedTargetRegressor) else "estimator"
    inner = getattr(estimator, name, None)
    return inner if hasattr(inner, "fit") and _takes_any_argument(estimator) else None


def _takes_any_argument(estimator: Any) -> bool:
    parameters = inspect.signature(estimator.fit).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def _fit_with_weights(
    key: str, fit: Any, X: Any, y: Any = None, sample_weight: Any = None, **arguments: Any
) -> Any:
    if sample_weight is not None:
        arguments[key] = sample_weight
    return fit(X, y, **arguments)
