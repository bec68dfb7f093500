"""What our selectors share: scikit-learn's contract, the path of a fit, and progress."""

import inspect
import logging
import sys
from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from featwalk._data.constraints import Constraints
from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.fit_params import requested_by
from featwalk._data.folds import make_folds
from featwalk._data.lazy import is_lazy
from featwalk._data.roles import Rows, Structure, with_named_columns
from featwalk._data.table import Table, read_table
from featwalk._data.table.reading import check_is_table
from featwalk._data.targets.base import SURVIVAL
from featwalk._data.transformers import (
    keeping_lazy,
    kept_columns,
    output_frame,
    recording_columns,
    requested_output,
    with_narrow_integers,
)
from featwalk._engine.engine import Progress
from featwalk._plan import Plan, Stated, make_plan
from featwalk._plan.plan import log_task as log_task
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import (
    InputError,
    as_records,
    check_count,
    check_flag,
    listing,
    logger,
    recording_warnings,
    warn,
)
from featwalk._utils.estimators import CloneMixin, estimators_in, is_search
from featwalk.extend._trial import Status
from featwalk.relevance._censoring import predict_only_censoring
from featwalk.selectors._interface import Selection, Selector, SelectorSettings
from featwalk.selectors._lazy import fit_lazy_table
from featwalk.selectors._leakage import warn_of_leaks


def select_without(data: Dataset, left_out: Mask | None, select: Callable[[Dataset], Mask]) -> Mask:
    """Show ``select`` all but the left-out columns. Return its choice among all the columns."""
    if left_out is None or not left_out.any():
        return select(data)
    support = np.zeros(len(left_out), bool)
    support[~left_out] = select(replace(data, table=data.table.take_columns(~left_out)))
    return support


def with_censoring_left_out(
    data: Dataset, left_out: Mask | None, constraints: Constraints
) -> Mask | None:
    """Add to the left-out columns those that would mislead a model of censored times.

    None is added that the user's constraints name, or that ``min_features`` needs.
    """
    if data.task != SURVIVAL:
        return left_out
    offered = ~constraints.units(data.table).is_excluded
    if left_out is not None:
        offered &= ~left_out
    found = predict_only_censoring(data, offered) & constraints.unmentioned(data.table)
    check_count("min_features", constraints.min_features)
    if not found.any() or np.sum(offered & ~found) < constraints.min_features:
        return left_out
    warn(
        "censoring",
        f"Left out {listing(data.table.column_names()[found].tolist())}, which predicts who is "
        "censored, but says nothing more about the event. Name it in include to keep it.",
    )
    return found if left_out is None else left_out | found


def with_inner_requests(request: Any, scoring: Any, estimator: Any) -> Any:
    """The selector's metadata request, which also asks for what its scorer and its model do.

    A pipeline or a search then routes that to the selector's ``fit``.
    """
    request = deepcopy(request)
    for inner in (requested_by(scoring, "score"), requested_by(estimator, "fit")):
        for key in inner.values():
            if request.fit.requests.get(key) is None:
                request.fit.add_request(param=key, alias=True)
    return request


def hold_to_dataset(selector: Any, data: Dataset) -> None:
    """Set the selector to what was decided on the whole table, before it is shown a part of it.

    A few rows could suggest another task, and indices shift when a column is left out.
    """
    if hasattr(selector, "task"):
        selector.task = data.task
    named = getattr(selector, "categorical_features", None)
    if _is_list(named):
        selector.categorical_features = data.table.categorical


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


def _log_progress(status: Status, n_evals: int) -> None:
    fields = {"stage": status.stage, "done": status.done, "n_evals": n_evals}
    logger.debug("%4.0f%% %s (%d scored)", 100 * status.done, status.stage, n_evals, extra=fields)


def check_fit_params(fit_params: dict[str, Any], *estimators: Any, scoring: Any = None) -> None:
    """Refuse parameters that the scorer does not request, if none of these is a user's model."""
    for_scorer = requested_by(scoring, "score").values()
    unexpected = [key for key in fit_params if key not in for_scorer]
    if unexpected and not any(hasattr(estimator, "fit") for estimator in estimators):
        raise TypeError(
            f"Got the unexpected keyword argument {listing(unexpected)}. Fit parameters go to "
            "your own model, and none was given."
        )


def call_fit(
    selector: Any,
    data: Dataset,
    *,
    takes_groups: bool,
    takes_weights: bool,
    takes_time: bool = False,
    takes_fit_params: bool = False,
) -> None:
    """Call the selector's public ``fit`` on the user's own X."""
    if isinstance(getattr(selector, "cv", None), list | tuple):  # It counts all the user's rows.
        selector.cv = make_folds(data, selector.cv, seed=0)
    arguments = data.fit_params.as_arguments() if takes_fit_params else {}
    if data.groups is not None and takes_groups:
        arguments["groups"] = data.groups
    if data.times is not None and takes_time:
        arguments["time"] = data.times
    if data.sample_weight is not None and takes_weights:
        arguments["sample_weight"] = data.sample_weight
    elif data.sample_weight is not None:
        warn(
            "weights_unused",
            f"{type(selector).__name__} takes no sample_weight, so only the evaluation model "
            "uses it.",
        )
    selector.fit(data.table.source, data.y, **arguments)


def estimator_of(selector: Any) -> Any:
    """The scikit-learn model that the selector or its ranking holds, or None."""
    for holder in (selector, getattr(selector, "ranking", None)):
        for name in ("objective", "estimator"):
            candidate = getattr(holder, name, None)
            # A search with refit=False has no predict, but is refitted in our copy.
            if hasattr(candidate, "predict") or any(map(is_search, estimators_in(candidate))):
                return candidate
    return None


LINES_PER_RUN = 10  # Besides one for each new stage.


