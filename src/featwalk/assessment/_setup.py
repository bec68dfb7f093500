"""Plan how an assessment uses the rows, and construct any new columns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit

from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.folds import is_count, shuffles
from featwalk._data.roles import Rows
from featwalk._data.table import Table, read_table
from featwalk._engine.engine import Progress
from featwalk._plan import Plan, Stated, make_plan, with_row_order
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.checks import InputError, listing, warn
from featwalk.assessment._arguments import Arguments, is_ours, last_step, with_settings
from featwalk.assessment._construction import Constructed, Construction, is_feature_search
from featwalk.assessment._last_value import LastValue
from featwalk.assessment._nested_cv import (
    NestedCV,
    folds_like,
    outer_cv,
    select,
    settings_of,
)
from featwalk.assessment._periods import TimeLabel, time_label
from featwalk.assessment._test_set import Split
from featwalk.selectors import SubsetSelector
from featwalk.selectors._foreign import as_selector, support_of
from featwalk.selectors._interface import Selection


@dataclass(frozen=True)
class Setup:
    """What is to be assessed, on which rows, and by which model, metric and folds."""

    arguments: Arguments
    selector: Any  # Of a pipeline that constructs, only the last step.
    data: Dataset
    left_out: Mask
    scoring: Any
    cv: Any
    label: TimeLabel
    planned: Plan  # Of the table as it was given.
    split: Split | None  # If the rows are a sample of a large table, which has a test set.
    construction: Construction | None = None
    # Once that is fitted, ``data`` has the columns that it made. A search waits for the run's seed.
    constructed: Constructed | None = None

    @classmethod
    def of(cls, arguments: Arguments, rows: Rows, split: Split | None, roles: list[str]) -> "Setup":
        """``roles`` are the columns that were named as the groups or the time."""
        selector, scoring, cv = arguments.selector, arguments.scoring, arguments.cv
        table = read_table(rows.X, settings_of(arguments.reader).categorical_features)
        options = {"task": arguments.task, "estimator": arguments.estimator, "scoring": scoring}
        data = make_dataset(table, rows.y, **options, **rows.by_row)
        data = data.with_fit_params(arguments.fit_params, table)
        if not arguments.was_fitted and (inner_cv := _inner_cv(last_step(selector), cv, data)):
            selector = with_settings(selector, cv=inner_cv)
        stated = _stated(replace(arguments, selector=selector), data.table)
        # They are no features. A search is shown them only to order the rows of a lag.
        is_role = np.isin(table.column_names(), roles) & ~stated.features
        stated = replace(stated, excluded=stated.excluded | is_role)
        if split:
            cv = [(np.flatnonzero(~split.is_test), np.flatnonzero(split.is_test))]
            plan = make_plan(data, replace(stated, known=split.known))
        else:
            cv = outer_cv(cv, stated.cv, data)
            plan = make_plan(data, stated)
            _warn_if_folds_leak(cv, stated, plan.data)
        plan = replace(plan, left_out=plan.left_out | is_role)
        label = time_label(rows.X, rows.time, plan.time_column, data.n_given_rows)
        setup = cls(arguments, selector, plan.data, plan.left_out, scoring, cv, label, plan, split)
        builds_lags = rows.time is not None and not split
        construction = Construction.of(selector, plan.data.table, plan.left_out, builds_lags)
        return setup._constructing(construction) if construction else setup

    @property
    def _choosing_rows(self) -> Indices:
        """Those that make the final selection: all but a test set."""
        if self.split is None:
            return np.arange(self.data.n_rows)
        return np.flatnonzero(~self.split.is_test[self.data.given_rows])

    def _constructing(self, construction: Construction) -> "Setup":
        """Unchanged if the steps turn out to make no new column."""
        made, fitted = None, self.arguments.fitted
        if not construction.has_search:
            made = construction.fit(self.data, self._choosing_rows)
            if not made.is_new.any():
                return self
        if fitted is not None and not is_feature_search(fitted):
            raise InputError("refit=False cannot take a pipeline that makes new columns.")
        scoring = self.arguments.settings.scoring if self.scoring is None else self.scoring
        last = last_step(self.selector)
        setup = replace(self, selector=last, scoring=scoring, construction=construction)
        return setup._with_columns_of(made) if made else setup

    def _with_columns_of(self, made: Constructed) -> "Setup":
        data = replace(self.data, table=made.table)
        if not all(map(is_feature_search, made.steps)):
            # A rolling mean changes slowly, even where the column that it is made of does not.
            data = with_row_order(data, ~made.left_out, settings_of(self.selector).cv)
        return replace(self, data=data, left_out=made.left_out, constructed=made)

    def identity(self, seed: int | None) -> tuple[Any, ...]:
        """The settings that, with the data, name the run's checkpoint."""
        estimator, construction = self.arguments.estimator, self.construction
        settings = "assess", self.selector, estimator, self.left_out, self.cv, self.scoring, seed
        # Without a search, the data have the constructed columns already.
        has_search = construction and construction.has_search
        return (*settings, construction.steps) if construction and has_search else settings

    def nested_cv(self, seed: int, progress: Progress | None) -> NestedCV:
        """Seed the selector and make the folds.

        The final selection is made here if a search for features makes it, or a test set is kept.
        """
        arguments, setup, held = self.arguments, self, self.held_selection()
        for_this_run = partial(arguments.for_this_run, seed=seed)
        if self.construction and not self.constructed:
            construction = self.construction.with_searches(for_this_run)
            if held is None:
                made = construction.fit(self.data, self._choosing_rows, progress)
            else:
                made = construction.of_fitted(self.data, arguments.fitted)
            setup = self._with_columns_of(made)
        nested = NestedCV.of(
            for_this_run(self.selector),
            setup.data,
            estimator=arguments.estimator,
            scoring=self.scoring,
            cv=self.cv,
            seed=seed,
            left_out=setup.left_out & ~held.support if held and self.split else setup.left_out,
            constructed=setup.constructed,
        )
        if self.split is None:  # In a sample, the row before is not the last one.
            return replace(nested, last_value=setup._last_value(nested.outer.is_ordered))
        selection = nested.made_selection or held
        if selection is None:
            train = nested.data.take(self._choosing_rows)
            selection = select(nested.selector, train, left_out=nested.left_out, progress=progress)
        outer = nested.outer.as_test_set(self.split.kind, self.split.known.n_rows or 0)
        return replace(nested, outer=outer, made_selection=selection)

    def held_selection(self) -> Selection | None:
        """What a fitted selector chose, for ``refit=False``."""
        selector, table = self.arguments.fitted, self.data.table
        if selector is None:
            return None
        try:
            support = support_of(selector, table)
        except NotFittedError:
            raise InputError("refit=False needs a selector that is fitted on X and y.") from None
        names = table.column_names()
        if table.names and not np.array_equal(getattr(selector, "feature_names_in_", names), names):
            raise InputError(
                "refit=False, but the selector was fitted on other columns than X has."
            )
        # Another sample of a large table may put a column on the other side of that line.
        if (left_out := support & self.left_out).any() and not self.split:
            raise InputError(
                f"The fitted selector keeps {listing(names[left_out].tolist())}, which assess "
                "leaves out as an identifier. Fit it without that, or set keep_identifiers=True."
            )
        return selector._selection() if isinstance(selector, SubsetSelector) else Selection(support)

    def _last_value(self, is_ordered: bool) -> LastValue | None:
        """For a forecast: the folds keep the rows in order, or the construction looks back."""
        gap = self.cv.gap if isinstance(self.cv, TimeSeriesSplit) else 0
        if self.constructed and (panel := self.constructed.panel()):
            raw = self.constructed.construction.raw
            return LastValue.of(replace(self.data, table=raw), *panel, gap)
        if is_ordered:
            return LastValue.of(self.planned.data, None, self.planned.time_column, gap)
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


def _inner_cv(step: Any, cv: Any, data: Dataset) -> Any:
    """Folds like the outer ones, for one of our selectors that has none."""
    has_no_cv = is_ours(step) and step.get_params(deep=False).get("cv", "no parameter") is None
    return folds_like(cv, data) if has_no_cv else None


def _stated(arguments: Arguments, table: Table) -> Stated:
    return replace(
        as_selector(arguments.reader)._stated(table),
        cv=arguments.settings.cv,
        keep_identifiers=arguments.keep_identifiers or arguments.settings.keep_identifiers,
    )
