"""Walk through a model's pipelines and meta-estimators, and say what reaches each part."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import OneToOneFeatureMixin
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
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from featwalk._utils.estimators import boosting_library, is_estimator, is_search, unfitted_copy


class UntraceableError(Exception):
    """It cannot be told which columns a part is given. The message says why, and what to do."""


class Inputs(ABC):
    """A column has the same name whatever the subset, so names tell where it has moved."""

    # Whether these are the table's own values, which no step has changed.
    is_raw = False
    # Whether they are its columns at least, though a step may have rescaled each.
    is_column_for_column = False
    varies_with_subset = True

    y: Any

    @property
    @abstractmethod
    def X(self) -> Any: ...

    @property
    @abstractmethod
    def names(self) -> list[str]: ...


class Given(Inputs):
    """What the model as a whole is fitted on."""

    is_raw = True
    is_column_for_column = True

    def __init__(self, X: Any, y: Any, names: list[str]) -> None:
        self._X = X
        self._names = names
        self.y = y

    @property
    def X(self) -> Any:
        return self._X

    @property
    def names(self) -> list[str]:
        return self._names


class Transformed(Inputs):
    """The output of a pipeline's step. A copy of the step is fitted to learn it."""

    def __init__(self, before: Inputs, step: Any) -> None:
        self._before = before
        self._step = step
        self.y = before.y
        self.varies_with_subset = before.varies_with_subset
        self.is_column_for_column = before.is_column_for_column and _is_one_to_one(step)

    @cached_property
    def _fit(self) -> tuple[Any, Any]:
        step = unfitted_copy(self._step)
        X = self._before.X
        if hasattr(step, "fit_transform"):
            return step, step.fit_transform(X, self.y)
        return step, step.fit(X, self.y).transform(X)

    @property
    def X(self) -> Any:
        return self._fit[1]

    @cached_property
    def names(self) -> list[str]:
        if _is_one_to_one(self._step):
            return self._before.names
        step, output = self._fit
        has_text_names = _text_names(self._before.X) is not None
        try:
            given = None if has_text_names else np.array(self._before.names, object)
            return [str(name) for name in step.get_feature_names_out(given)]
        except (AttributeError, TypeError, ValueError) as error:
            names = _text_names(output) if has_text_names else None
            if names is not None:
                return names
            raise UntraceableError(
                f"the {type(step).__name__} before it does not name its output. Give that step "
                "get_feature_names_out (for a FunctionTransformer, feature_names_out)"
            ) from error


class Picked(Inputs):
    """The columns of one branch of a ColumnTransformer. With None, those of its remainder."""

    def __init__(self, before: Inputs, owner: Any, branch: int | None) -> None:
        self._before = before
        self._owner = owner
        self._branch = branch
        self.y = before.y
        self.varies_with_subset = before.varies_with_subset

    @cached_property
    def positions(self) -> list[int]:
        specs = [spec for _, _, spec in self._owner.transformers]
        if self._branch is not None:
            return self._resolve(specs[self._branch])
        taken = {position for spec in specs for position in self._resolve(spec)}
        return [position for position in range(len(self._before.names)) if position not in taken]

    @property
    def X(self) -> Any:
        is_1d = self._branch is not None and np.isscalar(self._owner.transformers[self._branch][2])
        return _safe_indexing(
            self._before.X, self.positions[0] if is_1d else self.positions, axis=1
        )

    @property
    def names(self) -> list[str]:
        return [self._before.names[position] for position in self.positions]

    def _resolve(self, spec: Any) -> list[int]:
        return positions_of(spec(self._before.X) if callable(spec) else spec, self._before.names)


class Untraceable(Inputs):
    """Columns that differ from fit to fit, as those that RFE gives its model."""

    def __init__(self, reason: str) -> None:
        self._reason = reason
        self.y = None

    @property
    def X(self) -> Any:
        raise UntraceableError(self._reason)

    @property
    def names(self) -> list[str]:
        raise UntraceableError(self._reason)


class StackedPredictions(Untraceable):
    """What the final estimator of a stack is given."""

    varies_with_subset = False

    def __init__(self) -> None:
        super().__init__("it is given predictions")


def positions_of(spec: Any, names: list[str]) -> list[int]:
    """The positions that a name, an index, a list of either, a mask or a slice refers to.

    Raises a LookupError that says what is wrong with it.
    """
    everything = range(len(names))
    if isinstance(spec, slice):
        start = _position(spec.start, names) if isinstance(spec.start, str) else spec.start
        # A slice of names includes its end.
        stop = _position(spec.stop, names) + 1 if isinstance(spec.stop, str) else spec.stop
        return list(everything[start : stop : spec.step])
    keys = [spec] if np.isscalar(spec) else list(spec)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != len(names):
            raise LookupError(f"has {len(keys)} entries for {len(names)} columns")
        return [position for position in everything if keys[position]]
    position_of = {name: position for position, name in enumerate(names)}
    positions = []
    for key in keys:
        if isinstance(key, str) and key in position_of:
            positions.append(position_of[key])
        elif isinstance(key, int | np.integer) and -len(names) <= key < len(names):
            positions.append(everything[key])
        else:
            raise LookupError(f"refers to {key!r}, which is none of its {len(names)} columns")
    return positions


def _position(name: str, names: list[str]) -> int:
    return positions_of(name, names)[0]


def _is_one_to_one(step: Any) -> bool:
    if isinstance(step, FunctionTransformer):
        is_elementwise = step.func is None or isinstance(step.func, np.ufunc)
        return is_elementwise or step.feature_names_out == "one-to-one"
    # A subclass may name its output otherwise, as TargetEncoder does for several classes.
    namer = getattr(type(step), "get_feature_names_out", None)
    return namer is OneToOneFeatureMixin.get_feature_names_out


def _text_names(X: Any) -> list[str] | None:
    if not nw.dependencies.is_into_dataframe(X):
        return None
    names = list(nw.from_native(X, eager_only=True).columns)
    return names if all(isinstance(name, str) for name in names) else None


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
