"""The table with its target, weights and groups, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError
from featwalk._core.estimators import holds_ranker
from featwalk._core.fit_params import FitParams, read_fit_params
from featwalk._core.table import Table
from featwalk._core.targets import Target
from featwalk._core.targets.reading import GivenTarget, require_y
from featwalk._core.task import REGRESSION, infer_task
from featwalk._core.vectors import (
    merge_spellings,
    number_groups,
    numbers_or_text,
    read_vector,
    read_weights,
)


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
        """A number for each row, shared by rows that are not independent: a group, or copies."""
        if self.groups is not None:
            return self.groups.astype(np.intp)
        return np.arange(self.n_rows) if self.copies is None else self.copies

    @property
    def queries(self) -> Floats | None:
        """Each row's query, for a ranker: its group, unless a fit parameter says otherwise."""
        return self.groups if self.fit_params.queries is None else self.fit_params.queries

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
        )


def make_dataset(
    table: Table,
    y: Any,
    *,
    task: str = "auto",
    estimator: Any = None,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    target_names: Sequence[str] = (),
) -> Dataset:
    """Check the arguments of a fit, and join them.

    ``estimator`` and ``scoring`` only help to decide the task. ``target_names`` stand in for
    those of ``y``.
    """
    n_given_rows = table.n_rows
    given_target = GivenTarget.read(y, n_given_rows, target_names)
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
    target = given_target.checked(rows, task, partial(infer_task, task, estimator, scoring))

    if groups is not None:
        groups = number_groups(read_vector(groups, "groups", n_given_rows).values[rows])
    return Dataset(
        table=table.take(rows) if len(rows) < n_given_rows else table,
        target=target,
        sample_weight=weights,
        groups=groups,
        given_rows=rows,
        n_given_rows=n_given_rows,
    )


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
