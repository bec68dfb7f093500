"""A digest of a run's data and settings, which is the same in every process.

Pickles and reprs will not do: they hold addresses, cut long arrays short, and know a function by
its name alone, so that an edited scorer would inherit the old one's scores.
"""

import inspect
import json
import sys
from collections.abc import Mapping
from dataclasses import is_dataclass
from hashlib import sha256
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from featwalk._core.dataset import Dataset

# These change how a run goes, but not where it ends.
PACE = {"n_jobs", "verbose"}
OWN_PACE = {*PACE, "max_time", "checkpoint"}
_SETTINGS = (Number, str, tuple, list, set, Mapping, SimpleNamespace, FunctionType)


def identify(data: Dataset, settings: Any) -> str:
    table = data.table
    columns = table.names, table.digests, list(map(table.codebook, range(table.n_columns)))
    rows = data.task, data.y, data.sample_weight, data.groups, data.given_rows
    described = _describe([columns, rows, settings], ())
    return sha256(json.dumps(described).encode()).hexdigest()[:32]


def _describe(value: Any, within: tuple[int, ...]) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, np.generic):
        return _describe(value.item(), within)
    if isinstance(value, Number | bytes):
        return [repr(value)]
    if id(value) in within:
        return "itself"
    return _describe_whole(value, (*within, id(value)))


def _describe_whole(value: Any, within: tuple[int, ...]) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return [value.shape, sha256(np.ascontiguousarray(value, "<f8").data).hexdigest()]
    if isinstance(value, np.ndarray):
        return _describe(value.tolist(), within)
    if isinstance(value, list | tuple):
        return [_describe(each, within) for each in value]
    if isinstance(value, set | frozenset | Mapping):
        members = value.items() if isinstance(value, Mapping) else value
        return sorted((_describe(each, within) for each in members), key=json.dumps)
    return _describe(_parts(value), within)


def _parts(value: Any) -> Any:
    """What makes this object what it is."""
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type | FunctionType):
        return value.__qualname__, _package(value) if _is_from_library(value) else _code(value)
    if hasattr(value, "get_params") and not hasattr(value, "__wrapped__"):
        return type(value), _parameters(value)
    try:
        made = value.__reduce_ex__(4)
    except TypeError:  # A lock or an open file says nothing of the settings.
        return type(value)
    return made if isinstance(made, str) else [*made[:3], *(list(each or ()) for each in made[3:5])]


def _parameters(estimator: Any) -> Any:
    given = estimator.get_params(deep=False)
    if type(estimator).__name__ == "FrozenEstimator":
        return vars(given["estimator"])
    if _package(type(estimator)) != "featwalk":
        return {name: value for name, value in given.items() if name not in PACE}
    # Without the defaults, so that a journal outlives a new parameter.
    defaults = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in given.items()
        if name not in OWN_PACE and _describe(value, ()) != _describe(defaults[name].default, ())
    }


def _package(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


def _is_from_library(definition: Any) -> bool:
    package = _package(definition)
    is_known = package == "featwalk" or package in sys.stdlib_module_names
    is_local = "<" in definition.__qualname__
    return not is_local and (is_known or hasattr(sys.modules.get(package), "__version__"))


def _code(definition: Any) -> Any:
    if isinstance(definition, type):
        methods = vars(definition).values()
        return definition.__bases__, [each.__code__ for each in methods if inspect.isfunction(each)]
    seen = inspect.getclosurevars(definition)
    constants = {name: each for name, each in seen.globals.items() if _is_setting(each)}
    defaults = definition.__defaults__, definition.__kwdefaults__
    return definition.__code__, defaults, dict(seen.nonlocals), constants


def _is_setting(value: Any) -> bool:
    """Among a function's globals. A logger or a progress bar would differ in every try."""
    return isinstance(value, _SETTINGS) or is_dataclass(value) or hasattr(type(value), "__array__")
