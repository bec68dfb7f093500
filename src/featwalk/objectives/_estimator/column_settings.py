"""Make the settings of a model that refer to columns follow those columns into a subset.

To follow another setting, add its name to one of the tables.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.compose import ColumnTransformer

from featwalk._utils.checks import InputError
from featwalk._utils.estimators import CATBOOST, LIGHTGBM, XGBOOST, boosting_library
from featwalk.objectives._estimator.parts import (
    Inputs,
    Part,
    Picked,
    UntraceableError,
    parts_of,
    positions_of,
)

SKLEARN = "sklearn"


class NoUsableColumnError(Exception):
    """The settings let the model use none of the subset's columns."""


@dataclass(frozen=True)
class Move:
    """How one part's columns change, from the whole table to a subset."""

    names: list[str]  # What the user's settings refer to.
    new_names: list[str]
    library: str | None  # None for a class that we do not know, which gets names where it had them.

    def new_positions(self, spec: Any) -> list[int]:
        """Where the columns that ``spec`` refers to are in the subset, without the dropped ones."""
        new_position = {name: position for position, name in enumerate(self.new_names)}
        named = [self.names[position] for position in positions_of(spec, self.names)]
        return [new_position[name] for name in named if name in new_position]

    def take(self, values: Any, neutral: Any = None) -> list[Any]:
        """From a value for each column to one for each of the subset's."""
        if len(values) != len(self.names):
            raise LookupError(f"has {len(values)} entries for {len(self.names)} columns")
        value_of = dict(zip(self.names, values, strict=True))
        return [value_of.get(name, neutral) for name in self.new_names]

    def key(self, text: Any) -> Any:
        """The name or index that a booster would read in this text."""
        if not isinstance(text, str):
            return text
        text = text if text in self.names else text.strip()
        return int(text) if text.isdigit() and text not in self.names else text


Rewriter = Callable[[Any, Move], Any]


def library_of(estimator: Any) -> str | None:
    """The library whose conventions the estimator's settings follow, if we know it."""
    for base in type(estimator).__mro__:
        is_concrete = "fit" in vars(base) or base.__module__.endswith(".kernels")
        if base.__module__.startswith(f"{SKLEARN}.") and is_concrete:
            return SKLEARN
    return boosting_library(estimator)


def rewriter_for(estimator: Any, name: str, value: Any) -> Rewriter | None:
    """What rewrites this parameter of the constructor or of ``fit``. None if nothing need."""
    if isinstance(estimator, ColumnTransformer):
        is_fixed = name == "transformers" and not all(callable(spec) for _, _, spec in value)
        return _branches if is_fixed else None
    library = library_of(estimator)
    rewriter = _BY_LIBRARY.get(library, {}).get(name) or _OF_ANY_LIBRARY.get(name)
    if rewriter is None:
        return None
    if isinstance(value, str):
        is_list = library in (LIGHTGBM, XGBOOST, CATBOOST) and name != "feature_types"
        return rewriter if is_list and value not in ("", "auto") else None
    if rewriter is _metric_parameters:
        return rewriter if _BY_COLUMN_IN_METRIC.intersection(value or ()) else None
    is_collection = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    if name == "length_scale":  # One value stands for all.
        return rewriter if is_collection and len(value) > 1 else None
    return rewriter if is_collection and len(value) else None


def _per_column(value: Any, move: Move, neutral: Any = None) -> Any:
    """A value for each column: in a sequence, in a mapping, or in a booster's text."""
    if isinstance(value, str):
        value = _parse_per_column(value)
    if isinstance(value, Mapping):
        if move.library is None:
            return _cut_mapping(value, move)
        values = [neutral] * len(move.names)
        for key, each in value.items():
            values[positions_of(move.key(key), move.names)[0]] = each
        return move.take(values, neutral)
    values = list(value)
    if move.library in (XGBOOST, CATBOOST) and neutral is not None:  # They take a short list.
        values += [neutral] * (len(move.names) - len(values))
    taken = move.take(values, neutral)
    if isinstance(value, np.ndarray):
        return np.array(taken, value.dtype)
    return tuple(taken) if isinstance(value, tuple) else taken


def _parse_per_column(text: str) -> Any:
    """As in "(1,0,-1)", or CatBoost's "0:1,price:-1"."""
    items = [item for item in text.strip("()[] ").split(",") if item.strip()]
    if ":" not in text:
        return [_number(item) for item in items]
    return {item.rpartition(":")[0]: _number(item.rpartition(":")[2]) for item in items}


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _cut_mapping(value: Mapping[Any, Any], move: Move) -> dict[Any, Any]:
    return {
        key if isinstance(key, str) else position: each
        for key, each in value.items()
        for position in move.new_positions(key)
    }


def _xgboost_monotone(value: Any, move: Move) -> tuple[int, ...]:
    return tuple(int(sign) for sign in _per_column(value, move, neutral=0))


def _listed(value: Any, move: Move) -> list[Any]:
    """Some of the columns: by index, by name, as a mask, or in LightGBM's text."""
    if isinstance(value, str):
        names = value.removeprefix("name:").split(",")
        value = names if value.startswith("name:") else [int(index) for index in names]
    keys = [move.key(key) if move.library == CATBOOST else key for key in value]
    if all(isinstance(key, bool | np.bool_) for key in keys):
        return move.take(keys, neutral=False)
    positions = move.new_positions(keys)
    if move.library is None and all(isinstance(key, str) for key in keys):
        return [move.new_names[position] for position in positions]
    return positions


