"""A digest of a run's data and settings, which is the same in every process.

It names the run's journal, so **a change to what goes into it orphans every checkpoint**.

Pickles and reprs will not do: they hold addresses, cut long arrays short, and know a function by
its name alone, so that an edited scorer would inherit the old one's scores. Instead, each value is
described as plain data, and the JSON of that is hashed.
"""

import inspect
import json
import platform
import sys
from collections.abc import Mapping
from dataclasses import is_dataclass
from datetime import date
from hashlib import sha256
from importlib.metadata import version
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.fit_params import EvalSets, FitParams
from featwalk._data.table import distinct_floats, has_long_integers

DIGEST_LENGTH = 32  # Hexadecimal digits: 128 bits, in a file name that is still short.
PICKLE_PROTOCOL = 4  # Fixed, since the default changes with Python's version.

LIBRARIES = ("featwalk", "scikit-learn", "lightgbm", "numpy", "scipy", "numba")

# Parameters that change how a run goes, but not its result: of any estimator, and of our own.
# The effect of keep_identifiers is in the digest through the columns and the groups.
IGNORED_PARAMETERS = {"n_jobs", "verbose"}
OWN_IGNORED_PARAMETERS = {*IGNORED_PARAMETERS, "max_time", "checkpoint", "keep_identifiers"}

# A global variable of one of these types counts as a setting of the function that reads it.
SETTING_TYPES = (Number, str, tuple, list, set, Mapping, SimpleNamespace, FunctionType)


def identify(data: Dataset, settings: Any) -> str:
    """Return a digest that is equal for two runs only if their scores are interchangeable."""
    table = data.table
    codebooks = [table.codebook(index) for index in range(table.n_columns)]
    columns = (table.names, table.digests, codebooks)
    blocks = data.times if data.groups is None else data.groups
    rows = (data.task, data.y, data.sample_weight, blocks, np.sort(data.given_rows))
    description = _describe([columns, rows, settings])
    if data.fit_params:  # Only if given, so that a run without them finds its earlier journal.
        description.append(_describe(_without_frames(data.fit_params)))
    if data.copies is not None:  # They change the folds, and so every score.
        description.append(_describe(data.copies))
    if data.is_ordered and (data.times is None or data.groups is not None):
        description.append(_describe([data.times]))
    return sha256(json.dumps(description).encode()).hexdigest()[:DIGEST_LENGTH]


def provenance(data: Dataset) -> dict[str, str]:
    """What a reviewer needs, besides the settings, to tell whether a run is the same as another."""
    versions = [f"{library} {version(library)}" for library in LIBRARIES]
    return {
        "date": date.today().isoformat(),
        "data checksum": identify(data, None),
        "versions": ", ".join([*versions, f"Python {platform.python_version()}"]),
    }


def _without_frames(value: Any) -> Any:
    """Put each frame and series in plain terms. Its pickle depends on how it was built."""
    if isinstance(value, FitParams | EvalSets):
        return _without_frames(vars(value))
    if isinstance(value, dict):
        return {key: _without_frames(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_frames(each) for each in value]
    if nw.dependencies.is_into_dataframe(value):
        frame = nw.from_native(value, eager_only=True)
        return [frame.columns, *(series.to_numpy() for series in frame.iter_columns())]
    return np.asarray(value) if nw.dependencies.is_into_series(value) else value


def _describe(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """Turn any value into plain data. ``parents`` holds the ids of the values that contain it."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, np.generic):
        return _describe(value.item(), parents)
    if isinstance(value, Number | bytes):
        return [repr(value)]  # In a list, to tell 1 from "1".
    if id(value) in parents:
        return "itself"
    return _describe_compound(value, (*parents, id(value)))


def _describe_compound(value: Any, parents: tuple[int, ...]) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        numbers = distinct_floats(value) if has_long_integers(value) else value
        return [value.shape, sha256(np.ascontiguousarray(numbers, "<f8").data).hexdigest()]
    if isinstance(value, np.ndarray):
        return _describe(value.tolist(), parents)
    if isinstance(value, list | tuple):
        return [_describe(item, parents) for item in value]
    if isinstance(value, set | frozenset | Mapping):
        members = value.items() if isinstance(value, Mapping) else value
        return sorted((_describe(member, parents) for member in members), key=json.dumps)
    return _describe(_defining_parts(value), parents)


def _defining_parts(value: Any) -> Any:
    """The values that make an object what it is. They are then described in its place."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type | FunctionType):
        # A library's code is known by its name. The user's may be edited between two tries.
        if _is_from_library(value):
            return value.__qualname__, _package(value)
        code = _class_code(value) if isinstance(value, type) else _function_code(value)
        return value.__qualname__, code
    if hasattr(value, "get_params") and not hasattr(value, "__wrapped__"):
        return type(value), _parameters(value)
    return _pickled_parts(value)


def _pickled_parts(value: Any) -> Any:
    """What pickle would store of the object."""
    try:
        reduced = value.__reduce_ex__(PICKLE_PROTOCOL)
    except TypeError:  # A lock or an open file says nothing of the settings.
        return type(value)
    if isinstance(reduced, str):  # The name of a global.
        return reduced
    # The constructor, its arguments and the state; then iterators over list items and dict items.
    items = [list(iterator or ()) for iterator in reduced[3:5]]
    return [*reduced[:3], *items]


def _parameters(estimator: Any) -> dict[str, Any]:
    """The parameters of an estimator that bear on its results."""
    given = estimator.get_params(deep=False)
    if type(estimator).__name__ == "FrozenEstimator":  # What it has learned counts too.
        return dict(vars(given["estimator"]))
    if _package(type(estimator)) != "featwalk":
        return {name: value for name, value in given.items() if name not in IGNORED_PARAMETERS}
    # Without those at their defaults, so that a journal outlives a new parameter.
    declared = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in given.items()
        if name not in OWN_IGNORED_PARAMETERS
        and _describe(value) != _describe(declared[name].default)
    }


def _package(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


def _is_from_library(definition: Any) -> bool:
    """Whether a class or function belongs to featwalk, to Python or to a versioned package."""
    if "<" in definition.__qualname__:  # A lambda, or defined inside a function.
        return False
    package = _package(definition)
    if package == "featwalk" or package in sys.stdlib_module_names:
        return True
    return hasattr(sys.modules.get(package), "__version__")


def _class_code(cls: type) -> Any:
    methods = [member.__code__ for member in vars(cls).values() if inspect.isfunction(member)]
    return cls.__bases__, methods


def _function_code(function: FunctionType) -> Any:
    """Its code, its defaults and the variables that it reads."""
    variables = inspect.getclosurevars(function)
    settings = {name: value for name, value in variables.globals.items() if _is_setting(value)}
    defaults = (function.__defaults__, function.__kwdefaults__)
    return function.__code__, defaults, dict(variables.nonlocals), settings


def _is_setting(value: Any) -> bool:
    """Whether a global counts. A logger or a progress bar would differ in every try."""
    is_array = hasattr(type(value), "__array__")
    return isinstance(value, SETTING_TYPES) or is_dataclass(value) or is_array
