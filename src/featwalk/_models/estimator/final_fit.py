"""Fit a booster, or any model that takes eval sets, on whatever its wrappers hand to it."""

import inspect
import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from featwalk._core.arrays import Floats, Indices
from featwalk._core.estimators import (
    CATBOOST,
    LIGHTGBM,
    XGBOOST,
    boosting_library,
    is_ranker,
)
from featwalk._core.eval_sets import EVAL_SET, EVAL_X, X_VAL, EvalSets
from featwalk._core.fit_params import FitParams, is_by_row
from featwalk._models.estimator.boosters import accepted_names, check_lightgbm_lists
from featwalk._models.estimator.stopping import needs_eval_set, stopping_split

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
