"""The table with its target, weights and groups, checked once."""

import warnings
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from featwalk._core.arrays import Floats, Indices
from featwalk._core.checks import InputError, counted, listing
from featwalk._core.table import Table, is_missing, number_categories
from featwalk._core.task import CLASSIFICATION, infer_task

MAX_CLASSES = 1000
RARE_CLASS_ROWS = 5
NO_TARGET = "Selection requires y to be passed, but the target y is None."


@dataclass(frozen=True)
class Dataset:
    """Rows of weight zero are left out here, so that nothing later can see them."""

    table: Table
    task: str
    y: NDArray[Any]  # The user's own labels or numbers.
    classes: NDArray[Any]  # Sorted; empty for regression.
    labels: Indices  # Each row's place in ``classes``; zero for regression.
    sample_weight: Floats | None
    groups: Floats | None
    given_rows: Indices  # Each row's number in the user's table.
    n_given_rows: int

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def weights(self) -> Floats:
        """With mean one."""
        if self.sample_weight is None:
            return np.ones(self.n_rows)
        weights = self.sample_weight / self.sample_weight.max()
        return np.asarray(weights / weights.mean())

    def take(self, rows: Indices) -> "Dataset":
        """It keeps all the classes, though these rows may lack some."""
        by_row = ("y", "labels", "sample_weight", "groups", "given_rows")
        taken = {name: v[rows] for name in by_row if (v := getattr(self, name)) is not None}
        return replace(self, table=self.table.take(rows), **taken)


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
    if task == CLASSIFICATION:
        classes, labels = np.unique(values, return_inverse=True)
        _check_classes(classes, labels, called)
    elif values.dtype.kind in "biuf":
        values, classes, labels = values.astype(float), np.empty(0), np.zeros(len(rows), np.intp)
    else:
        raise InputError(
            f"{called} holds text, such as {str(values[0])!r}, but regression needs numbers. "
            "Convert it, or set task to 'classification'."
        )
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
    return Dataset(table, task, values, classes, labels, weights, groups, rows, n_given)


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


def _check_classes(classes: NDArray[Any], labels: Indices, called: str) -> None:
    if len(classes) > min(MAX_CLASSES, max(20, len(labels) / 2)):
        raise InputError(
            f"{called} has {len(classes):,} classes in {len(labels):,} rows; the limit is "
            f"{MAX_CLASSES}, and two rows a class on average. If it is a quantity, "
            "use regression."
        )
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise InputError(
            f"{called} holds fractions, which cannot be class labels. "
            "Use regression, or convert the labels to text."
        )
    rare = classes[np.bincount(labels) < RARE_CLASS_ROWS]
    if len(rare):
        rare = rare.astype(int) if rare.dtype.kind == "f" else rare
        warnings.warn(
            f"{called} has rare classes, with under {RARE_CLASS_ROWS} rows each: "
            f"{listing(rare.tolist())}. They will have little say in the selection.",
            stacklevel=2,
        )
