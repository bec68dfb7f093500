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
    """Wrap a fit, and set ``n_features_in_`` and ``feature_names_in_`` once it has worked.

    So a fit that fails leaves an earlier one whole.
    """
    # On a throwaway estimator, so that names which scikit-learn refuses fail before the work.
    validate_data(BaseEstimator(), table.source, skip_check_array=True)
    yield
    validate_data(estimator, table.source, skip_check_array=True)
    # The names, also where they are not text. Stored pickles fix what the attribute is called.
    estimator._labels = list(table.names or ())


def check_columns(estimator: Any, X: Any) -> None:
    """Refuse an X whose columns differ from those of the fit."""
    if nw.dependencies.is_into_dataframe(X):
        _check_order(nw.from_native(X, eager_only=True).columns, fitted=estimator._labels)
    validate_data(estimator, X, reset=False, skip_check_array=True)


def _check_order(given: list[Any], fitted: list[Any]) -> None:
    """scikit-learn does not say which columns moved, and overlooks names that are not text."""
    if given == fitted or len(given) != len(fitted):
        return
    if set(given) != set(fitted) and isinstance(fitted[0], str):
        return  # scikit-learn lists the names that are new or missing.
    moved = [name for name, expected in zip(given, fitted, strict=True) if name != expected]
    raise InputError(
        "The feature names should match those that were passed during fit.\n"
        "Feature names must be in the same order as they were in fit.\n"
        f"Out of order: {listing(moved)}. Expected: {listing(fitted)}."
    )
