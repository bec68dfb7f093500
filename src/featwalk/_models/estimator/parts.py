"""Walk through a model's pipelines and meta-estimators, and say what reaches each part."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.feature_selection import RFE, SequentialFeatureSelector
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from featwalk._core.estimators import boosting_library, is_estimator, is_search
from featwalk._models.estimator.inputs import (
    Inputs,
    Picked,
    StackedPredictions,
    Transformed,
    Untraceable,
)


@dataclass(frozen=True)
class Part:
    """One estimator within the user's model, or the model itself."""

    estimator: Any
    inputs: Inputs
    path: str = ""  # Tells it from the other parts, in every copy of the model.
    # What a fit parameter's key starts with if it is meant for this part. None if none can be.
    fit_prefix: str | None = ""
    is_alone: bool = True  # Whether every prediction rests on this part alone.
    has_given_target: bool = True  # False inside a TransformedTargetRegressor.
    has_given_labels: bool = True  # False inside any wrapper but a pipeline or a search.
    has_all_rows: bool = True  # False inside anything that may split or resample them.
    # The values that the searches around it try for its parameters, by name, as their own lists.
    tried: list[tuple[str, list[Any]]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def is_leaf(self) -> bool:
        return not any(hasattr(inner.estimator, "fit") for inner in _inner_parts(self))


def parts_of(estimator: Any, inputs: Inputs) -> Iterator[Part]:
    """Every part, each before those that it feeds or holds. The caller may change each in turn."""
    yield from _walk(Part(estimator, inputs))


def _walk(part: Part) -> Iterator[Part]:
    if isinstance(part.estimator, FrozenEstimator):  # Every copy shares it with the user.
        return
    yield part
    for inner in _inner_parts(part):
        yield from _walk(inner)


def _inner_parts(part: Part) -> Iterator[Part]:
    estimator = part.estimator
    if isinstance(estimator, Pipeline):
        yield from _steps(part)
    elif isinstance(estimator, ColumnTransformer):
        yield from _branches(part)
    elif isinstance(estimator, TransformedTargetRegressor):  # Its transformer sees no columns.
        yield from _in_slot(part, "regressor", estimator.regressor, has_given_target=False)
    elif boosting_library(estimator) is None:
        yield from _held_estimators(part)


def _steps(part: Part) -> Iterator[Part]:
    inputs = part.inputs
    has_all_rows = part.has_all_rows
    for name, step in part.estimator.steps:
        prefix = None if part.fit_prefix is None else f"{part.fit_prefix}{name}__"
        yield from _in_slot(
            part, name, step, inputs=inputs, fit_prefix=prefix, has_all_rows=has_all_rows
        )
        if hasattr(step, "fit_resample"):
            has_all_rows = False
        elif hasattr(step, "transform"):
            inputs = Transformed(inputs, step)


def _branches(part: Part) -> Iterator[Part]:
    owner = part.estimator
    slots = [(name, inner, place) for place, (name, inner, _) in enumerate(owner.transformers)]
    for name, inner, place in [*slots, ("remainder", owner.remainder, None)]:
        inputs = Picked(part.inputs, owner, place)
        yield from _in_slot(part, name, inner, inputs=inputs, fit_prefix=None, is_alone=False)


def _held_estimators(part: Part) -> Iterator[Part]:
    """Those of a search, an ensemble or any other wrapper."""
    owner = part.estimator
    part = replace(part, tried=[*part.tried, *_grid_of(owner)], has_all_rows=False)
    part = replace(part, has_given_labels=part.has_given_labels and is_search(owner))
    for name, value in owner.get_params(deep=False).items():
        if is_estimator(value):
            is_final = name == "final_estimator"
            yield from _in_slot(
                part,
                name,
                value,
                inputs=_inputs_within(part, is_final),
                is_alone=part.is_alone and name == "estimator",
            )
        elif isinstance(value, list | tuple):
            for member in value:
                if isinstance(member, list | tuple) and len(member) == 2:
                    yield from _in_slot(part, str(member[0]), member[1], is_alone=False)


def _inputs_within(part: Part, is_final: bool) -> Inputs:
    owner = part.estimator
    if is_final and isinstance(owner, StackingClassifier | StackingRegressor):
        if owner.passthrough:
            return Untraceable(f"{part.name} puts predictions among them. Turn off passthrough")
        return StackedPredictions()
    if _draws_columns(owner):
        return Untraceable(f"{part.name} gives it other columns in each fit. Take it out of there")
    return part.inputs


def _draws_columns(owner: Any) -> bool:
    if isinstance(owner, BaggingClassifier | BaggingRegressor):
        takes_all = isinstance(owner.max_features, float) and owner.max_features == 1
        return bool(owner.bootstrap_features) or not takes_all
    return isinstance(owner, RFE | SequentialFeatureSelector)


def _in_slot(part: Part, slot: str, estimator: Any, **changes: Any) -> Iterator[Part]:
    """The estimator in one of the part's slots, and any that a search tries in its place."""
    tried = [
        (name.removeprefix(f"{slot}__"), values)
        for name, values in part.tried
        if name.startswith(f"{slot}__")
    ]
    rivals = [rival for name, values in part.tried if name == slot for rival in values]
    for place, each in enumerate([estimator, *rivals]):
        if is_estimator(each):
            path = f"{part.path}/{slot}:{place}"
            yield replace(part, estimator=each, path=path, tried=tried, **changes)


def _grid_of(search: Any) -> list[tuple[str, list[Any]]]:
    grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", None)
    found = []
    for grid in [grids] if isinstance(grids, dict) else grids or []:
        for name, values in grid.items():
            if isinstance(values, tuple):  # So that its values can be replaced.
                values = grid[name] = list(values)
            if isinstance(values, list):
                found.append((f"estimator__{name}", values))
    return found
