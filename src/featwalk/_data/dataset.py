"""The table with its target, weights and groups, checked once."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._data.fit_params import FitParams, read_fit_params
from featwalk._data.table import Table, read_table
from featwalk._data.targets import Target
from featwalk._data.targets.base import REGRESSION, SURVIVAL, infer_task
from featwalk._data.targets.reading import GivenTarget, require_y
from featwalk._data.targets.survival import SignedTimes
from featwalk._data.vectors import (
    merge_spellings,
    number_groups,
    numbers_or_text,
    read_vector,
    read_weights,
)
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, counted
from featwalk._utils.estimators import holds_ranker, takes_signed_times

N_STRETCHES = 40  # Into which ordered rows are cut, where a test needs independent blocks.


@dataclass(frozen=True)
class Dataset:
    """All the rows that a selection may use.

    Rows of weight zero are left out here, so that nothing later can see them.
    """

    table: Table
    target: Target
    sample_weight: Floats | None  # As the user gave it. See ``weights``.
    groups: Floats | None  # Each row's group, numbered from 0.
    given_rows: Indices  # Each row's index in the user's table.
    n_given_rows: int  # The length of the user's table.
    fit_params: FitParams = field(default_factory=FitParams)  # For the user's model.
    copies: Indices | None = None  # Rows that share a number are copies. Folds keep them together.
    has_guessed_task: bool = False  # Whether only the target's values decided it.
    has_found_groups: bool = False  # Whether a column gave the groups, and not the user.
    is_ordered: bool = False  # Whether a row may depend on its neighbours, as in time.
    times: Floats | None = None  # If set, they ascend, and folds test on later rows.

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def y(self) -> NDArray[Any]:
        return self.target.y

    @property
    def task(self) -> str:
        return self.target.task

    @property
    def weights(self) -> Floats:
        """A weight for each row, with mean one."""
        if self.sample_weight is None:
            return np.ones(self.n_rows)
        weights = self.sample_weight / self.sample_weight.max()  # So that the sum cannot overflow.
        return np.asarray(weights / weights.mean())

    @property
    def blocks(self) -> Indices:
        """A number for each row, shared by rows that are not independent.

        Those are a group, a stretch of ordered rows, or copies.
        """
        if self.groups is not None:
            return self.groups.astype(np.intp)
        if self.is_ordered:
            return self.stretches(N_STRETCHES)
        return np.arange(self.n_rows) if self.copies is None else self.copies

    @property
    def has_blocks(self) -> bool:
        return self.groups is not None or self.is_ordered or self.copies is not None

    @property
    def queries(self) -> Floats | None:
        """Each row's query, for a ranker: its group, unless a fit parameter says otherwise."""
        return self.groups if self.fit_params.queries is None else self.fit_params.queries

    def stretches(self, n_stretches: int) -> Indices:
        """Cut the rows into about equal stretches, and number them. Rows of one time share one."""
        places = np.arange(self.n_rows)
        if self.times is not None:
            places = np.searchsorted(self.times, self.times)
        return np.unique(places * n_stretches // self.n_rows, return_inverse=True)[1]

    def in_time_order(self, times: Floats) -> "Dataset":
        """The dataset with these times, and its rows sorted by them."""
        timed = replace(self, times=times, is_ordered=True)
        is_sorted = (np.diff(times) >= 0).all()
        return timed if is_sorted else timed.take(np.argsort(times, kind="stable"))

    def with_fit_params(self, given: dict[str, Any], given_table: Table) -> "Dataset":
        """Add the parameters that came with the user's table. Folds keep any queries whole."""
        if not given:
            return self
        fit_params = read_fit_params(given, given_table).take(self.given_rows)
        groups = fit_params.queries if self.groups is None else self.groups
        return replace(self, fit_params=fit_params, groups=groups)

    def with_source_only(self) -> "Dataset":
        """Drop the table's numbers. The user's model reads only their X, and may go to a worker."""
        return replace(self, table=replace(self.table, numbers=[]))

    def take(self, rows: Indices) -> "Dataset":
        """The dataset of these rows."""
        return replace(
            self,
            table=self.table.take(rows),
            target=self.target.take(rows),
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            groups=None if self.groups is None else self.groups[rows],
            given_rows=self.given_rows[rows],
            fit_params=self.fit_params.take(rows),
            copies=None if self.copies is None else self.copies[rows],
            times=None if self.times is None else self.times[rows],
        )


def make_dataset(
    table: Table,
    y: Any,
    *,
    task: str = "auto",
    estimator: Any = None,
    scoring: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
) -> Dataset:
    """Check the arguments of a fit, and join them.

    ``estimator`` and ``scoring`` only help to decide the task.
    """
    n_given_rows = table.n_rows
    given_target = GivenTarget.read(y, n_given_rows)
    weights = None
    rows = np.arange(n_given_rows)
    if sample_weight is not None:
        weights = read_weights(sample_weight, n_given_rows)
        rows = np.flatnonzero(weights)
        weights = weights[rows]
    if len(rows) < 2:
        # scikit-learn's estimator checks look for the words "1 sample".
        raise InputError("Selection needs at least 2 rows, but got 1 sample.")

    if task == "auto" and holds_ranker(estimator):  # Its grades of relevance are no classes.
        task = REGRESSION
    target: Target
    if task in ("auto", SURVIVAL) and given_target.is_plain and takes_signed_times(estimator):
        target = SignedTimes.of(given_target.columns[0].values[rows], "The target y")
    else:
        target = given_target.checked(rows, task, partial(infer_task, task, estimator, scoring))

    # Two whole numbers are classes, unless a setting says otherwise.
    is_guessed = (
        target.task == REGRESSION != infer_task(task, estimator, scoring, np.arange(2), False)
    )

    if groups is not None:
        groups = number_groups(read_vector(groups, "groups", n_given_rows).values[rows])
    data = Dataset(
        table=table.take(rows) if len(rows) < n_given_rows else table,
        target=target,
        sample_weight=weights,
        groups=groups,
        given_rows=rows,
        n_given_rows=n_given_rows,
        has_guessed_task=is_guessed,
    )
    return data if time is None else data.in_time_order(_read_times(time, n_given_rows, rows))


def _read_times(time: Any, n_rows: int, rows: Indices) -> Floats:
    """Number the times of these rows from 0. They are read as a column of X would be."""
    cells = read_vector(time, "time", n_rows).values
    # A series keeps its dtype, such as an order of categories, unless it holds plain numbers.
    is_series = hasattr(time, "to_frame") and cells.dtype.kind not in "iuf"
    column = read_table(time.to_frame() if is_series else cells[:, None])
    if column.categorical[0]:
        raise InputError(
            f"time must hold dates or numbers, not text such as {str(cells[0])!r}. Convert it to "
            "dates, or write them as YYYY-MM-DD."
        )
    values = column.column(0)[rows]
    if n_missing := int(np.isnan(values).sum()):
        raise InputError(f"time has {counted(n_missing, 'missing value')}. Drop those rows first.")
    return np.unique(values, return_inverse=True)[1].astype(float)


class Batch(NamedTuple):
    """Checked rows that may be too few or too alike for a dataset, as those of a partial fit."""

    table: Table
    y: NDArray[Any]
    has_category_dtype: bool  # Of y, as it was given.
    weights: Floats


def read_batch(table: Table, y: Any, sample_weight: Any) -> Batch:
    """Check the arguments of a partial fit. Rows of weight zero are left out."""
    require_y(y)
    given_y = read_vector(y, "y", table.n_rows)
    if sample_weight is None:
        weights = np.ones(table.n_rows)
    else:
        weights = read_weights(sample_weight, table.n_rows)
    rows = np.flatnonzero(weights)
    values = numbers_or_text(given_y.values[rows], "The target y")
    return Batch(
        table=table.take(rows) if len(rows) < table.n_rows else table,
        y=merge_spellings(values, keep_lone_spellings=False),  # The next batch may have another.
        has_category_dtype=given_y.has_category_dtype,
        weights=weights[rows],
    )
