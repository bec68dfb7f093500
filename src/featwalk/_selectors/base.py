"""The base of our selectors: scikit-learn's contract, and the internal interface.

A new selector inherits from `BaseSelector`, and writes ``__init__`` and ``_fit_dataset``.
``assess`` then works with it, and hands it ``n_jobs`` and ``checkpoint`` if it takes them.
"""

import inspect
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError, check_flag
from featwalk._core.columns import check_columns, recording_columns
from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.doubts import as_records, recording_doubts
from featwalk._core.estimators import needs_help_to_clone, unfitted_copy
from featwalk._core.output import output_frame, requested_output, with_narrow_integers
from featwalk._core.table import Table, read_table
from featwalk._engine.engine import Progress
from featwalk._plan import make_plan
from featwalk._selectors.fitting import (
    call_fit,
    check_fit_params,
    estimator_of,
    hold_to_dataset,
    select_without,
)
from featwalk._selectors.interface import Selector, SelectorSettings
from featwalk._selectors.leaks import warn_of_leaks
from featwalk._selectors.progress import StagePrinter
from featwalk._selectors.selection import Selection

_INSTANCES = {
    "objective": "featwalk.objectives.Forest()",
    "search": "featwalk.searches.Guided()",
    "ranking": "featwalk.rankings.ReliefF()",
}


