"""Check the arguments of `assess`, and plan how the rows are used."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.folds import is_count, reusable_cv, shuffles
from featwalk._data.table import Table, read_table
from featwalk._plan import Plan, Stated, make_plan, with_row_order
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, check_flag, warn
from featwalk._utils.estimators import unfitted_copy
from featwalk.assessment._construction import Constructed, Construction, is_feature_search
from featwalk.assessment._last_value import LastValue
from featwalk.assessment._nested_cv import evaluation_objective, folds_like, outer_cv, settings_of
from featwalk.assessment._periods import TimeLabel, time_label
from featwalk.objectives._scorer import ModelObjective
from featwalk.selectors._base import BaseSelector, check_fit_params
from featwalk.selectors._fixed import FixedColumns
from featwalk.selectors._foreign import as_selector, check_selector
from featwalk.selectors._interface import Selector


@dataclass(frozen=True)
class Setup:
    """What is to be assessed, on which rows, and by which model, metric and folds."""

    selector: Any
    data: Dataset
    estimator: Any
    scoring: Any
    cv: Any
    left_out: Mask
    fitted: Any  # The user's selector if its selection is to be taken as it is, and else None.
    label: TimeLabel
    planned: Plan  # Of the table as it was given.
    construction: Construction | None = None
    # Once that is fitted, ``data`` has the columns that it made. A search waits for the run's seed.
    constructed: Constructed | None = None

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
        of_ours = settings_of(_deciding_step(selector))
        if _holds_search(selector):
            settings = of_ours
        if estimator is None:
            estimator = settings.estimator
        if scoring is None:
            scoring = settings.scoring
        check_fit_params(fit_params, estimator, settings.estimator, scoring=scoring)
        first = _steps(selector)[0]
        table = read_table(
            X, settings_of(first if is_feature_search(first) else selector).categorical_features
        )
        task = of_ours.task if task == "auto" else task
        data = make_dataset(table, y, task=task, estimator=estimator, scoring=scoring, **by_row)
        data = data.with_fit_params(fit_params, table)
        cv = reusable_cv(cv)
        selector = _adjusted(selector, cv, data, keep_identifiers)
        stated = _stated(selector, data.table, keep_identifiers)
        cv = outer_cv(cv, stated.cv, data)
        plan = make_plan(data, stated)
        data = plan.data
        _warn_if_folds_leak(cv, stated, data)
        label = time_label(X, by_row["time"], plan.time_column, data.n_given_rows)
        setup = cls(selector, data, estimator, scoring, cv, plan.left_out, fitted, label, plan)
        construction = Construction.of(selector, data.table, plan.left_out)
        if construction is None:
            return setup
        made = None
        if not construction.has_search:
            made = construction.fit(data, np.arange(data.n_rows))
            if not made.is_new.any():
                return setup
        if fitted is not None and not is_feature_search(fitted):
            raise InputError("refit=False cannot take a pipeline that makes new columns.")
        if construction.has_search:
            estimator = evaluation_objective(_deciding_step(selector), estimator)
        setup = replace(
            setup,
            selector=last_step(selector),
            estimator=estimator,
            scoring=of_ours.scoring if scoring is None else scoring,
            construction=construction,
        )
        return setup.with_columns_of(made) if made else setup

    def with_columns_of(self, made: Constructed) -> "Setup":
        data = replace(self.data, table=made.table)
        if not all(map(is_feature_search, made.steps)):
            # A rolling mean changes slowly, even where the column that it is made of does not.
            data = with_row_order(data, ~made.left_out, settings_of(self.selector).cv)
        return replace(self, data=data, left_out=made.left_out, constructed=made)

    def last_value(self, is_ordered: bool) -> LastValue | None:
        """For a forecast: the folds keep the rows in order, or the construction looks back."""
        if self.constructed and (panel := self.constructed.panel()):
            raw = self.constructed.construction.raw
            return LastValue.of(replace(self.data, table=raw), *panel)
        if is_ordered:
            return LastValue.of(self.planned.data, None, self.planned.time_column)
        return None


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


def _steps(selector: Any) -> list[Any]:
    return [step for _, step in selector.steps] if isinstance(selector, Pipeline) else [selector]


def last_step(selector: Any) -> Any:
    return _steps(selector)[-1]


def _holds_search(selector: Any) -> bool:
    return any(map(is_feature_search, _steps(selector)))


def _deciding_step(selector: Any) -> Any:
    """The step whose settings count: the last, unless that has none and a search comes before."""
    last = last_step(selector)
    if isinstance(last, Selector) or settings_of(last).estimator is not None:
        return last
    return next(filter(is_feature_search, reversed(_steps(selector))), last)


def _adjusted(selector: Any, cv: Any, data: Dataset, keep_identifiers: bool) -> Any:
    """The selector or, if it is ours and is to follow these settings, a copy that has them."""
    last = last_step(selector)
    if not (isinstance(last, BaseSelector) or is_feature_search(last)):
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
    first, settings = _steps(selector)[0], settings_of(_deciding_step(selector))
    return replace(
        as_selector(first if is_feature_search(first) else selector)._stated(table),
        cv=settings.cv,
        keep_identifiers=keep_identifiers or settings.keep_identifiers,
    )
