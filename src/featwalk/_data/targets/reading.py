"""From the user's ``y`` to the kind of target that it is."""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from featwalk._data.table.base import Origin
from featwalk._data.table.encoding import TextAs, encode_cells
from featwalk._data.targets.base import (
    CLASSIFICATION,
    MAX_WHOLE_NUMBER_CLASSES,
    REGRESSION,
    SURVIVAL,
    Target,
    check_task,
)
from featwalk._data.targets.classes import Classes
from featwalk._data.targets.numbers import Numbers
from featwalk._data.targets.several import SeveralLabels, SeveralNumbers
from featwalk._data.targets.survival import Survival
from featwalk._data.vectors import Vector, merge_spellings, numbers_or_text, read_vector
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, collecting_warnings, counted, listing, warn

MAX_TARGETS = 1000
# From a column's checked values, and whether its dtype was a category, to its task.
TaskOf = Callable[[Any, bool], str]


class GivenTarget(NamedTuple):
    """``y``, of the right length, but not yet checked."""

    columns: list[Vector]  # Censored times are one column, of a structured dtype.
    names: list[Any]  # None for one that has no name.

    @classmethod
    def read(cls, y: Any, n_rows: int) -> "GivenTarget":
        require_y(y)
        columns = _columns_of(y)
        if len(columns) > MAX_TARGETS:
            raise InputError(f"y has {len(columns):,} columns; the limit is {MAX_TARGETS} targets.")
        names = [getattr(column, "name", None) for column in columns]
        if len(columns) > 1 and nw.dependencies.is_into_dataframe(y):  # Arrow's have no name.
            names = nw.from_native(y, eager_only=True).columns
        return cls([read_vector(each, "y", n_rows) for each in columns], names)

    @property
    def is_structured(self) -> bool:
        return self.columns[0].values.dtype.names is not None

    @property
    def is_plain(self) -> bool:
        """Whether it is one column of classes or numbers."""
        return len(self.columns) == 1 and not self.is_structured

    def checked(self, rows: Indices, task: str, task_of: TaskOf) -> Target:
        """The target of these rows. ``task`` is the one that the user stated, or "auto"."""
        check_task(task)
        if self.is_structured and task not in ("auto", SURVIVAL):
            raise InputError(f"task is {task!r}, but the target has an event and a time.")
        if self.is_structured or task == SURVIVAL:
            return Survival.of(self.columns[0].values[rows], "For survival, y")
        if len(self.columns) == 1:
            return self._single(rows, task_of)
        return self._several(rows, task_of)

    def _single(self, rows: Indices, task_of: TaskOf) -> Target:
        called = f"The target {self.names[0]!r}" if self.names[0] else "The target y"
        values = _checked_values(self.columns[0], rows, called, task_of)
        task = task_of(values, self.columns[0].has_category_dtype)
        if (values == values[0]).all():
            raise InputError(
                f"{called} has one class or value only, so there is nothing to predict."
            )
        return (Classes if task == CLASSIFICATION else Numbers).of(values, called)

    def _several(self, rows: Indices, task_of: TaskOf) -> Target:
        names = [f"y{i}" if name is None else str(name) for i, name in enumerate(self.names)]
        called = [f"The target {name!r}" for name in names]
        columns = [
            Vector(_checked_values(column, rows, subject, task_of), column.has_category_dtype)
            for column, subject in zip(self.columns, called, strict=True)
        ]
        is_constant = np.array([(each.values == each.values[0]).all() for each in columns])
        if is_constant.all():
            raise InputError("Every target has one value only, so there is nothing to predict.")
        if is_constant.any():
            constant = listing(np.array(names)[is_constant].tolist())
            warn(
                "constant_target",
                f"The target {constant} has one value only, and does not affect the selection.",
            )
        varying = {names[i]: columns[i] for i in np.flatnonzero(~is_constant)}
        values = [column.values for column in columns]
        if _common_task(varying, task_of) == REGRESSION:
            return SeveralNumbers.of_parts(list(map(Numbers.of, values, called)), names)
        return SeveralLabels.of_parts(list(map(Classes.of, values, called)), names)


def require_y(y: Any) -> None:
    if y is None:
        # scikit-learn's estimator checks look for these words.
        raise InputError("Selection requires y to be passed, but the target y is None.")


def _columns_of(y: Any) -> list[Any]:
    """A ``y`` of one column is returned whole, so that `read_vector` can warn of its shape."""
    if nw.dependencies.is_into_dataframe(y):
        columns = [each.to_native() for each in nw.from_native(y, eager_only=True).iter_columns()]
        return columns if len(columns) > 1 else [y]
    if nw.dependencies.is_into_series(y):
        return [y]
    if sparse.issparse(y):
        y = y.toarray()
    cells = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    return list(cells.T) if cells.ndim == 2 and cells.shape[1] > 1 else [y]


def _checked_values(column: Vector, rows: Indices, called: str, task_of: TaskOf) -> Any:
    values = numbers_or_text(column.values[rows], called)
    if values.dtype.kind in "UT" and not column.has_category_dtype:
        numbers = _spelled_quantities(values, task_of)
        if numbers is not None:
            return numbers_or_text(numbers, called)
    return merge_spellings(values, keep_lone_spellings=True)


def _spelled_quantities(texts: Any, task_of: TaskOf) -> Floats | None:
    """The numbers that a target's text spells, if the task is regression or they are measurements.

    Text is the usual way to give class labels, so integers and a few fractions stay labels.
    """
    with collecting_warnings() as warned:
        column = encode_cells(texts, "y", TextAs.NUMBERS)
    if warned or column.is_categorical or Origin.DATE in column.origin:
        return None
    distinct = np.unique(column.numbers[~np.isnan(column.numbers)])
    are_measurements = len(distinct) > MAX_WHOLE_NUMBER_CLASSES and (distinct % 1).any()
    task = task_of(distinct if are_measurements else texts, False)
    return column.numbers if task == REGRESSION else None


def _common_task(columns: dict[str, Vector], task_of: TaskOf) -> str:
    """Beside a quantity, a target of a few whole numbers is taken as one too."""
    labels = {name: each for name, each in columns.items() if task_of(*each) == CLASSIFICATION}
    if len(labels) == len(columns):
        return CLASSIFICATION
    for name, column in labels.items():
        if column.has_category_dtype or column.values.dtype.kind not in "biuf":
            raise InputError(
                f"The target {name!r} holds labels, beside "
                f"{counted(len(columns) - len(labels), 'target')} of numbers. Select for the two "
                "kinds apart."
            )
        if len(columns) == 2 and len(np.unique(column.values)) == 2:
            warn(
                "event_and_time",
                f"The target {name!r} has two values, and is predicted as a number. If it says "
                "whether the other target is a censored time, give a structured array as y, or "
                "name it with --event.",
            )
    return REGRESSION
