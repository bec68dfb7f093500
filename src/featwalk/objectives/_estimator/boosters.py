"""Fit LightGBM, XGBoost and CatBoost hundreds of times, with their eval sets and early stopping."""

import inspect
import re
import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._data.fit_params import EVAL_SET, EVAL_X, X_VAL, EvalSets, FitParams, is_by_row
from featwalk._data.folds import Fold
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.estimators import (
    CATBOOST,
    LIGHTGBM,
    XGBOOST,
    Wrapper,
    boosting_library,
    is_ranker,
)
from featwalk.objectives._estimator.column_settings import LIGHTGBM_LISTS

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


# The share of a fit's rows that decide when it stops. It is a little over scikit-learn's tenth,
# because on a small table a noisy stop would blur the comparison of subsets.
STOPPING_SHARE = 0.15

_PARAMETERS = {
    LIGHTGBM: (
        "early_stopping_round",
        "early_stopping_rounds",
        "early_stopping",
        "n_iter_no_change",
    ),
    XGBOOST: ("early_stopping_rounds",),
    CATBOOST: ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model"),
}


def needs_eval_set(estimator: Any, fit_arguments: dict[str, Any]) -> bool:
    """Whether it is a booster that is set to stop early, and holds out no rows by itself."""
    library = boosting_library(estimator)
    if library is None:
        return False
    settings = {**estimator.get_params(), **fit_arguments}
    if settings.get("eval_fraction"):
        return False
    callbacks = settings.get("callbacks") or ()
    if any("EarlyStopping" in type(callback).__name__ for callback in callbacks):
        return True
    values = [settings.get(name) for name in _PARAMETERS[library]]
    return any(isinstance(value, str) or (value or 0) > 0 for value in values)


def stopping_split(
    y: Any, *, groups: Floats | None, is_stratified: bool, is_ordered: bool, seed: int
) -> Fold:
    """Part a fit's rows as the folds are parted: by time, by group, or at random.

    Every class stays among the training rows, since a booster refuses one that it did not see.
    """
    n_rows = len(y)
    rng = np.random.default_rng(seed)
    labels = np.unique(y, return_inverse=True)[1] if is_stratified else np.zeros(n_rows, int)
    if groups is not None and len(np.unique(groups)) > 1:
        distinct = np.unique(groups)
        order = distinct if is_ordered else rng.permutation(distinct)
        is_held = np.isin(groups, order[-_n_held(len(order)) :])
    elif is_ordered:
        is_held = np.arange(n_rows) >= n_rows - _n_held(n_rows)
    else:
        shuffled = rng.permutation(n_rows)
        by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
        places = (np.arange(_n_held(n_rows)) + 0.5) * n_rows / _n_held(n_rows)
        is_held = np.zeros(n_rows, bool)
        is_held[by_label[places.astype(int)]] = True
    is_held &= np.isin(labels, labels[~is_held])
    return Fold(train=np.flatnonzero(~is_held), test=np.flatnonzero(is_held))


def _n_held(n_items: int) -> int:
    return max(1, round(STOPPING_SHARE * n_items))


# For an argument with a value a row, the one that takes the held-out rows' values, in a list.
EVAL_COUNTERPARTS = {
    LIGHTGBM: {
        "sample_weight": "eval_sample_weight",
        "init_score": "eval_init_score",
        "group": "eval_group",
    },
    XGBOOST: {
        "sample_weight": "sample_weight_eval_set",
        "base_margin": "base_margin_eval_set",
        "qid": "eval_qid",
    },
}
CATBOOST_POOL_ARGUMENTS = ("baseline", "group_id", "group_weight", "subgroup_id")
CATBOOST_COLUMN_KINDS = ("cat_features", "text_features", "embedding_features")


@dataclass(frozen=True)
class Rows:
    """Some rows, with the arguments of ``fit`` that have a value for each."""

    X: Any
    y: Any
    parameters: FitParams

    def take(self, rows: Indices) -> "Rows":
        X = _safe_indexing(self.X, rows)
        return Rows(X, _safe_indexing(self.y, rows), self.parameters.take(rows))


@dataclass(frozen=True)
class FinalFit:
    """Takes the place of the ``fit`` of one part, which may be called on an inner fold's rows."""

    eval_sets: EvalSets | None  # The user's, cut to the subset.
    # Of the rows that the whole model is fitted on.
    groups: Floats | None
    queries: Floats | None
    is_classification: bool
    classes: Any  # The whole table's, if this is a booster that learns those very labels.
    is_ordered: bool  # Whether the fold's test rows all come after its training rows.
    seed: int

    def __call__(self, fit: Any, X: Any, y: Any, sample_weight: Any = None, **given: Any) -> Any:
        estimator = fit.__self__
        library = boosting_library(estimator)
        if library == LIGHTGBM:
            check_lightgbm_lists(estimator, X.shape[1])
            given = _for_lightgbm(given)
        if sample_weight is not None:
            given["sample_weight"] = sample_weight
        by_row = {name: value for name, value in given.items() if is_by_row(name, value, len(y))}
        others = {name: value for name, value in given.items() if name not in by_row}
        queries = self.queries if is_ranker(estimator) else None
        rows = Rows(accepted_names(X, library), y, FitParams(by_row, others, queries))

        if self.eval_sets is not None and self.eval_sets.pairs:
            return self._fit(fit, rows, _given_eval_arguments(self.eval_sets, library))
        if self.eval_sets is not None:
            return self._fit_with_held_out_rows(fit, rows, self.eval_sets.spelling)
        spelling = _eval_spelling(fit)
        has_eval_set = any(given.get(name) is not None for name in (EVAL_SET, EVAL_X))
        if spelling is None or has_eval_set or not needs_eval_set(estimator, given):
            return self._fit(fit, rows, {})
        try:
            return self._fit_with_held_out_rows(fit, rows, spelling)
        except TypeError as error:
            if "multiple values" not in str(error):
                raise
            return self._fit(fit, rows, {})  # A subclass whose fit passes an eval set of its own.

    def _fit_with_held_out_rows(self, fit: Any, rows: Rows, spelling: str) -> Any:
        groups = rows.parameters.queries
        if groups is None and self.groups is not None and len(self.groups) == len(rows.y):
            groups = self.groups
        split = stopping_split(
            rows.y,
            groups=groups,
            is_stratified=self.is_classification and np.ndim(rows.y) == 1,
            is_ordered=self.is_ordered,
            seed=self.seed,
        )
        arguments = _held_out_arguments(fit.__self__, rows.take(split.test), spelling)
        return self._fit(fit, rows.take(split.train), arguments)

    def _fit(self, fit: Any, rows: Rows, eval_arguments: dict[str, Any]) -> Any:
        library = boosting_library(fit.__self__)
        rows = _in_query_order(rows, library)
        if self.classes is not None:
            rows = _with_every_class(rows, self.classes)
        arguments = {**rows.parameters.as_arguments(), **eval_arguments}
        if library == XGBOOST and eval_arguments:
            arguments.setdefault("verbose", False)  # It would print a line for every tree.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
            return fit(rows.X, rows.y, **arguments)