def _ignored(value: Any, move: Move) -> list[Any]:
    ignored = _listed(value, move)
    if len(set(ignored)) == len(move.new_names):
        raise NoUsableColumnError
    return ignored


def _interactions(value: Any, move: Move) -> Any:
    """Groups of columns that may interact. The libraries differ on a column that is in none."""
    if isinstance(value, str):
        value = [json.loads(f"[{group}]") for group in re.findall(r"\[([^\[\]]*)\]", value)]
    groups = [_listed(group, move) for group in value if len(group)]
    groups = [group for group in groups if group]
    if move.library == XGBOOST:  # It interacts with no other. Lists would have to hold names.
        return json.dumps(groups or [[position] for position in range(len(move.new_names))])
    if move.library == LIGHTGBM and not groups:  # It is never used.
        raise NoUsableColumnError
    return groups or None  # All such columns may interact.


def _indexed_texts(value: Any, move: Move) -> list[str]:
    """CatBoost's texts that start with a column's index, as "3:border_count=1024"."""
    rewritten = []
    for text in [value] if isinstance(value, str) else value:
        index, _, options = text.partition(":")
        rewritten += [f"{position}:{options}" for position in move.new_positions(int(index))]
    return rewritten


def _last_axis(value: Any, move: Move) -> Any:
    array = np.asarray(value)
    return array[..., move.take(range(array.shape[-1]))]


def _metric_parameters(value: Mapping[str, Any], move: Move) -> dict[str, Any]:
    """The weights, variances or covariance of a distance between rows."""
    rewritten = dict(value)
    for name in _BY_COLUMN_IN_METRIC.intersection(value):
        array = np.asarray(value[name])
        kept = move.take(range(len(array)))
        if array.ndim == 1:
            rewritten[name] = array[kept]
        elif name == "VI":  # The inverse of the subset's covariance, which is no part of this one.
            rewritten[name] = np.linalg.pinv(np.linalg.pinv(array)[np.ix_(kept, kept)])
        else:
            rewritten[name] = array[np.ix_(kept, kept)]
    return rewritten


def _branches(value: Any, move: Move) -> list[tuple[str, Any, Any]]:
    """A ColumnTransformer's. It passes over a branch that has no columns."""
    rewritten = []
    for name, transformer, spec in value:
        if not callable(spec):
            positions = move.new_positions(spec)
            # A single key gives the transformer a vector, as one for text needs.
            spec = positions[0] if np.isscalar(spec) and positions else positions
        rewritten.append((name, transformer, spec))
    return rewritten


def _in_a_file(value: Any, move: Move) -> Any:
    raise LookupError("is a file that refers to columns by position. Leave it out while you select")


_BY_COLUMN_IN_METRIC = frozenset({"w", "V", "VI"})
_ZERO_BY_DEFAULT = partial(_per_column, neutral=0)
_ONE_BY_DEFAULT = partial(_per_column, neutral=1)

# These names mean the same everywhere, and so also in a class that wraps one of these libraries.
_OF_ANY_LIBRARY: dict[str, Rewriter] = {
    "cat_features": _listed,
    "categorical_feature": _listed,
    "categorical_features": _listed,
    "embedding_features": _listed,
    "feature_name": _per_column,
    "feature_names": _per_column,
    "feature_types": _per_column,
    "feature_weights": _ONE_BY_DEFAULT,
    "interaction_constraints": _interactions,
    "interaction_cst": _interactions,
    "monotone_constraints": _ZERO_BY_DEFAULT,
    "monotonic_cst": _ZERO_BY_DEFAULT,
    "text_features": _listed,
}
_BY_LIBRARY: dict[str | None, dict[str, Rewriter]] = {
    LIGHTGBM: {
        **dict.fromkeys(["mc", "monotone_constraint"], _ZERO_BY_DEFAULT),
        **dict.fromkeys(
            ["feature_contri", "feature_contrib", "feature_penalty", "fc", "fp"], _ONE_BY_DEFAULT
        ),
        **dict.fromkeys(["cat_column", "cat_feature", "categorical_column"], _listed),
        **dict.fromkeys(
            [
                "forced_splits",
                "forced_splits_file",
                "forced_splits_filename",
                "forcedbins_filename",
                "forcedsplits_filename",
                "fs",
            ],
            _in_a_file,
        ),
        "cegb_penalty_feature_coupled": _ZERO_BY_DEFAULT,
        "cegb_penalty_feature_lazy": _ZERO_BY_DEFAULT,
        "max_bin_by_feature": _per_column,
    },
    XGBOOST: {"monotone_constraints": _xgboost_monotone},
    CATBOOST: {
        "first_feature_use_penalties": _ZERO_BY_DEFAULT,
        "fixed_binary_splits": _listed,
        "ignored_features": _ignored,
        "input_borders": _in_a_file,
        "per_feature_ctr": _indexed_texts,
        "per_float_feature_quantization": _indexed_texts,
        "per_object_feature_penalties": _ZERO_BY_DEFAULT,
    },
    SKLEARN: {
        "categories": _per_column,
        "coef_init": _last_axis,
        "drop": _per_column,
        "knots": _last_axis,
        "length_scale": _per_column,
        "metric_params": _metric_parameters,
        "min_categories": _per_column,
        "n_bins": _per_column,
    },
}

# LightGBM ends the process if one of these has the wrong length.
LIGHTGBM_LISTS = frozenset(
    name
    for name, rewriter in {**_OF_ANY_LIBRARY, **_BY_LIBRARY[LIGHTGBM]}.items()
    if rewriter in (_ZERO_BY_DEFAULT, _ONE_BY_DEFAULT, _per_column)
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