class StagePrinter:
    """Prints a line to standard error for each stage, and each tenth of the run."""

    def __init__(self) -> None:
        self._last_printed: tuple[str, int] | None = None

    def __call__(self, status: Status, n_evals: int) -> None:
        position = (status.stage, int(LINES_PER_RUN * status.done))
        if position != self._last_printed:
            self._last_printed = position
            scored = f" ({n_evals} scored)" if n_evals else ""
            print(f"featwalk {status.done:4.0%} {status.stage}{scored}", file=sys.stderr)


_INSTANCES = {
    "objective": "featwalk.objectives.Forest()",
    "search": "featwalk.searches.Guided()",
    "ranking": "featwalk.rankings.ReliefF()",
}


@keeping_lazy
class BaseSelector(Selector, CloneMixin, SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Reads and checks the input, and cuts a table down to the kept columns."""

    # The parameters that every selector has.
    task: str
    categorical_features: Any
    n_jobs: int | None
    random_state: Any

    keep_identifiers: Any = False  # For a user's subclass or a pickle that lacks the parameter.

    support_: Mask
    warnings_: list[dict[str, str]]
    data_summary_: dict[str, Any]

    @abstractmethod
    def _fit_dataset(self, data: Dataset, left_out: Mask, progress: Progress | None) -> None:
        """Select, and set ``support_``, ``task_``, ``seed_`` and any other fitted attributes."""

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Self:
        """Choose the columns to keep.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or lazy table of shape (n_rows, n_columns)
            The table. It may hold categories, text, dates and missing values. Of a lazy table
            (Polars, DuckDB, Dask, PySpark or an Arrow dataset), only samples are kept.
        y : array-like of shape (n_rows,) or (n_rows, n_targets), str or list of str
            The target, with nothing missing: class labels, numbers, several columns of either, or a
            structured array of event and time. This and the next three may be names of columns of
            ``X``, which are then no features. With a lazy table they must be.
        groups : array-like of shape (n_rows,), str or None, default=None
            Rows that share a value are never on both sides of a fold.
        time : array-like of shape (n_rows,), str or None, default=None
            A date or number for each row. Each fold is then tested on later rows than it learns
            from. With neither ``groups`` nor ``time``, both are sought in the table.
        sample_weight : array-like of shape (n_rows,), str or None, default=None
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
        if is_lazy(X):
            fit_lazy_table(self, X, y, fit_params, **by_row)
            return self
        with recording_warnings() as warned:
            plan = self._plan_of(with_named_columns(X, y, task=self.task, **by_row), fit_params)
            log_task(plan.data, self.task)
            self._fit_plan(plan, self._verbose_progress())
            self._warn_of_result(plan.data)
        self.warnings_ = as_records(warned)
        return self

    def _plan_of(
        self, rows: Rows, fit_params: dict[str, Any], known: Structure | None = None
    ) -> Plan:
        table = read_table(rows.X, self.categorical_features)
        data = self._dataset(table, rows.y, **rows.by_row).with_fit_params(fit_params, table)
        stated = replace(self._stated(table), holds_rows_out=self._holds_rows_out())
        return make_plan(data, replace(stated, known=known or Structure()))

    def _fit_plan(self, plan: Plan, progress: Progress | None) -> None:
        with recording_columns(self, plan.data.table):
            self._fit_dataset(plan.data, plan.left_out, progress)
        self.data_summary_ = plan.summary()
        self._reserved = None  # A lazy table's test rows.
        self._stream = None  # The running sums of any earlier partial_fit.

    def transform(self, X: Any) -> Any:
        """Keep the selected columns.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or lazy table of shape (n_rows, n_columns)
            A frame or a lazy table needs only the kept columns, which are found by name. Where
            there are no names, it needs all the columns that ``fit`` saw, in the same order.

        Returns
        -------
        X_kept : ndarray, sparse matrix, data frame or lazy table of shape (n_rows, n_kept)
            The kept columns. It is a data frame, with its own dtypes, under ``set_output``. A lazy
            table stays lazy, and of its own kind, but a filtered Arrow dataset gives a scanner.
        """
        check_is_fitted(self, "support_")
        check_is_table(X)
        if is_lazy(X):
            return kept_columns(self, X, self.support_)
        if not nw.dependencies.is_into_dataframe(X):
            return super().transform(X)
        # Cut first: the dropped columns' dtypes should have no say in the result's.
        kept = nw.from_native(kept_columns(self, X, self.support_), eager_only=True)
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
        """Whether it scores or tests on rows, so that their copies would leak."""
        return True

    def _warn_of_result(self, data: Dataset) -> None:
        warn_of_leaks(data, self.support_)

    def _narrowing(self) -> Any:
        """How it narrows a lazy table's columns, to read more rows of them. None if it does not."""
        return None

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
            keep_identifiers=not _is_list(self.keep_identifiers) and self.keep_identifiers,
            checkpoint=getattr(self, "checkpoint", None),
            n_jobs=self.n_jobs,
            drawn_seed=getattr(self, "seed_", None) if draws_seed else None,
            estimator=estimator_of(self),
            run_parameters=parameters & {"n_jobs", "checkpoint"},
            is_parallel=True,
        )

    def _stated(self, table: Table) -> Stated:
        stated = super()._stated(table)
        if not _is_list(self.keep_identifiers):
            check_flag("keep_identifiers (if not a list of columns)", self.keep_identifiers)
            return stated
        kept = table.mask(self.keep_identifiers, "keep_identifiers") & ~stated.excluded
        return replace(stated, features=stated.features | kept, typed=stated.typed | kept)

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
        if getattr(self, "verbose", 0):
            return StagePrinter()
        return _log_progress if logger.isEnabledFor(logging.DEBUG) else None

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