def _with_every_class(rows: Rows, classes: Any) -> Rows:
    """Give each class that a fold lacks one row of no weight.

    XGBoost refuses labels with a gap, and the others refuse settings for a class they never see.
    """
    absent = np.setdiff1d(classes, rows.y)
    if not len(absent):
        return rows
    n_rows = len(rows.y)
    weights = rows.parameters.by_row.get("sample_weight", np.ones(n_rows))
    padded = rows.take(np.append(np.arange(n_rows), np.zeros(len(absent), np.intp)))
    by_row = {
        **padded.parameters.by_row,
        "sample_weight": np.append(weights, np.zeros(len(absent))),
    }
    return Rows(padded.X, np.append(rows.y, absent), replace(padded.parameters, by_row=by_row))


def _for_lightgbm(arguments: dict[str, Any]) -> dict[str, Any]:
    """Its own callbacks hold the state of a fit, so the user's objects must not be used."""
    if not arguments.get("callbacks"):
        return arguments
    callbacks = [
        deepcopy(callback) if boosting_library(callback) else callback
        for callback in arguments["callbacks"]
    ]
    return {**arguments, "callbacks": callbacks}


def _in_query_order(rows: Rows, library: str | None) -> Rows:
    """A ranker wants each query's rows together, and is told of them in its library's way."""
    if rows.parameters.queries is None:
        return rows
    rows = rows.take(np.argsort(rows.parameters.queries, kind="stable"))
    _, query_of_row, sizes = np.unique(
        np.asarray(rows.parameters.queries), return_inverse=True, return_counts=True
    )
    by_row = dict(rows.parameters.by_row)
    if library == LIGHTGBM:
        by_row["group"] = sizes
    elif library == CATBOOST:
        by_row["group_id"] = query_of_row
    else:
        by_row["qid"] = query_of_row
        if "sample_weight" in by_row:  # XGBoost weights queries, not rows.
            by_row["sample_weight"] = np.bincount(query_of_row, by_row["sample_weight"]) / sizes
    return replace(rows, parameters=FitParams(by_row, rows.parameters.others))


def _eval_spelling(fit: Any) -> str | None:
    """None for a subclass whose fit takes no eval set, and so must make its own."""
    parameters = inspect.signature(fit).parameters
    if EVAL_X in parameters:
        return EVAL_X
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return EVAL_SET if takes_any or EVAL_SET in parameters else None


def _spelled(spelling: str, pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    if spelling == EVAL_X:
        return {EVAL_X: tuple(X for X, _ in pairs), "eval_y": tuple(y for _, y in pairs)}
    if spelling == X_VAL:
        return {X_VAL: pairs[0][0], "y_val": pairs[0][1]}
    return {EVAL_SET: pairs}


def _given_eval_arguments(eval_sets: EvalSets, library: str | None) -> dict[str, Any]:
    pairs = [(accepted_names(X, library), y) for X, y in eval_sets.pairs]
    return {**_spelled(eval_sets.spelling, pairs), **eval_sets.extras}


def _held_out_arguments(estimator: Any, held: Rows, spelling: str) -> dict[str, Any]:
    library = boosting_library(estimator)
    held = _in_query_order(held, library)
    by_row = held.parameters.by_row
    if library == CATBOOST and by_row:
        return {EVAL_SET: _catboost_pool(estimator, held)}
    arguments = _spelled(spelling, [(held.X, held.y)])
    for name, counterpart in EVAL_COUNTERPARTS.get(library or "", {}).items():
        if name in by_row:
            arguments[counterpart] = [by_row[name]]
    if spelling == X_VAL and "sample_weight" in by_row:
        arguments["sample_weight_val"] = by_row["sample_weight"]
    return arguments


def _catboost_pool(estimator: Any, held: Rows) -> Any:
    """CatBoost takes an eval set's weights and queries in no other way."""
    pool_class = import_module(CATBOOST).Pool
    settings = {**estimator.get_params(), **held.parameters.as_arguments()}
    options = {name: settings.get(name) for name in CATBOOST_POOL_ARGUMENTS + CATBOOST_COLUMN_KINDS}
    return pool_class(held.X, held.y, weight=settings.get("sample_weight"), **options)
