"""The columns that one part of the user's model is given, worked out only if a setting asks."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from featwalk._core.estimators import unfitted_copy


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
