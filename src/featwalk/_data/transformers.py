"""scikit-learn's contract for a transformer: the columns it was fitted on, and ``set_output``."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import compress
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from featwalk._data.lazy.engines import lazy_columns, select_lazily
from featwalk._data.roles import with_columns
from featwalk._data.table import Table
from featwalk._data.table.reading import is_lazy
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, listing, suggestion

Class = TypeVar("Class", bound=type)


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


def kept_columns(estimator: Any, X: Any, support: Mask) -> Any:
    """Cut a frame or a lazy table by name, or by position if it or the fitted one had no names."""
    fitted, given = estimator._labels, _columns_of(X)
    kept = list(compress(fitted, support))
    # pandas numbers the columns of a frame that is made from an array, whatever they were called.
    is_numbered = given == list(range(len(given))) and given != kept
    if fitted and not is_numbered:
        return pick_columns(X, kept)
    if not is_lazy(X):
        check_columns(estimator, X)
    elif len(given) != len(support):
        raise InputError(f"X has {len(given)} columns, but fit saw {len(support)} without names.")
    return pick_columns(X, list(compress(given, support)))


def pick_columns(X: Any, names: Sequence[Any]) -> Any:
    """These columns of a data frame or a lazy table, as one of the same kind."""
    given = set(_columns_of(X))
    if missing := [name for name in names if name not in given]:
        hint = suggestion(str(missing[0]), map(str, given.difference(names)))
        raise InputError(f"X lacks the column {listing(missing)}, which the fit kept.{hint}")
    if is_lazy(X):
        return select_lazily(X, names)
    return with_columns(nw.from_native(X, eager_only=True), names).to_native()


def _columns_of(X: Any) -> list[Any]:
    return lazy_columns(X) if is_lazy(X) else nw.from_native(X, eager_only=True).columns


def keeping_lazy(cls: Class) -> Class:
    """Lead a lazy table past the wrappers of ``set_output``, which would make a frame of it."""

    def bypassing(wrapped: Any) -> Callable[..., Any]:
        @wraps(wrapped)
        def method(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
            return (wrapped.__wrapped__ if is_lazy(X) else wrapped)(self, X, *args, **kwargs)

        return method

    for name in ("transform", "fit_transform"):
        setattr(cls, name, bypassing(getattr(cls, name)))
    return cls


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


def requested_output(estimator: Any) -> str:
    """One of "default", "pandas" and "polars"."""
    # scikit-learn has no public way to read what set_output was told.
    own = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    return str(own or get_config()["transform_output"])


def output_frame(estimator: Any, frame: Any) -> Any:
    """Convert a data frame to pandas if that is asked for, so that each column keeps its type.

    scikit-learn's own conversion turns a polars frame into objects, and fails on an Arrow table.
    It does convert rightly to polars.
    """
    if requested_output(estimator) != "pandas":
        return frame
    converted = with_narrow_integers(nw.from_native(frame, eager_only=True)).to_pandas()
    if converted.shape != frame.shape:  # Arrow made an index of a column that pandas stored as one.
        return frame.to_pandas(ignore_metadata=True)
    return converted


def with_narrow_integers(frame: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    """NumPy and pandas lack integers of 128 bits. They get 64, or are floats if they need more."""
    if not frame.implementation.is_polars():
        return frame
    for name, dtype in frame.schema.items():
        if dtype in (nw.Int128, nw.UInt128):
            fits = (frame[name].cast(nw.Float64).abs() < 2.0**63).all()
            frame = frame.with_columns(frame[name].cast(nw.Int64 if fits else nw.Float64))
    return frame
