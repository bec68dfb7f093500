"""The table with its target, weights and groups, checked once."""

from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError, counted
from featwalk._core.table import Table, is_missing, number_categories
from featwalk._core.targets import TARGET_BY_TASK, Target
from featwalk._core.task import infer_task

NO_TARGET = "Selection requires y to be passed, but the target y is None."


@dataclass(frozen=True)
class Dataset:
    """Rows of weight zero are left out here, so that nothing later can see them."""

    table: Table
    target: Target
    sample_weight: Floats | None
    groups: Floats | None
    given_rows: Indices  # Each row's number in the user's table.
    n_given_rows: int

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
        """With mean one."""
        if self.sample_weight is None:
            return np.ones(self.n_rows)
        weights = self.sample_weight / self.sample_weight.max()
        return np.asarray(weights / weights.mean())

    def with_source_only(self) -> "Dataset":
        """For the user's model, which reads only their own X, and may be sent to a worker."""
        return replace(self, table=replace(self.table, numbers=[]))

    def take(self, rows: Indices) -> "Dataset":
        return replace(
            self,
            table=self.table.take(rows),
            target=self.target.take(rows),
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            groups=None if self.groups is None else self.groups[rows],
            given_rows=self.given_rows[rows],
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
    target_name: str | None = None,
) -> Dataset:
    if y is None:
        raise InputError(NO_TARGET)
    name = target_name or getattr(y, "name", None)
    called = f"The target {name!r}" if name else "The target y"
    n_given = table.n_rows
    values, labelled = read_vector(y, "y", n_given)
    weights = None if sample_weight is None else _weights(sample_weight, n_given)
    rows = np.arange(n_given) if weights is None else np.flatnonzero(weights)
    if len(rows) < 2:
        raise InputError("Selection needs at least 2 rows, but got 1 sample.")
    values = _complete(values[rows], called)
    task = infer_task(task, estimator, scoring, values, labelled)
    if (values == values[0]).all():
        raise InputError(f"{called} has one class or value only, so there is nothing to predict.")
    target = TARGET_BY_TASK[task].of(values, called)
    if groups is not None:
        groups = read_vector(groups, "groups", n_given)[0][rows]
        _refuse_gaps(groups, "groups")
        if groups.dtype.kind in "biufmM":  # Their order may be that of time.
            groups = np.unique(groups, return_inverse=True)[1].astype(float)
        else:
            groups = number_categories(groups, np.zeros(len(rows), bool))
    if len(rows) < n_given:
        table = table.take(rows)
    weights = None if weights is None else weights[rows]
    return Dataset(table, target, weights, groups, rows, n_given)


def read_batch(
    table: Table, y: Any, sample_weight: Any
) -> tuple[Table, NDArray[Any], bool, Floats]:
    """For rows that may be too few for a dataset. Also say whether y came typed as categories."""
    if y is None:
        raise InputError(NO_TARGET)
    values, labelled = read_vector(y, "y", table.n_rows)
    weights = (
        np.ones(len(values)) if sample_weight is None else _weights(sample_weight, len(values))
    )
    rows = np.flatnonzero(weights)
    table = table.take(rows) if len(rows) < table.n_rows else table
    return table, _complete(values[rows], "The target y"), labelled, weights[rows]


def read_vector(given: Any, name: str, n_rows: int) -> tuple[NDArray[Any], bool]:
    """Return one value a row, and whether they came typed as categories."""
    labelled = False
    if nw.dependencies.is_into_series(given):
        series = nw.from_native(given, series_only=True)
        given, labelled = series.to_numpy(), series.dtype in (nw.Categorical, nw.Enum)
    # A plain list would turn a NaN among strings into the label "nan".
    values = np.asarray(given, dtype=object if isinstance(given, list | tuple) else None)
    if values.ndim == 2 and values.shape[1] == 1:
        values = column_or_1d(values, warn=True)
    if values.shape != (n_rows,):
        raise InputError(
            f"{name} must have one value for each of the {n_rows} rows of X, "
            f"but its shape is {values.shape}."
        )
    return values, labelled


def _weights(given: Any, n_rows: int) -> Floats:
    values = _complete(read_vector(given, "sample_weight", n_rows)[0], "sample_weight")
    if values.dtype.kind not in "biuf" or (values < 0).any():
        raise InputError("sample_weight must hold numbers, none of them negative.")
    if not values.any():
        raise InputError("Every sample_weight is zero; give some rows a positive weight.")
    return values.astype(float)


def _refuse_gaps(values: NDArray[Any], called: str) -> None:
    if n_missing := int(is_missing(values).sum()):
        raise InputError(
            f"{called} has {counted(n_missing, 'missing value')} (NaN). Drop those rows first."
        )


def _complete(values: NDArray[Any], called: str) -> NDArray[Any]:
    """Refuse gaps, and give Python objects their natural dtype."""
    _refuse_gaps(values, called)
    if values.dtype == object:
        is_number = [isinstance(value, Number | np.bool_) for value in values]
        if any(is_number) and not all(is_number):
            raise InputError(
                f"{called} mixes numbers with text, such as {values[is_number.index(False)]!r}. "
                "Make it all one or the other."
            )
        values = np.array(values.tolist()) if all(is_number) else values.astype(str)
        values = values.astype(float) if values.dtype == object else values
    if values.dtype.kind in "cmM":
        raise InputError(f"{called} has dtype {values.dtype}. Convert it to real numbers.")
    if values.dtype.kind == "f" and (n_infinite := int(np.isinf(values).sum())):
        raise InputError(
            f"{called} has {counted(n_infinite, 'infinite value')}. Drop those rows first."
        )
    return values
