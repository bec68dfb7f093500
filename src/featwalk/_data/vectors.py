"""Read and check what has one value for each row: the target, the weights and the groups."""

from collections import Counter
from numbers import Number
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from featwalk._data.table import exact_cells, is_missing, number_categories, standard_spelling
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError, counted

_LISTS = (list, tuple, set, frozenset, dict, np.ndarray)


class Vector(NamedTuple):
    values: NDArray[Any]
    has_category_dtype: bool  # If so, even numbers in it are labels.


def read_vector(given: Any, name: str, n_rows: int) -> Vector:
    """Read a series, an array or a list, which the user gave as the parameter ``name``."""
    has_category_dtype = False
    if nw.dependencies.is_into_series(given):
        series = nw.from_native(given, series_only=True)
        has_category_dtype = series.dtype in (nw.Categorical, nw.Enum)
        given = exact_cells(series)
    # As objects, because NumPy would turn a NaN in a list of strings into the label "nan".
    values = np.asarray(given, dtype=object if isinstance(given, list | tuple) else None)
    if values.ndim == 2 and values.shape[1] == 1:
        values = column_or_1d(values, warn=True)
    if values.shape != (n_rows,):
        raise InputError(
            f"{name} must have one value for each of the {n_rows} rows of X, "
            f"but its shape is {values.shape}."
        )
    return Vector(values, has_category_dtype)


def read_weights(sample_weight: Any, n_rows: int) -> Floats:
    given = read_vector(sample_weight, "sample_weight", n_rows).values
    weights = numbers_or_text(given, "sample_weight")
    if weights.dtype.kind not in "biuf" or (weights < 0).any():
        raise InputError("sample_weight must hold numbers, none of them negative.")
    if not weights.any():
        raise InputError("Every sample_weight is zero; give some rows a positive weight.")
    return weights.astype(float)


def number_groups(groups: NDArray[Any]) -> Floats:
    """Number the groups from 0. Numbers and dates keep their order, which may be that of time."""
    _refuse_gaps(groups, "groups")
    if groups.dtype.kind in "biufmM":
        return np.unique(groups, return_inverse=True)[1].astype(float)
    return number_categories(groups, missing=np.zeros(len(groups), bool))


def numbers_or_text(values: NDArray[Any], called: str) -> NDArray[Any]:
    """Return the values as finite real numbers or as text, and refuse missing ones and all else.

    Messages speak of them as ``called``.
    """
    _refuse_lists(values, called)
    _refuse_gaps(values, called)
    if values.dtype == object:
        values = _with_natural_dtype(values, called)
    if values.dtype.kind in "cmM":
        raise InputError(f"{called} has dtype {values.dtype}. Convert it to real numbers.")
    if values.dtype.kind == "f":
        n_infinite = int(np.isinf(values).sum())
        if n_infinite:
            raise InputError(
                f"{called} has {counted(n_infinite, 'infinite value')}. Drop those rows first."
            )
    return values


def merge_spellings(labels: NDArray[Any], *, keep_lone_spellings: bool) -> NDArray[Any]:
    """Give one spelling to class labels that differ only in their Unicode form.

    With ``keep_lone_spellings``, a label that has just one form stays as it is. The user's model or
    scorer may name it, as in ``class_weight`` or ``pos_label``.
    """
    if labels.dtype.kind not in "UT":
        return labels
    distinct, inverse = np.unique(labels, return_inverse=True)
    spellings = [standard_spelling(label) for label in distinct.tolist()]
    if keep_lone_spellings:
        n_forms = Counter(spellings)
        spellings = [
            standard if n_forms[standard] > 1 else given
            for standard, given in zip(spellings, distinct.tolist(), strict=True)
        ]
    return np.asarray(np.array(spellings)[inverse])


def _refuse_lists(values: NDArray[Any], called: str) -> None:
    if values.dtype == object and any(isinstance(each, _LISTS) for each in values):
        raise InputError(
            f"{called} holds lists, and needs one value for each row. For several labels to a row, "
            "pass a column of 0 and 1 for each label, as MultiLabelBinarizer().fit_transform(y) "
            "gives."
        )


def _with_natural_dtype(objects: NDArray[Any], called: str) -> NDArray[Any]:
    is_number = [isinstance(value, Number | np.bool_) for value in objects]
    if not any(is_number):
        return objects.astype(str)
    if not all(is_number):
        raise InputError(
            f"{called} mixes numbers with text, such as {objects[is_number.index(False)]!r}. "
            "Make it all one or the other."
        )
    numbers = np.array(objects.tolist())
    if numbers.dtype.kind not in "fO":
        return numbers
    floats = numbers.astype(float)  # NumPy has no dtype for some numbers, such as decimals.
    is_rounded_together = len(np.unique(floats)) < len(set(objects))
    if is_rounded_together and all(value % 1 == 0 for value in objects):
        return objects.astype(str)  # Codes too long for any dtype stay distinct as text.
    return floats


def _refuse_gaps(values: NDArray[Any], called: str) -> None:
    n_missing = int(is_missing(values).sum())
    if n_missing:
        raise InputError(
            f"{called} has {counted(n_missing, 'missing value')} (NaN). Drop those rows first."
        )