class BaseSelector(Selector, SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Reads and checks the input, and cuts a table down to the kept columns."""

    # The parameters that every selector has.
    task: str
    categorical_features: Any
    n_jobs: int | None
    random_state: Any

    keep_identifiers: bool = False  # For a user's subclass or a pickle that lacks the parameter.

    support_: Mask
    warnings_: list[dict[str, str]]

    @abstractmethod
    def _fit_dataset(self, data: Dataset, left_out: Mask, progress: Progress | None) -> None:
        """Select, and set ``support_``, ``task_``, ``seed_`` and any other fitted attributes."""

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Self:
        """Choose the columns to keep.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The table. It may hold categories, text, dates and missing values.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, with nothing missing: class labels, numbers, several columns of either, or a
            structured array of event and time.
        groups : array-like of shape (n_rows,) or None, default=None
            Rows that share a value are never on both sides of a fold.
        time : array-like of shape (n_rows,) or None, default=None
            A date or number for each row. Each fold is then tested on later rows than it learns
            from. With neither ``groups`` nor ``time``, both are sought in the table.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            A weight for each row, zero or more. Rows of weight zero have no effect.

        Returns
        -------
        self : object
            The fitted selector.
        """
        return self._fit(X, y, {}, groups=groups, time=time, sample_weight=sample_weight)

    def _fit(self, X: Any, y: Any, fit_params: dict[str, Any], **by_row: Any) -> Self:
        """``by_row`` holds the groups, the time and the weights."""
        check_fit_params(fit_params, estimator_of(self), scoring=getattr(self, "scoring", None))
        check_flag("keep_identifiers", self.keep_identifiers)
        with recording_doubts() as doubts:
            table = read_table(X, self.categorical_features)
            data = self._dataset(table, y, **by_row).with_fit_params(fit_params, table)
            stated = replace(self._stated(table), holds_rows_out=self._holds_rows_out())
            plan = make_plan(data, stated)
            with recording_columns(self, table):
                self._fit_dataset(plan.data, plan.left_out, self._verbose_progress())
            self._warn_of_result(plan.data)
        self.warnings_ = as_records(doubts)
        self._stream = None  # The running sums of any earlier partial_fit.
        return self

    def transform(self, X: Any) -> Any:
        """Keep the selected columns.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            A table with the columns that ``fit`` saw, in the same order.

        Returns
        -------
        X_kept : ndarray, sparse matrix or data frame of shape (n_rows, n_kept)
            The kept columns. It is a data frame, with its own dtypes, under ``set_output``.
        """
        check_is_fitted(self, "support_")
        if not nw.dependencies.is_into_dataframe(X):
            return super().transform(X)
        check_columns(self, X)
        # Cut first: the dropped columns' dtypes should have no say in the result's.
        kept = nw.from_native(X, eager_only=True)[:, np.flatnonzero(self.support_).tolist()]
        if requested_output(self) == "default":
            return with_narrow_integers(kept).to_numpy()
        return output_frame(self, kept.to_native())

    def _dataset(self, table: Table, y: Any, **by_row: Any) -> Dataset:
        """Check the target, and decide the task. The selector's own model has a say in it."""
        scoring = getattr(self, "scoring", None)
        estimator = self._estimator()
        return make_dataset(
            table, y, task=self.task, estimator=estimator, scoring=scoring, **by_row
        )

    def _holds_rows_out(self) -> bool:
        """Whether it scores or tests on rows, so that their copies would flatter it."""
        return True

    def _warn_of_result(self, data: Dataset) -> None:
        warn_of_leaks(data, self.support_)

    def _estimator(self) -> Any:
        """The scikit-learn model that it selects for, if any."""
        return None

    def _select(
        self, data: Dataset, *, left_out: Mask | None = None, progress: Progress | None = None
    ) -> Selection:
        def select(shown: Dataset) -> Mask:
            self._call_users_fit(shown)
            return np.asarray(self.get_support())

        if self._has_users_fit():
            return Selection(select_without(data, left_out, select))
        if left_out is None:
            left_out = np.zeros(data.table.n_columns, bool)
        self._fit_dataset(data, left_out, progress)
        return Selection(np.asarray(self.get_support()))

    def _settings(self) -> SelectorSettings:
        # A user's subclass may offer fewer parameters than its base.
        parameters = frozenset(self.get_params(deep=False))
        draws_seed = "random_state" in parameters and self.random_state is None
        return SelectorSettings(
            task=self.task,
            categorical_features=self.categorical_features,
            scoring=getattr(self, "scoring", None),
            cv=getattr(self, "cv", None),
            keep_identifiers=self.keep_identifiers,
            checkpoint=getattr(self, "checkpoint", None),
            n_jobs=self.n_jobs,
            drawn_seed=getattr(self, "seed_", None) if draws_seed else None,
            estimator=estimator_of(self),
            run_parameters=parameters & {"n_jobs", "checkpoint"},
            is_parallel=True,
        )

    def _has_users_fit(self) -> bool:
        """Whether this is a user's subclass with a ``fit`` of its own, which must then run."""
        owner = next(cls for cls in type(self).__mro__ if "fit" in vars(cls))
        return not owner.__module__.startswith("featwalk.")

    def _call_users_fit(self, data: Dataset) -> None:
        hold_to_dataset(self, data)
        parameters = inspect.signature(self.fit).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        call_fit(
            self,
            data,
            takes_groups=takes_any or "groups" in parameters,
            takes_weights=takes_any or "sample_weight" in parameters,
            takes_time=takes_any or "time" in parameters,
            takes_fit_params=takes_any and estimator_of(self) is not None,
        )

    def _verbose_progress(self) -> Progress | None:
        return StagePrinter() if getattr(self, "verbose", 0) else None

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "support_")
        return self.support_

    def set_params(self, **params: Any) -> Self:
        """Set the parameters, as for any scikit-learn estimator."""
        for key in params:
            name, _, inner = key.partition("__")
            value = params.get(name, getattr(self, name, None))
            if inner and isinstance(value, str):
                raise InputError(
                    f"Cannot set {key}, since {name} is the name {value!r}. Give an instance in "
                    f"its place, such as {_INSTANCES.get(name, 'an estimator')}."
                )
        super().set_params(**params)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A selector that an earlier release fitted has no record of its warnings."""
        super().__setstate__({"warnings_": [], **state} if "support_" in state else state)

    def __sklearn_clone__(self) -> Any:
        """So that a pipeline or a search can clone a selector that holds CatBoost."""
        return unfitted_copy(self) if needs_help_to_clone(self) else super().__sklearn_clone__()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
