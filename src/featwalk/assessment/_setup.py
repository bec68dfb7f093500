"""Check the arguments of `assess`, and plan how the rows are used."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.folds import is_count, reusable_cv, shuffles
from featwalk._data.table import Table, read_table
from featwalk._plan import Stated, make_plan, with_row_order
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, check_flag, warn
from featwalk._utils.estimators import unfitted_copy
from featwalk.assessment._nested_cv import (
    Construction,
    find_construction,
    folds_like,
    outer_cv,
    settings_of,
)
from featwalk.assessment._periods import TimeLabel, time_label
from featwalk.objectives._scorer import ModelObjective
from featwalk.selectors._base import BaseSelector, check_fit_params
from featwalk.selectors._fixed import FixedColumns
from featwalk.selectors._foreign import as_selector, check_selector


@dataclass(frozen=True)
class Setup:
    """What is to be assessed, on which rows, and by which model, metric and folds."""

    selector: Any
    data: Dataset
    estimator: Any
    scoring: Any
    cv: Any
    left_out: Mask
    construction: Construction | None
    fitted: Any  # The user's selector if its selection is to be taken as it is, and else None.
    label: TimeLabel

    @classmethod
    def of(
        cls,
        selector: Any,
        X: Any,
        y: Any,
        *,
        estimator: Any,
        cv: Any,
        scoring: Any,
        task: str,
        keep_identifiers: bool,
        fit_params: dict[str, Any],
        refit: bool,
        **by_row: Any,
    ) -> "Setup":
        """From the arguments of `assess`. ``by_row`` holds the groups, the time and the weights."""
        check_flag("refit", refit)
        if _is_list(selector):
            selector, refit = FixedColumns(list(selector)), True
        else:
            check_selector(selector)
        check_flag("keep_identifiers", keep_identifiers)
        is_model = hasattr(estimator, "fit") or isinstance(estimator, ModelObjective)
        if estimator is not None and not is_model:
            raise InputError(f"estimator must be a scikit-learn model, not {estimator!r}.")
        fitted = None if refit else selector
        settings = settings_of(selector)
        of_last_step = settings_of(last_step(selector))
        if estimator is None:
            estimator = settings.estimator
        if scoring is None:
            scoring = settings.scoring
        check_fit_params(fit_params, estimator, settings.estimator, scoring=scoring)
        table = read_table(X, settings.categorical_features)
        task = of_last_step.task if task == "auto" else task
        data = make_dataset(table, y, task=task, estimator=estimator, scoring=scoring, **by_row)
        data = data.with_fit_params(fit_params, table)
        cv = reusable_cv(cv)
        selector = _adjusted(selector, cv, data, keep_identifiers)
        stated = _stated(selector, data.table, keep_identifiers)
        cv = outer_cv(cv, stated.cv, data)
        plan = make_plan(data, stated)
        data = plan.data
        _warn_if_folds_leak(cv, stated, data)
        left_out = plan.left_out
        construction = None
        if found := find_construction(selector, data, left_out):
            if not refit:
                raise InputError("refit=False cannot take a pipeline that makes new columns.")
            construction, data = found
            # A rolling mean changes slowly, even where the column that it is made of does not.
            data = with_row_order(data, np.ones(data.table.n_columns, bool), stated.cv)
            selector = selector[-1]
            scoring = of_last_step.scoring if scoring is None else scoring
            left_out = np.zeros(data.table.n_columns, bool)
        label = time_label(X, by_row["time"], plan.time_column, data.n_given_rows)
        return cls(selector, data, estimator, scoring, cv, left_out, construction, fitted, label)


def _warn_if_folds_leak(cv: Any, stated: Stated, data: Dataset) -> None:
    """The user's outer folds win, even where the selector itself splits the rows otherwise."""
    is_tied = data.has_found_groups or (data.is_ordered and shuffles(cv))
    if is_tied and not is_count(cv) and not stated.has_folds:
        warn(
            "leaky_folds",
            "The folds of cv may put related rows in both the training and the test set, and that "
            "leakage would inflate the score. Set cv to a number of folds, so that related rows "
            "stay together as they do in the selector.",
        )


def _is_list(selector: Any) -> bool:
    """A pipeline can be iterated too, and a pandas series has a ``transform``."""
    return np.iterable(selector) and not (
        isinstance(selector, str | dict) or hasattr(selector, "fit")
    )


def last_step(selector: Any) -> Any:
    return selector[-1] if isinstance(selector, Pipeline) else selector


def _adjusted(selector: Any, cv: Any, data: Dataset, keep_identifiers: bool) -> Any:
    """The selector or, if it is ours and is to follow these settings, a copy that has them."""
    last = last_step(selector)
    if not isinstance(last, BaseSelector):
        return selector
    changes: dict[str, Any] = {"keep_identifiers": True} if keep_identifiers else {}
    # A fitted selector holds a selection, and that is the one to assess.
    has_no_cv = last.get_params(deep=False).get("cv", "no parameter") is None
    if has_no_cv and not hasattr(last, "support_") and (inner_cv := folds_like(cv, data)):
        changes["cv"] = inner_cv
    if not changes:
        return selector
    if (seed := settings_of(last).drawn_seed) is not None:
        changes["random_state"] = seed
    selector = unfitted_copy(selector)
    vars(last_step(selector)).update(changes)
    return selector


def _stated(selector: Any, table: Table, keep_identifiers: bool) -> Stated:
    last = settings_of(last_step(selector))
    return replace(
        as_selector(selector)._stated(table),
        cv=last.cv,
        keep_identifiers=keep_identifiers or last.keep_identifiers,
    )
