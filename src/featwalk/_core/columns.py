"""Hold an estimator to the columns that it was fitted on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from featwalk._core.checks import InputError, listing
from featwalk._core.table import Table


@contextmanager
def recording_columns(estimator: Any, table: Table) -> Iterator[None]:
    """Note the columns only once the fit has worked, so that a failure spoils no earlier fit."""
    validate_data(BaseEstimator(), table.source, skip_check_array=True)
    yield
    validate_data(estimator, table.source, skip_check_array=True)
    estimator._labels = list(table.names or ())


def check_columns(estimator: Any, X: Any) -> None:
    """scikit-learn does not say which columns moved, and overlooks labels that are not text."""
    is_frame, fitted = nw.dependencies.is_into_dataframe(X), estimator._labels
    given = nw.from_native(X, eager_only=True).columns if is_frame else fitted
    is_comparable = given != fitted and len(given) == len(fitted)
    if is_comparable and (set(given) == set(fitted) or not isinstance(fitted[0], str)):
        moved = [name for name, expected in zip(given, fitted, strict=True) if name != expected]
        raise InputError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Out of order: {listing(moved)}. Expected: {listing(fitted)}."
        )
    validate_data(estimator, X, reset=False, skip_check_array=True)
