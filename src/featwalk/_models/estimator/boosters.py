"""What LightGBM, XGBoost and CatBoost need if they are to be fitted hundreds of times."""

import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from featwalk._core.estimators import CATBOOST, LIGHTGBM, XGBOOST, boosting_library
from featwalk._models.estimator.overrides import Wrapper
from featwalk._models.estimator.settings import LIGHTGBM_LISTS

# The first of each is the one to set.
THREAD_PARAMETERS = {
    LIGHTGBM: ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads"),
    XGBOOST: ("n_jobs", "nthread"),
    CATBOOST: ("thread_count",),
}
LOG_PARAMETERS = {
    LIGHTGBM: ("verbose", "verbosity"),
    CATBOOST: ("verbose", "verbose_eval", "silent", "logging_level"),
}
QUIET = {LIGHTGBM: -1, CATBOOST: False}

# LightGBM also turns a space into an underscore, which can make two names equal.
REFUSED_IN_NAMES = {LIGHTGBM: re.compile(r'[,:\[\]{}"\s]'), XGBOOST: re.compile(r"[\[\]<]")}
METHODS_THAT_TAKE_X = ("predict", "predict_proba", "decision_function", "apply")
CATBOOST_THREADED_METHODS = ("predict", "predict_proba", "get_feature_importance")


def set_defaults(booster: Any, fit_names: set[str]) -> None:
    """One thread, no log and no files, unless the user asked for them. It is changed in place.

    Left to themselves these libraries take every core, whatever OpenMP's limit is.
    """
    library = boosting_library(booster) or ""
    given = {name: value for name, value in booster.get_params().items() if value is not None}
    changes: dict[str, Any] = {}
    threads = [name for name in THREAD_PARAMETERS[library] if name in given]
    for name in threads or THREAD_PARAMETERS[library][:1]:
        if given.get(name, 0) < 1:  # Zero or less means all the cores.
            changes[name] = 1
    if library in QUIET and not (given.keys() | fit_names).intersection(LOG_PARAMETERS[library]):
        changes["verbose"] = QUIET[library]
    if library == CATBOOST and not given.keys() & {"allow_writing_files", "train_dir"}:
        changes["allow_writing_files"] = False
    booster.set_params(**changes)


def prediction_wrappers(library: str | None) -> dict[str, Wrapper]:
    """For the methods of a fitted booster, to match what was done for its fit."""

    def with_accepted_names(method: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        return method(accepted_names(X, library), *args, **kwargs)

    def in_one_thread(method: Any, *args: Any, **kwargs: Any) -> Any:
        return method(*args, **{"thread_count": 1, **kwargs})

    if library == CATBOOST:
        return dict.fromkeys(CATBOOST_THREADED_METHODS, in_one_thread)
    if library is None:
        return {}
    return dict.fromkeys(METHODS_THAT_TAKE_X, with_accepted_names)


def accepted_names(X: Any, library: str | None) -> Any:
    """The frame, with another name for each column whose own the library would refuse."""
    refused = REFUSED_IN_NAMES.get(library or "")
    if refused is None or not nw.dependencies.is_into_dataframe(X):
        return X
    frame = nw.from_native(X, eager_only=True)
    names = [str(name) for name in frame.columns]
    if not any(refused.search(name) or not name for name in names):
        return X
    taken = set(names)
    for position, name in enumerate(names):
        if refused.search(name) or not name:
            new_name = refused.sub("_", name)
            while new_name in taken or not new_name:
                new_name += "_"
            taken.add(new_name)
            names[position] = new_name
    if nw.dependencies.is_pandas_dataframe(X):
        return X.set_axis(names, axis=1)
    return frame.rename(dict(zip(frame.columns, names, strict=True))).to_native()


def check_lightgbm_lists(booster: Any, n_columns: int) -> None:
    """Raise where LightGBM would end the process, as when an inner fold lacks a one-hot column."""
    for name, value in booster.get_params().items():
        is_list = name in LIGHTGBM_LISTS and isinstance(value, list | tuple | np.ndarray)
        if is_list and len(value) not in (0, n_columns):
            raise ValueError(f"{name} has {len(value)} entries for {n_columns} columns.")
