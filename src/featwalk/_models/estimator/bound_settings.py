"""Make every setting that is bound to columns follow them into a subset."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

from sklearn import get_config
from sklearn.compose import ColumnTransformer

from featwalk._core.checks import InputError
from featwalk._core.estimators import boosting_library
from featwalk._models.estimator.inputs import Inputs, Picked, UntraceableError
from featwalk._models.estimator.parts import Part, parts_of
from featwalk._models.estimator.settings import (
    Move,
    NoUsableColumnError,
    Rewriter,
    library_of,
    rewriter_for,
)


class Setting(NamedTuple):
    """One value that is bound to columns: in a constructor, a search's grid or a call of fit."""

    name: str
    value: Any
    rewrite: Rewriter
    store: Callable[[Any], Any]


@dataclass(frozen=True)
class BoundSettings:
    """The user wrote the settings for the whole table, so each is read against that."""

    # By the path of each part that has such settings, the names of its columns given all of X.
    names_by_path: dict[str, list[str]]

    @classmethod
    def of(cls, estimator: Any, whole: Inputs, fit_arguments: dict[str, Any]) -> Self:
        """Find the settings, and refuse any that does not suit the table or cannot be followed."""
        names_by_path = {}
        for part in parts_of(estimator, whole):
            _refuse_precomputed(part)
            for setting in _settings_of(part, fit_arguments):
                names_by_path[part.path] = _checked_names(part, setting)
        return cls(names_by_path)

    def follow(self, estimator: Any, subset: Inputs, fit_arguments: dict[str, Any]) -> None:
        """Rewrite the settings of this copy of the model, and the arguments, in place.

        Raises ``NoUsableColumnError`` if the model would be left with no column to learn from.
        """
        # All are read first, because several parts may share one grid or argument.
        settings_by_path = {
            part.path: list(_settings_of(part, fit_arguments))
            for part in parts_of(estimator, subset)
            if part.path in self.names_by_path
        }
        for part in parts_of(estimator, subset):
            try:
                self._rewrite(part, settings_by_path.get(part.path, []))
            except NoUsableColumnError as error:
                if part.is_alone:
                    raise
                raise ValueError(f"{part.name} may use none of these columns.") from error
            if part.is_alone and _drops_every_column(part):
                raise NoUsableColumnError

    def _rewrite(self, part: Part, settings: list[Setting]) -> None:
        if not settings or not part.inputs.names:  # A branch without columns is never fitted.
            return
        move = Move(self.names_by_path[part.path], part.inputs.names, library_of(part.estimator))
        for setting in settings:
            setting.store(setting.rewrite(setting.value, move))


def fit_keys_of(part: Part, fit_arguments: dict[str, Any]) -> dict[str, str]:
    """The arguments that end up at this part: each one's key, by its bare name."""
    if not fit_arguments or part.fit_prefix is None or not part.is_leaf:
        return {}
    prefix = part.fit_prefix
    if get_config()["enable_metadata_routing"]:
        if not hasattr(part.estimator, "predict"):
            return {}
        prefix = ""
    keys = {key.removeprefix(prefix): key for key in fit_arguments if key.startswith(prefix)}
    return {name: key for name, key in keys.items() if "__" not in name}


def _settings_of(part: Part, fit_arguments: dict[str, Any]) -> Iterator[Setting]:
    if not part.inputs.varies_with_subset:
        return
    estimator = part.estimator
    places: list[tuple[str, Any, Callable[[Any], Any]]] = []
    for name, value in estimator.get_params(deep=False).items():
        places.append((name, value, partial(_set_parameter, estimator, name)))
    for name, values in part.tried:
        for index, value in enumerate(values):
            places.append((name, value, partial(values.__setitem__, index)))
    for name, key in fit_keys_of(part, fit_arguments).items():
        places.append((name, fit_arguments[key], partial(fit_arguments.__setitem__, key)))
    for name, value, store in places:
        rewriter = rewriter_for(estimator, name, value)
        if rewriter is not None:
            yield Setting(name, value, rewriter, store)


def _set_parameter(estimator: Any, name: str, value: Any) -> None:
    if boosting_library(estimator) or not hasattr(estimator, name):
        estimator.set_params(**{name: value})
    else:  # A ColumnTransformer's set_params would check the new value against the old.
        setattr(estimator, name, value)


def _checked_names(part: Part, setting: Setting) -> list[str]:
    subject = f"{part.name}'s {setting.name}"
    try:
        names = part.inputs.names
    except UntraceableError as error:
        raise InputError(
            f"{subject} is bound to columns, but cannot follow them into a subset: {error}, "
            f"or leave out {setting.name}."
        ) from error
    try:
        with suppress(NoUsableColumnError):
            setting.rewrite(setting.value, Move(names, names, library_of(part.estimator)))
    except (LookupError, TypeError, ValueError) as error:
        problem = error if isinstance(error, LookupError) else f"cannot be read: {error}"
        raise InputError(
            f"{subject} {problem}. Set the model up for all the columns of X."
        ) from error
    return names


def _drops_every_column(part: Part) -> bool:
    owner = part.estimator
    if not isinstance(owner, ColumnTransformer) or not part.inputs.is_column_for_column:
        return False
    used = [place for place, (_, inner, _) in enumerate(owner.transformers) if inner != "drop"]
    branches = used if owner.remainder == "drop" else [*used, None]
    return not any(Picked(part.inputs, owner, branch).positions for branch in branches)


def _refuse_precomputed(part: Part) -> None:
    """A step that computes the distances from the columns makes such a model fine."""
    if not part.inputs.is_column_for_column:
        return
    parameters = part.estimator.get_params(deep=False)
    for name in ("kernel", "metric", "affinity"):
        tried = [value for each, values in part.tried if each == name for value in values]
        for value in (parameters.get(name), *tried):
            if isinstance(value, str) and value.startswith("precomputed"):
                raise InputError(
                    f"{part.name} has {name}={value!r}, so X compares rows with rows, and has no "
                    f"columns to select. Pass the columns themselves, and a {name} that is "
                    "computed from them."
                )
